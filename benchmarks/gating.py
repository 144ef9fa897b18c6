"""What early stopping saves, and what saved results cost, on simulated outcomes."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri
from simulated import (
    SIZES,
    SUBSETS,
    difficulties,
    results_of_hits,
    retrained,
    retriever,
    stopped_early,
)

from pytest_cvgl import Results, on_earth, save_results
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.verdicts import verdict_on
from pytest_cvgl.results.drops import Drop
from pytest_cvgl.results.intervals import interval
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks.confidence import in_order_of
from pytest_cvgl.tasks.metric import CONFIDENCE_SOURCES, recall
from pytest_cvgl.tasks.outcomes import Truth, to_hundredths

QUERIES = SIZES["CVUSA"]


def stop_early(full: Results, texts: Iterable[str], baseline: Results | None) -> tuple[int, bool]:
    """The images that the plugin's rounds would encode, and whether any verdict came out wrong."""
    gates = assemble_gates(texts, full, baseline)
    run = stopped_early(full, gates)
    cases = ((gate, case) for gate in gates for case in gate.cases())
    wrong = any(verdict_on(*case, run).passed != verdict_on(*case, full).passed for case in cases)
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
        "retrained model against its baseline": lambda _, d: (
            [],
            retriever(retrained(d, 0.9, rng)),
        ),
        "limits one query from the scores": lambda run, _: (
            limits_away(run, lambda: either(1 / QUERIES)),
            None,
        ),
        "mean RCE 0.0001 from its limit": lambda run, _: (rce(run, either(1e-4)), None),
    }
    for name, scenario in (item for item in scenarios.items() if matching in item[0]):
        rng, outcomes = np.random.default_rng(1), []
        for _ in range(runs):
            difficulty = difficulties(rng, QUERIES)
            run = retriever(difficulty)
            outcomes.append(stop_early(run, *scenario(run, difficulty)))
        images, wrong = np.transpose(outcomes)
        saving = len(SUBSETS) * QUERIES / images.mean()
        print(
            f"{name}: {saving:.1f}× fewer images; a wrong verdict in {wrong.sum()} of {runs} runs"
        )


def clusters(runs: int) -> None:
    """University-1652's 701 buildings of 54 views, whose difficulty is mostly the building's."""
    rng, metric, buildings = np.random.default_rng(2), recall(1), np.repeat(np.arange(701), 54)

    def model(order: np.ndarray, is_told: bool) -> Results:
        difficulty = 0.8 * rng.normal(size=701)[order] + 0.6 * rng.normal(size=len(order))
        results = results_of_hits((difficulty < ndtri(0.8))[None])
        results.truth = replace(results.truth, clusters=order if is_told else None)
        return results

    for is_told in (True, False):
        covered = alarms = early = wrong = 0
        for _ in range(runs):
            order = rng.permutation(buildings)
            before, after = model(order, is_told), model(order, is_told)
            low, high = interval(after, "retrieval", metric, [CLEAN])
            covered += low <= 0.8 <= high
            alarms += Drop(before, after, "retrieval", metric, [CLEAN]).interval()[0] > 0
            if not is_told:
                continue
            gates = assemble_gates(["clean: recall@1 >= 0.78"], after, before)
            stopped = stopped_early(after, gates)
            early += stopped.has_estimates
            wrong += any(
                verdict_on(g, "clean", stopped).passed != verdict_on(g, "clean", after).passed
                for g in gates
            )
        print(
            f"By {'building' if is_told else 'query'}, of {runs} runs: {covered} 95% intervals "
            f"cover, and {alarms} drops are confirmed at 2.5%"
        )
        if is_told:
            print(f"  {early} runs stop early, and {wrong} of them with another verdict")


def saved_results(_: int) -> None:
    """Their size, and the time to judge and report them against a baseline."""
    rng = np.random.default_rng(3)
    cvusa = retriever(difficulties(rng, QUERIES))
    for outcomes in cvusa.outcomes.values():
        missed = outcomes["rank"]
        outcomes["rank"] = missed * np.int64(QUERIES ** (rng.random(QUERIES) ** 1.5))
        outcomes["top"] = missed * rng.integers(1, QUERIES, QUERIES)
        outcomes["confidence"] = in_order_of(rng.lognormal(-missed.astype(float)))
    places = [on_earth(*place) for place in rng.uniform((25, -124), (49, -67), (QUERIES, 2))]
    tiles, centres = rng.permutation(QUERIES), np.int64(1000 * np.array(places))
    cameras = centres[tiles] + rng.integers(-9000, 9000, centres.shape)
    labels = rng.integers(1 << 16, size=QUERIES)
    cvusa.truth = Truth(cvusa.truth.ids, labels, None, tiles, cameras, centres)
    cvusa.sources["retrieval"] += ("error", "precision", *CONFIDENCE_SOURCES)

    count = SIZES["VIGOR"]
    names = tuple(
        f"{rng.bytes(16).hex()},41.{n:06},-87.{rng.integers(10**6):06},.jpg" for n in range(count)
    )
    truth = Truth(
        names, rng.integers(1 << 16, size=count), tuple(map(str, rng.integers(4, size=count)))
    )
    errors: dict[tuple[str, Subset], dict[str, np.ndarray]] = {
        ("localization", subset): {
            "error": to_hundredths(np.int64(rng.lognormal(8.3, 1, (count, 1)).clip(0, 6e4))),
            "bearing": rng.integers(128, size=(count, 1)),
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
    parts = {part.__name__: part for part in (saved_results, early_stopping, clusters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runs", type=int, default=200, help="of each early stopping")
    parser.add_argument("--scenario", help="run only the early stopping whose name has this text")
    options = parser.parse_args()
    if options.scenario:
        sys.exit(early_stopping(options.runs, options.scenario))
    for name in [options.only] if options.only else parts:
        parts[name](options.runs)
