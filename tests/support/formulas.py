"""The corruptions as plain float64 formulas: slow, and sharing no code with the product.

Each takes an 8-bit image, a severity and a generator, and returns an 8-bit image.
"""

import math
from fractions import Fraction

import numpy as np
from scipy import ndimage


def at(severity, *values):
    return values[severity - 1]


def quantize(u):
    # The 1e-9 keeps values that are whole in exact arithmetic from dropping a level.
    return np.floor(255 * np.clip(u, 0, 1) + 1e-9).astype(np.uint8)


def gaussian(u, sigma):
    return ndimage.gaussian_filter(u, sigma, mode="nearest", truncate=4, axes=(0, 1))


def interpolate(u, axis, positions):
    positions = np.clip(positions, 0, u.shape[axis] - 1)
    before = np.floor(positions).astype(int)
    weight = (positions - before).reshape([-1 if a == axis else 1 for a in range(u.ndim)])
    return (1 - weight) * u.take(before, axis) + weight * u.take(before + 1, axis, mode="clip")


def magnify(u, zoom):
    for axis in (0, 1):
        length = u.shape[axis]
        n = math.ceil(length / zoom)
        m = math.floor(n * zoom + Fraction(1, 2))
        u = interpolate(u, axis, (length - n) // 2 + np.arange(length) * (n - 1) / (m - 1))
    return u


def smear(image, radius, sigma, degrees):
    weights = np.exp(-(np.arange(2 * radius + 1) ** 2) / (2 * sigma**2))
    total = np.zeros(image.shape)
    for t, weight in enumerate(weights / weights.sum()):
        rows = np.arange(image.shape[0]) + math.ceil(t * math.sin(math.radians(degrees)) - 0.5)
        columns = np.arange(image.shape[1]) + math.ceil(t * math.cos(math.radians(degrees)) - 0.5)
        total += weight * image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return np.floor(total + 1 / 514).astype(np.uint8)


def gaussian_noise(x, s, rng):
    return quantize(x / 255 + at(s, 0.08, 0.12, 0.18, 0.26, 0.38) * rng.normal(size=x.shape))


def shot_noise(x, s, rng):
    rate = at(s, 60, 25, 12, 5, 3)
    return quantize(rng.poisson(rate * (x / 255)) / rate)


def impulse_noise(x, s, rng):
    p, draw = at(s, 0.03, 0.06, 0.09, 0.17, 0.27), rng.random(x.shape)
    return np.where(draw < p / 2, 0, np.where(draw < p, 255, x)).astype(np.uint8)


def speckle_noise(x, s, rng):
    return quantize(x / 255 * (1 + at(s, 0.15, 0.2, 0.35, 0.45, 0.6) * rng.normal(size=x.shape)))


def defocus_blur(x, s, rng):
    half, soft = at(s, 8, 8, 8, 8, 10), at(s, 1, 1, 1, 1, 2)
    a, b = np.mgrid[-half : half + 1, -half : half + 1]
    disc = 1.0 * (a**2 + b**2 <= at(s, 3, 4, 6, 8, 10) ** 2)
    sigma = at(s, 0.1, 0.5, 0.5, 0.5, 0.5)
    kernel = ndimage.gaussian_filter(disc / disc.sum(), sigma, mode="mirror", radius=soft)
    return quantize(ndimage.correlate(x / 255, kernel[..., None], mode="mirror"))


def glass_blur(x, s, rng, side=224):
    sigma, d = at(s, 0.7, 0.9, 1.0, 1.1, 1.5), at(s, 1, 2, 2, 3, 4)
    blurred = quantize(gaussian(x / 255, sigma))
    pixels = blurred.tolist()
    height, width = min(side, x.shape[0]), min(side, x.shape[1])
    for _ in range(at(s, 2, 1, 3, 2, 2)):
        moves = rng.integers(-d, d, (height, width, 2)).tolist()
        for i in range(height - d, d, -1):
            for j in range(width - d, d, -1):
                a, b = moves[i][j]
                pixels[i][j] = pixels[i + a][j + b]
    return quantize(gaussian(np.array(pixels) / 255, sigma))


def glass_blur_full(x, s, rng):
    return glass_blur(x, s, rng, side=max(x.shape))


def motion_blur(x, s, rng):
    return smear(x, at(s, 10, 15, 15, 15, 20), at(s, 3, 5, 8, 12, 15), rng.uniform(-45, 45))


def zoom_blur(x, s, rng):
    step, count = Fraction(at(s, 1, 1, 2, 2, 3), 100), at(s, 11, 15, 10, 12, 10)
    u = x / 255
    return quantize((u + sum(magnify(u, 1 + k * step) for k in range(count + 1))) / (count + 2))


def snow(x, s, rng):
    field = rng.normal(at(s, 0.1, 0.2, 0.55, 0.55, 0.55), 0.3, x.shape[:2])
    field = magnify(field, Fraction(at(s, 3, 2, 4, 4.5, 2.5)))
    field[field < at(s, 0.5, 0.5, 0.9, 0.85, 0.85)] = 0
    radius, sigma = at(s, 10, 12, 12, 12, 12), at(s, 4, 4, 8, 8, 12)
    flakes = smear(quantize(field), radius, sigma, rng.uniform(-135, -45))[..., None] / 255
    u, beta = x / 255, at(s, 0.8, 0.7, 0.7, 0.65, 0.55)
    glare = 1.5 * (u @ [0.299, 0.587, 0.114])[..., None] + 0.5
    return quantize(beta * u + (1 - beta) * np.maximum(u, glare) + flakes + flakes[::-1, ::-1])


def frost(x, s, rng, textures):
    window = textures[rng.integers(len(textures))].astype(float)
    for axis in (0, 1):
        start = rng.integers(5 * window.shape[axis] - x.shape[axis] + 1)
        window = interpolate(window, axis, (start + np.arange(x.shape[axis]) + 0.5) / 5 - 0.5)
    a, b = at(s, 1, 0.8, 0.7, 0.65, 0.6), at(s, 0.4, 0.6, 0.7, 0.7, 0.75)
    return quantize((a * x + b * np.rint(window)) / 255)


def diamond_square(side, decay, perturb):
    """`perturb(level, count)` gives uniform values on ±1: for centres, top edges, left edges."""
    grid = np.zeros((side, side))
    for level in range(side.bit_length() - 1):
        h = side >> (level + 1)
        noise = perturb(level, side // (2 * h)) * decay ** (-2 * level)
        corners = grid[:: 2 * h, :: 2 * h]
        across = corners + np.roll(corners, -1, 1)
        down = corners + np.roll(corners, -1, 0)
        centres = (across + np.roll(across, -1, 0)) / 4 + noise[0]
        grid[h :: 2 * h, h :: 2 * h] = centres
        grid[:: 2 * h, h :: 2 * h] = (across + centres + np.roll(centres, 1, 0)) / 4 + noise[1]
        grid[h :: 2 * h, :: 2 * h] = (down + centres + np.roll(centres, 1, 1)) / 4 + noise[2]
    return (grid - grid.min()) / np.ptp(grid)


def fog(x, s, rng):
    side = 2 ** math.ceil(math.log2(max(x.shape)))
    decay, c = at(s, 2, 2, 1.7, 1.5, 1.4), at(s, 1.5, 2, 2.5, 2.5, 3)
    surface = diamond_square(side, decay, lambda _, n: rng.uniform(-1, 1, (3, n, n)))
    u = x / 255
    return quantize((u + c * surface[: x.shape[0], : x.shape[1], None]) * u.max() / (u.max() + c))


def brightness(x, s, rng):
    u, c = x / 255, s / 10
    value = u.max(axis=2, keepdims=True)
    return quantize(np.where(value == 0, c, u * np.minimum(1, value + c) / np.maximum(value, 1e-9)))


def canny(q):
    gx, gy = (ndimage.sobel(q.astype(float), axis, mode="nearest") for axis in (1, 0))
    size = abs(gx) + abs(gy)
    padded = np.pad(size, 1)

    def beside(a, b):
        return padded[1 + a : 1 + a + q.shape[0], 1 + b : 1 + b + q.shape[1]]

    angle = np.degrees(np.arctan2(abs(gy), abs(gx)))
    peak = np.select(
        [angle < 22.5, angle > 67.5, gx * gy > 0],
        [
            (size > beside(0, -1)) & (size >= beside(0, 1)),
            (size > beside(-1, 0)) & (size >= beside(1, 0)),
            (size > beside(-1, -1)) & (size > beside(1, 1)),
        ],
        (size > beside(-1, 1)) & (size > beside(1, -1)),
    )
    return ndimage.binary_propagation(peak & (size > 150), np.ones((3, 3)), peak & (size > 50))


def chamfer_distance(edges, cap):
    a, b = np.mgrid[-2:3, -2:3]
    cost = np.select([a**2 + b**2 == n for n in (0, 1, 2, 5)], [0, 1, 1.4, 2.1969], cap)
    distance = np.where(edges, 0.0, cap)
    for _ in range(cap):
        distance = ndimage.grey_erosion(distance, structure=-cost, mode="constant", cval=cap)
    return distance


def water_relief(q):
    box = np.full((3, 3), 1 / 9)
    d1 = np.floor(ndimage.correlate(chamfer_distance(canny(q), 20), box, mode="mirror") + 1e-9)
    at_most = np.searchsorted(np.sort(d1.ravel()), d1, side="right")
    if at_most.min() == q.size:
        d2 = d1
    else:
        d2 = np.rint(255 * (at_most - at_most.min()) / (q.size - at_most.min()))
    slope = np.add.outer([-1, 0, 1], [-1, 0, 1])
    d3 = np.clip(ndimage.correlate(d2, slope, mode="mirror") + d2, 0, 255)
    return np.rint(ndimage.correlate(d3, box, mode="mirror"))


def spatter(x, s, rng):
    field = rng.normal(0.67 if s == 5 else 0.65, 0.4 if s == 5 else 0.3, x.shape[:2])
    liquid = gaussian(field, at(s, 4, 3, 2, 1, 1))
    liquid[liquid < at(s, 0.69, 0.68, 0.68, 0.65, 0.65)] = 0
    if s >= 4:
        mud = gaussian(1.0 * (liquid > 0), 1.5)[..., None]
        mud[mud < 0.8] = 0
        return quantize(((1 - mud) * x + mud * [63, 42, 20]) / 255)
    shine = (quantize(liquid) * water_relief(quantize(liquid)))[..., None]
    water = at(s, 0.6, 0.6, 0.5) * shine / max(shine.max(), 1)
    return quantize((x + water * [175, 238, 238]) / 255)


def contrast(x, s, rng):
    mean = (x / 255).mean(axis=(0, 1))
    return quantize(mean + at(s, 0.4, 0.3, 0.2, 0.1, 0.05) * (x / 255 - mean))


def pixelate(x, s, rng):
    for axis in (1, 0):
        length = x.shape[axis]
        n = math.floor(Fraction(at(s, 60, 50, 40, 30, 25), 100) * length)
        centres = [(t + Fraction(1, 2)) * n / length for t in range(length)]
        cell = np.array([math.ceil(centre) - 1 for centre in centres])
        means = np.stack([x.compress(cell == c, axis).mean(axis) for c in range(n)], axis)
        x = np.floor(means + 0.5).take([math.floor(centre) for centre in centres], axis)
    return x.astype(np.uint8)
