"""Ordinary mistakes of an adapter give the right scores, or fail with their cause."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.birdseye import Birdseye
from pytest_cvgl_examples.polar import Polar

from pytest_cvgl import ModelError, assert_recall_above, evaluate, open_dataset
from pytest_cvgl.cli import main
from support import mistakes
from support.layouts import write_coloured_positions, write_mosaics
from support.mistakes import (
    Caches,
    CachesPositions,
    MixesTheBatch,
    Mosaics,
    Normalizes,
    ReadsColour,
    Remembers,
    ReusesBuffers,
    Rounds,
    SometimesLost,
)
from support.outcomes import placements
from support.small_models import SMALL, small


@pytest.fixture(scope="module")
def mosaics_file(tmp_path_factory):
    return write_mosaics(tmp_path_factory.mktemp("mosaics"), 64)


@pytest.fixture(scope="module")
def mosaics(mosaics_file):
    return open_dataset("csv", mosaics_file)


@pytest.fixture(scope="module")
def positions_file(tmp_path_factory):
    return write_coloured_positions(tmp_path_factory.mktemp("positions"))


@pytest.fixture(scope="module")
def positions(positions_file):
    return open_dataset("csv", positions_file)


@pytest.fixture
def score(cvgl, mosaics_file):
    def run(model, *options, data=mosaics_file):
        chosen = f"--cvgl-model={mistakes.__file__}:{model}", "--cvgl-subsets=snow-5"
        return cvgl(*chosen, *options, model=None, data=f"csv={data}")

    return run


@pytest.mark.parametrize("method", ["prepare_ground", "encode_ground", "similarity"])
def test_a_cache_keyed_on_the_id_gets_the_true_scores(mosaics, method):
    cached, plain = (evaluate(m, mosaics, "snow,mixed") for m in (Caches("id", method), Mosaics()))
    np.testing.assert_equal(placements(cached), placements(plain))
    assert cached["snow-5"].recall() < 0.9


@pytest.mark.parametrize("method", ["prepare_ground", "encode_ground", "similarity"])
def test_a_cache_keyed_on_anything_else_fails(mosaics, method):
    with pytest.raises(ModelError, match="does not follow the pixels"):
        evaluate(Caches("n", method), mosaics, "snow-5")


def test_so_does_a_cache_of_positions(positions):
    with pytest.raises(ModelError, match="localize does not follow the pixels"):
        evaluate(CachesPositions(), positions, "clean")


@pytest.mark.parametrize("batch_size", [2, 32])
@pytest.mark.parametrize("how", mistakes.MIXINGS)
def test_an_answer_that_depends_on_its_batch_fails(mosaics, how, batch_size):
    with pytest.raises(ModelError, match=r"encode_ground for one image depends on the rest"):
        evaluate(MixesTheBatch(how), mosaics, "clean", batch_size=batch_size)


def test_in_whichever_method(mosaics, positions):
    for model, dataset, method in (
        (MixesTheBatch(view="aerial"), mosaics, "encode_aerial"),
        (ReadsColour("batch-mean"), positions, "localize"),
    ):
        with pytest.raises(ModelError, match=f"{method} for one image depends on the rest"):
            evaluate(model, dataset, "clean")


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("how", mistakes.ACROSS_QUERIES)
def test_so_does_a_similarity_that_looks_at_the_other_queries(mosaics, how, batch_size):
    with pytest.raises(ModelError, match="similarity for one image depends on the rest"):
        evaluate(Normalizes(how), mosaics, "clean", batch_size=batch_size)


def test_state_that_outlives_a_call_fails(mosaics):
    with pytest.raises(ModelError, match="batch_dependent = True"):
        evaluate(Remembers(), mosaics, "clean")


def test_the_failure_comes_once_and_before_any_score(score, report, either_way):
    result = score("MixesTheBatch", *either_way, "--cvgl-report=out")
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*set batch_dependent = True*"])
    assert report()["scores"] == {"retrieval": {}}


def test_a_declared_one_is_scored_and_compares_at_its_batch_size_only(score, report, capsys):
    declared = "MixesTheBatch", "--cvgl-model-arg=declared=true"
    result = score(*declared, "--cvgl-report=out")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["The model is batch-dependent*"])
    assert report()["provenance"]["batch_dependent"] is True
    assert score(*declared, "--cvgl-baseline=out").ret == 0

    score("Mosaics", "--cvgl-report=plain")
    assert score("Mosaics", "--cvgl-baseline=plain", "--cvgl-batch-size=8").ret == 0
    for model, baseline in ((declared, "out"), (declared, "plain"), (["Mosaics"], "out")):
        result = score(*model, f"--cvgl-baseline={baseline}", "--cvgl-batch-size=8")
        assert result.ret != 0
        assert "has the batch size 32 and this run has 8" in f"{result.stdout}{result.stderr}"

    for number, size in ((1, 32), (2, 8)):
        shard = f"--cvgl-shard={number}/2", f"--cvgl-report=s{number}", "--cvgl-subsets=snow"
        score(*declared, *shard, f"--cvgl-batch-size={size}")
    assert main(["merge", "s1", "s2", "-o", "merged"]) == 4
    assert "batch" in capsys.readouterr().err


@pytest.fixture(scope="module")
def large_gallery(tmp_path_factory):
    dataset = open_dataset("csv", write_mosaics(tmp_path_factory.mktemp("large"), 1100))
    return dataset, evaluate(Normalizes("none"), dataset, "fog-5", queries=64)


@pytest.mark.parametrize("how", mistakes.NORMALIZATIONS)
def test_a_similarity_gets_the_ranks_of_one_call_on_the_whole_gallery(large_gallery, how):
    (dataset, plain), model = large_gallery, Normalizes(how)
    np.testing.assert_equal(
        placements(evaluate(model, dataset, "fog-5", queries=64)), placements(plain)
    )
    assert plain["fog-5"].recall() < 0.9
    assert model.widest == (1024 if how == "none" else 1100)


@pytest.mark.parametrize("container", mistakes.CONTAINERS)
def test_a_reused_buffer_changes_no_error(positions, container):
    twice = [query._replace(positions=2 * query.positions) for query in positions.queries]
    results = evaluate(ReusesBuffers(container), replace(positions, queries=twice), "clean")
    assert results["clean"]["mean_error"] == 0


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("signed", "they run from -1 to 1 and need rescaling. *(0.50 * x + 0.50, 0.50 * y + 0.50)"),
        ("swapped", "coordinates: x and y are swapped. *(1.00 * y + 0.00, 1.00 * x + 0.00)"),
        ("y-up", "coordinates: y is flipped. *(1.00 * x + 0.00, -1.00 * y + 1.00)"),
        ("from-centre", "they are 0 at the tile's centre"),
        ("cells", "another scale*(0.25 * x + 0.00"),
        ("swapped-signed", "x and y are swapped; they run from -1 to 1"),
        ("biased", "at the tile's centre it is"),
    ],
)
def test_a_localizer_that_loses_to_the_centre_fails_with_its_slip(
    score, positions_file, report, slip, advice
):
    options = f"--cvgl-model-arg=slip={slip}", "--cvgl-report=out"
    result = score("ReadsColour", *options, data=positions_file)
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines([f"*{advice}*"])
    assert report()["scores"]["localization"]["clean"]["queries"] == 48
    assert main(["check", "out"]) == 1


def test_placeholder_tiles_are_reported_and_not_blamed_on_the_model(score, pytester, report):
    data = write_mosaics(pytester.path / "data", 60, placeholders=52)
    result = score("Mosaics", "--cvgl-report=out", data=data)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["52 of 60 tiles are identical*"])
    assert report()["provenance"]["identical_tiles"] == 52


def test_nor_do_placeholders_let_a_guesser_through(tmp_path):
    class PrefersGrey(Mosaics):
        def similarity(self, ground, aerial):
            return (ground.flip(1) @ aerial.T).sin() - 99 * aerial.std(1)

    results = evaluate(PrefersGrey(), open_dataset("csv", write_mosaics(tmp_path, 60, 52)), "clean")
    assert results["clean"].recall() > 0.8
    with pytest.raises(AssertionError, match="guessing"):
        assert_recall_above(results["clean"], 0.5)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_rounding_trips_no_check_and_stops_no_resume(score, dtype):
    options = "Rounds", f"--cvgl-model-arg=dtype={dtype}", "--cvgl-resume"
    score(*options).assert_outcomes(passed=2)
    score(*options).stdout.fnmatch_lines(["Resumed: 2 of 2*"])


def test_nor_do_a_few_peaks_that_rounding_moves(positions, mosaics):
    for seed in range(10):
        assert evaluate(SometimesLost(seed), positions, "clean")["clean"]["median_error"] == 0
    assert evaluate(Rounds(noise=0.03), mosaics, "clean")["clean"].recall() == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", [*SMALL, "polar", "birdseye"])
def test_every_example_model_passes_in_every_precision(name, dtype):
    dataset = open_dataset("demo-vigor", size=8, shrink=8)
    model = small(name) if name in SMALL else {"polar": Polar, "birdseye": Birdseye}[name]()
    loaders = None if dtype == torch.float32 else 0  # no loader process sees the precision
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        results = evaluate(model, dataset, "clean", device="cpu", loaders=loaders)
    assert results.provenance["batch_dependent"] is (name == "oricnn")
    assert len(results.truth.ids) == 8


def test_dsm_still_gets_slices_of_the_gallery(large_gallery):
    model, widths = small("dsm"), set()
    similarity = model.similarity
    model.similarity = lambda ground, aerial: widths.add(len(aerial)) or similarity(ground, aerial)
    evaluate(model, large_gallery[0], "clean", queries=8)
    assert widths == {1024}
