"""Files that appear whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from popbias_pipeline.errors import UserError

PARTIAL = ".partial"


@contextmanager
def whole_file(path: Path, beside: Path | None = None) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends well. It lies next to `beside`."""
    beside = beside or path
    scratch = beside.with_name(f".{beside.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            path.parent.mkdir(exist_ok=True)
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        full = " Free some space, for instance with `popbias prune`." * (
            error.errno == errno.ENOSPC
        )
        raise UserError(f"Cannot write {path}: {error.strerror or error}.{full}") from None


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, "utf-8", newline="")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Parquet, or CSV where the name asks for it. Ids are written as they are, for programs."""
    with whole_file(path) as scratch:
        if path.suffix == ".csv":
            table.to_csv(scratch, index=False)
        else:
            table.to_parquet(scratch, index=False)
