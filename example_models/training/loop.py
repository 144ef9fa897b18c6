"""The training loop, which saves as it goes."""

import math
import time
from collections import deque
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tqdm import tqdm

import pytest_cvgl

from ..parts.checkpoints import State
from ..parts.trainable import Pairs, Recipe, Trainable
from .asam import take_gradient_uphill
from .chunks import batch_loss, has_batch_norm
from .pairs import Batches

SECONDS_BETWEEN_SAVES = 300
WARM_UP_SHARE = 0.025


class Training:
    """One run of training: a model, its optimizer, and the number of steps taken so far.

    It starts at step 0, or where `restore` puts it, and `run` takes it to the last epoch.
    """

    def __init__(
        self,
        model: Trainable,
        batches: Batches,
        recipe: Recipe,
        device: torch.device,
        precision: str,
    ) -> None:
        if 0 < recipe.chunk_size < recipe.batch_size and has_batch_norm(model):
            raise pytest_cvgl.OptionError(
                f"{type(model).__name__} has batch norm, so chunks would change what it learns. "
                "Add --chunk-size 0, and lower --batch-size if memory runs out."
            )
        self.precision = precision
        self.model, self.batches, self.recipe = model.to(device).train(), batches, recipe
        self.device, self.step, self.steps = device, 0, recipe.epochs * batches.per_epoch
        groups = [{"params": own, "share": share} for own, share in model.parameter_groups()]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def restore(self, saved: State) -> None:
        self.model.load_state_dict(saved["state_dict"])
        self.step = saved["step"]
        self.optimizer.load_state_dict(saved["optimizer"])

    def run(self, output: Path, options: dict[str, Any]) -> None:
        per_epoch, saved_at = self.batches.per_epoch, time.monotonic()
        losses: deque[float] = deque(maxlen=per_epoch)
        with tqdm(total=self.steps, initial=self.step, unit="step", disable=None) as bar:
            for pairs in self.batches.load(range(self.step, self.steps)):
                losses.append(self._learn_from(pairs.mapped(lambda x: x.to(self.device))))
                self.step += 1
                bar.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
                bar.update()
                epoch, within = divmod(self.step, per_epoch)
                if not within or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    self._save(output, options)
                    saved_at = time.monotonic()
                if not within:
                    bar.write(f"epoch {epoch}/{self.recipe.epochs}: loss {fmean(losses):.4f}")

    def _learn_from(self, pairs: Pairs) -> float:
        torch.manual_seed(hash((self.batches.seed, self.step)))  # for dropout, however it resumed
        self.optimizer.zero_grad()
        loss = self._backward(pairs)
        if self.recipe.asam:
            uphill = partial(self._backward, pairs)
            take_gradient_uphill(self.model.parameters(), uphill, self.recipe.asam)
        for group in self.optimizer.param_groups:
            group["lr"] = group["share"] * self._learning_rate()
        self.optimizer.step()
        return loss

    def _backward(self, pairs: Pairs) -> float:
        try:
            loss = batch_loss(self.model, pairs, self.recipe.chunk_size, self.precision)
            torch.autograd.backward(loss)
        except (RuntimeError, AssertionError, ValueError) as error:
            no_room = isinstance(error, torch.cuda.OutOfMemoryError)
            advice = self._how_to_save_memory() if no_room else "Check the sizes given with --set."
            raise pytest_cvgl.ModelError(
                f"{type(self.model).__name__} failed at step {self.step + 1}: {error}\n{advice}"
            ) from error
        if not math.isfinite(value := loss.item()):
            raise pytest_cvgl.ModelError(
                f"The loss became {value} at step {self.step + 1}. Lower --learning-rate."
            )
        return value

    def _how_to_save_memory(self) -> str:
        at_once = min(self.recipe.chunk_size or self.recipe.batch_size, self.recipe.batch_size)
        if at_once == 1 or has_batch_norm(self.model):
            return "Lower --batch-size."
        return f"Add --chunk-size {at_once // 2}, which needs less memory and keeps the same loss."

    def _learning_rate(self) -> float:
        if not self.recipe.cosine:
            return self.recipe.learning_rate
        warmth = min(1, (self.step + 1) / (WARM_UP_SHARE * self.steps))
        return (
            self.recipe.learning_rate * warmth * math.cos(math.pi / 2 * self.step / self.steps) ** 2
        )

    def _save(self, output: Path, options: dict[str, Any]) -> None:
        progress = {"options": options, "step": self.step, "optimizer": self.optimizer.state_dict()}
        partial_file = output.with_name(f".{output.name}.partial")
        with partial_file.open("wb") as file:
            torch.save(self.model.checkpoint() | progress, file)
        partial_file.replace(output)
