"""Scoring one unit of work: a block of queries in the subsets that share its decoded images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from pytest_cvgl.errors import CvglError, ResourceError
from pytest_cvgl.evaluation.plan import Plan, chunks
from pytest_cvgl.evaluation.retrieved import RetrievedTiles
from pytest_cvgl.model.calls import CheckedModel, Encoded
from pytest_cvgl.pipeline.loader import Loose
from pytest_cvgl.pipeline.loaders import Batches
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.results.parts import Part
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, SEVERITIES, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.gallery import Gallery
from pytest_cvgl.tasks.task import Answers, Question

_BYTES_IN_A_REQUEST = 2**29  # about three requests are in memory at a time
_MOST_CORRUPTIONS = 4
_FEWEST_PIXELS = 100_000  # a smaller image is decoded in no time


def sweeps_of(plan: Plan, sample: Loose) -> dict[Subset, int]:
    """Number the *sweeps*: subsets that are scored together, from one decoding of each image.

    A sweep has as many corruptions as memory allows, judging by a prepared `sample`. Clean has a
    sweep of its own, since it comes before any other. So has a subset with its own gallery.
    """
    if plan.has_a_gallery_for_each_subset:
        return {subset: number for number, subset in enumerate(plan.subsets)}
    room = _BYTES_IN_A_REQUEST // (sample.memory.nbytes * plan.batch_size * len(SEVERITIES))
    is_large = sample.meta.width * sample.meta.height >= _FEWEST_PIXELS
    # Corrupted tiles' features wait on the device for their queries, a batch for each subset.
    together = max(1, min(room, _MOST_CORRUPTIONS)) if is_large and not plan.corrupts_tiles else 1
    names = list(dict.fromkeys(subset.corruption for subset in plan.subsets))
    return {subset: -(-names.index(subset.corruption) // together) for subset in plan.subsets}


class Unit(NamedTuple):
    """A block of queries in the subsets of one sweep. It is computed, shared and saved whole."""

    subsets: tuple[Subset, ...]
    block: range

    @property
    def name(self) -> str:
        return f"{self.subsets[0]}-{digest(*self.subsets)[:8]}-{self.block.start}"

    @property
    def size(self) -> int:
        return len(self.subsets) * len(self.block)


Step = Literal["tiles", "queries", "decoys"]


def requests_of(plan: Plan, unit: Unit) -> Iterator[tuple[Step, Request]]:
    """For each batch: its tiles if a task needs them, its queries, and then their decoys.

    A query's decoy is the next query's clean image, for the guessing test.
    """
    dataset, in_tiles = plan.dataset, any(TASKS[task].answers_in_tiles for task in plan.tasks)
    for batch in chunks(unit.block, plan.batch_size):
        for positions in (
            zip(*(plan.order[at].positions for at in batch), strict=True) if in_tiles else ()
        ):
            tiles = [dataset.tile_index[position.tile] for position in positions]
            yield "tiles", plan.request(dataset.tile_view, tiles, unit.subsets)
        queries = plan.indices[batch.start : batch.stop]
        yield "queries", plan.request(dataset.query_view, queries, unit.subsets)
        if CLEAN in unit.subsets and any(TASKS[task].has_decoys for task in plan.tasks):
            others = [plan.indices[(at + 1) % len(plan.indices)] for at in batch]
            yield "decoys", plan.request(dataset.query_view, others, [CLEAN])


class BlockScorer:
    """Takes the batches of a unit's requests in order, and then gives the unit's `part`.

    A subset that fails is left in `errors`, and the others go on.
    """

    def __init__(
        self,
        plan: Plan,
        model: CheckedModel,
        gallery: Gallery | None,
        unit: Unit,
        retrieved: RetrievedTiles,
    ) -> None:
        self._plan, self._model, self.unit, self._retrieved = plan, model, unit, retrieved
        self._tasks = [TASKS[name] for name in plan.tasks]
        queries = plan.order[unit.block.start : unit.block.stop]
        self.answers = {
            subset: Answers(plan.dataset, queries, subset == CLEAN, unit.block.start == 0, gallery)
            for subset in unit.subsets
        }
        self._tiles: dict[Subset, list[Encoded]] = defaultdict(list)  # of the current batch
        self._last_step: Step | None = None
        self.errors: dict[Subset, CvglError] = {}

    def take(self, step: Step, batches: Batches) -> None:
        if step == "tiles" and self._last_step != "tiles":
            self._tiles.clear()
        self._last_step, dataset = step, self._plan.dataset
        # A view that is not corrupted comes as one batch, which serves every subset.
        own = self.unit.subsets
        served = [own] if len(batches) == 1 else [(subset,) for subset in own]
        for subsets, batch in zip(served, batches, strict=True):
            if working := [subset for subset in subsets if subset not in self.errors]:
                with self._failing(working):
                    if isinstance(batch, CvglError):
                        raise batch
                    view = dataset.tile_view if step == "tiles" else dataset.query_view
                    self._use(step, self._model.encode(view, batch), working)

    def take_answers(self, earlier: Answers) -> None:
        """Reuse another subset's descriptors of the queries, where only the gallery differs."""
        for subset, own in self.answers.items():
            self.answers[subset] = replace(earlier, is_clean=own.is_clean, gallery=own.gallery)

    def part(self) -> Part:
        part = Part(start=self.unit.block.start)
        for subset in self.unit.subsets:
            answers = self.answers.pop(subset)  # which frees them before the next are joined
            if subset not in self.errors:
                with self._failing([subset]):
                    outcomes = [task.outcomes(self._model, answers) for task in self._tasks]
                    for task, columns in zip(self._tasks, outcomes, strict=True):
                        part.outcomes[task.name, subset] = columns
        part.failures = {subset: str(error) for subset, error in self.errors.items()}
        return part

    def _use(self, step: Step, encoded: Encoded, subsets: Sequence[Subset]) -> None:
        if "localization" in self._plan.roles:  # the features must outlast several calls
            encoded = encoded.kept()
        for subset in subsets:
            if step == "tiles":
                self._tiles[subset].append(encoded)
            else:
                with self._failing([subset]):
                    self._answer(subset, encoded, is_decoy=step == "decoys")

    def _answer(self, subset: Subset, ground: Encoded, is_decoy: bool) -> None:
        answers, tiles = self.answers[subset], self._tiles[subset]
        question = Question(ground, tiles, partial(self._retrieved.encoded, subset))
        for task in self._tasks:
            if not is_decoy:
                answers.to_queries[task.name].append(task.answer(self._model, question, answers))
            elif task.has_decoys:
                answer = task.answer_decoys(self._model, question, answers)
                answers.to_decoys[task.name].append(answer)
        if not is_decoy:
            answers.metas += ground.metas
            answers.tile_metas += zip(*(tile.metas for tile in tiles), strict=True)

    @contextmanager
    def _failing(self, subsets: list[Subset]) -> Iterator[None]:
        try:
            yield
        except ResourceError:
            raise  # every subset would meet it, so it stops the run
        except CvglError as error:
            self.errors |= dict.fromkeys(subsets, error)
