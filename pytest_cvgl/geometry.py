"""Places as points in space, so that one distance serves latitudes and map grids alike."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Point: TypeAlias = tuple[float, float, float]  # metres

EARTH_RADIUS = 6_371_004  # as in VIGOR's evaluation


def on_earth(latitude: float, longitude: float) -> Point:
    """The point at these coordinates, in degrees."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 360):
        raise ValueError(f"{latitude}, {longitude} is not a latitude and longitude")
    north, east = math.radians(latitude), math.radians(longitude)
    from_axis = EARTH_RADIUS * math.cos(north)
    return from_axis * math.cos(east), from_axis * math.sin(east), EARTH_RADIUS * math.sin(north)


def metres_between(these: NDArray[Any], those: NDArray[Any]) -> NDArray[Any]:
    """Great-circle distances. Between points of a city's map grid, the curve adds under 1 cm."""
    chord = np.linalg.norm(these - those, axis=-1)
    return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1)))
