"""Scoring subsets block by block, into `Results`."""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pytest_cvgl.errors import CvglError
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.blocks import BlockScorer, Step
from pytest_cvgl.scoring.gallery import Gallery
from pytest_cvgl.scoring.loader import Load
from pytest_cvgl.scoring.sharing import share
from pytest_cvgl.scoring.workshop import Meter, Workshop
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import Subset, in_order


class Unit(NamedTuple):
    """A corruption's severities are scored together, so a panorama is decoded once for all."""

    subsets: tuple[Subset, ...]
    block: range


class Scorer:
    """Building one encodes the gallery."""

    def __init__(self, workshop: Workshop, results: Results) -> None:
        self._workshop, self._results = workshop, results
        self._gallery = Gallery(workshop) if "retrieval" in workshop.plan.tasks else None
        if self._gallery:
            results.provenance.update(self._gallery.provenance)
        self.errors: dict[Subset, CvglError] = {}  # those raised in this process, with their causes

    def score(self, targets: Mapping[Subset, int]) -> Generator[Subset]:
        """Bring each subset up to that many queries, or record why not; then yield it."""
        workshop, units = self._workshop, self._units(targets)
        due: dict[Subset, list[int]] = defaultdict(list)
        for number, unit in enumerate(units):
            for subset in unit.subsets:
                due[subset].append(number)
        meter = Meter(workshop.progress, _label(list(due)), sum(map(_images, units)))
        compute = partial(self._score_units, units, meter)

        parts: dict[Subset, dict[int, Any]] = defaultdict(dict)
        for number, scored in share(workshop.shared, digest(*units), range(len(units)), compute):
            meter.finish(number, _images(units[number]))
            for subset in units[number].subsets:
                parts[subset][number] = scored[str(subset)]
                if len(parts[subset]) == len(due[subset]):
                    self._add(subset, list(map(parts.pop(subset).get, due[subset])))
                    yield subset

    def _units(self, targets: Mapping[Subset, int]) -> list[Unit]:
        return [
            Unit(subsets, block)
            for _, group in groupby(in_order(targets), key=lambda subset: subset.corruption)
            for counts in [{subset: self._results.count(subset) for subset in group}]
            for block in self._workshop.plan.blocks
            if (subsets := tuple(s for s in counts if counts[s] <= block.start < targets[s]))
        ]

    def _add(self, subset: Subset, parts: Sequence[Any]) -> None:
        results = self._results
        if reasons := [part for part in parts if isinstance(part, str)]:
            results.fail(subset, reasons[0])
            return
        for task in results.tasks:
            pieces = [results.outcomes.get((task, subset), {}), *(part[task] for part in parts)]
            results.outcomes[task, subset] = {
                name: np.concatenate([piece[name] for piece in pieces if name in piece])
                for name in pieces[0] | pieces[1]
            }

    def _score_units(
        self, units: Sequence[Unit], meter: Meter, claimed: Iterator[int]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """A subset that fails is dropped from later blocks, and the others go on."""
        workshop, errors, pace = self._workshop, self.errors, self._workshop.pace
        abandoned = []

        def requests() -> Iterator[tuple[tuple[int, BlockScorer, Step], list[Load]]]:
            for number in claimed:
                scorer = BlockScorer(workshop, self._gallery, units[number].block)
                if working := [subset for subset in units[number].subsets if subset not in errors]:
                    for step, loads in scorer.steps(working):
                        yield (number, scorer, step), loads
                else:
                    abandoned.append(number)

        with workshop.loading(requests()) as batches:
            for (number, scorer), steps in groupby(batches, key=lambda tagged: tagged[0][:2]):
                subsets, start = units[number].subsets, time.perf_counter()
                for (_, _, step), future in steps:
                    affected = ({step.subset} if step.subset else set(subsets)) - errors.keys()
                    try:
                        if affected:
                            scorer.take(step, pace.wait_for(future))
                    except CvglError as error:
                        errors.update(dict.fromkeys(affected, error))
                    meter.advance(number, len(step.batch) if step.subset and not step.decoy else 0)
                scored = {str(subset): self._finish(scorer, subset) for subset in subsets}
                pace.add(_images(units[number]), time.perf_counter() - start)
                yield number, scored
        for number in abandoned:
            yield number, {str(subset): str(errors[subset]) for subset in units[number].subsets}

    def _finish(self, scorer: BlockScorer, subset: Subset) -> Any:
        try:
            if subset not in self.errors:
                return scorer.outcomes(subset)
        except CvglError as error:
            self.errors[subset] = error
        return str(self.errors[subset])


def _images(unit: Unit) -> int:
    return len(unit.subsets) * len(unit.block)


def _label(subsets: Sequence[Subset]) -> str:
    if len({subset.corruption for subset in subsets}) != 1:
        return f"{len(subsets)} subsets"
    return str(subsets[0]) if len(subsets) == 1 else subsets[0].corruption
