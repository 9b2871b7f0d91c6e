"""Plain log lines on standard error, without the libraries' noise."""

import logging
import os
import warnings
from contextvars import ContextVar

import click

current_cell: ContextVar[str] = ContextVar("current_cell", default="")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        cell = current_cell.get()
        return f"{self.formatTime(record, '%H:%M:%S')} {cell and cell + ': '}{super().format(record)}"


class _Stderr(logging.Handler):
    """Looks the stream up for each line, since notebooks and test runners swap it."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


def set_up() -> None:
    """Our own lines bypass Kedro's Rich handler, which reads `[a, b]` as markup and drops it."""
    ours = logging.getLogger("popbias_pipeline")
    handler = _Stderr()
    handler.setFormatter(_Formatter())
    ours.handlers, ours.propagate = [handler], False
    ours.setLevel(logging.INFO)
    for library in ("kedro", "kedro_telemetry", "alembic", "optuna"):
        logging.getLogger(library).setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    for message in (
        r"(?s).*register_new_resolver",
        r"Option '--pipeline' is deprecated",
        r"(?s).*[Dd]ataset names? .*contains? '\.'",
    ):
        warnings.filterwarnings("ignore", message)
