"""Narrowing a dataset to some of its tiles."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import OptionError
from pytest_cvgl.storage import digest


def with_small_gallery(dataset: Dataset, queries: Sequence[Query], size: int, seed: int) -> Dataset:
    """Keep these queries and their own tiles, with a seeded choice of others up to `size`."""
    needed = {tile for query in queries for tile in query.true_tiles}
    needed |= {position.tile for query in queries for position in query.positions}
    if len(needed) > size:
        raise OptionError(
            f"The {len(queries):,} queries have {len(needed):,} tiles of their own, which a "
            f"gallery of {size:,} cannot hold. Raise --cvgl-gallery, or lower --cvgl-queries."
        )
    others = (tile.id for tile in dataset.gallery if tile.id not in needed)
    kept = needed.union(sorted(others, key=lambda tile: digest(seed, tile))[: size - len(needed)])
    return replace(
        dataset,
        queries=within_tiles(queries, kept),
        gallery=[tile for tile in dataset.gallery if tile.id in kept],
        protocol={**dataset.protocol, "gallery": str(size)},
        one_percent=None,
    )


def within_tiles(queries: Iterable[Query], tiles: Collection[str]) -> list[Query]:
    """The queries that can be scored with these tiles alone, naming no others."""

    def kept(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name in tiles)

    return [
        query._replace(
            tile=true[0],
            other_tiles=true[1:],
            overlapping=kept(query.overlapping),
            nearby=kept(query.nearby),
        )
        for query in queries
        if (true := kept(query.true_tiles)) and all(at.tile in tiles for at in query.positions)
    ]
