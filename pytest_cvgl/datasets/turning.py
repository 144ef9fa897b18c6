"""The data arguments `heading=unknown` and `fov=`, which every dataset of panoramas takes."""

from dataclasses import replace

from pytest_cvgl.datasets.framing import Framing
from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import OptionError
from pytest_cvgl.storage import digest


def with_unknown_heading(dataset: Dataset, fov: float) -> Dataset:
    """Turn each panorama by an angle of its own, which no sample, subset or seed changes."""
    if not dataset.has_panoramas or any(query.intrinsics for query in dataset.queries):
        raise OptionError(
            f"heading=unknown and fov= turn and crop panoramas, and {dataset.name} has ordinary "
            "photographs. Drop those data arguments."
        )
    turns = (
        dataset.test_turns()
        if dataset.test_turns
        else [int(digest("turn", query.id), 16) % 360 for query in dataset.queries]
    )

    def turned(query: Query, turn: float) -> Query:
        before = 0 if dataset.north_in_the_middle else query.heading
        heading = None if before is None else (before - turn) % 360
        return query._replace(heading=heading, framing=Framing(turn, fov))

    queries = [turned(*pair) for pair in zip(dataset.queries, turns, strict=True)]
    protocol = {**dataset.protocol, **Framing(0, fov).arguments}
    return replace(
        dataset, queries=queries, protocol=protocol, heading_range=180, north_in_the_middle=False
    )
