"""Reading a gate, and judging by it."""

import pytest

from pytest_cvgl import (
    OptionError,
    assert_error_below,
    assert_localized_within,
    assert_rce_below,
    assert_recall_above,
)
from pytest_cvgl.gates.gate import parse_gate
from pytest_cvgl.gates.verdicts import verdict_on
from support.outcomes import full_run, made_up, ranks

RETRIEVAL = full_run(clean=0.8, corrupted=0.6, fog=0.1)
LOCALIZATION = made_up(
    "localization",
    {"clean": [1, 2, 3, 4] * 5, "fog-3": [2, 30, 5, 10] * 5},
    groups=["New York", "Chicago"] * 10,
)


def failing(text, results=RETRIEVAL):
    gate = parse_gate(text, results)
    return [case for case in gate.cases() if not verdict_on(gate, case, results).passed]


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("clean: recall@1 >= 80%", []),
        ("clean: recall@1 > 0.8", ["clean"]),
        ("  retrieval  clean :recall@10≥1 ", []),
        ("clean: recall@5 >= 81 %", ["clean"]),
        ("snow: rce <= 0.25", []),  # exactly: 0.8 - 0.6 over 0.8 is not 0.25 in floating point
        ("snow: rce < 25%", ["snow"]),
        ("weather: recall@1 >= 0.5", []),
        ("weather: recall@1 > 0.5", ["weather"]),
        ("mean: rce(recall@10) <= 0", []),
        ("severity-5: recall@1% >= 0.57", ["severity-5"]),
        ("snow-1, fog-1: recall@1 >= .35", []),
        ("each: recall@1 >= 0.2", [f"fog-{n}" for n in range(1, 6)]),
        ("each blur: recall@1 >= 0.2", []),
    ],
)
def test_retrieval_gates(text, cases):
    assert failing(text) == cases


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("clean: median_error <= 2.5", True),
        ("clean: mean_error < 2.5m", False),
        ("fog-3 in New York: mean_error <= 3.5", True),
        ("fog-3 in Chicago: median_error <= 19", False),
        ("fog-3: p95_error <= 29", False),
        ("fog-3: within@5m > 25%", False),  # an error of exactly 5 m is not within 5 m
        ("fog-3: within@5.5m >= 50%", True),
        ("selected: rce <= 0.75", True),
        ("selected: rce < 0.75", False),
    ],
)
def test_localization_gates(text, passes):
    assert (failing(text, LOCALIZATION) == []) == passes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recall@1 >= 0.9", r"Write \[TASK\] SCOPE"),
        ("clean: recall@1 => 0.9", "=> is not one of"),
        ("clean: recall@1 >= 0,9", "not one number"),
        ("clean: recall@1 >= nan", "not one number"),
        ("clean: recall@1 >= 25", "Write 0.25 or 25%"),
        ("mean: rce < 25", "Write 0.25 or 25%"),
        ("clean: recall@1 >= 0", "never fail"),
        ("mean: rce <= 1", "never fail"),
        ("clean: recall@1 > 100%", "never pass"),
        ("clean: rce < 0.5", "always 0"),
        ("clean: recall@1 < 0.9", "would pass a broken model"),
        ("mean: rce > 0.2", "would pass a broken model"),
        ("clean: recall@1 >= 0.5m", "not in metres"),
        ("clean: hit_rate >= 0.5", "needs retrieval on VIGOR"),
        ("clean: median_error < 5", "needs localization"),
        ("mean: rce(mean_error) < 0.5", "is in metres"),
        ("localization clean: recall@1 >= 0.5", "scores retrieval, not localization"),
        ("retreival clean: recall@1 >= 0.5", "Did you mean 'retrieval'"),
        ("each blurr: recall@1 >= 0.5", "Did you mean 'blur'"),
        ("glass_blur_full: rce < 0.5", "leaves out glass_blur_full-1"),
        ("clean in Chicago: recall@1 >= 0.5", "Unknown group"),
    ],
)
def test_gates_that_cannot_be_right_are_refused(text, message):
    with pytest.raises(OptionError, match=message):
        parse_gate(text, RETRIEVAL)


def test_a_recall_that_covers_the_gallery_is_refused():
    with pytest.raises(OptionError, match="always 100% among 10 tiles"):
        parse_gate("clean: recall@10 >= 0.5", full_run(1, 1, count=10))


def test_the_task_is_required_only_where_two_would_fit():
    both = full_run(0.8, 0.6)
    both.sources["localization"] = ("error",)
    assert parse_gate("clean: median_error < 5", both).task == "localization"
    assert parse_gate("retrieval mean: rce < 0.5", both).task == "retrieval"
    with pytest.raises(OptionError, match="Say which"):
        parse_gate("mean: rce < 0.5", both)


def test_an_undefined_rce_fails():
    results = full_run(clean=0, corrupted=0)
    verdict = verdict_on(parse_gate("mean: rce < 0.5", results), "mean", results)
    assert not verdict.passed
    assert "RCE is undefined" in verdict.message


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        (lambda limit: assert_rce_below(RETRIEVAL["snow-1"], limit), 0.26, 0.25),
        (lambda limit: assert_rce_below(RETRIEVAL, limit), 0.29, 0.28),
        (lambda limit: assert_rce_below(RETRIEVAL, limit, subsets="each"), 0.88, 0.87),
        (lambda limit: assert_recall_above(RETRIEVAL["fog-1"], limit), 0.09, 0.1),
        (lambda k: assert_recall_above(RETRIEVAL, 0.99, k=k, subsets="fog"), 7, 6),
        (lambda limit: assert_error_below(LOCALIZATION["fog-3"], limit), 7.6, 7.5),
        (lambda limit: assert_error_below(LOCALIZATION, limit, "mean", subsets="fog-3"), 12, 11),
        (lambda share: assert_localized_within(LOCALIZATION["clean"], 3, share), 0.5, 0.51),
    ],
)
def test_helpers_pass_on_one_side_of_the_limit_only(check, passing, failing):
    check(passing)
    with pytest.raises(AssertionError, match="but must be"):
        check(failing)


def test_helpers_refuse_a_percentage_and_fail_a_guesser():
    with pytest.raises(OptionError, match="never fail"):
        assert_rce_below(RETRIEVAL, 25)
    guesser = made_up("retrieval", {"clean": range(100), "fog-1": ranks(0.01)})
    with pytest.raises(AssertionError, match="better than guessing"):
        assert_rce_below(guesser["fog-1"], 0.1)
