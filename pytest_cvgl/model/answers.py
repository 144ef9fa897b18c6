"""Measuring how far a model's answers lie apart, whatever their type and scale."""

from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from pytest_cvgl.model.features import tensors_in

Floats: TypeAlias = NDArray[np.floating]
Outputs: TypeAlias = dict[str, Floats]  # for each method of the adapter, a row for each image
# For each method, a few values for each image: first for clean images, then for damaged ones.
Sketch: TypeAlias = dict[str, list[list[list[float]]]]

_SAME_MODEL = 0.05  # of the distance between different images
_VALUES_COMPARED = 2**16
_SKETCH_VALUES = 32
_PEAKED = 100  # a row whose best score is this many times its median is taken for a softmax


def sketch_of(*groups: Outputs) -> Sketch:
    methods = (method for method in groups[0] if all(method in group for group in groups))
    return {method: [_projected(group[method]) for group in groups] for method in methods}


def same_answers(these: Sketch, those: Sketch) -> bool:
    """Could two sketches come from one model, allowing for the rounding of half precision?"""
    return these.keys() == those.keys() and all(
        np.median(distances(np.array(ours), np.array(theirs)))
        <= _SAME_MODEL * spread(np.array(groups[0]))
        for method, groups in these.items()
        for ours, theirs in zip(groups, those[method], strict=False)
    )


def standardized(scores: Floats) -> Floats:
    """Put one query's scores on a common scale, since only their order matters."""
    if scores.min() >= 0 and scores.max() > _PEAKED * np.median(scores):
        scores = np.log(scores + np.finfo(np.float32).tiny)  # or the peak would hide the rest
    return np.asarray((scores - scores.mean()) / (scores.std() or 1))


def sampled_values(output: Any, count: int) -> Floats:
    """An even sample of each image's values, from every tensor that has a row for each image."""
    flat = [t.reshape(count, -1) for t in tensors_in(output) if t.shape[:1] == (count,)]
    sampled = [rows[:, :: 1 + rows.shape[1] // _VALUES_COMPARED].cpu() for rows in flat]
    real = [torch.view_as_real(rows).flatten(1) if rows.is_complex() else rows for rows in sampled]
    values = np.hstack([np.empty((count, 0)), *(rows.double().numpy() for rows in real)])
    # NaN is neither near nor far. Scoring will report it, with the name of the image.
    return np.asarray(np.where(np.isfinite(values), values, np.nan))


def distances(these: Floats, those: Floats) -> Floats:
    return np.asarray(np.linalg.norm(these - those, axis=1))


def spread(rows: Floats) -> float:
    """The typical distance between the answers for two different images."""
    apart = np.hstack([distances(rows[:-step], rows[step:]) for step in range(1, len(rows))])
    return float(np.median(apart[apart > 0])) if (apart > 0).any() else 0


def _projected(rows: Floats) -> list[list[float]]:
    """Random projections keep distances in proportion, and are short enough to store."""
    signs = np.random.default_rng(0).integers(2, size=(rows.shape[1], _SKETCH_VALUES), dtype=bool)
    # Unlike `@`, this wakes no BLAS threads, which would then spin on the loaders' cores.
    projected = np.einsum("ij,jk", np.nan_to_num(rows), 2 * signs.view(np.int8) - 1)
    return [[float(f"{value:.7g}") for value in row] for row in projected.tolist()]
