"""A user's corruption works wherever ours do."""

import pickle
import re

import numpy as np
import pytest

from pytest_cvgl import CorruptionError, OptionError, Subset, corrupt, evaluate, load_results
from pytest_cvgl.cli import main
from pytest_cvgl.enhance import Corrupt
from pytest_cvgl.lookup import registered
from support.adapters import Pixels
from support.layouts import register

MINE = """
def invert(image, severity, rng):
    rows = len(image) * severity // 5
    image[:rows] = 255 - image[:rows]
    return image

def shrink(image, severity, rng):
    return image[::2] if severity == 2 else image

def unseeded(image, severity, rng):
    import numpy
    return numpy.random.permutation(image)

fog = invert
"""


@pytest.fixture(autouse=True)
def mine(pytester):
    return pytester.makepyfile(mine=MINE)


def test_it_is_scored_gated_and_reported_beside_ours(cvgl, pytester, report, either_way, tiny_root):
    pytester.makepyfile(
        """
        import pytest

        @pytest.mark.cvgl(subsets="mine.py:invert-5,low_light")
        def test_inverted(cvgl_score):
            assert cvgl_score.rce == 1
        """
    )
    gates = "--cvgl-gate=invert-5: recall@1 > 0.5", "--cvgl-gate=invert: rce < 0.99"
    subsets = "--cvgl-subsets=mine.py:invert,pixelate-1,unknown_heading-1"
    result = cvgl(*either_way, subsets, *gates, "--cvgl-report=out")
    result.assert_outcomes(passed=7 + 1 + 1, failed=1)
    result.stdout.fnmatch_lines(["invert-5: recall@1 is 0.00%*", "invert  *!0.0*"])
    assert re.search(r"alt=.Query, invert-\d", (pytester.path / "out/report.html").read_text())
    cvgl("--cvgl-subsets=pixelate-1", "--cvgl-report=alone", "-k", "retrieval")
    pixelated = (report(name)["outcomes"]["retrieval"]["pixelate-1"] for name in ("out", "alone"))
    assert next(pixelated) == next(pixelated)

    (pytester.path / "mine.py").unlink()
    assert load_results("out")["invert-5"].recall() == 0
    assert main(["check", "out"]) == 1
    assert main(["report", "out", f"--data=cvusa={tiny_root}"]) == 0


def test_the_mean_still_covers_the_80(tiny):
    def blank(image, severity, rng):
        return rng.integers(256, size=image.shape, dtype=np.uint8)

    results = evaluate(Pixels(), tiny, ["all", blank], queries=8)
    assert results.value("rce") == results.value("rce", "all") < results.value("rce", "selected")


def test_an_entry_point_names_it(cvgl, pytester):
    register(pytester, "pytest_cvgl.corruptions", {"my-negative": "mine:invert"})
    result = cvgl("--cvgl-subsets=my-negative-1", "--cvgl-gate=my-negative-1: rce < 0.9")
    result.assert_outcomes(passed=2)
    result = cvgl("--cvgl-subsets=fog", "--cvgl-gate=my-negative: rce < 0.9")
    result.stderr.fnmatch_lines(["*This run leaves out my-negative-1*"])


def test_a_path_in_the_ini_file_starts_from_its_folder(cvgl, pytester, monkeypatch):
    pytester.makeini("[pytest]\ncvgl_subsets = fog-1, mine.py:invert-1")
    monkeypatch.chdir(pytester.mkdir("elsewhere"))
    cvgl().assert_outcomes(passed=3)


def test_an_edited_one_is_neither_resumed_nor_compared(cvgl, mine):
    subsets = "--cvgl-subsets=mine.py:invert-1"
    cvgl(subsets, "--cvgl-report=base")
    mine.write_text(f"{MINE}\n# A comment changes no pixel.")
    assert cvgl(subsets, "--cvgl-baseline=base").ret == 0
    mine.write_text(MINE.replace("// 5", "// 50"))
    cvgl(subsets, "--cvgl-resume").stdout.fnmatch_lines(["*Changed*source of your*"])
    result = cvgl(subsets, "--cvgl-baseline=base")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*another version of your corruption invert*"])


def test_nor_is_one_whose_settings_changed_in_another_file(cvgl, pytester, tiny_root, capsys):
    pytester.makepyfile(
        dim="""
        from pathlib import Path

        def dim(image, severity, rng):
            return image // int(Path("divisor").read_text())
        """
    )
    subsets, divisor = "--cvgl-subsets=dim.py:dim-1", pytester.path / "divisor"
    export = ["export", f"--data=cvusa={tiny_root}", "--subsets=dim.py:dim-1", "-o", "dimmed"]
    divisor.write_text("9")
    cvgl(subsets, "--cvgl-report=base")
    assert main(export) == 0
    cvgl(f"{subsets},fog-1", "--cvgl-shard=1/2", "--cvgl-report=s1")
    divisor.write_text("1")
    cvgl(subsets, "--cvgl-resume").stdout.fnmatch_lines(["*Changed*: the pixels of your*"])
    result = cvgl(subsets, "--cvgl-baseline=base")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*another version of your corruption dim*"])
    assert main(export) == 4
    assert "differs in its corruptions" in capsys.readouterr().err
    cvgl(f"{subsets},fog-1", "--cvgl-shard=2/2", "--cvgl-report=s2")
    assert main(["merge", "s1", "s2"]) == 4
    assert "differ in the pixels of dim" in capsys.readouterr().err


def test_one_made_for_the_datasets_size_is_probed_at_that_size(cvgl, pytester):
    text = """
    def mask(image, severity, rng):
        assert image.shape == (224, 1232, 3)
        image[200:, 1000 : 1000 + 20 * severity] = 0
        return image
    """
    options = "--cvgl-subsets=mine.py:mask-1", "--cvgl-model=polar", "--cvgl-data-arg=size=8"
    pytester.makepyfile(mine=text)
    assert cvgl(*options, "--cvgl-report=base", data="demo").ret == 0
    pytester.makepyfile(mine=text.replace("20 *", "0 *"))
    result = cvgl(*options, "--cvgl-baseline=base", data="demo")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*another version of your corruption mask*"])


@pytest.mark.parametrize(
    ("subsets", "message"),
    [
        ("mine.py:fog", "'fog' already has a meaning"),
        ("mine.py:invrt", "Did you mean 'invert'"),
        ("mine.py:invert-6", "Unknown subset"),
        ("mine.py:invert,mine:invert", "Two corruptions are named invert"),
        ("mine.py:__name__", "not a function"),
        ("low_lite", "Did you mean 'low_light'"),
    ],
)
def test_a_name_that_cannot_be_right_is_refused(cvgl, subsets, message):
    result = cvgl(f"--cvgl-subsets={subsets}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


@pytest.mark.parametrize(
    ("name", "fault"),
    [("shrink", "returned uint8 of shape"), ("unseeded", "gave other pixels for the same seed")],
)
def test_a_faulty_one_fails_the_run_by_name(cvgl, name, fault):
    result = cvgl(f"--cvgl-subsets=mine.py:{name}")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines([f"The corruption {name} {fault}*"])


def test_one_function_or_subset_needs_no_list(tiny):
    def mirror(image, severity, rng):
        return image[:, ::-1]

    for choice, last in ((mirror, "mirror-5"), (Subset("fog", 3), "fog-3")):
        assert str(evaluate(Pixels(), tiny, choice, queries=4).subsets[-1]) == last


def test_corrupt_and_the_training_transform_take_it():
    black = np.zeros((40, 40, 3), np.uint8)
    assert (corrupt(black, "mine.py:invert", 5).min(), black.max()) == (255, 0)
    with pytest.raises(CorruptionError, match="ZeroDivisionError"):
        corrupt(black, lambda *_: 1 / 0, 1)
    with pytest.raises(OptionError, match="plain name"):
        Corrupt([lambda image, *_: image])
    transform = pickle.loads(pickle.dumps(Corrupt("clean,mine.py:invert")))
    inverted = {transform(black, np.random.default_rng(seed)).mean() for seed in range(50)}
    assert inverted == {0, 51, 102, 153, 204, 255}


def test_a_registered_name_of_the_users_wins_over_ours(pytester):
    register(pytester, "pytest_cvgl.corruptions", {"cloud": "mine:cloud"})
    assert registered("corruption")["cloud"] == "mine:cloud"
