"""What every corruption must keep to, and a check that it does."""

import importlib
import os
import pickle
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pytest_cvgl import strategies
from pytest_cvgl.corruptions import corruption_named
from pytest_cvgl.corruptions.own import Corruption, OwnCorruption, name_of, wrong_form
from pytest_cvgl.images import Image
from pytest_cvgl.lookup import import_file
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import SEVERITIES

__tracebackhide__ = True

_PANORAMA = (96, 288)
_DAMAGE_DRAWS = 16
_THREADS = 4


def check_corruption(*corruptions: str | Corruption, examples: int = 50) -> None:
    """Raise `AssertionError` if a function of `(image, severity, rng)` breaks the contract.

    Each may also be given by name. The check is seeded. It starts one other process for all of
    them, so checking several in one call is quicker.
    """
    if not corruptions:
        raise TypeError("check_corruption needs a corruption.")
    for corruption in corruptions:
        name, function = name_of(corruption), _bare(corruption)
        _check_single_calls(name, function, examples)
        _check_threads(name, function)
        _check_damage(name, function)
    for corruption, theirs in zip(corruptions, _in_another_process(corruptions), strict=True):
        _require(
            theirs == _probe(_bare(corruption)),
            f"{name_of(corruption)} gives other pixels for the same seed in another process. Look "
            "for hash(), the order of a set, or something drawn at import.",
        )


def _bare(corruption: str | Corruption) -> Corruption:
    found = corruption_named(corruption) if isinstance(corruption, str) else corruption
    return found.function if isinstance(found, OwnCorruption) else found


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _check_single_calls(name: str, function: Corruption, examples: int) -> None:
    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        strategies.images(layouts=["contiguous"]), strategies.severities(), st.integers(0, 2**32)
    )
    def check(image: Image, severity: int, seed: int) -> None:
        _check_call(name, function, image, severity, seed)

    check()
    for severity in SEVERITIES:  # Hypothesis need not draw them all
        image = strategies.natural_image(*_PANORAMA)
        _check_call(f"At severity {severity}, {name}", function, image, severity, 0)


def _check_call(name: str, function: Corruption, image: Image, severity: int, seed: int) -> None:
    given, states = image.copy(), _global_random_states()
    first = function(given, severity, np.random.default_rng(seed))
    _require(not (problem := wrong_form(image, first)), f"{name} {problem}")
    _require(np.array_equal(given, image), f"{name} changed its input. Work on a copy.")
    for library, state in _global_random_states().items():
        _require(
            states.get(library, state) == state,
            f"{name} used the global random state of {library}. Draw from its rng alone.",
        )
    kept = first.copy()
    second = function(given, severity, np.random.default_rng(seed))
    _require(
        not (np.shares_memory(first, given) or np.shares_memory(first, second)),
        f"{name} returned memory that is not fresh: its input's, or an earlier output's.",
    )
    _require(
        np.array_equal(kept, second),
        f"{name} gives other pixels for the same seed when called again. Draw from its rng "
        "alone, and keep nothing between calls.",
    )


def _global_random_states() -> dict[str, bytes]:
    states = {"random": random.getstate(), "numpy.random": np.random.get_state()}  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
    return {library: pickle.dumps(state) for library, state in states.items()}


def _probe(function: Corruption, mapper: Callable[..., Any] = map) -> list[str]:
    """A hash of its pixels at each severity, for several seeds."""
    image = strategies.natural_image(*_PANORAMA)

    def hashed(seed: int) -> str:
        severity = SEVERITIES[seed % len(SEVERITIES)]
        return digest(function(image.copy(), severity, np.random.default_rng(seed)).tobytes())

    return list(mapper(hashed, range(_THREADS * len(SEVERITIES))))


def _check_threads(name: str, function: Corruption) -> None:
    with ThreadPoolExecutor(_THREADS) as pool:
        _require(
            _probe(function, pool.map) == _probe(function),
            f"{name} gives other pixels for the same seed in other threads. Share no buffer or "
            "state between calls.",
        )


def _check_damage(name: str, function: Corruption) -> None:
    """Only the ends are compared, since the published parameters do not rise at every step."""
    images = np.stack([strategies.natural_image(*_PANORAMA, n) for n in range(_DAMAGE_DRAWS)])

    def quality(severity: int) -> tuple[float, float]:
        rng = np.random.default_rng(0)
        corrupted = np.stack([function(image.copy(), severity, rng) for image in images])
        pairs = zip(images, corrupted, strict=True)
        ssim = np.mean([structural_similarity(*pair, channel_axis=2) for pair in pairs])
        with np.errstate(divide="ignore"):  # no damage is an infinite PSNR
            return float(ssim), float(peak_signal_noise_ratio(images, corrupted))

    mild, harsh = quality(SEVERITIES[0]), quality(SEVERITIES[-1])
    _require(
        all(np.less(harsh, mild)),
        f"{name} does no more damage at severity 5 than at 1: SSIM is {harsh[0]:.3f} against "
        f"{mild[0]:.3f}, and PSNR {harsh[1]:.1f} against {mild[1]:.1f} dB. Both must fall.",
    )


def _in_another_process(corruptions: Sequence[str | Corruption]) -> list[list[str]]:
    defining = (getattr(getattr(c, "func", c), "__module__", None) for c in corruptions)
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in defining if name}
    other_hashing = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((sys.path, files, cloudpickle.dumps(corruptions))))
        child = subprocess.run(
            [sys.executable, "-m", __name__, exchange],
            env=os.environ | {"PYTHONHASHSEED": other_hashing},
            capture_output=True,
            text=True,
            errors="replace",
        )
        _require(not child.returncode, f"The check failed in another process:\n{child.stderr}")
        probes: list[list[str]] = pickle.loads(exchange.read_bytes())
    return probes


def _probe_for_parent(exchange: Path) -> None:
    """The modules are imported anew, as a worker would, so that what they draw then is seen."""
    sys.path[:], files, pickled = pickle.loads(exchange.read_bytes())
    for name, file in files.items():
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:  # pytest may have imported it by its path
            sys.modules[name] = import_file(Path(file))
            package = name.partition(".")[0]  # which unpickling imports as well
            sys.modules.setdefault(package, ModuleType(package))
    exchange.write_bytes(pickle.dumps([_probe(_bare(c)) for c in pickle.loads(pickled)]))


if __name__ == "__main__":
    _probe_for_parent(Path(sys.argv[1]))
