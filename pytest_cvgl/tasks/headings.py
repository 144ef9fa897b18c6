"""Whether a localizer's headings are better than guessing, and which slip would explain them."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from pytest_cvgl.tasks.metric import MEDIAN_HEADING_ERROR
from pytest_cvgl.tasks.outcomes import MILLIDEGREES, Column, Floats
from pytest_cvgl.tasks.task import Guess, chernoff_bound

_MOST_QUERIES, _RIVALS = 4096, 64
# True headings that vary by less, in degrees, are as good as constant, as on one straight road.
_LEAST_SPREAD = 3
_GOOD = 0.5  # of the error that the answers, or a guess, have now
_UNITS = {
    1: ("heading", ""),
    180 / np.pi: ("degrees(heading)", "they are in radians"),
    360: ("360 * heading", "they are fractions of a turn"),
}
_TURNS = {0: "", 90: "a quarter turn", 180: "a half turn", 270: "a quarter turn"}


def turn_between(these: Floats, those: Floats) -> Floats:
    """The lesser angle between two headings, in degrees."""
    return np.asarray(abs((these - those + 180) % 360 - 180))


def heading_guess(given: Column, true: Column) -> Guess:
    """The answers must beat the best fixed heading, and must follow their own queries' truth.

    A wrong ground image would be no test, since a tile's roads alone say much about the heading.
    """
    answers, truth = given[:_MOST_QUERIES] / MILLIDEGREES, true[:_MOST_QUERIES] / MILLIDEGREES
    rivals = np.transpose([np.roll(truth, shift) for shift in range(min(len(truth), _RIVALS))])
    fixed = min((turn_between(heading, truth) for heading in rivals[0]), key=np.sum)
    if fixed.mean() < _LEAST_SPREAD:  # the model cannot know that, so any heading is a rival
        rivals = truth[:, None] + np.linspace(0, 360, _RIVALS, endpoint=False)
        fixed = turn_between(rivals[0], truth[0])
    errors = turn_between(answers[:, None], rivals)
    closeness = -np.log1p(errors)  # so that a few answers which face backwards weigh little
    chance = chernoff_bound(
        float(closeness[:, 0].sum()),
        lambda t: (logsumexp(t * closeness, axis=1) - np.log(errors.shape[1])).sum(),
        np.geomspace(1e-2, 30, 16),
    )
    # Either average may win, since a fixed heading is exactly right along much of one road.
    is_nearer = closeness[:, 0].mean() > -np.log1p(fixed).mean()
    is_nearer |= errors[:, 0].mean() < _GOOD * fixed.mean()
    guessed = float(fixed.mean())
    return Guess(
        chance if is_nearer else 1,
        f"the best fixed heading is off by {MEDIAN_HEADING_ERROR.show(guessed)} on average",
        "headings are in degrees clockwise from the tile's up. A model that does not estimate "
        "the heading should leave it out of its Pose",
        _likely_slip(answers, truth, guessed),
        "heading",
        MEDIAN_HEADING_ERROR,
    )


def _likely_slip(answers: Floats, truth: Floats, guessed: float) -> str | None:
    """Advice, if another unit, direction or starting point would make the headings good."""
    errors = {
        (factor, sign, turn): float(np.median(turn_between(turn + sign * factor * answers, truth)))
        for factor, sign, turn in product(_UNITS, (1, -1), _TURNS)
    }
    factor, sign, turn = best = min(errors, key=errors.__getitem__)
    good = _GOOD * min(errors[1, 1, 0], guessed)
    if errors[best] >= good:
        offset = np.angle(np.exp(1j * np.radians(truth - answers)).sum(), deg=True)
        if np.median(turn_between(answers + offset, truth)) >= good:
            return None
        return (
            f"The headings would be good as heading {'+' if offset > 0 else '-'} "
            f"{abs(offset):.0f}. Return the heading of the image's middle column."
        )
    term, unit_slip = _UNITS[factor]
    slips = (
        unit_slip,
        "they turn in the other direction, counter-clockwise" if sign < 0 else "",
        f"they are off by {_TURNS[turn]}" if turn else "",
    )
    formula = f"{turn} {'-' if sign < 0 else '+'} {term}".removeprefix("0 + ")
    return (
        f"The headings look right but for their convention: {'; '.join(filter(None, slips))}. They "
        f"would be good as {formula}. Return degrees clockwise from the tile's up."
    )
