"""Having a new process run the code that another processor would."""

import os

import pytest
from llvmlite.binding import get_host_cpu_features

OLDEST = {
    "NUMBA_CPU_NAME": "generic",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX2,FMA3,FP16,AVX,SSE4.2,SSE4.1",
    "OPENCV_IPP": "disabled",
}
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
}
_ONLY_WITH_AVX512 = pytest.mark.skipif(
    "+avx512bw" not in get_host_cpu_features().flatten(), reason="this processor lacks AVX-512"
)
NARROWER = [
    pytest.param(OLDEST, id="oldest"),
    pytest.param(_AVX2, id="avx2", marks=_ONLY_WITH_AVX512),
]
PROCESSORS = [*NARROWER, pytest.param({}, id="this one")]


def checking_bounds_on(processor, folder):
    """Numba's cache does not tell checked kernels from unchecked ones, so these get their own."""
    return os.environ | processor | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(folder)}
