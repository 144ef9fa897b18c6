"""Finding the slip in a localizer's coordinates that would explain its bad answers."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Points: TypeAlias = NDArray[np.floating]  # a row of x and y for each answer

_FEWEST_ANSWERS = 8
_GOOD = 0.5  # of the error that the answers, or the tile's centre, have now
_NEAR = 0.12  # how far a fitted factor or offset may lie from the one that it is named after
_SCALES = {
    (1, 0.5): "they are 0 at the tile's centre",
    (0.5, 0.5): "they run from -1 to 1",
}


class _Line(NamedTuple):
    """The truth along one axis is `factor` times an answer, plus `offset`."""

    factor: float
    offset: float

    def is_near(self, factor: float, offset: float) -> bool:
        """Compares the scale alone, whichever way the axis points."""
        unflipped = self.offset if self.factor > 0 else 1 - self.offset
        return abs(abs(self.factor) / factor - 1) < _NEAR and abs(unflipped - offset) < _NEAR


def likely_slip(answers: Points, truth: Points) -> str | None:
    """Advice, if swapping, flipping or rescaling the axes would make the answers good.

    Both arguments are fractions of the tile.
    """
    if len(answers) < _FEWEST_ANSWERS:
        return None

    def error(points: Points | float) -> float:
        return float(np.median(np.linalg.norm(points - truth, axis=1)))

    fits = []
    for order in ([0, 1], [1, 0]):
        lines = [_fitted(answers[:, given], truth[:, axis]) for axis, given in enumerate(order)]
        factors, offsets = np.transpose(lines)
        fits.append((error(answers[:, order] * factors + offsets), order[0] == 1, lines))
    mended, swapped, lines = min(fits)
    if mended >= _GOOD * min(error(answers), error(0.5)):
        return None
    slips = ["x and y are swapped"] if swapped else []
    slips += [f"{x} is flipped" for x, line in zip("xy", lines, strict=True) if line.factor < 0]
    if not all(line.is_near(1, 0) for line in lines):
        named = (text for scale, text in _SCALES.items() if all(n.is_near(*scale) for n in lines))
        slips.append(next(named, "they have another scale") + " and need rescaling")
    formulas = ", ".join(
        f"{line.factor:.2f} * {given} {'-' if line.offset < -0.005 else '+'} {abs(line.offset):.2f}"
        for line, given in zip(lines, "yx" if swapped else "xy", strict=True)
    )
    return (
        f"The answers look right but for their coordinates: {'; '.join(slips)}. They would be "
        f"good as ({formulas}). Return (x, y) from 0 to 1, starting at the tile's top-left corner."
        if slips
        else None
    )


def _fitted(answers: Points, truth: Points) -> _Line:
    """Theil and Sen's line, which a minority of lost queries does not tilt."""
    across, up = np.subtract.outer(answers, answers), np.subtract.outer(truth, truth)
    factor = float(np.median(up[across > 0] / across[across > 0])) if across.any() else 0.0
    return _Line(factor, float(np.median(truth - factor * answers)))
