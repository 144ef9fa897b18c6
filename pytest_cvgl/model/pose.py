"""`Pose`: a localizer's answer, with a heading or a confidence beside the position."""

from typing import Any, NamedTuple


class Pose(NamedTuple):
    """What `localize` may return for a batch of B pairs. Each field is a tensor or an array."""

    position: Any  # B×2 `(x, y)`, as fractions of the tile from its top-left corner
    heading: Any = None  # B angles, in degrees clockwise from the tile's up
    confidence: Any = None  # B numbers on any scale, higher where the model is surer

    def parts(self) -> dict[str, Any]:
        """The fields that were given, by name."""
        return {name: value for name, value in self._asdict().items() if value is not None}
