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
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.pipeline.loaders import Batches
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.results.parts import Part
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, SEVERITIES, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.gallery import Gallery
from pytest_cvgl.tasks.task import Answers, Question

_MOST_CORRUPTIONS = 8
_LEAST_BUSY = 0.8  # the share of a sweep's time that its workers must be at work
_DESCRIPTOR_BYTES_IN_A_UNIT = 2**29  # they wait on the device until their block is ranked
_FEWEST_PIXELS = 100_000  # a smaller image is decoded in no time


def sweeps_of(plan: Plan, sample: Meta, descriptor_bytes: int, workers: int) -> dict[Subset, int]:
    """Number the *sweeps*: subsets that are scored together, from one decoding of each image.

    Clean has a sweep of its own, since it comes before any other. So has the first corruption,
    which gives early verdicts and the run's pace, and so has a subset with its own gallery.
    """
    if plan.has_a_gallery_for_each_subset:
        return {subset: number for number, subset in enumerate(plan.subsets)}
    descriptors = min(plan.block_size, len(plan.queries)) * len(SEVERITIES)
    room = _DESCRIPTOR_BYTES_IN_A_UNIT // max(descriptors * descriptor_bytes, 1)
    is_large = sample.width * sample.height >= _FEWEST_PIXELS
    # Corrupted tiles' features wait on the device for their queries, a batch for each subset.
    can_share = is_large and not plan.corrupts_tiles
    # Workers divide a sweep by blocks. With too few of those, they must divide the corruptions.
    most_queries_for_one = sum(map(len, plan.blocks[::workers]))  # if they take blocks in turn
    has_work_for_all = len(plan.queries) >= _LEAST_BUSY * workers * most_queries_for_one
    together = max(1, min(room, _MOST_CORRUPTIONS)) if can_share and has_work_for_all else 1
    names = dict.fromkeys(subset.corruption for subset in plan.subsets)
    sweeps = {
        name: place if place < 2 else 2 + (place - 2) // together
        for place, name in enumerate(names)
    }
    return {subset: sweeps[subset.corruption] for subset in plan.subsets}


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


class Step(NamedTuple):
    """What the batches of one request are for."""

    kind: Literal["tiles", "queries", "decoys"]
    subsets: tuple[Subset, ...]


def requests_of(plan: Plan, unit: Unit) -> Iterator[tuple[Step, Request]]:
    """For each batch: its tiles if a task needs them, its queries, and then their decoys.

    The queries come in five subsets at a time, which share a shelf of decoded images. A query's
    decoy is the next query's clean image, for the guessing test.
    """
    dataset, in_tiles = plan.dataset, any(TASKS[task].answers_in_tiles for task in plan.tasks)
    size = len(SEVERITIES) if dataset.query_view in plan.corrupted_views else len(unit.subsets)
    groups = [unit.subsets[start : start + size] for start in range(0, len(unit.subsets), size)]
    for batch in chunks(unit.block, plan.batch_size):
        places = (plan.order[at].positions if in_tiles else () for at in batch)
        for positions in zip(*places, strict=True):
            tiles = [dataset.tile_index[position.tile] for position in positions]
            yield Step("tiles", unit.subsets), plan.request(dataset.tile_view, tiles, unit.subsets)
        queries = plan.indices[batch.start : batch.stop]
        shelf = f"{unit.name}-{batch.start}" if len(groups) > 1 else None
        for subsets in groups:
            request = plan.request(dataset.query_view, queries, subsets)
            yield Step("queries", subsets), request._replace(shelf=shelf)
        if CLEAN in unit.subsets and any(TASKS[task].has_decoys for task in plan.tasks):
            others = [plan.indices[(at + 1) % len(plan.indices)] for at in batch]
            yield Step("decoys", (CLEAN,)), plan.request(dataset.query_view, others, [CLEAN])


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
        if step.kind == "tiles" and step != self._last_step:
            self._tiles.clear()
        self._last_step, dataset = step, self._plan.dataset
        # A view that is not corrupted comes as one batch, which serves every subset.
        served = [step.subsets] if len(batches) == 1 else [(subset,) for subset in step.subsets]
        for subsets, batch in zip(served, batches, strict=True):
            if working := [subset for subset in subsets if subset not in self.errors]:
                with self._failing(working):
                    if isinstance(batch, CvglError):
                        raise batch
                    view = dataset.tile_view if step.kind == "tiles" else dataset.query_view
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
            if step.kind == "tiles":
                self._tiles[subset].append(encoded)
            else:
                with self._failing([subset]):
                    self._answer(subset, encoded, is_decoy=step.kind == "decoys")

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
