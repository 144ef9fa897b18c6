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

from pytest_cvgl.tasks.metric import Metric, within
from pytest_cvgl.tasks.outcomes import Column, Outcomes, Truth

if TYPE_CHECKING:  # saved results are judged without torch or OpenCV
    from pytest_cvgl.datasets.records import Dataset, Query
    from pytest_cvgl.model.calls import CheckedModel, Encoded
    from pytest_cvgl.model.meta import Meta
    from pytest_cvgl.tasks.gallery import Gallery

# At most this share of models that ignore the ground image gets through a guessing test.
SIGNIFICANCE = 0.001


class Question(NamedTuple):
    """One batch, as a task puts it to the model."""

    ground: Encoded
    tiles: Sequence[Encoded]  # a batch for each of the queries' own tiles, if a task needs them
    encode_tiles: Callable[[Sequence[int]], Encoded]  # any others, by their gallery indices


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
    to_queries: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    to_decoys: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))

    @property
    def paths(self) -> list[Path]:
        return [query.path for query in self.queries]


class Guess(NamedTuple):
    """How a model's clean outcomes compare with guessing."""

    chance: float  # that a model which ignores the ground image would do so well
    comparison: str  # what guessing scores, as the end of a sentence
    advice: str
    slip: str | None = None  # a certain cause, which replaces the advice
    subject: str | None = None  # what is guessed, if that is only a part of the task
    metric: Metric | None = None  # the figure to quote, if not the task's headline


def likeliest(guesses: Sequence[Guess]) -> Guess:
    """A task with several parts is guessed if any of them is."""
    return max(guesses, key=lambda guess: guess.chance)


class Task(ABC):
    """A task, such as retrieval, owns its columns of outcomes, its metrics and its guessing test.

    Each task is one object in `TASKS`, and has no state. While a run scores, the task turns the
    model's answers into outcomes. Afterwards it tells `Results` and the gates how to read them.
    Results name their tasks by `name`.
    """

    name: str
    roles: tuple[str, ...]  # those that the adapter must have
    metrics: tuple[Metric, ...]  # those that every report shows, if the run has their source
    headline: Metric
    rce_base: Metric  # the share that a bare `rce` is about
    compared: tuple[Metric, ...]  # with a baseline that has them, unless a gate says otherwise
    measured_by: Mapping[str, str]  # for each source, what a run needs in order to have it
    read_from_pose: Mapping[str, str] = {}  # the sources that need an optional field of `Pose`
    sample_can_clear_guessing: bool  # or else early stopping scores every clean image
    answers_in_tiles = False  # the model answers in each of a query's own tiles
    has_decoys = False  # each clean batch is followed by other queries' ground images

    def lack_of_truth(self, dataset: Dataset) -> str | None:
        """Say why the dataset cannot score this task, if it cannot."""
        if self.name in dataset.tasks:
            return None
        return f"it has the truth for {' and '.join(dataset.tasks)} only"

    @abstractmethod
    def sources(self, dataset: Dataset) -> tuple[str, ...]:
        """The columns that metrics can read on this dataset. The first is always stored."""

    @abstractmethod
    def answer(self, model: CheckedModel, question: Question, answers: Answers) -> Any:
        """Get the model's answers for the batch that follows those in `answers`."""

    def answer_decoys(self, model: CheckedModel, question: Question, answers: Answers) -> Any:
        """Get the model's answers for the latest batch again, with the wrong ground images."""
        return self.answer(model, question, answers)

    @abstractmethod
    def outcomes(self, model: CheckedModel, answers: Answers) -> Outcomes:
        """Compare a block's answers with the truth."""

    def truth(self, dataset: Dataset, queries: Sequence[Query]) -> dict[str, Column]:
        """The further fields of `Truth` that `derived` needs."""
        return {}

    def derived(self, source: str, outcomes: Outcomes, truth: Truth) -> Column:
        """Compute a source that is not stored, from the columns that are."""
        is_right = self.is_right(outcomes)
        if source == "silent":
            return outcomes["accepted"].reshape(is_right.shape) * ~is_right
        return 2 * outcomes["confidence_step"].reshape(is_right.shape) + is_right

    def share_behind(self, headline: Metric) -> Metric:
        """The share whose RCE is shown beside a headline metric."""
        return within(5, headline.source) if headline.is_error else self.rce_base

    def is_right(self, outcomes: Outcomes) -> NDArray[np.bool_]:
        """Which answers count as right, for the metrics that divide right from wrong."""
        return self.rce_base.per_query(outcomes[self.rce_base.source])

    @abstractmethod
    def guess(self, clean: Outcomes, truth: Truth, provenance: Mapping[str, Any]) -> Guess:
        """Test whether the model does better with the right ground images than with wrong ones."""


def chernoff_bound(
    observed: float, log_moment: Callable[[float], float], slopes: NDArray[np.floating]
) -> float:
    """Bound the chance of so high a sum. The bound holds for any number of queries."""
    return float(np.exp(min(0, *(log_moment(t) - t * observed for t in slopes))))
