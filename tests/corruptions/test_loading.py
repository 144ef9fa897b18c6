"""Kernels are loaded ahead of a run, and a second process helps to compile them."""

import os
import subprocess
import sys

from pytest_cvgl.corruptions import CORRUPTIONS, loading
from pytest_cvgl.corruptions.loading import NEVER_SHARED, load_kernels
from pytest_cvgl.subsets import subsets_of

KERNELS_IN_USE = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from pytest_cvgl.corruptions.loading import load_kernels
from pytest_cvgl.subsets import subsets_of

load_kernels(subsets_of(*sys.argv[1:]), cores=1)
assert gc.isenabled()
for kernel in gc.get_objects():
    if isinstance(kernel, Dispatcher) and kernel.__module__.startswith("pytest_cvgl"):
        print(*[kernel.__name__] * len(kernel.signatures))
"""
WAITS_FOR_THE_SECOND_PROCESS = """
import subprocess
from pytest_cvgl.corruptions import digital, loading
from pytest_cvgl.subsets import subsets_of

start = subprocess.Popen.__enter__
subprocess.Popen.__enter__ = lambda process: (process.wait(), start(process))[1]
loading.load_kernels(subsets_of("contrast", "glass_blur"), cores=2)
print(digital._scale_and_offset.stats.cache_hits.total())
"""
CALLS_A_HELPER = """
from inner import inner
from pytest_cvgl.jit import helper, kernel

helper(inner)

@kernel
def outer() -> int:
    return inner()
"""


def printed_by(script, *arguments, **variables):
    command, environment = [sys.executable, "-c", script, *arguments], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True).split()


def test_the_second_process_gets_no_kernel_that_has_two_types():
    everywhere = printed_by(KERNELS_IN_USE, *CORRUPTIONS)
    shared = printed_by(KERNELS_IN_USE, *CORRUPTIONS.keys() - NEVER_SHARED)
    assert {everywhere.count(kernel) for kernel in shared} == {1}


def test_what_the_second_process_compiles_is_not_compiled_again(tmp_path):
    assert printed_by(WAITS_FOR_THE_SECOND_PROCESS, NUMBA_CACHE_DIR=str(tmp_path)) == ["1"]


def test_no_process_starts_once_the_kernels_are_compiled(monkeypatch):
    load_kernels(subsets_of("contrast"), cores=1)
    monkeypatch.setattr(loading, "_loaded", set())
    monkeypatch.delattr(subprocess, "Popen")
    load_kernels(subsets_of("contrast"), cores=2)


def test_a_cached_kernel_follows_an_edit_to_a_helper_in_another_file(tmp_path):
    (tmp_path / "outer.py").write_text(CALLS_A_HELPER)
    script = "from outer import outer; print(outer(), outer.stats.cache_hits.total())"
    printed = []
    for value in (1, 1, 20):
        (tmp_path / "inner.py").write_text(f"def inner(): return {value}")
        printed.append(printed_by(script, PYTHONPATH=str(tmp_path)))
    assert printed == [["1", "0"], ["1", "1"], ["20", "0"]]
