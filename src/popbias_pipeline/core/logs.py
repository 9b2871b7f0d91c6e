"""Plain log lines on standard error, without the libraries' noise."""

import io
import logging
import os
import sys
import warnings
from contextvars import ContextVar
from pathlib import Path

import click

current_cell: ContextVar[str] = ContextVar("current_cell", default="")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        cell = current_cell.get()
        return (
            f"{self.formatTime(record, '%H:%M:%S')} {cell and cell + ': '}{super().format(record)}"
        )


class _Stderr(logging.Handler):
    """Looks the stream up for each line, since notebooks and test runners swap it."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


def set_up() -> None:
    """Our own lines bypass Kedro's Rich handler, which reads `[a, b]` as markup and drops it."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    ours = logging.getLogger("popbias_pipeline")
    handler = _Stderr()
    handler.setFormatter(_Formatter())
    ours.handlers = [handler]
    ours.propagate = False
    ours.setLevel(logging.INFO)
    # Kedro resets its own level on import, so the chatty loggers below it are named as well.
    for library in (
        "kedro",
        "kedro.framework",
        "kedro.runner",
        "kedro.io",
        "kedro.pipeline",
        "kedro.validation",
        "alembic",
    ):
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.getLogger("optuna.study").setLevel(logging.WARNING)
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)
    logging.getLogger("kedro.pipeline.node").setLevel(logging.CRITICAL)  # it repeats each error
    logging.getLogger("kedro.io.data_catalog").setLevel(logging.ERROR)  # we replace datasets
    os.environ.setdefault(
        "KEDRO_LOGGING_CONFIG", str(Path(__file__).with_name("kedro_logging.yml"))
    )
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    for message in (
        r"(?s).*register_new_resolver",
        r"Failed to infer signature from type hint",
        r".*An input example was not provided",
        r"Option '--pipeline' is deprecated",
        r"(?s).*[Dd]ataset names? .*contains? '\.'",
    ):
        warnings.filterwarnings("ignore", message)
