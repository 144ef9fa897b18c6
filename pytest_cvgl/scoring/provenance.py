"""The record of what was scored, and how."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import cv2
import numpy as np

import pytest_cvgl
from pytest_cvgl.results.metrics import MILLIMETRES, Column
from pytest_cvgl.results.table import Results, Truth
from pytest_cvgl.scoring.identity import gallery_files_hash, label_hashes
from pytest_cvgl.scoring.pixel_identity import pixel_source
from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.scoring.ranking import retrieval_sources
from pytest_cvgl.tasks import RETRIEVAL


def blank_results(plan: Plan, model: str, arguments: Mapping[str, Any]) -> Results:
    """Results with no outcomes yet: enough to check gates against before any work."""
    dataset = plan.dataset
    sources = {
        task: retrieval_sources(dataset) if task == RETRIEVAL else ("error",) for task in plan.tasks
    }
    provenance = {
        "model": model,
        "model_arguments": {name: str(value) for name, value in arguments.items()},
        "unscored_tasks": list(plan.unscored_tasks),
        "dataset": dataset.name,
        "split": dataset.split,
        "synthetic": dataset.synthetic,
        "dataset_protocol": dict(dataset.protocol),
        "dataset_queries": len(dataset.queries),
        "official_queries": dataset.official_queries,
        "partial": dataset.skipped_files > 0,
        "skipped_files": dataset.skipped_files,
        "gallery_size": len(dataset.gallery),
        "gallery_files": gallery_files_hash(plan),
        "queries": len(plan.queries),
        "seed": plan.seed,
        "mixed_order": [str(subset) for subset in plan.mixed_order],
        "batch_size": plan.batch_size,
        **pixel_source(plan),
        "versions": {
            "pytest-cvgl": pytest_cvgl.__version__,
            "python": platform.python_version(),
            "opencv": cv2.__version__,
            **{name: version(name) for name in ("torch", "numpy", "numba")},
        },
    }
    truth = _truth(plan, with_points="error" in sources.get(RETRIEVAL, ()))
    return Results(provenance, truth, sources, plan.subsets)


def _truth(plan: Plan, with_points: bool) -> Truth:
    queries, dataset = plan.queries, plan.dataset
    ids = tuple(query.id for query in queries)
    groups = tuple(query.group or "" for query in queries)
    if not with_points:
        return Truth(ids, label_hashes(plan), groups if all(groups) else None)
    return Truth(
        ids,
        label_hashes(plan),
        groups if all(groups) else None,
        np.array([dataset.tile_index[query.tile] for query in queries]),
        _millimetres([query.point for query in queries]),
        _millimetres([tile.point for tile in dataset.gallery]),
    )


def _millimetres(points: list[Any]) -> Column:
    return np.asarray(np.rint(np.array(points) * MILLIMETRES), np.int64)
