"""Whether a model knows when it is lost.

While a run scores, each answer has a `confidence` column on the model's own scale. Results replace
it with two columns that need far less room, and that every figure is computed from:

    accepted         1 if the confidence reaches the threshold that accepts 90% of clean answers
    confidence_step  the confidence's place among those of its subset, in 128 equal steps
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_cvgl.tasks.outcomes import Column, Outcomes

CLEAN_ACCEPTED = Fraction(9, 10)
STEPS = 128


def in_order_of(confidences: NDArray[Any]) -> Column:
    """Whole numbers that sort exactly as these floats do, whatever their scale."""
    bits = abs(confidences.astype(np.float64)).view(np.int64)
    return np.where(confidences < 0, -bits, bits)


_NO_ANSWER = int(in_order_of(np.array(-np.inf)))


def graded(outcomes: Outcomes, clean_confidence: Column) -> Outcomes:
    """Replace the column `confidence` with `accepted` and `confidence_step`."""
    others = dict(outcomes)
    confidence = others.pop("confidence")
    # A tie with the threshold is accepted, so a constant confidence hides none of its failures.
    rejected = clean_confidence.size - math.ceil(CLEAN_ACCEPTED * clean_confidence.size)
    threshold = np.partition(clean_confidence, rejected, axis=None)[rejected]
    threshold = max(threshold, _NO_ANSWER + 1)
    _, kinds, counts = np.unique(confidence.ravel(), return_inverse=True, return_counts=True)
    # Equal confidences take the middle of their places, which keeps a large tie in its own step.
    steps = (2 * np.cumsum(counts) - counts) * STEPS // (2 * confidence.size)
    return others | {
        "accepted": (confidence >= threshold).astype(np.int64),
        "confidence_step": steps[kinds].reshape(confidence.shape),
    }


def tally(separation: Column) -> tuple[Column, Column]:
    """Count the wrong answers and the right ones in each step.

    `separation` is twice an answer's step, plus 1 if the answer is right.
    """
    wrong, right = np.bincount(separation.ravel(), minlength=2 * STEPS).reshape(STEPS, 2).T
    return wrong, right


def auroc(separation: Column) -> Fraction:
    """The chance that a right answer is more confident than a wrong one. A tie counts as half."""
    wrong, right = tally(separation)
    return Fraction(int(right @ (2 * np.cumsum(wrong) - wrong)), 2 * int(right.sum() * wrong.sum()))


def auroc_of_each(separation: Column) -> NDArray[np.float64]:
    """A value for each answer, whose mean is the AUROC and whose variance is DeLong's."""
    wrong, right = (count / separation.size for count in tally(separation))
    wrong_below = (np.cumsum(wrong) - wrong / 2) / wrong.sum()
    right_above = 1 - (np.cumsum(right) - right / 2) / right.sum()
    area = float(auroc(separation))
    influence = [(right_above - area) / wrong.sum(), (wrong_below - area) / right.sum()]
    return np.asarray(area + np.transpose(influence).ravel()[separation])


def risk_by_coverage(separation: Column, coverages: NDArray[Any]) -> NDArray[Any]:
    """The share that is wrong, when each of these shares of the most confident answers is kept."""
    wrong, right = (np.cumsum([0, *count[::-1]]) / separation.size for count in tally(separation))
    return np.asarray(np.interp(coverages, wrong + right, wrong) / coverages)
