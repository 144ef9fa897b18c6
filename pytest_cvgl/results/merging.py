"""Joining the shards of a run."""

from collections.abc import Iterator, Mapping

from pytest_cvgl.errors import DataError
from pytest_cvgl.results.parts import Part, merge
from pytest_cvgl.results.provenance import Difference, Match, differences, edited_corruptions
from pytest_cvgl.results.table import Record, Results
from pytest_cvgl.subsets import CLEAN, abbreviate
from pytest_cvgl.tasks import TASKS

_ROUNDING_SHARE = 0.01  # of outcomes, that another GPU's arithmetic may turn


def merge_shards(shards: Mapping[str, Results]) -> Results:
    """`shards` are named by their files, for the messages."""
    first_name, first = next(iter(shards.items()))
    names: dict[int, str] = {}
    for name, shard in shards.items():
        if "shard" not in shard.provenance:
            raise DataError(
                f"{name} is not a shard. Merge only the results of runs with --cvgl-shard."
            )
        if shard.record.get("faults"):
            raise DataError(
                f"{name} holds the results of a broken model: {shard.record['faults'][0]}"
            )
        number, _ = shard.provenance["shard"]
        if number in names:
            raise DataError(f"{names[number]} and {name} are both shard {number}. Leave one out.")
        names[number] = name
        for what, ours, theirs in _differences(first, shard):
            raise DataError(
                f"{first_name} and {name} differ in {what}: {ours} and {theirs}. "
                "Run every shard with the same model and options."
            )
        _check_same_clean_outcomes(first, shard, f"{first_name} and {name}")
    count = first.provenance["shard"][1]
    if absent := [f"{n}/{count}" for n in range(1, count + 1) if n not in names]:
        raise DataError(f"Missing shards: {abbreviate(absent, 10)}. Run them, and merge again.")

    ordered = [shards[names[number]] for number in sorted(names, reverse=True)]
    failed_tests = {test for shard in ordered for test in shard.record.get("failed_tests", ())}
    merged = Results(first.provenance.copy(), first.truth, first.sources, first.subsets)
    merge(merged, (Part.of(shard, shard.subsets) for shard in ordered))
    del merged.provenance["shard"]
    merged.record = Record(
        complete=not merged.failures,
        failed_tests=sorted(failed_tests),
        given_gates=first.record.get("given_gates", []),
        baseline=first.record.get("baseline"),
        baseline_hash=first.record.get("baseline_hash"),
    )
    if any(shard.record.get("shard_failed") for shard in ordered):
        merged.record["passed"] = False
    if unscored := [s for s in merged.subsets if not merged.is_settled(s)]:
        raise DataError(f"No shard scored {abbreviate(unscored)}. Run its shard again, in full.")
    return merged


def _check_same_clean_outcomes(first: Results, other: Results, names: str) -> None:
    """Every shard scores the clean images, which can show a difference that no hash covers."""
    for task in first.tasks if first.count(CLEAN) and other.count(CLEAN) else ():
        metric = TASKS[task].rce_base
        ours, theirs = (shard.per_query(task, metric, CLEAN) for shard in (first, other))
        if (changed := int((ours != theirs).sum())) > max(1, _ROUNDING_SHARE * ours.size):
            raise DataError(
                f"{names} disagree on {changed:,} of {ours.size:,} clean outcomes of {metric}. "
                "Give every shard the same model, and take anything random out of its adapter."
            )


def _differences(first: Results, other: Results) -> Iterator[Difference]:
    yield from differences(first.provenance, other.provenance, Match.MERGE)
    for name in edited_corruptions(first.provenance, other.provenance):
        pixels = (shard.provenance["probe_pixels"][name] for shard in (first, other))
        yield Difference(f"the pixels of {name}", *pixels)
    ours, theirs = (
        {
            "number of shards": shard.provenance["shard"][1],
            "subsets": abbreviate(shard.subsets, len(shard.subsets)),
            "gates": shard.record.get("given_gates"),
            "baseline": shard.record.get("baseline_hash"),  # its path may differ
        }
        for shard in (first, other)
    )
    yield from (Difference(key, ours[key], theirs[key]) for key in ours if ours[key] != theirs[key])
