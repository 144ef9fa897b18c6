"""Loads the libraries that every run needs, for a process that starts many runs."""

import gc
import importlib

import numba

for name in ("torch", "cv2", "scipy.special", "PIL.Image", "joblib", "pygments.lexers"):
    importlib.import_module(name)
numba.njit(lambda: None)()  # Numba imports most of itself on first use
gc.freeze()  # each run ends with several collections
