"""What every format says in words: the run, its verdicts, and what to know before quoting it."""

import math
import re
from collections.abc import Iterable, Iterator

from pytest_cvgl.gates.gate import Gate
from pytest_cvgl.gates.judgement import Judgement
from pytest_cvgl.gates.regression import Comparison
from pytest_cvgl.results.provenance import changed_pixels, has_narrowed_gallery
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import from_here
from pytest_cvgl.subsets import CLEAN, abbreviate
from pytest_cvgl.tasks.metric import Metric

_TESTS_SHOWN = 5
_MEANINGS = {  # by a pattern in a metric's name
    "recall@": "recall@K is the share of queries whose true tile is among the first K.",
    "near_": "near_recall also accepts a tile within 5 m.",
    "^ap$": "ap is the average precision over a query's true tiles.",
    "hit_rate": "hit_rate is the share whose best tile covers the camera.",
    "_error": "An error is the distance from the truth, and p95 is its 95th percentile.",
    "within@": "within@ is the share of errors that are below that limit.",
    "lateral": "Lateral is across the true heading, and longitudinal is along it.",
    "wrong_": "wrong_tile and wrong_place divide the misses by whether the tile held the camera.",
    "accepted": "accepted is the share that reaches the confidence of 90% of clean answers.",
    "silent": "silent_failures is the share of answers that are confident but wrong.",
    "auroc": "confidence_auroc is the chance that a right answer is surer than a wrong one.",
    "rce": "RCE is the share of the clean score that is lost.",
}


def benchmark(results: Results) -> str:
    """The dataset with its protocol. Scores compare only where this is the same."""
    about = results.provenance
    protocol = (f"{k}={v}" for k, v in about["dataset_protocol"].items() if k != "demo_version")
    details = ", ".join(["synthetic", *protocol] if about["synthetic"] else protocol)
    return f"{about['dataset']} ({details})" if details else about["dataset"]


def name_of(results: Results) -> str:
    return results.provenance.get("label") or results.provenance["model"]


def task_title(task: str) -> str:
    return task.replace("_", " ").capitalize()


def occasion(results: Results) -> str:
    """When and at which commit a run was scored, if its results say."""
    about = results.provenance
    if "date" not in about:
        return ""
    commit = f" at commit {about['commit'][:10]}" if "commit" in about else ""
    return f"Scored on {about['date'][:16].replace('T', ' at ')} UTC{commit}."


def baseline_line(results: Results) -> str:
    if (baseline := results.baseline) is None:
        return ""
    about, file = baseline.provenance, baseline.origin.file
    facts = (
        str(from_here(file)) if file else "",
        about.get("date", "")[:10],
        f"commit {about['commit'][:10]}" if "commit" in about else "",
    )
    details = ", ".join(filter(None, facts))
    return f"The baseline is {name_of(baseline)}{f' ({details})' if details else ''}."


def meanings(metrics: Iterable[Metric]) -> str:
    """Explain each kind of metric among these, once."""
    names = [name for metric in metrics for name in (metric.base, "rce" if metric.is_rce else "")]
    return " ".join(
        text for part, text in _MEANINGS.items() if any(re.search(part, n) for n in names)
    )


def heading(results: Results, name: str | None = None) -> str:
    about, dataset = results.provenance, benchmark(results)
    scored, total = about["queries"], about["dataset_queries"]
    queries = f"{scored:,} of {total:,}" if scored < total else f"{scored:,}"
    tiles = f"{about['gallery_size']:,} tiles"
    return f"{name or name_of(results)} on {dataset}: {queries} queries, {tiles}"


def caveats(results: Results) -> list[str]:
    about, notes = results.provenance, []
    if "device" in about:
        notes.append(f"Scored on: {about['device']}.")
    if about["synthetic"]:
        notes.append("Synthetic data: these scores say nothing about real photographs.")
    if about["partial"]:
        notes.append(f"Partial: {about['skipped_files']:,} missing files were skipped.")
    if about["official_queries"] not in (None, about["dataset_queries"]):
        notes.append(
            f"This copy has {about['dataset_queries']:,} queries; the official split has "
            f"{about['official_queries']:,}."
        )
    if view := about["dataset_protocol"].get("view"):
        images = "aerial images alone" if view == "aerial" else "ground and aerial images"
        notes.append(
            f"The {images} were corrupted. The paper corrupts only ground images, so these means "
            "and their RCE are not the paper's."
        )
    if has_narrowed_gallery(about["dataset_protocol"]):
        notes.append(
            f"The gallery was narrowed to {about['gallery_size']:,} tiles, which makes retrieval "
            "easier. These scores do not compare with those on the full gallery."
        )
    if identical := about.get("identical_tiles"):
        notes.append(
            f"{identical:,} of {about['gallery_size']:,} tiles are identical to another tile. "
            "Identical tiles count as one place, so check that they are not placeholders."
        )
    if about.get("draws_random_numbers"):
        notes.append(
            "The model draws random numbers. They are seeded, so these scores repeat, but check "
            "that no dropout or random augmentation was left on by mistake."
        )
    if about.get("batch_dependent"):
        notes.append(
            "The model is batch-dependent: its answers depend on the rest of the batch, so these "
            f"scores hold only for batches of {about['batch_size']:,} that share a corruption."
        )
    for task in results.tasks:
        steps = results.graded(task, CLEAN).get("confidence_step") if results.count(CLEAN) else None
        if steps is not None and steps.size > 1 and steps.min() == steps.max():
            notes.append(
                f"The confidence in {task} is the same for every clean image, so it says nothing "
                "about which answers are wrong."
            )
    for task in about.get("unscored_tasks", ()):
        notes.append(f"The model's {task} was not scored: this dataset has no truth for it.")
    if about["corruptions"] != "generated":
        notes.append("The corrupted images were read from files.")
    scored = {subset.corruption for _, subset in results.outcomes}
    if about["frost"] == "procedural" and scored & {"frost", "mixed"}:
        notes.append("Frost is procedural, so its scores only approximate the published set's.")
    if results.has_estimates:
        done = sum(map(results.count, results.subsets))
        planned = about["queries"] * len(results.subsets)
        notes.append(
            f"Stopped early, after {done:,} of {planned:,} images ({results.count(CLEAN):,} "
            "clean). The scores are estimates, and cannot serve as a baseline."
        )
    if results.baseline and (lacking := _lacking(results, results.baseline)):
        notes.append(
            f"Not compared: the baseline has {' and '.join(lacking)}, but this run does not."
        )
    if results.baseline and (drifted := changed_pixels(results.baseline.provenance, about)):
        notes.append(
            f"The pixels of {abbreviate(drifted)} differ from the baseline's, as after a change of "
            "pytest-cvgl, OpenCV or the processor. Part of any difference may come from that."
        )
    return notes


def _lacking(results: Results, baseline: Results) -> list[str]:
    return [
        f"a confidence in {task}" if task in results.sources else task
        for task, sources in baseline.sources.items()
        if task not in results.sources or "accepted" in {*sources} - {*results.sources[task]}
    ]


def verdict_lines(judgement: Judgement, numbered: bool = False) -> Iterator[tuple[str, str]]:
    """The closing lines of a run, each with its status. A remark has an empty status."""
    for fault in judgement.faults:
        yield "broken", fault.splitlines()[0].rstrip(":")
    for number, gate in enumerate(judgement.gates, 1):
        text = gate.text + _detail(judgement, gate)
        yield judgement.status(gate), f"G{number}  {text}" if numbered else text
    for test in judgement.results.record.get("failed_tests", ())[:_TESTS_SHOWN]:
        yield "failed", test
    if not judgement.gates:
        yield "", "No gates are set, so this run only measured. Add one with --cvgl-gate."
    for comparison in judgement.blind_spots:
        yield "", _blind_spot(comparison, len(judgement.results.tasks) > 1)
    if shard := judgement.results.provenance.get("shard"):
        yield (
            "",
            f"Shard {shard[0]} of {shard[1]} has only some subsets, so it does not judge gates on "
            "means.",
        )
        yield "", "Join the shards with cvgl merge, then judge them with cvgl check."
    elif not judgement.complete:
        yield "", "Incomplete: some subsets were not scored, or some gates were not evaluated."


def _blind_spot(comparison: Comparison, names_the_task: bool) -> str:
    metric, visible = comparison.gate.metric, comparison.smallest_visible_drop
    reach = "has too few queries to confirm any drop"
    if math.isfinite(visible):
        reach = f"needs a drop of {metric.show_drop(visible)} to confirm it reliably"
    name = f"{comparison.gate.task} {metric}" if names_the_task else str(metric)
    largest = metric.show_drop(comparison.tolerance + comparison.margin)
    return (
        f"With {comparison.count:,} queries, a drop in {name} as small as the tolerance can go "
        f"unseen, because it looks like chance. The noisiest comparison {reach}. Even without that "
        f"proof, the comparison fails if it measures a drop above {largest}."
    )


def _detail(judgement: Judgement, gate: Gate) -> str:
    """What follows a gate's text: its measurement or its subsets, and any drops it excused."""
    cases = gate.cases()
    verdicts = list(filter(None, (judgement.verdicts.get((gate.text, case)) for case in cases)))
    excused = {verdict.case: verdict.excused for verdict in verdicts if verdict.excused is not None}
    if len(cases) == 1:
        if not verdicts or not verdicts[0].measured:
            return ""
        name = gate.metric.over(len(gate.subsets))
        what = "" if name == str(gate.metric) else f" in {name}"
        return f"  (measured {verdicts[0].measured}{what}{', excused as noise' if excused else ''})"
    concerned = judgement.cases(gate, judgement.status(gate))
    detail = f"{len(concerned)} of {len(cases)} subsets"
    if len(concerned) < len(cases):
        detail += f": {abbreviate(concerned, 3)}"
    if excused:
        case = max(excused, key=excused.__getitem__)
        drops, which = ("drops", "the largest ") if len(excused) > 1 else ("drop", "")
        largest = f"{which}{gate.metric.show_drop(excused[case])} in {case}"
        detail += f"; {len(excused)} {drops} excused as noise, {largest}"
    return f"  ({detail})"
