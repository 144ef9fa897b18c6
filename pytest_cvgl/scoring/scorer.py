"""Scoring subsets block by block, into `Results`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch

from pytest_cvgl.errors import CvglError
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.blocks import BlockScorer, Step
from pytest_cvgl.scoring.gallery import Gallery
from pytest_cvgl.scoring.loader import Load
from pytest_cvgl.scoring.provenance import model_provenance
from pytest_cvgl.scoring.sharing import share
from pytest_cvgl.scoring.workshop import Meter, Workshop
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import Subset
from pytest_cvgl.tasks import RETRIEVAL


class Scorer:
    """Building one encodes the gallery."""

    def __init__(self, workshop: Workshop, results: Results) -> None:
        self._workshop, self._results = workshop, results
        self._gallery = Gallery(workshop) if RETRIEVAL in workshop.plan.tasks else None
        results.provenance.update(model_provenance(workshop.runner))
        if self._gallery:
            results.provenance["gallery_content"] = self._gallery.content
        self.errors: dict[Subset, CvglError] = {}  # those raised in this process, with their causes

    def score(self, subsets: Sequence[Subset]) -> None:
        """Add each subset's outcomes to the results, or else the reason why it has none."""
        workshop, results = self._workshop, self._results
        units = range(len(workshop.plan.blocks))
        meter = Meter(workshop.progress, _label(subsets), len(workshop.plan.queries) * len(subsets))
        compute = partial(self._score_blocks, subsets, meter)
        blocks = {}
        for unit, scored in share(workshop.shared, digest(*subsets), units, compute):
            blocks[unit] = scored
            meter.finish(unit, len(workshop.plan.blocks[unit]) * len(subsets))

        for subset in subsets:
            parts = [blocks[unit][str(subset)] for unit in units]
            if reasons := [part for part in parts if isinstance(part, str)]:
                results.failures[subset] = reasons[0]
                continue
            for task, columns in parts[0].items():
                results.outcomes[task, subset] = {
                    name: torch.cat([part[task][name] for part in parts]).numpy()
                    for name in columns
                }

    def _score_blocks(
        self, subsets: Sequence[Subset], meter: Meter, units: Iterator[int]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """A subset that fails is dropped from later blocks, and the others go on."""
        workshop, errors = self._workshop, self.errors
        abandoned = []

        def requests() -> Iterator[tuple[tuple[int, BlockScorer, Step], list[Load]]]:
            for unit in units:
                scorer = BlockScorer(workshop, self._gallery, workshop.plan.blocks[unit])
                if working := [subset for subset in subsets if subset not in errors]:
                    yield from (
                        ((unit, scorer, step), loads) for step, loads in scorer.steps(working)
                    )
                else:
                    abandoned.append(unit)

        with workshop.loading(requests()) as batches:
            for (unit, scorer), steps in groupby(batches, key=lambda tagged: tagged[0][:2]):
                for (_, _, step), future in steps:
                    affected = {step.subset} if step.subset else set(subsets)
                    try:
                        if affected := affected - errors.keys():
                            scorer.take(step, future.result())
                    except CvglError as error:
                        errors.update(dict.fromkeys(affected, error))
                    meter.advance(unit, len(step.batch) if step.subset and not step.decoy else 0)
                yield unit, {str(subset): self._finish(scorer, subset) for subset in subsets}
        for unit in abandoned:
            yield unit, {str(subset): str(errors[subset]) for subset in subsets}

    def _finish(self, scorer: BlockScorer, subset: Subset) -> Any:
        try:
            if subset not in self.errors:
                return scorer.outcomes(subset)
        except CvglError as error:
            self.errors[subset] = error
        return str(self.errors[subset])


def companions(subset: Subset, wanted: Sequence[Subset]) -> list[Subset]:
    """A corruption's severities are scored together, so a panorama is decoded once for all."""
    return [other for other in wanted if other.corruption == subset.corruption]


def _label(subsets: Sequence[Subset]) -> str:
    return str(subsets[0]) if len(subsets) == 1 else subsets[0].corruption
