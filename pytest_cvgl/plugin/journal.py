"""Saving each finished subset at once, for `--cvgl-resume`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_cvgl.plugin.leases import Lease, remove_unless_live
from pytest_cvgl.results.file import add_measurements
from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.self_check import same_answers
from pytest_cvgl.storage import cache_folder, digest

RUNS_KEPT_FOR_EACH_JOB = 3
BYTES_KEPT = 500_000_000
_FILE = "news.jsonl"
_NAMES = {
    "weights": "the weights",
    "model_arguments": "the model's arguments",
    "configuration": "the model's configuration files",
    "adapter_source": "the adapter's source",
    "probe_output": "the model's output on probe images",
    "own_corruptions": "the source of your corruptions",
    "own_pixels": "your corruptions' pixels",
    "dataset_index": "the dataset's index",
    "gallery_files": "the gallery's files",
    "file_times": "the dataset's files",
    "queries": "the number of queries",
}


class Journal:
    """A line for each piece of news. A job is a working folder, a model and a shard."""

    def __init__(self, *job: object) -> None:
        self._root, self._prefix = cache_folder() / "runs", f"{digest(*job)[:16]}-"
        self._lease: Lease | None = None
        self.problem: str | None = None

    def earlier_runs(self) -> list[str]:
        """Each one's text, newest first."""
        texts = []
        for path, _ in self._newest_first(self._prefix):
            with suppress(OSError):
                texts.append(path.read_text())
        return texts

    def append(self, news: str) -> None:
        try:
            if self._lease is None:
                self._lease = Lease(self._root, self._prefix)
            with (self._lease.folder / _FILE).open("a") as file:
                file.write(f"\n{news}\n")  # on a line of its own even after a torn one
        except OSError as error:
            self.problem = (
                f"Some work could not be saved for --cvgl-resume in {self._root}: {error.strerror}."
            )

    def close(self) -> None:
        if self._lease:
            self._lease.release()
            self._prune()

    def _prune(self) -> None:
        stale = [path for path, _ in self._newest_first(self._prefix)[RUNS_KEPT_FOR_EACH_JOB:]]
        total = 0
        for path, size in self._newest_first(""):
            total += size
            stale += [path] * (total > BYTES_KEPT)
        remove_unless_live(path.parent for path in stale)

    def _newest_first(self, prefix: str) -> list[tuple[Path, int]]:
        found = []
        for path in self._root.glob(f"{prefix}*/{_FILE}"):
            with suppress(OSError):
                found.append((path.stat().st_mtime_ns, path, path.stat().st_size))
        return [(path, size) for _, path, size in sorted(found, reverse=True)]


def resume(results: Results, fingerprint: Mapping[str, Any], earlier_runs: Sequence[str]) -> str:
    """Add the subsets that were finished under this fingerprint, and say what was done."""
    changes = []
    for text in earlier_runs:
        pieces = [piece for piece in map(_parsed, text.splitlines()) if piece.get("fingerprint")]
        broke = False
        for piece in pieces:
            changes.append(_differences(piece["fingerprint"], fingerprint))
            if not changes[-1]:
                _adopt(results, piece)
                broke |= bool(piece["faults"] or piece["failures"])
        if broke:  # what older runs scored, this one may have failed on
            break
    if reused := sum(map(bool, map(results.count, results.subsets))):
        return f"Resumed: {reused} of {len(results.subsets)} subsets were already scored."
    if changes and all(changes):
        return f"Not resumed, so started over. Changed since the last run: {', '.join(changes[0])}."
    return "Nothing to resume: no earlier run of this model from this folder had finished a subset."


def _parsed(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):  # torn by a kill or a full disk
        return {}


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    def same(key: str) -> bool:
        old, new = saved.get(key), current.get(key)
        if key == "probe_output" and isinstance(old, dict) and new:
            return same_answers(old, new)
        return old == new

    changed = (key for key in {**current, **saved} if not same(key))
    return [_NAMES.get(key, f"the {key.replace('_', ' ')}") for key in changed]


def _adopt(results: Results, piece: Mapping[str, Any]) -> None:
    saved = replace(results, outcomes={}, failures={})
    add_measurements(saved, piece)
    for (task, subset), outcomes in saved.outcomes.items():
        if subset in results.subsets and not saved.is_estimate(subset):
            results.outcomes.setdefault((task, subset), outcomes)  # the newest run's
    for key in piece["provenance"].keys() & {"gallery_content", "identical_tiles", "lone_queries"}:
        results.provenance[key] = piece["provenance"][key]
