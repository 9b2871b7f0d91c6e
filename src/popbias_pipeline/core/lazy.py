"""TensorFlow, imported on first use, so that everything but training starts fast."""

import functools
import os
from types import ModuleType
from typing import Any, TypeAlias

Tensor: TypeAlias = Any


@functools.cache
def _tensorflow() -> ModuleType:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # A batch is too small to share between cores, and one thread adds in one order.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")  # it takes each new model's trace for a fault
    return tensorflow


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and inspect probe for these
            raise AttributeError(name)
        return getattr(_tensorflow(), name)


tf: Any = _Lazy()
