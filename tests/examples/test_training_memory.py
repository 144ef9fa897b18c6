"""Chunks and mixed precision save memory, and leave the gradients as they are."""

import runpy
from pathlib import Path

import pytest
import torch
from pytest_cvgl_examples.parts.trainable import Pairs
from pytest_cvgl_examples.training.chunks import batch_loss, default_precision
from torch.utils.data import default_collate

from support.pictures import scene
from support.small_models import SMALL, adapter, small

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/training_memory.py")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
CHUNKED_BY_DEFAULT = [name for name in SMALL if adapter(name).recipe.chunk_size]


def five_pairs(model, device):
    ground, aerial, other = (
        default_collate([prepare(scene(48, 48, seed + n)) for n in range(5)])
        for seed, prepare in (
            (0, model.prepare_ground),
            (5, model.prepare_aerial),
            (10, model.prepare_aerial),
        )
    )
    points = torch.linspace(0.2, 0.7, 10, dtype=next(model.parameters()).dtype).view(5, 2)
    semi_positives = (other, 1.2 * points) if model.uses_semi_positives else ()
    pairs = Pairs(ground, aerial, points, torch.eye(5, dtype=torch.bool), *semi_positives)
    model.to(device)
    return pairs.mapped(lambda tensor: tensor.to(device))


def gradient(model, loss):
    model.zero_grad()
    loss.backward()
    return torch.cat([own.grad.flatten() for own in model.parameters() if own.grad is not None])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CHUNKED_BY_DEFAULT)
def test_chunks_give_the_whole_batchs_gradient(name, device):
    model = small(name).double()  # in eval mode, since chunks draw other dropout masks
    pairs = five_pairs(model, device)
    plain = gradient(model, model.loss(model.predict(pairs), pairs))
    chunked = gradient(model, batch_loss(model, pairs, 2, "float32"))
    assert (chunked - plain).norm() < 1e-10 * plain.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_a_chunk_is_run_again_with_the_same_dropout(device):
    model = small("dsm").double().train()
    pairs = five_pairs(model, device)

    def plain(seed):
        torch.manual_seed(seed)
        halves = [model.predict(pairs.mapped(lambda x, n=n: x.split(3)[n])) for n in range(2)]
        return gradient(model, model.loss([*map(torch.cat, zip(*halves, strict=True))], pairs))

    torch.manual_seed(0)
    chunked = gradient(model, batch_loss(model, pairs, 3, "float32"))
    assert (chunked - plain(0)).norm() < 1e-10 * chunked.norm() < (chunked - plain(1)).norm() / 1e6


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_runs_the_network_and_float32_the_loss(device):
    model, types = small("sample4geo").train(), set()
    pairs = five_pairs(model, device)
    plain = gradient(model, model.loss(model.predict(pairs), pairs))
    model.model.stem[0].register_forward_hook(lambda _, __, output: types.add(output.dtype))
    loss = batch_loss(model, pairs, 2, "bfloat16")
    # bfloat16 keeps 8 bits, so each of a dozen layers may round by 0.4%.
    assert (gradient(model, loss) - plain).norm() < 0.05 * plain.norm()
    assert (types, loss.dtype) == ({torch.bfloat16}, torch.float32)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", SMALL)
def test_every_model_has_nearly_the_plain_loss_in_bfloat16(name, device):
    model = small(name)  # in eval mode, since dropout's draws may depend on the precision
    pairs = five_pairs(model, device)
    torch.manual_seed(0)
    with torch.no_grad():
        plain = model.loss(model.predict(pairs), pairs).item()
    torch.manual_seed(0)
    loss = batch_loss(model, pairs, 0, "bfloat16")
    assert plain != loss.item() == pytest.approx(plain, rel=0.05)
    assert gradient(model, loss).isfinite().all()


def test_sample4geo_leaves_the_loops_cuda_autocast_on():
    model, seen = small("sample4geo").train(), []
    model.model.register_forward_hook(lambda *_: seen.append(torch.is_autocast_enabled("cuda")))
    torch.set_autocast_enabled("cuda", True)  # unlike the context manager, this needs no GPU
    try:
        model.predict(five_pairs(model, "cpu"))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert seen == [True, True]


def test_only_a_gpu_with_bfloat16_uses_it_by_default(monkeypatch):
    turing_and_ampere = [(7, 5), (8, 6)]
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda d: turing_and_ampere[d.index])
    chosen = [default_precision(torch.device(name)) for name in ("cpu", "cuda:0", "cuda:1")]
    assert chosen == ["float32", "float32", "bfloat16"]


def test_the_benchmark_counts_memory_until_it_is_freed():
    with BENCHMARK["Peak"]() as peak:
        kept = torch.empty(1000, device="meta", requires_grad=True)
        result = kept.exp().view(10, 100).sum()  # the backward pass needs the exponential
        assert peak.now == 4000 + 4000 + 4
        del result
    assert (peak.now, peak.bytes) == (4000, 8004)


def test_the_largest_recipe_fits_24_gigabytes(monkeypatch):
    """Two chunks reach the peak of any number, apart from the other pairs' 8-bit images."""
    recipe = adapter("sample4geo").recipe
    two_chunks = recipe._replace(batch_size=2 * recipe.chunk_size)
    monkeypatch.setattr(adapter("sample4geo"), "recipe", two_chunks)
    images = recipe.batch_size * 3 * 384 * (768 + 384)
    assert 5e9 < BENCHMARK["peak_bytes"]("sample4geo", "vigor") + images < 0.9 * 24e9
