"""Filling in the provenance: first what the plan decides, and later what the model does."""

import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any, cast

import cv2
import numpy as np
from torch.nn.parameter import is_lazy

import pytest_cvgl
from pytest_cvgl.evaluation.devices import name_of_device
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.probes import pixel_source
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.choice import ModelChoice
from pytest_cvgl.model.identity import configuration_hash, weights_hash
from pytest_cvgl.model.source import source_hash
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import digest
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.outcomes import Column, Truth

_GIT_HEAD = ("git", "rev-parse", "--verify", "HEAD")


def blank_results(plan: Plan, choice: ModelChoice | None = None) -> Results:
    """Results with no outcomes yet, which are enough to check gates and a baseline against."""
    dataset = plan.dataset
    tiles = zip((tile.id for tile in dataset.gallery), plan.tile_files[:, 0].tolist(), strict=True)
    provenance = Provenance(
        model=choice.name if choice else "",
        model_arguments=dict(choice.texts) if choice else {},
        tasks=list(plan.tasks),
        unscored_tasks=list(plan.unscored_tasks),
        dataset=dataset.name,
        split=dataset.split,
        synthetic=dataset.synthetic,
        dataset_protocol={
            **dataset.protocol,
            **({} if plan.view == "ground" else {"view": plan.view}),
        },
        view=plan.view,
        corrupts_tiles=plan.corrupts_tiles,
        dataset_queries=plan.split_size or len(dataset.queries),
        official_queries=dataset.official_queries,
        partial=dataset.skipped_files > 0,
        skipped_files=dataset.skipped_files,
        gallery_size=len(dataset.gallery),
        gallery_files=digest(sorted(tiles)),  # names and sizes, which need no image to be read
        gallery_labels=digest(
            sorted((t.id, round(t.metres_per_pixel or 0, 6), t.place) for t in dataset.gallery)
        ),
        queries=len(plan.queries),
        seed=plan.seed,
        mixed_order=[str(subset) for subset in plan.mixed_order],
        batch_size=plan.batch_size,
    )
    provenance |= cast(Provenance, pixel_source(plan)) | Provenance(versions=dict(_versions()))
    provenance["data_options"] = list(dataset.options)
    provenance["own_origins"] = {
        name: own.origin for name, own in plan.own.items() if isinstance(own.origin, str)
    }
    if dataset.one_percent:
        provenance["one_percent"] = dataset.one_percent
    if dataset.generated_as:
        provenance["generated_as"] = dataset.generated_as
    sources = {task: TASKS[task].sources(dataset) for task in plan.tasks}
    return Results(provenance, _truth(plan), sources, plan.subsets)


def occasion(label: str | None) -> Provenance:
    """The run's name and date, and the commit that the current folder has checked out."""
    facts = Provenance(label=label) if label else Provenance()
    facts["date"] = datetime.now(UTC).isoformat(timespec="seconds")
    with suppress(OSError, subprocess.SubprocessError):  # there may be no git, or no repository
        commit = subprocess.check_output(_GIT_HEAD, text=True, stderr=subprocess.DEVNULL, timeout=5)
        facts["commit"] = commit.strip()
    return facts


def model_provenance(model: CheckedModel, choice: ModelChoice) -> Provenance:
    return Provenance(
        weights=weights_hash(model.model, choice.arguments),
        configuration=configuration_hash(model.model, choice.arguments),
        adapter_source=source_hash(model.model),
        parameters=sum(p.numel() for p in model.model.parameters() if not is_lazy(p)),
        device=name_of_device(model.device),
        batch_dependent=model.batch_dependent,
    )


@cache
def _versions() -> dict[str, str]:
    return {
        "pytest-cvgl": pytest_cvgl.__version__,
        "python": platform.python_version(),
        "opencv": cv2.__version__,
        **{name: version(name) for name in ("torch", "numpy", "numba")},
    }


def _truth(plan: Plan) -> Truth:
    further: dict[str, Any] = {}
    for task in plan.tasks:
        further |= TASKS[task].truth(plan.dataset, plan.queries)
    ids = tuple(query.id for query in plan.queries)
    groups = tuple(query.group or "" for query in plan.queries)
    clusters = [query.cluster or f"\0{query.id}" for query in plan.queries]
    if len(set(clusters)) < len(clusters):
        further["clusters"] = np.unique(np.array(clusters, object), return_inverse=True)[1]
    return Truth(ids, _label_hashes(plan), groups if all(groups) else None, **further)


def _label_hashes(plan: Plan) -> Column:
    """16 bits for each query are enough to notice a change, and small enough to store."""
    tile = plan.dataset.tile
    rows = [
        (
            *(query.tile, query.group, query.overlapping, sorted(query.nearby)),
            [
                (at.tile, round(at.x, 2), round(at.y, 2), tile(at.tile).metres_per_pixel)
                for at in query.positions
            ],
            size,
            *sorted(query.other_tiles),
        )
        for query, size in zip(plan.queries, plan.query_files[:, 0].tolist(), strict=True)
    ]
    return np.array([int(digest(row)[:4], 16) for row in rows])
