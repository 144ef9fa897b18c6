"""The record of what was scored, and how."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import cv2

import pytest_cvgl
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.identity import gallery_files_hash, label_hashes
from pytest_cvgl.scoring.pixel_identity import pixel_source
from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.outcomes import Truth


def blank_results(plan: Plan, model: str, arguments: Mapping[str, Any]) -> Results:
    """Results with no outcomes yet: enough to check gates against before any work."""
    dataset = plan.dataset
    sources = {task: TASKS[task].sources(dataset) for task in plan.tasks}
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
    return Results(provenance, _truth(plan), sources, plan.subsets)


def _truth(plan: Plan) -> Truth:
    queries = plan.queries
    groups = tuple(query.group or "" for query in queries)
    further = {
        k: v for task in plan.tasks for k, v in TASKS[task].truth(plan.dataset, queries).items()
    }
    ids = tuple(query.id for query in queries)
    return Truth(ids, label_hashes(plan), groups if all(groups) else None, **further)
