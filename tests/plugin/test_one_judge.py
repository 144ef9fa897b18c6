"""pytest, `cvgl check` and Python give the same verdicts."""

import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_cvgl import (
    OptionError,
    assert_recall_above,
    evaluate,
    judge,
    load_results,
    open_dataset,
    save_results,
)
from pytest_cvgl.cli import main
from support import adapters
from support.layouts import write_marked_manifest
from support.mistakes import Mosaics
from support.outcomes import full_run

SUBSETS = "contrast-5,fog-5,pixelate-1"
STATUSES = "PASSED  ", "FAILED  ", "NOT EVALUATED  ", "BROKEN  "
MODELS = {
    "Centred": {},
    "Centred damaged": {"damaged": True},
    "Broken random": {"fault": "random"},
}
gates = st.builds(
    "{}: {} {}%".format,
    st.sampled_from(["fog-5", "each", "selected", "contrast-5,fog-5"]),
    st.sampled_from(["recall@1 >=", "recall@5 >", "rce <", "drop(recall@1) <="]),
    st.sampled_from([5, 40, 90]),
)


def verdict_lines(text):
    return [line for line in text.splitlines() if line.startswith(STATUSES)]


@given(st.sampled_from(list(MODELS)), st.lists(gates, max_size=3), st.booleans())
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_on_any_model_and_gates(cvgl, tiny, report, capsys, model, texts, early_stop):
    if not Path("base.json").exists():
        save_results(evaluate(adapters.Centred(), tiny, SUBSETS), "base.json")
    name, arguments = model.split()[0], MODELS[model]
    result = cvgl(
        *(f"--cvgl-subsets={SUBSETS}", "--cvgl-baseline=base.json", "--cvgl-report=out"),
        *(f"--cvgl-gate={text}" for text in texts),
        *(f"--cvgl-model-arg={key}={value}" for key, value in arguments.items()),
        *["--cvgl-early-stop"] * early_stop,
        model=name,
    )
    capsys.readouterr()
    assert main(["check", "out"]) == result.ret
    assert verdict_lines(capsys.readouterr().out) == verdict_lines(result.stdout.str()) != []

    built = getattr(adapters, name)(**arguments)
    ours = evaluate(built, tiny, SUBSETS, gates=texts, baseline="base.json", early_stop=early_stop)
    ungated = evaluate(built, tiny, SUBSETS)
    for judgement in (judge(ours), judge(load_results("out")), judge(ungated, texts, "base.json")):
        assert bool(judgement) == judgement.passed == (result.ret == 0)
        assert judgement.record()["gates"] == report()["gates"]


def test_when_one_task_only_guesses(cvgl, pytester, capsys):
    shutil.copy(adapters.__file__, "neighbour.py")
    pytester.makepyfile(
        mine="""
        from neighbour import BothRoles

        class Model(BothRoles):
            def localize(self, ground, aerial):
                return ground[:, :2] * 0 + 0.5
        """
    )
    texts = "clean: recall@1 >= 50%", "localization clean: median_error < 500"
    options = "--cvgl-model=mine.py:Model", "--cvgl-subsets=fog-1", "--cvgl-report=out"
    data = f"csv={write_marked_manifest(pytester.path)}"
    result = cvgl(*options, *(f"--cvgl-gate={text}" for text in texts), data=data)
    capsys.readouterr()
    assert main(["check", "out"]) == result.ret == 1
    lines = verdict_lines(capsys.readouterr().out)
    assert lines == verdict_lines(result.stdout.str())
    assert [line.split()[0] for line in lines] == ["BROKEN", "PASSED", "NOT"]


def test_incomplete_results_never_pass(cvgl):
    cvgl("--cvgl-subsets=fog", "-k", "fog-1", "--cvgl-report=part")
    judgement = judge(load_results("part"), "clean: recall@1 > 0.5")
    assert (judgement.outcome, judgement.passed) == ("incomplete", False)


def test_saved_results_are_not_judged_without_the_baseline_that_they_had(tiny, tmp_path):
    baseline = evaluate(adapters.Centred(), tiny, "contrast-5")
    worse = evaluate(adapters.Centred(damaged=True), tiny, "contrast-5", baseline=baseline)
    assert "worse than the baseline" in repr(judge(worse))
    save_results(worse, tmp_path)
    with pytest.raises(OptionError, match="baseline was never saved"):
        judge(load_results(tmp_path))


def write_bitmaps(root):
    """Uncompressed files, whose bytes no library's version can change."""
    rng = np.random.default_rng(0)
    for n in range(40):
        mosaic = rng.integers(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        PIL.Image.fromarray(mosaic).save(root / f"{n}.bmp")
    (root / "m.csv").write_text(
        "ground,aerial\n" + "".join(f"{n}.bmp,{n}.bmp\n" for n in range(40))
    )
    return root / "m.csv"


def test_a_baseline_of_the_first_release_still_gates(tmp_path):
    """That release wrote the file for `Mosaics` on these bitmaps. Never regenerate it."""
    baseline = Path(__file__).with_name("baseline-format-1.json")
    dataset = open_dataset("csv", write_bitmaps(tmp_path))
    same = evaluate(Mosaics(), dataset, baseline=baseline)
    assert judge(same).outcome == "passed"
    save_results(same, tmp_path)
    ours, theirs = (json.loads(path.read_text()) for path in (tmp_path / "results.json", baseline))
    assert ours["mean"]["retrieval"]["rce"] == theirs["mean"]["retrieval"]["rce"] > 0

    class ColourBlind(Mosaics):
        def encode_ground(self, batch):
            return super().encode_ground(batch[..., [0, 0, 0]])

    assert judge(evaluate(ColourBlind(), dataset, "snow", baseline=baseline)).outcome == "failed"


def test_a_helper_fails_on_saved_results_that_record_a_fault(tmp_path):
    results = full_run(clean=0.9, corrupted=0.8)
    assert_recall_above(results, 0.5)
    results.add_fault("A worker crashed.")
    save_results(results, tmp_path)
    with pytest.raises(AssertionError, match="A worker crashed"):
        assert_recall_above(load_results(tmp_path), 0.5)
