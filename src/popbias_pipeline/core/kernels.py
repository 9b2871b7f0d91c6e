"""What all kernels share. A kernel is a loop that numba compiles.

A loop is compiled where NumPy could do its work only through an array of items times items, or of
users times items. Each does a block of rows and frees the GIL. A row's result never depends on its
block, so any number of threads gives the same bits.
"""

import numba
import numpy as np

compiled = numba.njit(cache=True, nogil=True)
# Its sums may be added in any order, which lets the processor add many numbers at a time.
compiled_for_sums = numba.njit(cache=True, nogil=True, fastmath=True)
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a sparse matrix: (indptr, indices, data)


@compiled
def offer(keys: np.ndarray, ids: np.ndarray, key: float, new: int) -> None:
    """Keep the best of what is offered, in a heap whose root is the worst. Low ids win ties."""
    if key < keys[0] or (key == keys[0] and new > ids[0]):
        return
    at = 0
    size = len(keys)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        other = 2 * at + 2
        if other < size and (
            keys[other] < keys[child] or (keys[other] == keys[child] and ids[other] > ids[child])
        ):
            child = other
        if key < keys[child] or (key == keys[child] and new > ids[child]):
            break
        keys[at] = keys[child]
        ids[at] = ids[child]
        at = child
    keys[at] = key
    ids[at] = new
