"""The Python API, and what an adapter can rely on."""

import shutil

import numpy as np
import pytest
import torch

from pytest_cvgl import (
    ModelError,
    OptionError,
    RetrievalModel,
    Subset,
    corrupt,
    evaluate,
    load_results,
    open_dataset,
    save_results,
)
from pytest_cvgl.evaluation.batches import ground_batches
from pytest_cvgl.images import read_image
from pytest_cvgl.subsets import BENCHMARK, CLEAN, MIXED
from support.adapters import Broken, Pixels, thumbnail
from support.layouts import write_cvusa
from support.outcomes import placements
from support.plans import make_plan


def by_id(results, subset, task="retrieval", column="rank"):
    return dict(
        zip(results.truth.ids, results.outcomes[task, subset][column].tolist(), strict=True)
    )


def pixels(plan, subset, threads=2):
    batches = ground_batches(plan, subset, threads)
    return {i: image for batch in batches for i, image in zip(batch.ids, batch.images, strict=True)}


@pytest.fixture(scope="module")
def several_blocks(tmp_path_factory):
    return open_dataset("cvusa", write_cvusa(tmp_path_factory.mktemp("blocks"), 300))


@pytest.mark.parametrize("batch_size", [7, 64])
def test_ranks_are_those_of_a_plain_script(several_blocks, batch_size):
    def unit(image):
        return thumbnail(image).ravel().astype(float) / np.linalg.norm(thumbnail(image))

    gallery = np.array([unit(read_image(tile.path)) for tile in several_blocks.gallery])
    expected = {}
    for n, query in enumerate(several_blocks.queries):
        scores = gallery @ unit(corrupt(read_image(query.path), "brightness", 5, jpeg_quality=75))
        expected[query.id] = int((scores >= scores[n]).sum()) - 1
    results = evaluate(Pixels(), several_blocks, "brightness-5", batch_size=batch_size)
    assert by_id(results, Subset("brightness", 5)) == expected
    assert 0 < results["brightness-5"].recall() < 1


def test_pixels_depend_on_seed_query_and_subset_alone(tiny):
    snow = Subset("snow", 2)
    whole = pixels(make_plan(tiny), snow)
    sample = pixels(make_plan(tiny, queries=5, batch_size=2), snow, threads=1)
    reseeded = pixels(make_plan(tiny, seed=1), snow)
    assert len(sample) == 5
    assert all(np.array_equal(image, whole[name]) for name, image in sample.items())
    assert not any(np.array_equal(image, whole[name]) for name, image in reseeded.items())


def test_a_sample_is_ranked_against_the_whole_gallery(tiny):
    fog = Subset("fog", 5)
    sample, whole = (evaluate(Pixels(), tiny, [fog], queries=count) for count in (9, None))
    assert len(by_id(sample, fog)) == 9
    assert by_id(sample, fog).items() <= by_id(whole, fog).items()


def test_mixed_deals_the_80_evenly_with_their_very_pixels(several_blocks):
    plan = make_plan(several_blocks, queries=160)
    dealt = [plan.actual_subset(MIXED, "ground", index) for index in plan.indices[:160]]
    assert sorted(dealt) == sorted(2 * BENCHMARK)
    mixed = pixels(plan, MIXED)
    for position in (0, 5, 81):
        name = plan.queries[position].id
        assert np.array_equal(mixed[name], pixels(plan, dealt[position])[name])


def test_identical_tiles_count_as_one_place(tmp_path):
    root = write_cvusa(tmp_path, 8)
    for folder in ("bingmap/19", "streetview/panos"):
        shutil.copy(root / folder / "0000001.jpg", root / folder / "0000002.jpg")
    assert evaluate(Pixels(), open_dataset("cvusa", root), "clean")["clean"].recall() == 1


class Awkward(RetrievalModel):
    """Everything that the contract allows, at once."""

    def __init__(self, scale=1.0):
        super().__init__()
        self.scale, self.metas, self.buffer = scale, [], np.empty((32, 8, 8, 3))

    def prepare_ground(self, image, meta):
        self.metas.append(meta)
        prepared = {"bgr": thumbnail(image)[..., ::-1], "gain": self.scale}
        image[:] = 0
        return prepared

    prepare_aerial = prepare_ground

    def encode_ground(self, batch, meta):
        assert torch.is_inference_mode_enabled()
        assert not self.training
        out = self.buffer[: len(meta)]
        out[:] = (batch["bgr"].double() * batch["gain"][0]).cpu().numpy()
        return out

    encode_aerial = encode_ground


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_dicts_views_reused_buffers_and_extreme_scales_change_nothing(tiny, scale):
    model = Awkward(scale)
    ours, plain = (evaluate(each, tiny, "fog", batch_size=5) for each in (model, Pixels()))
    np.testing.assert_equal(placements(ours), placements(plain))
    assert model.training


def test_meta_gives_the_size_and_hides_the_truth(tiny):
    model = Awkward()
    evaluate(model, tiny, "fog-1", loaders=0)
    assert {(meta.width, meta.height) for meta in model.metas} == {(48, 40)}
    assert len({meta.id for meta in model.metas}) == 3 * 24 + 8  # 8 are the self-check's own
    assert not any(query.id in repr(model.metas) for query in tiny.queries)


def test_a_custom_similarity_ranks_and_must_be_finite(tiny):
    class Farthest(Pixels):
        offset = 0

        def similarity(self, ground, aerial, meta):
            assert (len(meta.ground), len(meta.aerial)) == (len(ground), len(aerial))
            return -super().similarity(ground, aerial) + self.offset

    assert set(by_id(evaluate(Farthest(), tiny, "clean"), CLEAN).values()) == {23}
    Farthest.offset = torch.nan
    with pytest.raises(ModelError, match="similarity returned NaN"):
        evaluate(Farthest(), tiny, "clean")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("wrap", ["plain", "compiled", "scripted"])
def test_a_network_that_is_no_submodule_is_in_eval_mode_too_until_the_end(tiny, wrap):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(0.99))
    if wrap == "compiled":
        network = torch.compile(network, backend="eager", fullgraph=True)
    elif wrap == "scripted":
        network = torch.jit.script(network)

    class Closure(Pixels):
        def encode(self, view, batch):
            return network(batch)

    model = Closure()
    ours, plain = (evaluate(each, tiny, "fog-5") for each in (model, Pixels()))
    np.testing.assert_equal(ours.outcomes, plain.outcomes)
    assert all(module.training for module in (model, *network.modules()))


def test_numpy_integers_can_be_saved_and_a_datasets_name_is_refused(tiny, tmp_path):
    seed, eight = np.array([1, 8])
    results = evaluate(Pixels(), tiny, "clean", queries=eight, seed=seed, batch_size=eight)
    save_results(results, tmp_path)
    assert load_results(tmp_path).provenance["seed"] == 1
    with pytest.raises(OptionError, match="open_dataset"):
        evaluate(Pixels(), "demo")


def test_the_api_raises_the_adapters_error_with_its_cause(tiny):
    with pytest.raises(ModelError, match="wieghts") as raised:
        evaluate(Broken("raises"), tiny)
    assert isinstance(raised.value.__cause__, KeyError)


def test_running_out_of_memory_names_the_option(tiny):
    class Hungry(Pixels):
        def encode_aerial(self, batch):
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(ModelError, match="Lower --cvgl-batch-size"):
        evaluate(Hungry(), tiny)


def test_the_weights_hash_follows_the_weights_whatever_their_kind(tiny):
    def hashed(bias):
        model = Pixels()
        model.layers = torch.nn.ModuleList(
            [torch.nn.LazyLinear(2), torch.nn.BatchNorm1d(3).bfloat16()]
        )
        torch.nn.init.constant_(model.layers[1].bias, bias)
        return evaluate(model, tiny, "clean", device="cpu").provenance["weights"]

    assert hashed(0) == hashed(0) != hashed(1)


@pytest.mark.parametrize("precision", ["high", "highest"])
def test_ranking_leaves_the_models_choice_of_precision_alone(tiny, precision):
    torch.set_float32_matmul_precision(precision)
    try:
        evaluate(Pixels(), tiny, "clean")
        assert torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.skipif(torch.__version__ < "2.9", reason="needs torch's nested switches")
def test_an_inherited_precision_stays_inherited(tiny):
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    for backend in backends:
        backend.fp32_precision = "none"
    torch.backends.fp32_precision = "tf32"
    try:
        evaluate(Pixels(), tiny, "clean")
    finally:
        torch.backends.fp32_precision = "none"
    assert [backend.fp32_precision for backend in backends] == ["none", "none"]
