"""Scoring one unit of work: a block of queries in the subsets that share its decoded images."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from pytest_cvgl.errors import CvglError, ResourceError
from pytest_cvgl.evaluation.plan import Plan, chunks
from pytest_cvgl.evaluation.retrieved import RetrievedTiles
from pytest_cvgl.model.calls import CheckedModel, Encoded
from pytest_cvgl.pipeline.loader import Loose, Request
from pytest_cvgl.pipeline.loaders import Batches
from pytest_cvgl.results.parts import Part
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, SEVERITIES, Subset
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.ranking import Gallery
from pytest_cvgl.tasks.task import Answers, Question

_BYTES_IN_A_REQUEST = 2**29  # about three requests are in memory at a time
_MOST_CORRUPTIONS = 4
_FEWEST_PIXELS = 100_000  # a smaller image is decoded in no time


def sweeps_of(plan: Plan, sample: Loose) -> dict[str, int]:
    """Number the *sweeps*: corruptions that are scored together, from one decoding of each image.

    A sweep has as many corruptions as memory allows, judging by a prepared `sample`. Clean has a
    sweep of its own, since it comes before any other.
    """
    room = _BYTES_IN_A_REQUEST // (sample.memory.nbytes * plan.batch_size * len(SEVERITIES))
    is_large = sample.meta.width * sample.meta.height >= _FEWEST_PIXELS
    together = max(1, min(room, _MOST_CORRUPTIONS)) if is_large else 1
    names = dict.fromkeys(subset.corruption for subset in plan.subsets)
    return {name: -(-number // together) for number, name in enumerate(names)}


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


Step = Literal["tiles", "ground", "decoys"]


def requests_of(plan: Plan, unit: Unit) -> Iterator[tuple[Step, Request]]:
    """For each batch: its tiles if a task needs them, its ground images, and then their decoys.

    A query's decoy is the next query's clean image, for the guessing test.
    """
    in_tiles = any(TASKS[task].answers_in_tiles for task in plan.tasks)
    for batch in chunks(unit.block, plan.batch_size):
        clean = ((CLEAN,) * len(batch),)
        for positions in (
            zip(*(plan.order[at].positions for at in batch), strict=True) if in_tiles else ()
        ):
            tiles = tuple(plan.dataset.tile_index[position.tile] for position in positions)
            yield "tiles", Request("aerial", tiles, clean)
        subsets = tuple(tuple(plan.actual_subset(s, at) for at in batch) for s in unit.subsets)
        yield "ground", Request("ground", tuple(plan.indices[at] for at in batch), subsets)
        if in_tiles and CLEAN in unit.subsets:
            others = tuple(plan.indices[(at + 1) % len(plan.indices)] for at in batch)
            yield "decoys", Request("ground", others, clean)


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
        self._retrieved = retrieved
        self._model, self.unit, self._tasks = model, unit, [TASKS[name] for name in plan.tasks]
        queries = plan.order[unit.block.start : unit.block.stop]
        self._answers = {
            subset: Answers(plan.dataset, queries, subset == CLEAN, unit.block.start == 0, gallery)
            for subset in unit.subsets
        }
        self._tiles: list[Encoded] = []  # of the current batch
        self._localizes = "localization" in plan.roles
        self._last_step: Step | None = None
        self.errors: dict[Subset, CvglError] = {}

    def take(self, step: Step, batches: Batches) -> None:
        if step == "tiles" and self._last_step != "tiles":
            self._tiles = []
        self._last_step = step
        # A bad tile spoils every subset. Clean is alone in its unit, with its decoys.
        own = self.unit.subsets
        affected = [own] if step == "tiles" else [(subset,) for subset in own]
        for subsets, batch in zip(affected, batches, strict=True):
            if working := [subset for subset in subsets if subset not in self.errors]:
                with self._failing(working):
                    if isinstance(batch, CvglError):
                        raise batch
                    encoded = self._model.encode("aerial" if step == "tiles" else "ground", batch)
                    if step == "tiles":
                        self._tiles.append(encoded.kept())
                    else:
                        self._answer(self._answers[working[0]], encoded, step == "decoys")

    def part(self) -> Part:
        part = Part(start=self.unit.block.start)
        for subset, answers in self._answers.items():
            if subset not in self.errors:
                with self._failing([subset]):
                    outcomes = [task.outcomes(self._model, answers) for task in self._tasks]
                    for task, columns in zip(self._tasks, outcomes, strict=True):
                        part.outcomes[task.name, subset] = columns
        part.failures = {subset: str(error) for subset, error in self.errors.items()}
        return part

    def _answer(self, answers: Answers, ground: Encoded, is_decoy: bool) -> None:
        ground = ground.kept() if self._localizes else ground  # it must outlast several calls
        question = Question(ground, self._tiles, self._retrieved.encoded)
        for task in self._tasks:
            if task.answers_in_tiles or not is_decoy:
                by_task = answers.to_decoys if is_decoy else answers.to_queries
                by_task[task.name].append(task.answer(self._model, question, answers))
        if not is_decoy:
            answers.metas += ground.metas
            answers.tile_metas += zip(*(tile.metas for tile in self._tiles), strict=True)

    @contextmanager
    def _failing(self, subsets: list[Subset]) -> Iterator[None]:
        try:
            yield
        except ResourceError:
            raise  # every subset would meet it, so it stops the run
        except CvglError as error:
            self.errors |= dict.fromkeys(subsets, error)
