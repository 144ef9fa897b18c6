"""Starts xdist's workers from a process that has imported torch, which saves two seconds on each.

A worker still imports pytest and the plugin for itself. Tests that run pytest in a subprocess get
ordinary workers.
"""

import multiprocessing
import os
import sys
from pathlib import Path
from unittest import mock

from execnet.gateway_base import Popen2IO

CONTEXT = multiprocessing.get_context("forkserver") if os.name == "posix" else None
if CONTEXT:
    # If a run imported these, pytester would forget them afterwards, and the server with them.
    import multiprocessing.forkserver
    import multiprocessing.popen_forkserver

    CONTEXT.set_forkserver_preload(["support.preloaded"])

# The server outlives the test that starts it, so it must not take that test's variables.
SERVERS_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


class WarmWorker(Popen2IO):
    """Stands in for execnet's `Popen2IOMaster`, whose `arguments` end with `-c` and its code."""

    def __init__(self, arguments, execmodel):
        with mock.patch.dict(os.environ, SERVERS_ENVIRONMENT, clear=True):
            multiprocessing.forkserver.ensure_running()
        (its_input, to_it), (from_it, its_output) = (CONTEXT.Pipe(duplex=False) for _ in range(2))
        state = its_input, its_output, dict(os.environ), arguments[-1]
        self.process = CONTEXT.Process(target=serve, args=state)
        self.process.start()
        with its_input, its_output, to_it, from_it:
            files = (
                os.fdopen(os.dup(to_it.fileno()), "wb"),
                os.fdopen(os.dup(from_it.fileno()), "rb"),
            )
        super().__init__(*files, execmodel=execmodel)

    def wait(self):
        self.process.join()
        return self.process.exitcode

    def kill(self):
        self.process.kill()


def serve(its_input, its_output, environment, code):
    multiprocessing.set_start_method(None, force=True)  # so that loaders start as they usually do
    os.environ.clear()
    os.environ.update(environment)
    for number, end in enumerate((its_input, its_output)):
        os.dup2(end.fileno(), number)
        end.close()
    sys.stdin = os.fdopen(0, closefd=False)
    exec(code, {"__name__": "__main__"})
