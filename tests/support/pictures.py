import cv2
import numpy as np


def scene(height, width, seed=0):
    """Detail at every scale, with a black and a saturated patch."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(n, n, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
        for n in (3, 9, 27, 81)
    ]
    image = np.clip(125 + 32 * sum(layers), 0, 255).astype(np.uint8)
    image[: height // 6, : width // 6] = 0
    image[-height // 6 :, -width // 6 :] = 255
    return image


def difference(a, b):
    return np.abs(a.astype(float) - b)


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean(difference(a, b) ** 2))
