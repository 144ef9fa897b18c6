"""Adapters with one ordinary mistake each, and sound ones that resemble them."""

import dataclasses
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import avg_pool2d, normalize

import pytest_cvgl


class Mosaics(pytest_cvgl.RetrievalModel):
    """The sound model for `write_mosaics`."""

    def encode_aerial(self, batch):
        return avg_pool2d(batch.permute(0, 3, 1, 2) / 255 - 0.5, 8).flatten(1)

    def encode_ground(self, batch):
        return Mosaics.encode_aerial(self, batch)


class Caches(Mosaics):
    def __init__(self, key: str, method: str = "prepare_ground"):
        super().__init__()
        self.key, self.method, self.cache = key, method, {}

    def cached(self, method, meta, value):
        key = meta.id if self.key == "id" else meta.extra[self.key]
        return self.cache.setdefault(key, value) if method == self.method else value

    def prepare_ground(self, image, meta):
        return self.cached("prepare_ground", meta, image)

    def encode_ground(self, batch, meta):
        rows = zip(meta, super().encode_ground(batch), strict=True)
        return torch.stack([self.cached("encode_ground", *row) for row in rows])

    def similarity(self, ground, aerial, meta):
        rows = zip(meta.ground, ground, strict=True)
        ground = torch.stack([self.cached("similarity", *row) for row in rows])
        return super().similarity(ground, aerial)


MIXINGS = {
    "batch-norm": lambda x: (x - x.mean(0)) / (x.std(0, correction=0) + 1e-3),
    "one-mean": lambda x: x - x.mean(),
    "one-maximum": lambda x: (x + 0.5) / (x + 0.5).max() - 0.5,
    "wrong-axis": lambda x: normalize(x, dim=0),
    "attention": lambda x: x + (x @ x.T / 4).softmax(1) @ x,
    "row-encoding": lambda x: x + torch.outer(torch.arange(len(x)), torch.arange(48)).sin() / 8,
}


class MixesTheBatch(Mosaics):
    def __init__(self, how: str = "batch-norm", view: str = "ground", declared: bool = False):
        super().__init__()
        self.how, self.view, self.batch_dependent = how, view, declared

    def mixed(self, view, batch):
        rows = super().encode_aerial(batch)
        return MIXINGS[self.how](rows) if view == self.view else rows

    def encode_ground(self, batch):
        return self.mixed("ground", batch)

    def encode_aerial(self, batch):
        return self.mixed("aerial", batch)


class Remembers(Mosaics):
    """Subtracts the mean of the batch before."""

    earlier = 0

    def encode_ground(self, batch):
        rows = super().encode_ground(batch)
        answer, self.earlier = rows - self.earlier, rows.mean(0)
        return answer


NORMALIZATIONS = {
    "softmax": lambda s: (20 * s).softmax(1),
    "log-softmax": lambda s: s.log_softmax(1),
    "standard": lambda s: (s - s.mean(1, keepdim=True)) / s.std(1, keepdim=True).clamp_min(1e-6),
    "maximum": lambda s: s - s.amax(1, keepdim=True),
    "length": normalize,
    "ranks": lambda s: s.argsort(1).argsort(1),
    "none": lambda s: s,
    "whole-matrix": lambda s: s / s.abs().sum() - s.mean(),
}
ACROSS_QUERIES = {
    "columns": lambda s: s.softmax(0),
    "dual-softmax": lambda s: (50 * s).softmax(0) * (50 * s).softmax(1),
    "csls": lambda s: 2 * s - s.topk(2, dim=0).values.mean(0),
}


class Normalizes(Mosaics):
    widest = 0

    def __init__(self, how: str):
        super().__init__()
        self.how = how

    def similarity(self, ground, aerial):
        self.widest = max(self.widest, len(aerial))
        return (NORMALIZATIONS | ACROSS_QUERIES)[self.how](
            super().similarity(ground.double(), aerial.double())
        )


class Rounds(Mosaics):
    """Sound, but with the noise of another convolution algorithm in every call."""

    def __init__(self, dtype: str = "bfloat16", noise: float = 0.01):
        super().__init__()
        self.dtype, self.noise, self.rng = getattr(torch, dtype), noise, np.random.default_rng()

    def encode_ground(self, batch):
        rows = super().encode_ground(batch)
        factors = torch.from_numpy(self.rng.normal(1, self.noise, rows.shape))
        return (rows * factors).to(self.dtype)

    encode_aerial = encode_ground


SLIPS = {
    "none": lambda p: p,
    "signed": lambda p: 2 * p - 1,
    "swapped": lambda p: p.flip(1),
    "y-up": lambda p: torch.stack([p[:, 0], 1 - p[:, 1]], 1),
    "from-centre": lambda p: p - 0.5,
    "cells": lambda p: 4 * p,
    "swapped-signed": lambda p: (2 * p - 1).flip(1),
    "biased": lambda p: p + (p - 0.5).flip(1) * torch.tensor([1.5, -1.5]),
    "batch-mean": lambda p: p - p.mean(0) + 0.5,
}


class ReadsColour(pytest_cvgl.LocalizationModel):
    """The sound localizer for `write_coloured_positions`, unless it has a slip."""

    def __init__(self, slip: str = "none"):
        super().__init__()
        self.slip = slip

    def localize(self, ground, aerial):
        return SLIPS[self.slip](ground[:, 0, 0, :2] / 256)


class CachesPositions(ReadsColour):
    def __init__(self):
        super().__init__()
        self.cache = {}

    def localize(self, ground, aerial, meta):
        rows = zip(meta.ground, super().localize(ground, aerial), strict=True)
        return torch.stack([self.cache.setdefault(own.extra["n"], row) for own, row in rows])


class SometimesLost(ReadsColour):
    """Sound, but rounding moves a tenth of its heat maps' peaks far away in every call."""

    def __init__(self, seed: int):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def localize(self, ground, aerial):
        points = super().localize(ground, aerial)
        lost = torch.from_numpy(self.rng.random((len(points), 1)) < 0.1)
        return torch.where(lost, 1 - points, points)


class Pair(NamedTuple):
    values: torch.Tensor


@dataclasses.dataclass(frozen=True)
class Record:
    values: torch.Tensor


CONTAINERS = {
    "tensor": (lambda x: x, lambda x: x),
    "list": (lambda x: [x], lambda x: x[0]),
    "array": (lambda x: (x.numpy(),), lambda x: torch.from_numpy(x[0])),
    "ordered": (lambda x: OrderedDict(values=x), lambda x: x["values"]),
    "named": (Pair, lambda x: x.values),
    "dataclass": (Record, lambda x: x.values),
}


class ReusesBuffers(pytest_cvgl.LocalizationModel):
    """Every method writes to the same memory, as a captured CUDA graph does."""

    def __init__(self, container: str):
        super().__init__()
        self.container, self.buffer = container, torch.zeros(64, 2)

    def encode_ground(self, batch):
        return CONTAINERS[self.container][0](self.written(batch[:, 0, 0, :2] / 256))

    def encode_aerial(self, batch):
        return self.written(batch[:, 0, 0, :2] * 0)

    def localize(self, ground, aerial):
        points = CONTAINERS[self.container][1](ground) + aerial
        self.written(-points)
        return points

    def written(self, rows):
        return self.buffer[: len(rows)].copy_(rows)
