"""What all kernels share. A kernel is a loop that numba compiles.

A loop is compiled where NumPy could do its work only through an array of items times items, or of
users times items. Each does a block of rows and frees the GIL. A row's result never depends on its
block, so any number of threads gives the same bits.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

PACKAGE = Path(__file__).parents[1]
# Numba looks only at a kernel's own file, and so would miss an edit to one that the kernel calls.
SOURCES = sorted([*PACKAGE.rglob("*kernels.py"), PACKAGE / "models" / "two_stage" / "signals.py"])
DIGEST = hashlib.sha256(b"".join(file.read_bytes() for file in SOURCES)).hexdigest()[:16]


def cache_folder(homes: Iterable[Path]) -> Path | None:
    """The folder for these sources' kernels, in the first home that can be written."""
    for home in homes:
        with suppress(OSError):
            (folder := home / f"kernels-{DIGEST}").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


_config: Any = numba.config
_users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
CACHE = cache_folder(
    [Path(_config.CACHE_DIR or PACKAGE / "__pycache__"), Path(_users_cache, "popbias")]
)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """The kernel, cached if there is a folder for that. Numba's own fallback has no digest."""
    users_own = _config.CACHE_DIR
    _config.CACHE_DIR = str(CACHE)
    try:
        return numba.njit(function, cache=CACHE is not None, nogil=True, **options)
    finally:
        _config.CACHE_DIR = users_own


# Its sums may be added in any order, which lets the processor add many numbers at a time.
compiled_for_sums = partial(compiled, fastmath=True)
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
