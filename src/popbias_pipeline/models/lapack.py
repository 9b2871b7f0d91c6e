"""LAPACK, called so that other threads can run meanwhile.

SciPy's wrappers hold the GIL. A large inverse takes minutes, in which a Dask worker would send no
heartbeat and be taken for dead. So this one module calls SciPy's own routines through ctypes.
"""

import ctypes

import numpy as np
from scipy.linalg import cython_lapack


def invert_in_place(matrix: np.ndarray) -> bool:
    """Put a float32 matrix's inverse in its lower triangle. False if not positive definite."""
    return _call("spotrf", matrix) and _call("spotri", matrix)


def _call(routine: str, matrix: np.ndarray) -> bool:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(cython_lapack.__name__, routine)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)
    size = ctypes.byref(ctypes.c_int(len(matrix)))
    status = ctypes.c_int()
    function(b"U", size, matrix.ctypes.data, size, ctypes.byref(status))  # Fortran's upper half
    return status.value == 0
