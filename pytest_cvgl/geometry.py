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


def is_on_earth(points: NDArray[Any]) -> bool:
    """Did these points come from latitudes and longitudes, and not from a map's grid?"""
    return bool(np.allclose(np.linalg.norm(points, axis=-1), EARTH_RADIUS, rtol=0, atol=1))


def moved(points: NDArray[Any], metres: NDArray[Any]) -> NDArray[Any]:
    """Go these metres east and south from points on the earth, as across a north-up tile."""
    return np.asarray(points + np.einsum("...d,...dx->...x", metres, _east_and_south(points)))


def displacement(origins: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """Metres east and south: the direction to each target, times its great-circle distance."""
    flat = np.einsum("...x,...dx->...d", targets - origins, _east_and_south(origins))
    angle = np.arctan2(flat[..., 1], flat[..., 0])
    return np.asarray(
        np.stack([np.cos(angle), np.sin(angle)], -1) * metres_between(origins, targets)[..., None]
    )


def _east_and_south(points: NDArray[Any]) -> NDArray[Any]:
    longitude = np.arctan2(points[..., 1], points[..., 0])
    east = np.stack([-np.sin(longitude), np.cos(longitude), 0 * longitude], axis=-1)
    return np.stack([east, np.cross(east, points / EARTH_RADIUS)], axis=-2)
