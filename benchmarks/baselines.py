"""How often the baseline gates fail an equally good model, and how often they catch a worse one."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from simulated import (
    SIZES,
    SUBSETS,
    THRESHOLDS,
    difficulties,
    grid_localizer,
    localizer,
    results_of_errors,
    results_of_hits,
    retrained,
    retriever,
    smooth_errors,
    sometimes_lost_localizer,
    stopped_early,
)

from pytest_cvgl import Results
from pytest_cvgl.gates.assembly import EARLY_STOP_RISK, SIGNIFICANCE, assemble_gates
from pytest_cvgl.gates.gate import Gate, parse_gate
from pytest_cvgl.gates.verdicts import verdict_on

LIKENESSES = (0.9, 0)
LIMITS = {"within@5m": "1%", "mean_error": "5%", "median_error": "5%", "p95_error": "5%"}
TAIL_GATES = ("each: drop(mean_error) <= 5%", "each: drop(p95_error) <= 5%")
WHOLE_RUNS = {
    "CVUSA, retrieval": ("CVUSA", retriever, ()),
    "RobotCar": ("RobotCar", localizer, ()),
    "RobotCar, errors on a grid": ("RobotCar", grid_localizer, ()),
    "RobotCar, sometimes lost": ("RobotCar", sometimes_lost_localizer, ()),
    "RobotCar, with gates on means and tails": ("RobotCar", localizer, TAIL_GATES),
    "VIGOR": ("VIGOR", localizer, ()),
}
# The factors on the bulk of the errors, and on their tail.
SHIFTS = ((1, 1), (1.2, 1.2), (1.2, 1), (1, 1.2), (1.2, 0.85), (0.85, 1.2))
COMPARISONS = 2 * (len(SUBSETS) + 1)  # of a localizer's whole run with the default gates


def failures(results: Results, baseline: Results, texts: tuple[str, ...] = ()) -> list[str]:
    gates = assemble_gates(texts, results, baseline)
    verdicts = (verdict_on(gate, case, results) for gate in gates for case in gate.cases())
    return [verdict.message for verdict in verdicts if not verdict.passed]


def false_alarms(runs: int, matching: str) -> None:
    """Whole runs of 81 subsets, each of an equally good model."""
    for name, (dataset, model, texts) in WHOLE_RUNS.items():
        for likeness in LIKENESSES if matching in name else ():
            rng, alarms, confirmed = np.random.default_rng(2), 0, 0
            for _ in range(runs):
                first = difficulties(rng, SIZES[dataset])
                messages = failures(model(retrained(first, likeness, rng)), model(first), texts)
                alarms += bool(messages)
                confirmed += any("inconclusive" not in message for message in messages)
            print(
                f"{name}, likeness {likeness}: {alarms} of {runs} runs fail, "
                f"{alarms - confirmed} of them only as inconclusive"
            )


def lost_recall(runs: int, _: str) -> None:
    rng, caught, queries = np.random.default_rng(2), 0, SIZES["CVUSA"]
    for _ in range(runs):
        before = difficulties(rng, queries) < THRESHOLDS
        # 5% must be able to flip each way, so the subset needs that many hits and misses.
        row = rng.choice(np.flatnonzero(abs(before.mean(axis=1) - 0.5) < 0.4))
        after, hit = before.copy(), before[row]
        chance = np.where(hit, (0.03 + 0.05) / hit.mean(), 0.05 / (1 - hit.mean()))
        after[row] ^= rng.random(queries) < chance
        caught += bool(failures(results_of_hits(after), results_of_hits(before)))
    print(f"3 points lost in one subset, 5% flipping each way: caught in {caught} of {runs} runs")


def shifted(difficulty: np.ndarray, bulk: float, tail: float) -> Results:
    """Errors scaled by `bulk` up to their 70th percentile, and by `tail` from their 90th."""
    factor = np.interp(difficulty, ndtri([0.7, 0.9]), [bulk, tail])
    return results_of_errors(factor * smooth_errors(difficulty))


def one_subset_gates(results: Results, baseline: Results) -> list[Gate]:
    """A gate for each kind of metric on one subset, as strict as it would be in a whole run."""
    texts = (f"{SUBSETS[1]}: drop({metric}) <= {limit}" for metric, limit in LIMITS.items())
    shares = {"significance": SIGNIFICANCE / COMPARISONS, "risk": EARLY_STOP_RISK / COMPARISONS}
    return [replace(parse_gate(text, results, baseline), **shares) for text in texts]


def shifts(runs: int, matching: str, early: bool = False) -> None:
    """One subset's errors shift. Count each metric's failures, or its wrong early verdicts."""
    case = str(SUBSETS[1])
    for dataset in (name for name in SIZES if matching in name):
        for likeness, (bulk, tail) in ((a, b) for a in LIKENESSES for b in SHIFTS):
            rng, counted, stopped = np.random.default_rng(4), Counter(), 0
            for _ in range(runs):
                first = difficulties(rng, SIZES[dataset], subsets=2)
                full = shifted(retrained(first, likeness, rng), bulk, tail)
                for gate in one_subset_gates(full, localizer(first)):
                    run = stopped_early(full, [gate]) if early else full
                    expected = verdict_on(gate, case, full).passed if early else True
                    counted[str(gate.metric)] += verdict_on(gate, case, run).passed != expected
                    stopped += run.has_estimates
            counts = ", ".join(f"{metric} {count}" for metric, count in counted.items())
            what = f"{stopped} verdicts came early, and wrong ones" if early else "failures"
            print(
                f"{dataset}, likeness {likeness}, bulk ×{bulk}, tail ×{tail}: "
                f"{what} in {runs} runs: {counts}"
            )


def early_shifts(runs: int, matching: str) -> None:
    shifts(runs, matching, early=True)


if __name__ == "__main__":
    default_runs = {false_alarms: 1000, lost_recall: 1000, shifts: 400, early_shifts: 20}
    parts = {part.__name__: part for part in default_runs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runs", type=int, help="of each scenario")
    parser.add_argument("--scenario", default="", help="run only those whose name has this text")
    options = parser.parse_args()
    for part in [parts[options.only]] if options.only else default_runs:
        part(options.runs or default_runs[part], options.scenario)
