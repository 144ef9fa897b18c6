"""Which drops may pass as noise, seen through `assert_no_regression` and `cvgl check`."""

import re

import numpy as np
import pytest
from scipy import stats

from pytest_cvgl import assert_no_regression, save_results
from pytest_cvgl.cli import main
from support.outcomes import made_up, ranks


def complaint(run, baseline, **options):
    try:
        assert_no_regression(run, baseline, **options)
    except AssertionError as error:
        return str(error)
    return ""


def localizer(errors, groups=None):
    return made_up("localization", {"clean": errors}, groups)


def retriever(count, *misses):
    names = ["clean", "fog-1", "fog-2", "fog-3"]
    columns = (ranks(1 - missed / count, count) for missed in misses)
    return made_up("retrieval", dict(zip(names, columns, strict=False)))


@pytest.fixture
def check(tmp_path, capsys):
    """Run `cvgl check`, and return its exit code and its output on one line."""

    def run(results, baseline, *gates):
        save_results(results, tmp_path / "new")
        save_results(baseline, tmp_path / "old")
        options = [f"--baseline={tmp_path / 'old'}", *(f"--gate={gate}" for gate in gates)]
        code = main(["check", str(tmp_path / "new"), *options])
        return code, " ".join(capsys.readouterr().out.split())

    return run


def test_a_worse_tail_fails_though_most_errors_shrink():
    rng = np.random.default_rng(0)
    old = rng.lognormal(np.log(3), 0.8, 3000)
    new = np.where(rng.random(3000) < 0.07, rng.uniform(15, 25, 3000), 0.85 * old)
    assert complaint(localizer(new), localizer(old), metric="p95_error").startswith("clean: p95")
    assert not complaint(localizer(new), localizer(old), metric="median_error")


def test_a_worse_median_fails_though_as_many_errors_shrink_as_grow():
    old = np.random.default_rng(0).lognormal(np.log(3), 0.8, 52_605)
    middling = abs(stats.rankdata(old) / len(old) - 0.5) < 0.2
    message = complaint(localizer(old * np.where(middling, 1.1, 0.8)), localizer(old))
    assert message.startswith("clean: median_error is")


@pytest.mark.parametrize(
    ("count", "lost", "passes"), [(100, 3, True), (100, 4, False), (64, 6, False), (16, 1, False)]
)
def test_noise_excuses_at_most_two_points_past_the_tolerance(count, lost, passes):
    message = complaint(retriever(count, lost), retriever(count, 0))
    assert message.startswith("clean: inconclusive") if not passes else not message


@pytest.mark.parametrize("metric", ["mean_error", "median_error", "p95_error"])
@pytest.mark.parametrize(("factor", "passes"), [(1.149, True), (1.151, False)])
def test_noise_excuses_at_most_a_tenth_of_the_error_past_the_tolerance(metric, factor, passes):
    old = np.linspace(1, 20, 60)
    message = complaint(localizer(factor * old[::-1]), localizer(old), metric=metric)
    assert message.startswith("clean: inconclusive") if not passes else not message


@pytest.mark.parametrize(
    ("gate", "offer"),
    [
        ("clean: drop(median_error) <= 5%", "clean: drop(median_error) <= 26%"),
        ("clean in b: drop(mean_error) <= 0.1m", "clean in b: drop(mean_error) <= 2.32m"),
        ("clean: drop(within@5m) <= 1%", "clean: drop(within@5m) <= 5%"),
    ],
)
def test_an_inconclusive_drop_offers_more_queries_or_a_gate_that_accepts_it(check, gate, offer):
    old, groups = np.linspace(1, 20, 60), ["a", "b"] * 30
    runs = localizer(1.255 * old[::-1], groups), localizer(old, groups)
    others = [
        f"clean: drop({metric}) <= 50%"
        for metric in ("median_error", "within@5m")
        if metric not in gate
    ]
    code, output = check(*runs, gate, *others)
    assert code == 1
    assert f"more queries, or accept the drop with a wider tolerance: {offer} " in output
    assert check(*runs, offer, *others)[0] == 0


def test_every_format_counts_the_excused_drops_and_names_the_largest(check, tmp_path):
    code, output = check(retriever(100, 2, 2, 3, 1), retriever(100, 0, 0, 0, 0))
    assert code == 0
    assert main(["report", str(tmp_path / "new"), f"--baseline={tmp_path / 'old'}"]) == 0
    files = [(tmp_path / "new" / name).read_text() for name in ("summary.md", "report.html")]
    for text in (output, *files):
        assert "3 of 3 subsets; 2 drops excused as noise, the largest 3.00 points in fog-2" in text
        assert "(measured 2.00 points, excused as noise)" in text


@pytest.mark.parametrize("metric", ["within@5m", "mean_error", "median_error", "p95_error"])
def test_a_failure_is_inconclusive_just_when_its_interval_reaches_zero(metric):
    rng, seen = np.random.default_rng(0), set()
    for _ in range(150):
        shape, step = (rng.choice([12, 60, 400]), rng.choice([1, 4])), rng.choice([0.01, 1])
        old = rng.lognormal(1, 0.8, shape)
        new = old * rng.lognormal(rng.uniform(0, 0.5), 0.4, shape)
        runs = (localizer(step * np.ceil(errors / step)) for errors in (new, old))
        if message := complaint(*runs, metric=metric):
            low = re.search(r"interval of the drop: (\S+)", message)[1]
            reaches_zero = low == "unbounded" or low.startswith("-") or not float(low)
            assert ("inconclusive" in message) == reaches_zero, message
            seen.add(reaches_zero)
    assert seen == {True, False}


def simulated(rng, subsets, bulk=1.0, tail=1.0):
    """A retrained localizer and its baseline, at RobotCar's size. One subset's errors shift."""
    shared = rng.normal(size=(len(subsets), 5089))
    new, old = 0.9**0.5 * shared + 0.1**0.5 * rng.normal(size=(2, *shared.shape))
    new[-1] += np.log(np.interp(new[-1], stats.norm.ppf([0.7, 0.9]), [bulk, tail]))
    return [
        made_up("localization", dict(zip(subsets, 4 * np.exp(z), strict=True))) for z in (new, old)
    ]


def test_an_equally_good_localizer_fails_at_most_one_assertion_in_a_hundred():
    rng, subsets = np.random.default_rng(0), ["clean", *(f"fog-{n}" for n in range(1, 6))]
    pairs = (simulated(rng, subsets) for _ in range(100))
    metrics = None, "mean_error", "p95_error"
    alarms = [bool(complaint(*runs, metric=metric)) for runs in pairs for metric in metrics]
    assert np.mean(alarms) <= 0.01


@pytest.mark.parametrize(
    ("bulk", "tail"), [(1.2, 1.2), (1.2, 1), (1, 1.2), (1.2, 0.85), (0.85, 1.2)]
)
def test_a_quantile_fails_when_it_is_a_fifth_worse_whatever_the_other_errors_do(bulk, tail):
    rng = np.random.default_rng(0)
    pairs = [simulated(rng, ["clean", "fog-1"], bulk, tail) for _ in range(40)]
    for metric, factor in (("median_error", bulk), ("p95_error", tail)):
        failures = sum(bool(complaint(*runs, metric=metric)) for runs in pairs)
        assert failures >= 38 if factor > 1 else failures <= 1
