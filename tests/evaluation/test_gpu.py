"""What can only go wrong on a CUDA device."""

import numpy as np
import pytest
import torch

from pytest_cvgl import ModelError, evaluate, open_dataset
from pytest_cvgl.tasks.ranking import cosine
from support.adapters import BothRoles, Pixels
from support.layouts import write_marked_manifest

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
    np.testing.assert_equal(on_gpu.outcomes, evaluate(OnDevice(), tiny, device="cpu").outcomes)


def test_localization_and_a_custom_similarity_give_the_cpus_outcomes(tmp_path):
    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    on_gpu, on_cpu = (evaluate(BothRoles(), dataset, "noise", device=d) for d in ("cuda", "cpu"))
    np.testing.assert_equal(on_gpu.outcomes, on_cpu.outcomes)


def test_ranking_keeps_full_precision_when_the_model_has_chosen_less():
    rows = torch.nn.functional.normalize(torch.randn(512, 1024, device="cuda"))
    exact = rows.double() @ rows.double().T
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cuda"):
            assert (cosine(rows, rows) - exact).abs().max() < 5e-6
        assert (rows @ rows.T - exact).abs().max() > 2e-5  # the model's choice still holds
    finally:
        torch.set_float32_matmul_precision("highest")


def test_really_running_out_of_memory_names_the_option(tiny):
    class Hungry(Pixels):
        def encode_aerial(self, batch):
            return batch.new_empty(1 << 40)

    with pytest.raises(ModelError, match="Lower --cvgl-batch-size"):
        evaluate(Hungry(), tiny)
