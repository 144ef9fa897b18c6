"""What an example model offers besides scoring: loading its weights, and being trained."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch

import pytest_cvgl

from .checkpoints import (
    State,
    load_strictly,
    read_checkpoint,
    wrong_checkpoint,
)

Settings: TypeAlias = dict[str, Any]  # arguments of `build`
FORMAT = 1  # of the weights that training writes
_FAMILIES = {"demo": "cvusa", "demo-vigor": "vigor"}


class Untrained(NamedTuple):
    """In place of weights, for training. No option can spell it, so no run scores it."""

    settings: Settings
    pretrained: bool = False  # start the backbone from ImageNet


Weights: TypeAlias = Path | str | Untrained | None


class Recipe(NamedTuple):
    learning_rate: float
    batch_size: int
    epochs: int
    weight_decay: float = 0
    cosine: bool = False  # warm up and then decay, or hold the rate
    asam: float = 0  # ρ


class Pairs(NamedTuple):
    """A training batch."""

    ground: torch.Tensor
    aerial: torch.Tensor
    tiles: torch.Tensor  # indices into the gallery: several ground images may share one
    points: torch.Tensor  # the camera's (x, y), as `localize` should return it


class Trainable(torch.nn.Module):
    recipe: ClassVar[Recipe]  # the paper's
    families: ClassVar[tuple[str, ...]] = ("cvusa", "cvact", "vigor")  # that it has sizes for
    where_to_get_weights: ClassVar[str]
    build: Callable[..., None]
    """`(pretrained, **settings)`: make the layers. Its defaults are the paper's."""

    def __init__(self, weights: Weights = None, dataset: str | None = None) -> None:
        super().__init__()
        self.load(weights, dataset)

    def loss(self, pairs: Pairs) -> torch.Tensor:
        raise NotImplementedError

    def parameter_groups(self) -> Iterator[tuple[list[torch.nn.Parameter], float]]:
        """Each with its share of the learning rate."""
        yield list(self.parameters()), 1

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        """The settings that a checkpoint in the authors' layout implies, and its tensors."""
        raise wrong_checkpoint(self, path, "cvgl-train did not write it")

    def load(self, weights: Weights, dataset: str | None) -> None:
        if weights is None:
            raise pytest_cvgl.ModelError(
                f"{type(self).__name__} needs its weights: add --cvgl-model-arg=weights=PATH. "
                f"{self.where_to_get_weights}"
            )
        if isinstance(weights, Untrained):
            self._start(weights, self._family(dataset, self.families[0]))
            return
        path = Path(weights)
        saved = read_checkpoint(path)
        settings, state = self._unpack(saved, path)
        self._start(Untrained(settings), self._family(dataset, saved.get("family")))
        load_strictly(self, state, path)

    def checkpoint(self) -> State:
        """All that `weights=` needs, reduced sizes included."""
        return {
            "cvgl_format": FORMAT,
            "model": type(self).__name__,
            "family": self.family,
            "settings": self.settings,
            "state_dict": self.state_dict(),
        }

    def _unpack(self, saved: State, path: Path) -> tuple[Settings, State]:
        if "cvgl_format" not in saved:
            try:
                return self.from_authors(saved, path)
            except KeyError as error:
                raise wrong_checkpoint(self, path, f"It lacks {error}") from None
        if saved["cvgl_format"] > FORMAT:
            raise pytest_cvgl.ModelError(f"A later pytest-cvgl wrote {path}. Upgrade to read it.")
        if saved["model"] not in (kind.__name__ for kind in type(self).__mro__):
            raise wrong_checkpoint(self, path, f"It is one of {saved['model']}")
        return saved["settings"], saved["state_dict"]

    def _start(self, start: Untrained, family: str) -> None:
        known = list(inspect.signature(self.build).parameters)[1:]
        if unknown := start.settings.keys() - known:
            raise pytest_cvgl.OptionError(
                f"{type(self).__name__} has no setting {min(unknown)}. It has: {', '.join(known)}."
            )
        for key, value in start.settings.items():
            if key.endswith("size") and value is not None and np.shape(value) != (2,):
                raise pytest_cvgl.OptionError(f"{key} takes HEIGHT,WIDTH, not {value}.")
        self.family, self.settings, self.pretrained = family, dict(start.settings), start.pretrained
        self.build(start.pretrained, **start.settings)

    def _family(self, dataset: str | None, fallback: str | None) -> str:
        """Whose crops and sizes to use: those of the data, or else those that it trained with."""
        name = dataset or ""
        family = _FAMILIES.get(name, name.partition("-")[0])
        if chosen := family if family in self.families else fallback:
            return chosen
        raise pytest_cvgl.ModelError(
            f"{type(self).__name__} prepares each dataset's images in its own way. Say which your "
            f"images resemble: --cvgl-model-arg=dataset={' or '.join(self.families)}."
        )
