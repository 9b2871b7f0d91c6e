"""Digests of code, so that a stored result is reused only by the code that made it."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

PACKAGE = Path(__file__).parents[1]
PIPELINES = PACKAGE / "pipelines"  # a Kedro user's own nodes lie here too
# A wheel carries conf inside the package; a checkout has it at the top.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"


def fingerprint(*values: Any) -> str:
    """A hash of settings, of this release, and of the code of each function and plug-in in them."""
    files = {file for module in set(_modules(values)) for file in _sources(module)}
    text = to_json([_release(), _digest(files), values], fallback=_name)
    return hashlib.sha256(text).hexdigest()[:16]


def _name(value: Any) -> str:
    return getattr(value, "__qualname__", None) or repr(value)


def _digest(files: Iterable[Path]) -> list[str]:
    return sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)


@functools.cache
def _release() -> str:
    files = (file for end in ("py", "html", "js") for file in PACKAGE.glob(f"*/**/*.{end}"))
    parts = [version("popbias-pipeline"), *_digest(filter(_is_released, files))]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _is_released(file: Path) -> bool:
    return file.is_relative_to(PACKAGE) and not file.is_relative_to(PIPELINES)


def _modules(value: Any) -> Iterator[str]:
    if isinstance(value, BaseModel):
        yield from (kind.__module__ for kind in type(value).__mro__ if kind is not BaseModel)
        value = dict(value)
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _modules(inner)
    elif inspect.isfunction(value):
        yield value.__module__


def _sources(start: str) -> set[Path]:
    """A module's file, and those that it imports from its own package or the user's folders."""
    found: set[Path] = set()
    names = [start]
    while names:
        name = names.pop()
        file = _file_of(name)
        if file is None or file in found or _is_released(file):
            continue
        if "site-packages" not in file.parts or name.split(".")[0] == start.split(".")[0]:
            found.add(file)
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            names += _imports(file.read_bytes(), package)
    return found


def _file_of(name: str) -> Path | None:
    """Found without importing: a plug-in may import TensorFlow inside a function."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names or top == "__main__":
        return None
    if (spec := importlib.util.find_spec(top)) is None:
        return None
    paths = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for path in paths for file in (path / "__init__.py", path.with_suffix(".py"))]
    files += [Path(spec.origin)] if spec.origin and not rest else []
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


@functools.cache
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
