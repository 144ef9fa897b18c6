"""Hashes that tell whether two runs had the same model and data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pytest_cvgl.lookup import source_file_hash
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.adapter_source import source_hash
from pytest_cvgl.scoring.gallery import as_bytes
from pytest_cvgl.scoring.pixel_identity import probe_pixels
from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.scoring.runner import Runner
from pytest_cvgl.scoring.self_check import SelfCheck, Sketch
from pytest_cvgl.scoring.similarity import TILES_IN_A_SLICE
from pytest_cvgl.scoring.trials import trial
from pytest_cvgl.scoring.workshop import Workshop
from pytest_cvgl.storage import digest
from pytest_cvgl.tasks.outcomes import Column

_CONFIGURATION = {".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".py"}


def weights_hash(model: torch.nn.Module, arguments: Mapping[str, Any]) -> str:
    """Of the state dict. Without parameters, as around ONNX, also of files that arguments name."""
    parts = [digest(name, _tensor_bytes(value)) for name, value in model.state_dict().items()]
    for path in _named_files(arguments) if next(model.parameters(), None) is None else ():
        with path.open("rb") as file:
            parts.append(file_digest(file, "sha256").hexdigest())
    return digest(*parts)


def configuration_hash(arguments: Mapping[str, Any]) -> str:
    """Of the settings files that arguments name. Any other could be one that the model writes."""
    files = (path for path in _named_files(arguments) if path.suffix.lower() in _CONFIGURATION)
    return digest(*map(source_file_hash, files))


def _named_files(arguments: Mapping[str, Any]) -> Iterator[Path]:
    for _, value in sorted(arguments.items()):
        for item in value if isinstance(value, list | tuple) else [value]:
            # Path.is_file would raise for a long text, such as a prompt.
            if isinstance(item, str | Path) and os.path.isfile(item):  # noqa: PTH113
                yield Path(item)


def _tensor_bytes(value: Any) -> object:
    if isinstance(value, tuple | list):  # a quantized layer's packed parameters
        return digest(*map(_tensor_bytes, value))
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, str | int | float | torch.dtype) else type(value)
    if value.is_meta or torch.nn.parameter.is_lazy(value):  # it has no values yet
        return b""
    plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
    return as_bytes(plain.cpu().reshape(1, -1)).data if plain.numel() else b""


def probe_output(workshop: Workshop) -> Sketch:
    plan, runner = workshop.plan, workshop.runner
    runner.tiles_in_a_call = min(len(plan.dataset.gallery), TILES_IN_A_SLICE)
    trials = partial(trial, plan, runner)
    return SelfCheck(runner, trials, "localization" in plan.tasks, plan.batch_size).run()


def label_hashes(plan: Plan) -> Column:
    """16 bits for each query: enough to notice a change, and small enough to store."""
    rows = [
        (
            *(query.tile, query.group, query.overlapping, sorted(query.nearby)),
            [
                (
                    at.tile,
                    round(at.x, 2),
                    round(at.y, 2),
                    plan.dataset.tile(at.tile).metres_per_pixel,
                )
                for at in query.positions
            ],
            query.path.stat().st_size,
        )
        for query in plan.queries
    ]
    return np.array([int(digest(row)[:4], 16) for row in rows])


def gallery_files_hash(plan: Plan) -> str:
    """Of names and sizes, which need no image to be read."""
    size = cache(lambda path: path.stat().st_size)
    return digest(sorted((tile.id, size(tile.path)) for tile in plan.dataset.gallery))


def file_times_hash(plan: Plan) -> str:
    """Changes whenever a file that the run reads is written again."""
    dataset = plan.dataset
    paths: Iterable[Path] = dict.fromkeys(
        r.path for records in (plan.queries, dataset.gallery) for r in records
    )
    times = sorted(path.stat().st_mtime_ns for path in paths)
    if dataset.published:
        folders = [folder for folder, _, _ in os.walk(dataset.published.root)]
        times += sorted(entry.stat().st_mtime_ns for f in folders for entry in list(os.scandir(f)))
    return digest(times)


def fingerprint(workshop: Workshop, results: Results) -> dict[str, Any]:
    """All that must be unchanged for saved outcomes to be this run's."""
    plan, provenance = workshop.plan, results.provenance
    incidental = (
        "probe_pixels",
        "gallery_content",
        "identical_tiles",
        "lone_queries",
    )  # our pixels follow from the versions
    index = [(query.id, *query[2:]) for query in plan.order]  # all but the path
    return {
        **{key: value for key, value in provenance.items() if key not in incidental},
        "own_pixels": {name: provenance["probe_pixels"].get(name) for name in plan.own},
        "dataset_index": digest(
            index, [(tile.id, tile.metres_per_pixel) for tile in plan.dataset.gallery]
        ),
        "file_times": file_times_hash(plan),
        "probe_output": probe_output(workshop),
    }


def model_provenance(runner: Runner, plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    device = runner.device
    return {
        "weights": weights_hash(runner.model, arguments),
        "configuration": configuration_hash(arguments),
        "adapter_source": source_hash(runner.model),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "probe_pixels": probe_pixels(plan),
        "batch_dependent": runner.batch_dependent,
    }
