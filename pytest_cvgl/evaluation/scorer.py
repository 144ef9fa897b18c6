"""`Scorer`: bringing subsets up to a number of queries, one unit of work at a time."""

import json
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from pytest_cvgl.errors import CvglError
from pytest_cvgl.evaluation.blocks import BlockScorer, Step, Unit, requests_of, sweeps_of
from pytest_cvgl.evaluation.gallery import GalleryEncoder
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.evaluation.progress import Meter, Pace, Progress
from pytest_cvgl.evaluation.retrieved import RetrievedTiles
from pytest_cvgl.evaluation.starting import Started
from pytest_cvgl.evaluation.store import Store
from pytest_cvgl.model.batches import Stacked
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.streams import Backlog
from pytest_cvgl.pipeline.loader import Request
from pytest_cvgl.results.parts import Part
from pytest_cvgl.subsets import Subset, in_order
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.ranking import Gallery

Stretches = Mapping[Subset, range]  # for each subset, the positions that it lacks


class Scorer:
    """An evaluation's running half: a model that has passed its self-check, with its loaders.

    It finds each unit in an earlier attempt, or gets it from another worker, or computes it. It
    returns the units as parts, and never touches the results.
    """

    def __init__(
        self, plan: Plan, model: CheckedModel, started: Started, store: Store, progress: Progress
    ) -> None:
        self._plan, self._model, self._progress = plan, model, progress
        self._loaders, self._sweeps = (
            started.loaders,
            sweeps_of(plan, started.trial.images["clean"][0]),
        )
        self.store, self.pace = store, Pace()
        self.errors: dict[Subset, CvglError] = {}  # those met in this process, with their causes
        self.gallery: Gallery | None = None
        self._retrieved = RetrievedTiles(model, started.loaders, plan.batch_size)
        self.saved: dict[tuple[Subset, int], Part] = {}  # by the position at which each starts
        for part in store.earlier_parts():
            for subset in part.scored:
                self.saved.setdefault((subset, part.start), Part.of(part, [subset]))

    def sweep_of(self, subset: Subset) -> int:
        return self._sweeps[subset.corruption]

    def resume_note(self, subsets: Sequence[Subset]) -> str:
        """Say how much of these subsets earlier attempts have finished, or why none."""
        images = [
            sum(len(block) for block in self._plan.blocks if (subset, block.start) in self.saved)
            for subset in subsets
        ]
        whole = images.count(len(self._plan.queries))
        further = sum(images) - whole * len(self._plan.queries)
        if any(images):
            rest = f", and {further:,} images of the others" if further else ""
            return f"Resumed: {whole} of {len(subsets)} subsets were already scored{rest}."
        if self.store.changes:
            changes = ", ".join(f"the {name}" for name in self.store.changes)
            return f"Not resumed, so started over. Changed since the last run: {changes}."
        return "Nothing to resume: no earlier run of this model on this data had scored a query."

    def encode_gallery_for(self, wanted: Stretches) -> bool:
        """Encode the gallery if these stretches need it, and say whether that happened just now."""
        needs_one = any(TASKS[task].needs_gallery for task in self._plan.tasks)
        if self.gallery or not (needs_one and any(self._units(wanted))):
            return False
        encoder = GalleryEncoder(self._plan, self._model, self._loaders, self.store, self._progress)
        self.gallery = encoder.encoded(then=self._likely_requests(wanted))
        return True

    def parts(self, wanted: Stretches, then: Stretches) -> list[Part]:
        """The parts that cover `wanted`, in order. The loaders go on to `then` meanwhile."""
        files = {unit: self._file_of(unit) for unit in self._units(wanted)}
        meter = Meter(self._progress, _label(list(wanted)), sum(unit.size for unit in files))
        parts = [
            self.saved[subset, block.start]
            for subset, positions in wanted.items()
            for block in self._plan.blocks
            if block.start in positions and (subset, block.start) in self.saved
        ]
        for unit, part in self.store.share(
            files,
            lambda claimed: self._compute(claimed, self._likely_requests(then), meter),
            lambda part: json.dumps(part.to_json()).encode(),
            lambda data: Part.from_json(json.loads(data)),
        ):
            meter.finish(unit, unit.size)
            parts.append(part)
        return sorted(parts, key=lambda part: part.start)

    def _units(self, wanted: Stretches) -> Iterator[Unit]:
        for _, group in groupby(in_order(wanted), key=self.sweep_of):
            together = list(group)
            for block in self._plan.blocks:
                lacking = (s for s in together if (s, block.start) not in self.saved)
                if subsets := tuple(s for s in lacking if block.start in wanted[s]):
                    yield Unit(subsets, block)

    def _file_of(self, unit: Unit) -> Path:
        return self.store.own.units / f"{unit.name}.json"

    def _likely_requests(self, stretches: Stretches) -> Iterator[Request]:
        for unit in self._units(stretches):
            if not self.store.is_taken(self._file_of(unit)):
                yield from (request for _, request in requests_of(self._plan, unit))

    def _compute(
        self, claimed: Iterator[Unit], then: Iterable[Request], meter: Meter
    ) -> Generator[tuple[Unit, Part]]:
        abandoned = []

        def requests() -> Iterator[tuple[tuple[Unit, Step], Request]]:
            for unit in claimed:
                if self.errors.keys() >= set(unit.subsets):
                    abandoned.append(unit)
                else:
                    yield from (((unit, step), own) for step, own in requests_of(self._plan, unit))

        def finished(scorer: BlockScorer) -> tuple[Unit, Part]:
            part = scorer.part()
            part.provenance.update(self.gallery.provenance if self.gallery else {})
            self.errors |= scorer.errors
            self.pace.images += scorer.unit.size
            return scorer.unit, part

        start, waited = time.perf_counter(), self._loaders.waited
        backlog = Backlog[tuple[Unit, Part]](self._model.reading_stream)
        for unit, steps in groupby(self._loaders.load(requests(), then), lambda pair: pair[0][0]):
            scorer = BlockScorer(self._plan, self._model, self.gallery, unit, self._retrieved)
            scorer.errors = {s: self.errors[s] for s in unit.subsets if s in self.errors}
            for (_, step), batches in steps:
                scorer.take(step, batches)
                if step == "ground":
                    images = (len(batch.metas) for batch in batches if isinstance(batch, Stacked))
                    meter.advance(unit, sum(images))
                yield from backlog.due()
            yield from backlog.put(partial(finished, scorer))
        yield from backlog.due()
        self.pace.seconds += time.perf_counter() - start
        self.pace.waited += self._loaders.waited - waited
        for unit in abandoned:
            yield unit, Part(failures={s: str(self.errors[s]) for s in unit.subsets})


def _label(subsets: list[Subset]) -> str:
    if len({subset.corruption for subset in subsets}) != 1:
        return f"{len(subsets)} subsets"
    return str(subsets[0]) if len(subsets) == 1 else subsets[0].corruption
