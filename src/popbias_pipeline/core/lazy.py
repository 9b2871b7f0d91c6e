"""Slow libraries, imported on first use, so that whatever does without them starts fast."""

import functools
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

Tensor: TypeAlias = Any


class Lazy:
    """Stands for a module, and imports it when one of its names is first used."""

    def __init__(self, name: str, load: Callable[[str], ModuleType] = importlib.import_module):
        self._module = functools.cache(lambda: load(name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and inspect probe for these
            raise AttributeError(name)
        return getattr(self._module(), name)


def _quietly(name: str) -> ModuleType:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # A batch is too small to share between cores, and one thread adds in one order.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    # A step is some thirty tiny loops, which compile sooner at this level and run no slower. XLA's
    # options on unrolling and fusion gain as much, but change how sums round, and so a few lists.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
    tensorflow = importlib.import_module(name)
    tensorflow.get_logger().setLevel("ERROR")  # it takes each new model's trace for a fault
    return tensorflow


tf: Any = Lazy("tensorflow", _quietly)
