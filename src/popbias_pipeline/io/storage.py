"""Files that appear whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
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


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    given = {path.resolve() for path in inputs if path}
    for path in outputs:
        if path.resolve() in given:
            raise UserError(f"That would overwrite the input {path}. Use another --out.")


def publish(
    folder: Path, kind: str, files: Mapping[str, pd.DataFrame | str], spare: Iterable[Path] = ()
) -> None:
    """Write these files, and remove those of the same `kind` that an earlier call left there."""
    ledger, spared = folder / f".{kind}.txt", {path.resolve() for path in spare}
    refuse_to_overwrite((folder / name for name in files), spared)
    before = ledger.read_text("utf-8").splitlines() if ledger.is_file() else []
    write_text(ledger, "\n".join({*before, *files}))  # first, in case this is cut short
    for name, content in files.items():
        (write_text if isinstance(content, str) else write_table)(folder / name, content)
    for path in {(folder / name).resolve() for name in before if name not in files} - spared:
        if path.is_relative_to(folder.resolve()) and path.is_file():
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
    write_text(ledger, "\n".join(files))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Parquet, or CSV where the name asks for it. Ids are written as they are, for programs."""
    with whole_file(path) as scratch:
        if path.suffix == ".csv":
            table.to_csv(scratch, index=False)
        else:
            table.to_parquet(scratch, index=False)
