"""What can only go wrong on a CUDA device."""

import numpy as np
import pytest
import torch

from pytest_cvgl import ModelError, evaluate, open_dataset
from pytest_cvgl.tasks.gallery import cosine
from support.adapters import BothRoles, Pixels
from support.layouts import write_cvusa, write_marked_manifest
from support.loading import Draws
from support.outcomes import placements

pytestmark = pytest.mark.gpu


def test_cuda_is_the_default_and_gives_the_cpus_outcomes(tiny):
    class OnDevice(Pixels):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(192))

        def encode(self, view, batch):
            return batch.flatten(1) * self.gain

    on_gpu = evaluate(OnDevice(), tiny, batch_size=5)
    assert on_gpu.provenance["device"] == torch.cuda.get_device_name()
    np.testing.assert_equal(
        placements(on_gpu), placements(evaluate(OnDevice(), tiny, device="cpu"))
    )


def test_localization_and_a_custom_similarity_give_the_cpus_outcomes(tmp_path):
    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    on_gpu, on_cpu = (evaluate(BothRoles(), dataset, "noise", device=d) for d in ("cuda", "cpu"))
    np.testing.assert_equal(placements(on_gpu), placements(on_cpu))


def test_ranking_keeps_full_precision_when_the_model_has_chosen_less():
    rows = torch.nn.functional.normalize(torch.randn(512, 1024, device="cuda"))
    exact = rows.double() @ rows.double().T
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cuda"):
            assert (cosine(rows, rows) - exact).abs().max() < 5e-6
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_really_running_out_of_memory_names_the_option(tiny):
    class Hungry(Pixels):
        def encode_aerial(self, batch):
            return batch.new_empty(1 << 40)

    with pytest.raises(ModelError, match="Lower --cvgl-batch-size"):
        evaluate(Hungry(), tiny)


def test_a_slow_model_never_reads_a_batch_or_an_outcome_too_early(tmp_path):
    """Uploads and ranking use streams of their own, which here run far ahead of the model's."""

    class Slow(Pixels):
        def encode(self, view, batch):
            if batch.is_cuda:
                torch.cuda._sleep(20_000_000)
            return batch.flatten(1) * 1

    dataset = open_dataset("cvusa", write_cvusa(tmp_path, 300))
    on_gpu, on_cpu = (evaluate(Slow(), dataset, "fog", device=d) for d in ("cuda", "cpu"))
    np.testing.assert_equal(placements(on_gpu), placements(on_cpu))


def test_the_chosen_gpu_is_the_current_one_until_the_end(tiny):
    class CallsCuda(Pixels):
        def encode(self, view, batch):
            assert batch.device == torch.ones(1).cuda().device == last
            return batch.flatten(1)

    last = torch.device("cuda", torch.cuda.device_count() - 1)
    assert evaluate(CallsCuda(), tiny, "clean", device=last)["clean"].recall() == 1
    assert torch.cuda.current_device() == 0


def test_a_transform_on_the_gpu_loads_in_the_scoring_process(tiny, caplog):
    class Moves(Pixels):
        def prepare_ground(self, image):
            return torch.from_numpy(super().prepare_ground(image)).cuda()

    assert evaluate(Moves(), tiny, "clean")["clean"].recall() == 1
    assert "loaded on one core" in caplog.text


def test_dropout_on_the_gpu_repeats_and_leaves_its_generator_alone(tiny):
    before = torch.cuda.get_rng_state()
    first, second = (evaluate(Draws(), tiny, "fog", loaders=count) for count in (1, 3))
    np.testing.assert_equal(first.outcomes, second.outcomes)
    assert torch.cuda.get_rng_state().equal(before)
