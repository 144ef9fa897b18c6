"""Whether two runs or exports had the same corrupted pixels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pytest_cvgl.corruptions import PROTOCOL_VERSION, PUBLISHED_JPEG_QUALITY, corrupt
from pytest_cvgl.corruptions.loading import load_kernels
from pytest_cvgl.corruptions.own import OwnCorruption
from pytest_cvgl.datasets.export_manifest import Manifest
from pytest_cvgl.datasets.published import CleanFile
from pytest_cvgl.errors import CorruptionError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.images import Image
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.results.sketches import PixelSketch, sketch_of
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import BENCHMARK, MIXED, SEVERITIES, Subset

_PROBE_DRAWS = 3  # at each severity
_HASH_LENGTH = 8


def pixel_source(plan: Plan) -> dict[str, Any]:
    """Where the corrupted images come from. An export of this run's seed holds the very same."""
    published, photographs = plan.published, plan.dataset.frost
    source: dict[str, Any] = {
        "protocol_version": PROTOCOL_VERSION,
        "corruptions": "generated",
        "frost": "procedural",
        "own_corruptions": {name: own.source_hash for name, own in plan.own.items()},
    }
    if published and (export := published.manifest):
        dealt_alike = not export.is_mixed or len(export.images) == len(
            plan.dataset.records(plan.corrupted_views[0])
        )
        if export.seed == plan.seed and dealt_alike:
            return export.pixel_source
        origin = f"exported with seed {export.seed} from {export.dataset}"
        return export.pixel_source | {"corruptions": origin}
    if published:
        kind = "published-all" if published.is_mixed else "published"
        return source | {"corruptions": kind, "frost": "published"}
    if photographs:
        content = digest(*(photograph.tobytes() for photograph in photographs))
        return source | {"frost": "photographs", "frost_content": content}
    return source


def probe(plan: Plan, cores: int) -> Provenance:
    """Record what each corruption of the run makes of a fixed image.

    Each gets a hash. Those outside our table also get a sketch, because their arithmetic may
    round differently on another processor.
    """
    if published := plan.published:
        export = published.manifest
        return probes_of_export(export) if export else Provenance(probe_pixels={})
    subsets = {*plan.subsets, *(BENCHMARK if MIXED in plan.subsets else ())}
    names = {subset.corruption for subset in subsets if subset.severity}
    if names:  # The JPEG step, which follows every corruption, has jpeg_compression's kernels.
        probed = (Subset(name, 3) for name in (*names, "jpeg_compression"))
        load_kernels([*subsets, *probed], cores, plan.dataset.frost)
    records: Sequence[CleanFile] = plan.dataset.records(plan.corrupted_views[0])
    hashes, sketches = {}, {}
    for name in sorted(names):
        if name in plan.own:  # at full size, since it may act on certain rows or columns only
            first: CleanFile = min(records, key=lambda record: record.id)
            image = _pattern(*first.read().shape[:2])
            hashes[name], sketches[name] = _probe_own(plan.own[name], image)
        else:
            image, quality = _pattern(64, 96), PUBLISHED_JPEG_QUALITY
            pixels = corrupt(image, name, 3, jpeg_quality=quality, frost=plan.dataset.frost)
            hashes[name] = digest(pixels.tobytes())[:_HASH_LENGTH]
    return Provenance(probe_pixels=hashes, probe_sketches=sketches)


def probes_of_export(export: Manifest) -> Provenance:
    return Provenance(
        own_corruptions=export.pixel_source["own_corruptions"],
        probe_pixels=export.probe_pixels,
        probe_sketches=export.probe_sketches,
    )


def _pattern(height: int, width: int) -> Image:
    rows, columns, channels = np.ogrid[:height, :width, 1:4]
    return np.asarray((rows * columns * channels // 8 + 40 * (columns // 12)) % 256, np.uint8)


def _probe_own(corruption: OwnCorruption, image: Image) -> tuple[str, PixelSketch]:
    """A hash and a sketch without the JPEG step, so that any change is the function's own."""

    def draws(severities: Iterable[int], hashes: list[str]) -> Iterator[Image]:
        for seed, severity in enumerate(severities):
            draw = corrupt(image, corruption, severity, seed=seed)
            hashes.append(digest(draw.data))
            yield draw

    first, again = list[str](), list[str]()
    sketch = sketch_of(image, draws(_PROBE_DRAWS * [*SEVERITIES], first))
    list(draws(SEVERITIES, again))
    if first[: len(again)] != again:
        raise CorruptionError(
            f"The corruption {corruption.name} gave other pixels for the same seed, so its scores "
            "could not be repeated. Draw every random number from its rng argument."
        )
    return digest(*first)[:_HASH_LENGTH], sketch
