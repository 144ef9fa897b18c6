"""`Scorer`: bringing subsets up to a number of queries, one unit of work at a time."""

import json
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import cast

from pytest_cvgl.errors import CvglError, ResourceError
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
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.results.parts import Part
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.subsets import CLEAN, Subset, in_order
from pytest_cvgl.tasks.gallery import Gallery
from pytest_cvgl.tasks.task import Answers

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
        self._loaders, sample = started.loaders, started.trial.images["clean"][0].meta
        self._sweeps = sweeps_of(plan, sample, model.descriptor_bytes, store.team.size)
        self.store, self.pace = store, Pace()
        self.errors: dict[Subset, CvglError] = {}  # those met in this process, with their causes
        self.gallery: Gallery | None = None
        self._gallery_subset: Subset | None = None
        self._spent: set[Subset] = set()  # whose own galleries have served all their queries
        # Where only the gallery is corrupted, each block's descriptors serve every subset.
        self._clean_answers: dict[range, Answers] = {}
        self._retrieved = RetrievedTiles(plan, model, started.loaders)
        self.saved: dict[tuple[Subset, int], Part] = {}  # by the position at which each starts
        for part in store.earlier_parts():
            for subset in part.scored:
                self.saved.setdefault((subset, part.start), Part.of(part, [subset]))

    def sweep_of(self, subset: Subset) -> int:
        return self._sweeps[subset]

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

    def by_gallery(self, wanted: Stretches) -> list[Stretches]:
        """Divide the work into pieces that each need only one gallery."""
        if not self._plan.has_a_gallery_for_each_subset:
            return [wanted]
        return [{subset: wanted[subset]} for subset in in_order(wanted)]

    def encode_gallery_for(self, wanted: Stretches) -> Provenance | None:
        """Encode the gallery that these stretches need, if any, and return what that showed."""
        subset = next(iter(wanted)) if self._plan.has_a_gallery_for_each_subset else CLEAN
        is_done = all(self.store.is_finished(self._file_of(unit)) for unit in self._units(wanted))
        if "retrieval" not in self._plan.roles or subset == self._gallery_subset or is_done:
            return None
        self.gallery, self._gallery_subset = None, subset  # so that two are never in memory
        parts = self._plan, self._model, self._loaders, self.store, self._progress
        try:
            # The clean gallery is encoded only once, so it says nothing about the run's pace.
            with nullcontext() if subset == CLEAN else self._paced():
                self.gallery = GalleryEncoder(*parts, subset).encoded(self._likely_requests(wanted))
        except CvglError as error:
            if subset == CLEAN or isinstance(error, ResourceError):
                raise
            self.errors[subset] = error
            return None
        # Only now, since another worker may still have been reading the one before.
        self.discard_spent_galleries()
        return cast(Provenance, self.gallery.facts)

    def discard_spent_galleries(self) -> None:
        """Eighty galleries could fill a disk, so each is deleted once it has served."""
        while self._spent:
            self.store.discard_gallery(self._spent.pop())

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
        with self._paced():
            for unit, part in self.store.share(
                files,
                lambda claimed: self._compute(claimed, self._likely_requests(then), meter),
                lambda part: json.dumps(part.to_json()).encode(),
                lambda data: Part.from_json(json.loads(data)),
            ):
                meter.finish(unit, unit.size)
                parts.append(part)
        if self._plan.has_a_gallery_for_each_subset:
            total = len(self._plan.queries)
            self._spent |= {s for s in wanted if wanted[s].stop == total and s != CLEAN}
        return sorted(parts, key=lambda part: part.start)

    @contextmanager
    def _paced(self) -> Iterator[None]:
        """Count the time even if the work is cut short, since its finished images count."""
        start, waited, idle = time.perf_counter(), self._loaders.waited, self.store.idle
        try:
            yield
        finally:
            self.pace.seconds += time.perf_counter() - start
            self.pace.waited += self._loaders.waited - waited
            self.pace.idle += self.store.idle - idle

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
            if self._plan.has_a_gallery_for_each_subset and unit.subsets != (self._gallery_subset,):
                return  # another gallery comes first
            if not (self.store.is_taken(self._file_of(unit)) or unit.block in self._clean_answers):
                yield from (request for _, request in requests_of(self._plan, unit))

    def _compute(
        self, claimed: Iterator[Unit], then: Iterable[Request], meter: Meter
    ) -> Generator[tuple[Unit, Part]]:
        abandoned, answered = [], []

        def requests() -> Iterator[tuple[tuple[Unit, Step], Request]]:
            for unit in claimed:
                if self.errors.keys() >= set(unit.subsets):
                    abandoned.append(unit)
                elif unit.block in self._clean_answers:
                    answered.append(unit)
                else:
                    yield from (((unit, step), own) for step, own in requests_of(self._plan, unit))

        def finished(scorer: BlockScorer) -> tuple[Unit, Part]:
            if self._plan.encodes_queries_once and not scorer.errors:
                (answers,) = scorer.answers.values()
                self._clean_answers[scorer.unit.block] = replace(answers, gallery=None)
            part = scorer.part()
            part.provenance = cast(Provenance, dict(self.gallery.facts if self.gallery else {}))
            self.errors |= scorer.errors
            self.pace.images += scorer.unit.size
            return scorer.unit, part

        backlog = Backlog[tuple[Unit, Part]](self._model.reading_stream)
        for unit, steps in groupby(self._loaders.load(requests(), then), lambda pair: pair[0][0]):
            scorer = BlockScorer(self._plan, self._model, self.gallery, unit, self._retrieved)
            scorer.errors = {s: self.errors[s] for s in unit.subsets if s in self.errors}
            for (_, step), batches in steps:
                scorer.take(step, batches)
                if step.kind == "queries":
                    images = (len(batch.metas) for batch in batches if isinstance(batch, Stacked))
                    meter.advance(unit, sum(images))
                yield from backlog.due()
            yield from backlog.put(partial(finished, scorer))
        yield from backlog.due()
        for unit in answered:
            scorer = BlockScorer(self._plan, self._model, self.gallery, unit, self._retrieved)
            scorer.take_answers(self._clean_answers[unit.block])
            yield finished(scorer)
        for unit in abandoned:
            yield unit, Part(failures={s: str(self.errors[s]) for s in unit.subsets})


def _label(subsets: list[Subset]) -> str:
    if len({subset.corruption for subset in subsets}) != 1:
        return f"{len(subsets)} subsets"
    return str(subsets[0]) if len(subsets) == 1 else subsets[0].corruption
