"""`Task`: one question that a model is scored on, with everything that is particular to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.tasks.metric import Metric
from pytest_cvgl.tasks.outcomes import Column, Outcomes, Truth

if TYPE_CHECKING:  # saved results are judged without torch or OpenCV
    from torch import Tensor

    from pytest_cvgl.datasets.records import Dataset, Query
    from pytest_cvgl.model.calls import CheckedModel, Encoded
    from pytest_cvgl.model.meta import Meta
    from pytest_cvgl.tasks.ranking import Gallery


@dataclass
class Answers:
    """What a model has answered for one block of queries in one subset, batch by batch."""

    dataset: Dataset
    queries: Sequence[Query]
    is_clean: bool
    is_first: bool  # the first block of its subset
    gallery: Gallery | None
    metas: list[Meta] = field(default_factory=list)
    tile_metas: list[tuple[Meta, ...]] = field(default_factory=list)  # of each query's tiles
    # For each task, by name: the answers to the queries' own ground images, and to their decoys.
    to_queries: dict[str, list[Tensor]] = field(default_factory=lambda: defaultdict(list))
    to_decoys: dict[str, list[Tensor]] = field(default_factory=lambda: defaultdict(list))

    @property
    def paths(self) -> list[Path]:
        return [query.path for query in self.queries]


class Guess(NamedTuple):
    """How a model's clean outcomes compare with guessing."""

    chance: float  # that a model which ignores the ground image would do so well
    comparison: str  # what guessing scores, as the end of a sentence
    advice: str
    slip: str | None = None  # a certain cause, which replaces the advice


class Task(ABC):
    """A task, such as retrieval, owns its columns of outcomes, its metrics and its guessing test.

    Each task is one object in `TASKS`, and has no state. While a run scores, the task turns the
    model's answers into outcomes. Afterwards it tells `Results` and the gates how to read them.
    Results name their tasks by `name`.
    """

    name: str
    metrics: tuple[Metric, ...]  # those that every report shows, if the run has their source
    headline: Metric
    rce_base: Metric  # the share that a bare `rce` is about
    compared: tuple[Metric, ...]  # with a baseline, unless a gate says otherwise
    measured_by: Mapping[str, str]  # for each source, what a run needs in order to have it
    sample_can_clear_guessing: bool  # or else early stopping scores every clean image
    needs_gallery = False
    answers_in_tiles = False  # the model answers in each of a query's tiles, and gets decoys too

    @abstractmethod
    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        """The columns that metrics can read on this dataset. The first is always stored."""

    @abstractmethod
    def answer(self, model: CheckedModel, ground: Encoded, tiles: Sequence[Encoded]) -> Tensor:
        """Get the model's answers for one batch, with a row for each ground image."""

    @abstractmethod
    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        """Compare a block's answers with the truth."""

    def truth(self, dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
        """The further fields of `Truth` that `derived` needs."""
        return {}

    def derived(self, source: str, outcomes: Outcomes, truth: Truth) -> Column:
        """Compute a source that is not stored, from the columns that are."""
        raise KeyError(source)

    @abstractmethod
    def guess(self, clean: Outcomes, provenance: Mapping[str, Any]) -> Guess:
        """Test whether the model does better with the right ground images than with wrong ones."""


def chernoff_bound(
    observed: float, log_moment: Callable[[float], float], slopes: NDArray[np.floating]
) -> float:
    """Bound the chance of so high a sum. The bound holds for any number of queries."""
    return float(np.exp(min(0, *(log_moment(t) - t * observed for t in slopes))))
