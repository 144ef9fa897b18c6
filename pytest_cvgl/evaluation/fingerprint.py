"""`Fingerprint`: all that must be unchanged for saved work to be this run's."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.answers import Sketch, same_answers
from pytest_cvgl.model.choice import ModelChoice
from pytest_cvgl.model.identity import other_files_hash, settings_hash
from pytest_cvgl.results.provenance import Match, Provenance, edited_corruptions, must_match
from pytest_cvgl.storage import digest


@dataclass(frozen=True)
class Fingerprint:
    """The `exact` values give the store its key. The rest is compared when work is found."""

    exact: dict[str, str]  # a hash of each value, by its name for messages
    other_files: str  # the model may be writing to these, so workers can disagree on them
    answers: Sketch = field(default_factory=dict)  # the self-check's, which rounding may change
    probes: Provenance = field(default_factory=Provenance)  # the corruptions', likewise

    @property
    def key(self) -> str:
        return digest(sorted(self.exact.items()))[:20]

    def changes_since(self, earlier: "Fingerprint") -> list[str]:
        names = earlier.exact | self.exact
        changed = [name for name in names if earlier.exact.get(name) != self.exact.get(name)]
        if edited_corruptions(earlier.probes, self.probes):
            changed.append("pixels of your corruptions")
        if earlier.other_files != self.other_files:
            changed.append("files that the model's arguments name")
        if not (changed or same_answers(earlier.answers, self.answers)):
            changed.append("model's output on probe images")
        return changed


def fingerprint_of(
    plan: Plan, provenance: Provenance, choice: ModelChoice, model: Model
) -> Fingerprint:
    dataset = plan.dataset
    values: dict[str, Any] = must_match(provenance, Match.RESUME) | {
        "dataset's index": (
            [(query.id, *query[2:]) for query in plan.order],  # all but the path
            [tile._replace(path=Path(), cut=None, needs=()) for tile in dataset.gallery],
        ),
        "dataset's files": (
            plan.query_files.tolist(),
            plan.tile_files.tolist(),
            _stored_times(plan),
        ),
    }
    if choice.instance is not None:
        values["model's attributes"] = settings_hash(model)
    exact = {name: digest(value) for name, value in values.items()}
    probes = Provenance(
        own_corruptions=provenance["own_corruptions"],
        probe_pixels=provenance["probe_pixels"],
        probe_sketches=provenance.get("probe_sketches", {}),
    )
    return Fingerprint(exact, other_files_hash(model, choice.arguments), probes=probes)


def _stored_times(plan: Plan) -> list[int]:
    """When each file of a stored corrupted set was written."""
    published = plan.published
    folders = [folder for folder, _, _ in os.walk(published.root)] if published else []
    return sorted(entry.stat().st_mtime_ns for f in folders for entry in list(os.scandir(f)))
