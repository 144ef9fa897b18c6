"""`Part`: the one format in which finished work moves, and the one way in which it is merged.

A unit of work in the store, a worker's news, a shard and the outcomes in `results.json` are all
parts.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from pytest_cvgl.results.packing import pack, unpack
from pytest_cvgl.results.provenance import Match, Provenance, differences
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import Subset, subset_named
from pytest_cvgl.tasks.outcomes import Outcomes

_OF_THE_FIRST = ("label", "date", "commit", "data_options", "own_origins")


@dataclass
class Part:
    """The outcomes of some subsets for a stretch of the queries, or the reasons for having none."""

    outcomes: dict[tuple[str, Subset], Outcomes] = field(default_factory=dict)
    failures: dict[Subset, str] = field(default_factory=dict)
    start: int = 0  # the position of its first query
    provenance: Provenance = field(default_factory=Provenance)  # as far as its maker knew it

    @classmethod
    def of(cls, whole: "Results | Part", subsets: Iterable[Subset]) -> "Part":
        chosen = set(subsets)
        return cls(
            {key: columns for key, columns in whole.outcomes.items() if key[1] in chosen},
            {subset: reason for subset, reason in whole.failures.items() if subset in chosen},
            whole.start if isinstance(whole, Part) else 0,
            whole.provenance,
        )

    @property
    def scored(self) -> set[Subset]:
        return {subset for _, subset in self.outcomes}

    def to_json(self) -> dict[str, Any]:
        outcomes: dict[str, dict[str, Any]] = defaultdict(dict)
        for (task, subset), columns in self.outcomes.items():
            outcomes[task][str(subset)] = {name: pack(values) for name, values in columns.items()}
        failures = {str(subset): reason for subset, reason in self.failures.items()}
        return vars(self) | {"failures": failures, "outcomes": dict(outcomes)}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Part":
        outcomes = {
            (task, subset_named(name)): {key: unpack(packed) for key, packed in columns.items()}
            for task, by_subset in document["outcomes"].items()
            for name, columns in by_subset.items()
        }
        failures = {subset_named(name): reason for name, reason in document["failures"].items()}
        return cls(outcomes, failures, document.get("start", 0), document["provenance"])


def merge(results: Results, parts: Iterable[Part]) -> None:
    """Add parts in order. Each continues its subsets' outcomes, or replaces them if it starts at 0.

    Parts that differ in their model or gallery leave a fault in the results.
    """
    pieces: dict[tuple[str, Subset], list[Outcomes]] = {}
    for part in parts:
        for difference in differences(results.provenance, part.provenance, Match.WORKERS):
            results.add_fault(
                f"The workers differ in their {difference.name}. Give every machine the same "
                "files, and load or seed all of the model's weights."
            )
        devices = (side.get("device", "") for side in (results.provenance, part.provenance))
        names = sorted({name for text in devices for name in text.split(" and ") if name})
        # A worker started later, and may have found the same files under other paths.
        kept = {key: value for key, value in results.provenance.items() if key in _OF_THE_FIRST}
        results.learn(cast(Provenance, {**part.provenance, **kept}))
        if len(names) > 1:
            results.provenance["device"] = " and ".join(names)
        for subset, reason in part.failures.items():
            results.fail(subset, results.failures.get(subset, reason))
        for key, columns in part.outcomes.items():
            before = pieces.get(key) or [results.outcomes.get(key, {})] if part.start else []
            before.append(columns)
            pieces[key] = before
    for key, own in pieces.items():
        if key[1] not in results.failures:
            sources = dict.fromkeys(name for piece in own for name in piece)
            results.outcomes[key] = {
                name: np.concatenate([piece[name] for piece in own if name in piece])
                for name in sources
            }
