"""`Request`: which pixels to load, as plain data."""

from typing import NamedTuple

from pytest_cvgl.subsets import Subset


class Request(NamedTuple):
    """Some images, each in several subsets. Each subset gives one batch."""

    view: str
    images: tuple[int, ...]  # indices into the dataset's queries, or into its gallery
    subsets: tuple[tuple[Subset, ...], ...]  # for each batch, the subset of each image
    hashed: bool = False  # whether to hash the files too
    shelf: str | None = None  # a name that it shares with other requests for the same images

    @property
    def size(self) -> int:
        return len(self.images) * len(self.subsets)
