"""What an example model offers besides scoring: loading its weights, and being trained."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch

import pytest_cvgl

from .checkpoints import State, load_strictly, read_checkpoint, wrong_checkpoint

Settings: TypeAlias = dict[str, Any]  # arguments of `build`
Predictions: TypeAlias = tuple[torch.Tensor, ...]  # each has a row for each pair
FORMAT = 1  # of the weights that training writes
_FAMILIES = {"demo": "cvusa", "demo-vigor": "vigor"}


def family_of(dataset: str) -> str:
    """The datasets of a family, such as `vigor-same` and `vigor-cross`, have like images."""
    return _FAMILIES.get(dataset, dataset.partition("-")[0])


class Untrained(NamedTuple):
    """In place of weights, for training. No option can spell it, so no run scores it."""

    settings: Settings
    pretrained: bool = False  # start the backbone from ImageNet


Weights: TypeAlias = Path | str | Untrained | None


class Recipe(NamedTuple):
    """How a model is trained. Each field is also an option of `cvgl-train`."""

    learning_rate: float
    batch_size: int
    epochs: int
    weight_decay: float = 0
    cosine: bool = False  # warm up and then decay, or hold the rate
    asam: float = 0  # ρ
    chunk_size: int = 0  # pairs whose activations are held at once; 0 means the whole batch


class Pairs(NamedTuple):
    """A training batch. Every field has a row for each pair."""

    ground: torch.Tensor
    aerial: torch.Tensor
    points: torch.Tensor  # the camera's (x, y), as `localize` should return it
    matches: torch.Tensor  # B×B: whether the column's tile is a true tile of the row's image
    # A semi-positive is another tile that covers the camera, further from its centre.
    semi_positives: torch.Tensor | None = None
    semi_positive_points: torch.Tensor | None = None

    def mapped(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Pairs":
        """Change every tensor, even where `prepare_*` returned a dict of them."""

        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: changed(item) for key, item in value.items()}
            return None if value is None else change(value)

        return Pairs(*map(changed, self))


class Trainable(torch.nn.Module):
    """An example model that has weights.

    A training step calls `predict`, perhaps in mixed precision and on a few pairs at a time. It
    then calls `loss` once, in full precision, with the predictions for the whole batch.
    """

    recipe: ClassVar[Recipe]  # the paper's
    families: ClassVar[tuple[str, ...]] = ("cvusa", "cvact", "vigor")  # that it has sizes for
    uses_semi_positives: ClassVar[bool] = False
    where_to_get_weights: ClassVar[str]
    build: Callable[..., None]
    """`(pretrained, **settings)`: make the layers. Its defaults are the paper's."""

    def __init__(self, weights: Weights = None, dataset: str | None = None) -> None:
        super().__init__()
        self.load(weights, dataset)

    def predict(self, pairs: Pairs) -> Predictions:
        raise NotImplementedError

    def loss(self, predictions: Predictions, pairs: Pairs) -> torch.Tensor:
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
        family = family_of(dataset or "")
        if chosen := family if family in self.families else fallback:
            return chosen
        raise pytest_cvgl.ModelError(
            f"{type(self).__name__} prepares each dataset's images in its own way. Say which your "
            f"images resemble: --cvgl-model-arg=dataset={' or '.join(self.families)}."
        )
