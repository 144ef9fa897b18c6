"""Whether two runs or exports had the same corrupted pixels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pytest_cvgl.corruptions import PROTOCOL_VERSION, PUBLISHED_JPEG_QUALITY, corrupt
from pytest_cvgl.corruptions.own import OwnCorruption
from pytest_cvgl.errors import CorruptionError
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.images import Image
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import BENCHMARK_CORRUPTIONS, MIXED, SEVERITIES

_PROBE_DRAWS = 3  # at each severity


def pixel_source(plan: Plan) -> dict[str, Any]:
    """Where the corrupted images come from. An export of this run's seed holds the very same."""
    published, photographs = plan.dataset.published, plan.dataset.frost
    source: dict[str, Any] = {
        "protocol_version": PROTOCOL_VERSION,
        "corruptions": "generated",
        "frost": "procedural",
        "own_corruptions": {name: own.source_hash for name, own in plan.own.items()},
    }
    if published and (export := published.manifest):
        dealt_alike = not export.is_mixed or len(export.images) == len(plan.order)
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


def probe_pixels(plan: Plan) -> dict[str, str]:
    """For each corruption of the run, a hash of what it makes of a fixed image."""
    if published := plan.dataset.published:
        return published.manifest.probe_pixels if published.manifest else {}
    names = {subset.corruption for subset in plan.subsets if subset.severity}
    names.update(BENCHMARK_CORRUPTIONS if MIXED in plan.subsets else ())

    def hashed(name: str) -> str:
        if name in plan.own:  # at full size, since it may act on certain rows or columns only
            first = min(plan.dataset.queries, key=lambda query: query.id)
            return _own_pixels(plan.own[name], _pattern(*first.read().shape[:2]))
        image, quality = _pattern(64, 96), PUBLISHED_JPEG_QUALITY
        return digest(
            corrupt(image, name, 3, jpeg_quality=quality, frost=plan.dataset.frost).tobytes()
        )

    return {name: hashed(name)[:8] for name in sorted(names)}


def _pattern(height: int, width: int) -> Image:
    rows, columns, channels = np.ogrid[:height, :width, 1:4]
    return np.asarray((rows * columns * channels // 8 + 40 * (columns // 12)) % 256, np.uint8)


def _own_pixels(corruption: OwnCorruption, image: Image) -> str:
    """Without the JPEG step, so that any change is the function's own."""

    def hashes(severities: Iterable[int]) -> list[str]:
        draws = (corrupt(image, corruption, s, seed=n) for n, s in enumerate(severities))
        return [digest(draw.tobytes()) for draw in draws]

    first, again = hashes(_PROBE_DRAWS * [*SEVERITIES]), hashes(SEVERITIES)
    if first[: len(again)] != again:
        raise CorruptionError(
            f"The corruption {corruption.name} gave other pixels for the same seed, so its scores "
            "could not be repeated. Draw every random number from its rng argument."
        )
    return digest(*first)
