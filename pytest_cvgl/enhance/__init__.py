"""Transforms of ground images for your own training loop.

Each takes an H×W×3 `uint8` RGB array or a PIL image, and returns a new one of the same kind. They
can be pickled, and draw on torch's generator, which a `DataLoader` seeds anew in each worker and
epoch. Pass a NumPy generator as the second argument to use that instead.
"""

from pytest_cvgl.enhance.adain import AdaIn, Stylize
from pytest_cvgl.enhance.transforms import STRATEGIES, Corrupt, Strategy, Transform, clahe

__all__ = ["STRATEGIES", "AdaIn", "Corrupt", "Strategy", "Stylize", "Transform", "clahe"]
