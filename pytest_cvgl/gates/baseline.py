"""Checking that earlier results can serve as a run's baseline, and lining their queries up."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pytest_cvgl.errors import DataError, OptionError
from pytest_cvgl.gates.assembly import compared_by_default
from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.results.file import read_results
from pytest_cvgl.results.folder import baseline_file, earlier_results
from pytest_cvgl.results.provenance import (
    Match,
    differences,
    edited_corruptions,
    has_narrowed_gallery,
)
from pytest_cvgl.results.table import Record, Results
from pytest_cvgl.storage import from_here
from pytest_cvgl.subsets import BENCHMARK, MIXED, Subset, abbreviate, subset_named
from pytest_cvgl.tasks.outcomes import Outcomes

_ADVICE = "Make a baseline with this run's settings, from a model that you trust."


def as_baseline(given: Results | str | Path) -> Results:
    return given if isinstance(given, Results) else read_results(baseline_file(given))


def record_of_baseline(baseline: Results | None) -> Record:
    """The path is relative where it can be, so that another checkout finds the same file."""
    if baseline is None:
        return Record(baseline=None, baseline_hash=None)
    file, content = baseline.origin
    return Record(baseline=from_here(file).as_posix() if file else None, baseline_hash=content)


def recorded_baseline(results: Results) -> Results | None:
    """The baseline that a run had, which must be unchanged since."""
    path, expected = results.record.get("baseline"), results.record.get("baseline_hash")
    if results.baseline or not (path or expected):
        return results.baseline
    if not (path and baseline_file(path).exists()):
        where = f", {path}, is not here" if path else " was never saved"
        raise OptionError(f"The run's baseline{where}. Name it with --baseline.")
    if (baseline := as_baseline(path)).origin.hash != expected:
        raise OptionError(
            f"The run's baseline, {path}, has changed since. Name the one to use with --baseline."
        )
    return baseline


def aligned_baseline(baseline: Results, run: Results) -> Results:
    """The baseline's outcomes for the run's queries and subsets, which may be yet to score."""
    check_same_benchmark(baseline, run)
    _check_soundness(baseline, run)
    known = set(baseline.truth.ids)
    if absent := [name for name in run.truth.ids if name not in known]:
        raise _refusal(f"lacks {len(absent):,} of this run's queries: {abbreviate(absent, 2)}")
    aligned = baseline.with_queries(run.truth.ids)
    if "generated_as" in run.provenance.keys() - baseline.provenance.keys():
        # An earlier release hashed the demo's labels with its files' sizes, which vary.
        there, here = (results.provenance["dataset_queries"] for results in (baseline, run))
        if there != here:
            raise _refusal(f"differs in its size of the split: {there} there, {here} here")
    elif len(changed := np.flatnonzero(run.truth.differs_from(aligned.truth))):
        names = abbreviate([run.truth.ids[index] for index in changed], 2)
        raise _refusal(f"has other labels or image files for {len(changed):,} queries: {names}")
    elif run.truth.has_other_tiles_than(aligned.truth):
        raise _refusal("has other coordinates for the tiles")
    outcomes = {
        (task, subset): _outcomes(aligned, run, task, subset)
        for task in run.tasks
        for subset in run.subsets
    }
    return replace(aligned, subsets=run.subsets, outcomes=outcomes)


def check_same_benchmark(baseline: Results, run: Results) -> None:
    """Compare what the run knows so far. It learns more as it builds the model and the gallery."""
    theirs, ours = baseline.provenance, run.provenance
    has_frost = any(subset.corruption in ("frost", "mixed") for subset in run.subsets)
    occasion = Match.BASELINE | Match.FROST if has_frost else Match.BASELINE
    are_narrowed = all(has_narrowed_gallery(run["dataset_protocol"]) for run in (theirs, ours))
    if are_narrowed and theirs["queries"] != ours["queries"]:
        raise _refusal(
            f"has {theirs['queries']:,} queries and this run has {ours['queries']:,}. With "
            "--cvgl-gallery, the queries decide which tiles are kept, so the galleries differ"
        )
    for name, there, here in differences(theirs, ours, occasion):
        raise _refusal(f"differs in its {name}: {_shown(there)} there, {_shown(here)} here")
    depends_on_the_batch = theirs.get("batch_dependent") or ours.get("batch_dependent")
    if depends_on_the_batch and theirs["batch_size"] != ours["batch_size"]:
        raise _refusal(
            f"has the batch size {theirs['batch_size']} and this run has {ours['batch_size']}, "
            "which changes the scores of a batch-dependent model"
        )
    for task in run.sources.keys() & baseline.sources:
        for metric in compared_by_default(baseline, task):
            if metric.source not in run.sources[task]:
                raise DataError(
                    f"The baseline has {metric}, but this run does not measure it. Restore the "
                    "heading in the model's Pose and in the dataset, or make a new baseline."
                )
    for name in edited_corruptions(theirs, ours):
        cause = f"was scored on another version of your corruption {name}"
        if name not in theirs.get("probe_sketches", {}):
            cause += (
                ", or on a processor that rounds it differently. Release 0.1.0 recorded too little "
                "to tell the two apart"
            )
        raise _refusal(cause)


def _check_soundness(baseline: Results, run: Results) -> None:
    if baseline.has_estimates:
        raise _refusal("stopped early, so its scores are estimates")
    # The 80 hold the images of `mixed`, but in other batches and with other tiles.
    can_deal_mixed = not (
        run.provenance["corruptions"] == "published-all"
        or run.provenance.get("corrupts_tiles")
        or baseline.provenance.get("batch_dependent")
    )
    for task in run.tasks:
        scored = set(baseline.scored(task))
        if can_deal_mixed and scored.issuperset(BENCHMARK):
            scored.add(MIXED)
        if absent := [subset for subset in run.subsets if subset not in scored]:
            earlier = baseline.origin.file and earlier_results(baseline.origin.file)
            hint = f". The results from before that run are in {earlier.parent}" if earlier else ""
            raise _refusal(f"has no {task} outcomes for {abbreviate(absent)}{hint}")
        if no_better_than_guessing(baseline, task):
            raise _refusal(f"is no better than guessing at {task}, so nothing could regress")


def _outcomes(baseline: Results, run: Results, task: str, subset: Subset) -> Outcomes:
    """A baseline that lacks `mixed` deals its 80 subsets out as the run does."""
    if subset != MIXED or (task, MIXED) in baseline.outcomes:
        return baseline.outcomes[task, subset]
    deal = [baseline.outcomes[task, subset_named(name)] for name in run.provenance["mixed_order"]]
    # Each subset has steps of confidence of its own, which cannot be mixed.
    mixed = {name: column.copy() for name, column in deal[0].items() if name != "confidence_step"}
    for turn, dealt in enumerate(deal):
        for name, column in mixed.items():
            column[turn :: len(deal)] = dealt[name][turn :: len(deal)]
    return mixed


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items()) or "none"
    return str(value)


def _refusal(difference: str) -> DataError:
    return DataError(f"The baseline {difference}. {_ADVICE}")
