"""Joining the shards of a run."""

from collections.abc import Mapping
from dataclasses import replace

from pytest_cvgl.errors import DataError
from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN, abbreviate
from pytest_cvgl.tasks import TASKS

# Shards may run on different machines.
_MAY_DIFFER = {"shard", "device", "versions", "probe_pixels"}
_ROUNDING_SHARE = 0.01  # of outcomes, that another GPU's arithmetic may turn
_TO_JUDGE_BY = ("given_gates", "baseline", "baseline_hash")


def merge_shards(shards: Mapping[str, Results]) -> Results:
    """`shards` are named by their files, for the messages."""
    first_name, first = next(iter(shards.items()))
    names: dict[int, str] = {}
    for name, shard in shards.items():
        if "shard" not in shard.provenance:
            raise DataError(f"{name} is no shard. Merge the results of runs with --cvgl-shard.")
        if shard.record.get("faults"):
            raise DataError(f"{name} is of a broken model: {shard.record['faults'][0]}")
        number, _ = shard.provenance["shard"]
        if number in names:
            raise DataError(f"{names[number]} and {name} are both shard {number}. Leave one out.")
        names[number] = name
        ours, theirs = _settings(first), _settings(shard)
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            key = differing[0]
            raise DataError(
                f"{first_name} and {name} differ in {key}: {ours.get(key)} and {theirs.get(key)}. "
                "Run every shard with the same model and options."
            )
        _check_same_clean_outcomes(first, shard, f"{first_name} and {name}")
    count = first.provenance["shard"][1]
    if absent := [f"{n}/{count}" for n in range(1, count + 1) if n not in names]:
        raise DataError(f"Missing shards: {abbreviate(absent, 10)}. Run them, and merge again.")

    ordered = [shards[names[number]] for number in sorted(names, reverse=True)]
    merged = replace(
        ordered[-1],
        provenance={key: value for key, value in ordered[-1].provenance.items() if key != "shard"},
        outcomes={key: value for shard in ordered for key, value in shard.outcomes.items()},
        failures={key: value for shard in ordered for key, value in shard.failures.items()},
    )
    failed_tests = {test for shard in ordered for test in shard.record.get("failed_tests", ())}
    merged.record = {
        "complete": not merged.failures,
        "failed_tests": sorted(failed_tests),
        **{key: value for key, value in merged.record.items() if key in _TO_JUDGE_BY},
    }
    if any(shard.record.get("shard_failed") for shard in ordered):
        merged.record["passed"] = False
    if unscored := [s for s in merged.subsets if not merged.is_settled(s)]:
        raise DataError(f"No shard scored {abbreviate(unscored)}. Run its shard again, in full.")
    return merged


def _check_same_clean_outcomes(first: Results, other: Results, names: str) -> None:
    """Every shard scores them, which shows a difference that no hash covers."""
    for task in first.tasks if first.count(CLEAN) and other.count(CLEAN) else ():
        metric, tiles = TASKS[task].rce_base, first.provenance["gallery_size"]
        ours, theirs = (
            metric.per_query(shard.outcomes[task, CLEAN][metric.source], tiles)
            for shard in (first, other)
        )
        if (changed := int((ours != theirs).sum())) > max(1, _ROUNDING_SHARE * ours.size):
            raise DataError(
                f"{names} disagree on {changed:,} of {ours.size:,} clean outcomes of {metric}. "
                "Give every shard the same model, and take anything random out of its adapter."
            )


def _settings(shard: Results) -> dict[str, object]:
    kept = {key: value for key, value in shard.provenance.items() if key not in _MAY_DIFFER}
    pixels = shard.provenance.get("probe_pixels", {})
    return {
        **kept,
        **{f"the pixels of {name}": pixels.get(name) for name in kept.get("own_corruptions", ())},
        "number of shards": shard.provenance.get("shard", [0, 0])[1],
        "subsets": abbreviate(shard.subsets, len(shard.subsets)),
        "gates": shard.record.get("given_gates"),
        "baseline": shard.record.get("baseline_hash"),  # its path may differ
    }
