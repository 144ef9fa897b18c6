"""The demo's scenery: fields, roads, buildings and trees on a raster, north up."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.images import Array, Image

FIELDS = ((104, 126, 80), (124, 138, 90), (150, 144, 106), (128, 114, 92), (96, 116, 82))
ROOFS = ((158, 84, 66), (112, 114, 122), (198, 194, 186), (84, 96, 120), (134, 108, 88))


@dataclass(frozen=True)
class World:
    colour: Image  # from above
    height: Array  # metres
    is_road: Array
    is_building: Array
    metres_per_pixel: float


def build_world(side: int, metres_per_pixel: float, roads: int, rng: Generator) -> World:
    """A square of countryside whose first road runs through its centre."""
    blank = np.zeros((side, side), np.uint8)
    colour = np.zeros((side, side, 3), np.uint8)
    world = World(colour, blank.astype(np.float32), blank.copy(), blank.copy(), metres_per_pixel)
    hectares = (side * metres_per_pixel / 100) ** 2
    _plant_fields(world, round(9 * hectares), rng)
    courses = [_lay_road(world, rng, through_centre=number == 0) for number in range(roads)]
    for course in courses:
        _paint_markings(world, course)
    for _ in range(round(rng.uniform(3, 16) * hectares)):
        _raise_building(world, courses[rng.integers(roads)], rng)
    for _ in range(round(rng.uniform(3, 9) * hectares)):
        _grow_copse(world, rng)
    _weather(world, rng)
    return world


def from_the_air(world: World, rng: Generator) -> Image:
    """The world in another season than the panoramas': greener here, drier or darker there."""
    shape, patch = world.height.shape, 20 / world.metres_per_pixel
    dryness = noise(shape, patch, rng) * (world.is_road | world.is_building == 0)
    light = 1 + 0.08 * noise(shape, patch, rng)
    tint = np.array([14, 0, 6], np.float32)
    seasonal = world.colour * light[..., None] + dryness[..., None] * tint
    return np.asarray(np.clip(seasonal, 0, 255), np.uint8)


def noise(shape: tuple[int, ...], grain: float, rng: Generator) -> Array:
    """Smooth random values of about unit deviation, in patches of about `grain` pixels."""
    coarse = rng.standard_normal([int(length / grain) + 2 for length in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _shade_of(palette: tuple[tuple[int, int, int], ...], rng: Generator) -> list[float]:
    colour = palette[rng.integers(len(palette))] + rng.normal(0, 4, 3)
    return list(colour * rng.uniform(0.85, 1.15))


def _pixels(points: Array) -> Array:
    """Points are complex numbers, column + row·j, so that turning one is a multiplication."""
    return np.asarray(np.rint(np.stack([points.real, points.imag], axis=-1)), np.int32)


def _anywhere(world: World, rng: Generator) -> complex:
    return complex(*rng.uniform(0, len(world.height), 2))


def _rectangle(centre: complex, along: complex, length: float, width: float) -> Array:
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    return _pixels(centre + along * (corners.real * length + 1j * corners.imag * width))


def _plant_fields(world: World, count: int, rng: Generator) -> None:
    world.colour[:] = _shade_of(FIELDS, rng)
    metre = np.exp(1j * rng.uniform(0, np.pi)) / world.metres_per_pixel
    for _ in range(count):
        centre, colour = _anywhere(world, rng), _shade_of(FIELDS, rng)
        length, width = rng.uniform(20, 60, 2)
        cv2.fillConvexPoly(world.colour, _rectangle(centre, metre, length, width), colour)
        if rng.random() < 0.4:
            for offset in np.arange(-width / 2 + 1, width / 2, 2):
                furrow = _rectangle(centre + 1j * metre * offset, metre, length, 0.5)
                cv2.fillConvexPoly(world.colour, furrow, [0.85 * value for value in colour])


def _lay_road(world: World, rng: Generator, through_centre: bool) -> Array:
    """Draw a gently curved road, and return its course with a point every metre."""
    side = len(world.height)
    metres = np.arange(-round(side * world.metres_per_pixel), side * world.metres_per_pixel)
    # Most roads follow the compass, as in CVUSA, so their direction alone tells little.
    bearing = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.05 if through_centre else 0.5)
    headings = bearing + rng.normal(0, 0.15) * np.sin(metres / 60)
    course = np.cumsum(np.exp(1j * headings)) / world.metres_per_pixel
    start = complex(side, side) / 2 if through_centre else _anywhere(world, rng)
    course += start - course[len(course) // 2]
    width = round(rng.uniform(5, 10) / world.metres_per_pixel)
    asphalt = rng.uniform(105, 150) + rng.normal(0, 2, 3)
    cv2.polylines(world.colour, [_pixels(course)], False, asphalt.tolist(), width, cv2.LINE_AA)
    cv2.polylines(world.is_road, [_pixels(course)], False, (1,), width)
    return np.asarray(course)


def _paint_markings(world: World, course: Array) -> None:
    dashes = [_pixels(course[start : start + 4]) for start in range(0, len(course) - 4, 8)]
    cv2.polylines(world.colour, dashes, False, (228, 222, 190), 1, cv2.LINE_AA)


def _raise_building(world: World, road: Array, rng: Generator) -> None:
    centre = _anywhere(world, rng)
    nearest = min(int(np.abs(road - centre).argmin()), len(road) - 2)
    metre = road[nearest + 1] - road[nearest]
    length, width = rng.uniform(9, 18), rng.uniform(7, 11)
    plot = np.zeros_like(world.is_road)
    cv2.fillConvexPoly(plot, _rectangle(centre, metre, length + 5, width + 5), (1,))
    if (plot & (world.is_road | world.is_building)).any():
        return
    outline, roof = _rectangle(centre, metre, length, width), _shade_of(ROOFS, rng)
    cv2.fillConvexPoly(world.colour, _rectangle(centre, metre, length + 3, width + 3), (170,) * 3)
    cv2.fillConvexPoly(world.colour, outline, roof)
    shaded_half = _rectangle(centre + 1j * metre * width / 4, metre, length, width / 2)
    cv2.fillConvexPoly(world.colour, shaded_half, [0.8 * value for value in roof])
    cv2.fillConvexPoly(world.height, outline, (rng.uniform(3.5, 9),))
    cv2.fillConvexPoly(world.is_building, outline, (1,))


def _grow_copse(world: World, rng: Generator) -> None:
    middle, side = _anywhere(world, rng), len(world.height)
    for _ in range(rng.integers(1, 12)):
        trunk = middle + complex(*rng.normal(0, 6 / world.metres_per_pixel, 2))
        radius = round(rng.uniform(1.8, 4) / world.metres_per_pixel)
        top, left = round(trunk.imag) - radius, round(trunk.real) - radius
        if not (0 <= top < side - 2 * radius and 0 <= left < side - 2 * radius):
            continue
        box = np.s_[top : top + 2 * radius, left : left + 2 * radius]
        if (world.is_road[box] | world.is_building[box]).any():
            continue
        south, east = np.mgrid[-1 : 1 : 2j * radius, -1 : 1 : 2j * radius]
        leaves = noise(south.shape, 4, rng)
        dome = np.sqrt(np.maximum(1 - south**2 - east**2 + 0.08 * leaves, 0))
        crown = dome * radius * world.metres_per_pixel * rng.uniform(1.8, 2.8)
        light = np.clip(1 + 0.25 * (south - east) + 0.16 * leaves, 0.4, 1.7)[..., None]
        higher = crown > world.height[box]
        world.colour[box][higher] = (light * _shade_of(((50, 82, 44),), rng))[higher]
        world.height[box][higher] = crown[higher]


def _weather(world: World, rng: Generator) -> None:
    """Add stains and grain, and shadows from a sun in the south-west."""
    shape = world.height.shape
    light = 1 + sum(0.03 * noise(shape, grain, rng) for grain in (2, 9, 40))
    shadow = np.zeros(shape, bool)
    for step in range(3, round(4 / world.metres_per_pixel), 3):
        sunward = world.height[step:, :-step] - 2.2 * step * world.metres_per_pixel
        shadow[:-step, step:] |= sunward > world.height[:-step, step:]
    light = light * (1 - 0.35 * cv2.blur(shadow.astype(np.float32), (5, 5)))
    world.colour[:] = np.clip(world.colour * light[..., None], 0, 255)
