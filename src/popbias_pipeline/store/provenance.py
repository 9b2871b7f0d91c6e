"""What it takes to repeat a run, beside its data and its settings."""

import platform
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from popbias_pipeline.io.formats.databases import urls

LIBRARIES = (
    *("popbias-pipeline", "kedro", "mlflow", "numpy", "pandas", "pyarrow", "scipy", "numba"),
    *("tensorflow", "tensorflow-cpu", "xgboost", "xgboost-cpu", "optuna", "duckdb"),
)


def provenance() -> dict[str, Any]:
    """The versions, the working folder's git commit if it has one, and the command line."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    program, *arguments = sys.argv or [""]
    command = shlex.join([Path(program).name, *map(_without_passwords, arguments)])
    return {"versions": versions, "git_commit": _commit(), "command": command}


def _without_passwords(argument: str) -> str:
    shown = re.sub(rf"(?s){urls.SCHEME.pattern}.*", lambda url: _shown(url[0]), argument)
    return urls.HIDDEN if re.search(r"(?i)(password|pwd|secret|token)\w*\s*=", shown) else shown


def _shown(location: str) -> str:
    url, table = urls.parted(location)
    return urls.shown(url) + (f"#{table}" if re.fullmatch(r"[\w.]+", table) else "")


def _commit() -> str | None:
    """It ends in -dirty where files have changed since."""
    command = "git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"
    with suppress(OSError, subprocess.SubprocessError):
        return (
            subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=10).decode().strip()
        )
    return None
