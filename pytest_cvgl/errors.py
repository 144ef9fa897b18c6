"""The errors that users are meant to read. Each names its cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class CvglError(Exception):
    """Base class: the message is complete without a traceback."""


class OptionError(CvglError, ValueError):
    """A name, argument or gate that cannot be right."""


class DataError(CvglError):
    """A dataset, image or results file that is missing or damaged."""


class ModelError(CvglError):
    """A model that cannot be built, raises, or returns unusable output."""


class CorruptionError(CvglError):
    """A corruption of the user's that raises, or returns something other than the image's like."""


class ResourceError(CvglError):
    """The machine ran short of memory or of processes, through no fault of the model's."""


class NotMeasuredError(CvglError):
    """A figure that these results cannot give."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> OptionError:
    """The error for a mistyped name. It lists the known ones, unless `hint` describes them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    suggestion = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    hint = hint or f"Known: {', '.join(by_lower_case.values()) or 'none'}."
    return OptionError(f"Unknown {kind} {name!r}.{suggestion} {hint}")
