"""What every transform shares, CLAHE, corruptions, and the paper's three ways to train with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import PIL.Image
import torch
from numpy.random import Generator

from pytest_cvgl.corruptions import corrupt
from pytest_cvgl.corruptions.own import Choice, choose
from pytest_cvgl.enhance.equalization import equalized
from pytest_cvgl.errors import unknown_name
from pytest_cvgl.images import Image, checked_rgb
from pytest_cvgl.subsets import BENCHMARK, MIXED

Picture = TypeVar("Picture", bound=Image | PIL.Image.Image)

# The share of images that each enhances.
STRATEGIES = {"standard": 0.0, "enhanced": 1.0, "half": 0.5}


class Transform(ABC):
    is_random = True  # one that is not leaves torch's generator alone

    def __call__(self, image: Picture, rng: Generator | None = None) -> Picture:
        # NumPy's own global state would repeat in every worker of a DataLoader.
        rng = rng or np.random.default_rng(
            int(torch.randint(2**62, (), device="cpu")) if self.is_random else 0
        )
        if isinstance(image, PIL.Image.Image):
            pixels = np.array(image.convert("RGB"))
            return cast(Picture, PIL.Image.fromarray(self.apply(pixels, rng)))
        return cast(Picture, self.apply(checked_rgb(image), rng))

    @abstractmethod
    def apply(self, image: Image, rng: Generator) -> Image: ...


class _Clahe(Transform):
    """As the authors apply it: to each channel, with a clip limit of 2 and 8×8 tiles."""

    is_random = False

    def apply(self, image: Image, rng: Generator) -> Image:
        return equalized(image)


clahe = _Clahe()


class Corrupt(Transform):
    """Apply one subset, drawn evenly from a list such as `noise,fog-3,low_light`.

    A model's scores on corruptions that it trained with no longer show robustness to unseen ones.
    """

    def __init__(self, subsets: Choice) -> None:
        chosen, self.own = choose(subsets)
        self.subsets = [each for s in chosen for each in (BENCHMARK if s == MIXED else [s])]

    def apply(self, image: Image, rng: Generator) -> Image:
        name, severity = self.subsets[rng.integers(len(self.subsets))]
        if not severity:
            return image.copy()
        return corrupt(image, self.own.get(name, name), severity, seed=int(rng.integers(2**63)))


class Strategy(Transform):
    """Train on `standard` images, on `enhanced` ones only, or on either with probability `half`."""

    def __init__(self, name: str, enhancement: Transform | Callable[[Image], Any]) -> None:
        if name not in STRATEGIES:
            raise unknown_name("strategy", str(name), STRATEGIES)
        self.share, self.enhancement = STRATEGIES[name], enhancement
        draws = isinstance(enhancement, Transform) and enhancement.is_random
        self.is_random = draws if self.share == 1 else self.share > 0

    def apply(self, image: Image, rng: Generator) -> Image:
        if rng.random() >= self.share:
            return image.copy()
        if isinstance(self.enhancement, Transform):
            return self.enhancement.apply(image, rng)
        return np.asarray(self.enhancement(image))
