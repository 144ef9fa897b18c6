"""Baselines and early stopping on simulated outcomes with the scores of the paper's GeoDTR.

Each of 8,884 queries has a difficulty, which every subset and every model shares in part.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from pytest_cvgl import Results, on_earth, save_results
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.early_stopping import next_clean_round, next_round
from pytest_cvgl.gates.judgement import judge_saved
from pytest_cvgl.gates.verdicts import judge
from pytest_cvgl.reports.published_recall import PUBLISHED_RECALL
from pytest_cvgl.results.metrics import to_centimetres
from pytest_cvgl.results.table import Truth
from pytest_cvgl.scoring.plan import BLOCK
from pytest_cvgl.subsets import BENCHMARK, CLEAN, Subset

QUERIES = 8_884
SUBSETS = (CLEAN, *BENCHMARK)
SEVERITY_STEPS = 0.35 * np.array([2, 1, 0, -1, -2])  # in deviations of the difficulty
IDS = tuple(f"{n:07}" for n in np.random.default_rng(0).permutation(45_516)[:QUERIES])


def thresholds() -> np.ndarray:
    """The paper gives only each corruption's mean, so the severities are spread around it."""
    clean, *means = np.array(PUBLISHED_RECALL["cvusa"]["GeoDTR"]) / 100
    centres = [brentq(lambda c, m=m: ndtr(c + SEVERITY_STEPS).mean() - m, -5, 5) for m in means]
    return np.array([ndtri(clean), *np.add.outer(centres, SEVERITY_STEPS).ravel()])[:, None]


THRESHOLDS = thresholds()


def difficulties(rng: np.random.Generator) -> np.ndarray:
    return 0.7 * rng.normal(size=QUERIES) + 0.51**0.5 * rng.normal(size=(len(SUBSETS), QUERIES))


def retrained(difficulty: np.ndarray, likeness: float, rng: np.random.Generator) -> np.ndarray:
    return likeness * difficulty + (1 - likeness**2) ** 0.5 * difficulties(rng)


def results_of(hits: np.ndarray) -> Results:
    provenance = {"model": "simulated", "dataset": "cvusa", "dataset_protocol": {}, "seed": 0}
    provenance |= dict.fromkeys(("queries", "dataset_queries", "gallery_size"), QUERIES)
    provenance |= {"synthetic": True, "corruptions": "generated", "frost": "procedural"}
    provenance |= {"partial": False, "official_queries": None, "split": "test"}
    outcomes = {("retrieval", s): {"rank": 1 - row} for s, row in zip(SUBSETS, hits, strict=True)}
    outcomes["retrieval", CLEAN]["rivals"] = 1 - hits[0]
    truth = Truth(IDS, np.zeros(QUERIES, int))
    return Results(provenance, truth, {"retrieval": ("rank",)}, SUBSETS, outcomes)


def model(difficulty: np.ndarray) -> Results:
    return results_of(difficulty < THRESHOLDS)


def stop_early(full: Results, texts: Iterable[str], baseline: Results | None) -> tuple[int, bool]:
    """The images that the plugin's rounds would encode, and whether any verdict came out wrong."""
    gates = assemble_gates(texts, full, baseline)
    cases = [(gate, case) for gate in gates for case in gate.cases()]
    run = replace(full, outcomes={})
    while targets := next_clean_round(run) or next_round(cases, run, SUBSETS):
        for subset, target in targets.items():
            columns = full.outcomes["retrieval", subset].items()
            run.outcomes["retrieval", subset] = {
                k: v[: -(-target // BLOCK) * BLOCK] for k, v in columns
            }
    wrong = any(judge(*case, run).passed != judge(*case, full).passed for case in cases)
    return sum(map(run.count, SUBSETS)), wrong


def limits_away(full: Results, distance: Callable[[], float]) -> list[str]:
    """A gate on each of the 81 subsets. A limit past 100% goes to the other side of the score."""
    texts = []
    for subset in SUBSETS:
        score, step = full[subset].recall(), distance()
        limit = score + step if 0 < score + step < 1 else score - step
        texts.append(f"{subset}: recall@1 >= {limit:.6f}")
    return texts


def early_stopping(runs: int, matching: str = "") -> None:
    def rce(run: Results, step: float) -> list[str]:
        return [f"mean: rce < {run.value('rce') + step:.6f}"]

    def either(size: float) -> float:
        return size * rng.choice([-1, 1])

    scenarios = {
        "limits 10 points under the scores": lambda run, _: (limits_away(run, lambda: -0.1), None),
        "limits 10 points either side": lambda run, _: (
            limits_away(run, lambda: either(0.1)),
            None,
        ),
        "mean RCE 0.05 from its limit": lambda run, _: (rce(run, either(0.05)), None),
        "unchanged model against its baseline": lambda run, _: ([], run),
        "retrained model against its baseline": lambda _, d: ([], model(retrained(d, 0.9, rng))),
        "limits one query from the scores": lambda run, _: (
            limits_away(run, lambda: either(1 / QUERIES)),
            None,
        ),
        "mean RCE 0.0001 from its limit": lambda run, _: (rce(run, either(1e-4)), None),
    }
    for name, scenario in (item for item in scenarios.items() if matching in item[0]):
        rng, outcomes = np.random.default_rng(1), []
        for _ in range(runs):
            difficulty = difficulties(rng)
            run = model(difficulty)
            outcomes.append(stop_early(run, *scenario(run, difficulty)))
        images, wrong = np.transpose(outcomes)
        saving = len(SUBSETS) * QUERIES / images.mean()
        print(
            f"{name}: {saving:.1f}× fewer images; a wrong verdict in {wrong.sum()} of {runs} runs"
        )


def baselines(runs: int) -> None:
    rng = np.random.default_rng(2)
    for likeness in (0.9, 0):
        alarms, flipped = 0, 0.0
        for _ in range(runs):
            first = difficulties(rng)
            second = retrained(first, likeness, rng)
            alarms += bool(judge_saved(model(second), [], model(first)).failure_messages)
            flipped += ((first < THRESHOLDS) != (second < THRESHOLDS)).mean() / runs
        print(f"equally good, {flipped:.0%} differing: {alarms} false alarms in {runs} runs")

    caught = 0
    for _ in range(runs):
        before = difficulties(rng) < THRESHOLDS
        # 5% must be able to flip each way, so the subset needs that many hits and misses.
        row = rng.choice(np.flatnonzero(abs(before.mean(axis=1) - 0.5) < 0.4))
        after, hit = before.copy(), before[row]
        chance = np.where(hit, (0.03 + 0.05) / hit.mean(), 0.05 / (1 - hit.mean()))
        after[row] ^= rng.random(QUERIES) < chance
        judgement = judge_saved(results_of(after), [], results_of(before))
        caught += any(
            v.case == str(SUBSETS[row]) and not v.passed for v in judgement.verdicts.values()
        )
    print(f"3 points lost in one subset, 5% flipping each way: caught in {caught} of {runs} runs")


def saved_results(_: int) -> None:
    """Their size, and the time to judge and report them against a baseline."""
    rng = np.random.default_rng(3)
    cvusa = model(difficulties(rng))
    for outcomes in cvusa.outcomes.values():
        missed = outcomes["rank"]
        outcomes["rank"] = missed * np.int64(QUERIES ** (rng.random(QUERIES) ** 1.5))
        outcomes["top"] = missed * rng.integers(1, QUERIES, QUERIES)
    places = [on_earth(*place) for place in rng.uniform((25, -124), (49, -67), (QUERIES, 2))]
    tiles, centres = rng.permutation(QUERIES), np.int64(1000 * np.array(places))
    cameras = centres[tiles] + rng.integers(-9000, 9000, centres.shape)
    cvusa.truth = Truth(IDS, rng.integers(1 << 16, size=QUERIES), None, tiles, cameras, centres)
    cvusa.sources["retrieval"] += ("error",)

    count = 52_605
    names = tuple(
        f"{rng.bytes(16).hex()},41.{n:06},-87.{rng.integers(10**6):06},.jpg" for n in range(count)
    )
    truth = Truth(
        names, rng.integers(1 << 16, size=count), tuple(map(str, rng.integers(4, size=count)))
    )
    errors: dict[tuple[str, Subset], dict[str, np.ndarray]] = {
        ("localization", subset): {
            "error": to_centimetres(np.int64(rng.lognormal(8.3, 1, (count, 1)).clip(0, 6e4)))
        }
        for subset in SUBSETS
    }
    errors["localization", CLEAN]["decoy_error"] = rng.integers(30_000, size=(count, 1))
    about = cvusa.provenance | dict.fromkeys(("queries", "dataset_queries"), count)
    vigor = Results(about, truth, {"localization": ("error",)}, SUBSETS, errors)
    with tempfile.TemporaryDirectory() as folder:
        for name, results in {"CVUSA-C": cvusa, "VIGOR's positives": vigor}.items():
            save_results(results, folder)
            print(f"{name}: {Path(folder, 'results.json').stat().st_size / 1e6:.2f} MB")
            for command in ("check", "report"):
                start = time.perf_counter()
                cvgl = Path(sys.executable).with_name("cvgl")
                subprocess.run(
                    [cvgl, command, folder, "--baseline", folder], check=True, capture_output=True
                )
                print(f"  cvgl {command}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (saved_results, baselines, early_stopping)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--runs", type=int, help="default: 1,000 for baselines, 200 for early stopping"
    )
    parser.add_argument("--scenario", help="run only the early stopping whose name has this text")
    options = parser.parse_args()
    if options.scenario:
        sys.exit(early_stopping(options.runs or 200, options.scenario))
    for name in [options.only] if options.only else parts:
        parts[name](options.runs or (1000 if name == "baselines" else 200))
