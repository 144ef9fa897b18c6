"""Eval mode for every module that a model calls, even one in a list, a global or a closure."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.nn.modules.module import register_module_forward_pre_hook


class Modes:
    """Puts modules in eval mode, and remembers the modes to give back to the caller."""

    def __init__(self) -> None:
        self._was_training: dict[torch.nn.Module, bool] = {}

    def set_eval(self, module: torch.nn.Module) -> None:
        if module not in self._was_training:
            self._was_training = {m: m.training for m in module.modules()} | self._was_training
            module.eval()

    def restore(self) -> None:
        for module, training in self._was_training.items():
            module.training = training

    @contextmanager
    def reaching_unregistered_modules(self) -> Iterator[None]:
        """Use this only for the self-check: a global hook slows modules and hinders compiling."""
        thread = threading.current_thread()

        def before_forward(module: torch.nn.Module, _: object) -> None:
            if threading.current_thread() is thread:
                self.set_eval(module)

        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and it loads slowly
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*there are global hooks")
            stack.enter_context(register_module_forward_pre_hook(before_forward))
            yield
