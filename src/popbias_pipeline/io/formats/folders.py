"""An output folder, which holds one whole result however its writer ends.

A result has parts, such as `audit`, `lists` and `repair`, and a hidden ledger names each part's
files. New files are written aside under the folder's lock. One rename then commits them, and they
are moved into place: by the writer or, if that was killed, by the next one. Meanwhile a reader
finds each file by `latest`.
"""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

import pandas as pd
from filelock import FileLock

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.storage import refuse_to_overwrite, save_blocks, writing

T = TypeVar("T")
# A table, text, or a function that writes the file at the path that it is given.
Content: TypeAlias = pd.DataFrame | str | Callable[[Path], None]
Files: TypeAlias = Mapping[str, Content]

# A result is of the kind of the first of its parts in this order.
KINDS = {
    "repair": "a fitted repair",
    "recommender": "a saved recommender",
    "simulation": "a simulation",
    "experiment": "an experiment",
    "backtest": "a backtest",
    "lists": "a batch of lists",
    "served": "a batch of lists",  # the repair that made them, which may have been refreshed
    "audit": "an audit",
}
REPORTS = {"audit", "simulation", "experiment", "backtest"}  # these parts each have a report.html
REPAIR_FILES = (
    "repair.json",
    "items.parquet",
    "weights.parquet",
    "item_table.parquet",
    "chosen_on.parquet",
)
PAUSES = 0, 0, 0, 0.01, 0.01, 0.02, 0.02, 0.05, 0.05, 0.1, 0.1  # seconds, between a reader's tries
LOCK = ".popbias.lock"
STAGING = ".popbias.staging"
COMMITTED = ".popbias.committed"
REMOVED = ".removed"  # among the committed files, the list of those that the result replaces


def publish(folder: Path, parts: Mapping[str, Files], spare: Iterable[Location] = ()) -> None:
    """Replace these parts of the folder's result, all or none. Files in `spare` are inputs."""
    spared = {path.resolve() for path in spare if isinstance(path, Path)}
    names = [name for files in parts.values() for name in files]
    refuse_to_overwrite((folder / name for name in names), spared)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            _move_into_place(folder)
            refuse_other_results(folder, [part for part in parts if parts[part]], parts)
            for name in names:
                _check_room(folder, name)
            try:
                _stage(folder, parts, spared)
                os.replace(folder / STAGING, folder / COMMITTED)
                _move_into_place(folder)
            finally:
                shutil.rmtree(folder / STAGING, ignore_errors=True)
                _move_into_place(folder)  # once committed, it ends whole even under Ctrl-C


def refuse_other_results(folder: Path, new: Collection[str], cleared: Collection[str] = ()) -> None:
    """Refuse to write the `new` parts, or remove the `cleared`, where another kind of result is."""
    held = [part for part in KINDS if files_of(folder, part)]
    touched = {*new, *cleared} | (REPORTS if REPORTS & set(new) else set())
    kind = next((part for part in KINDS if part in new), None)  # a split spoils none of them
    if touched & set(held) and held[0] != kind:
        raise UserError(
            f"{folder} holds {KINDS[held[0]]}, which this would spoil. Use another folder."
        )


def refuse_part_of_result(file: Location) -> None:
    """Refuse to write over a file that belongs to a result, such as a repair that is in use."""
    if not isinstance(file, Path):
        return
    file = file.resolve()
    for folder in file.parents[:2]:  # a part's files lie at most one folder deep
        name = file.relative_to(folder).as_posix()
        for part, words in KINDS.items():
            if name in files_of(folder, part):
                raise UserError(f"{file} belongs to {words} in {folder}. Write to another place.")


def files_of(folder: Path, part: str) -> list[str]:
    """The names of a part's files. There are none where the folder lacks that part."""
    ledger = folder / f".{part}.txt"
    if ledger.is_file():
        names = ledger.read_text("utf-8").splitlines()
    elif part == "repair" and not (folder / ".served.txt").is_file():
        # Format 1 has no ledger, nor has a repair that was copied out.
        homes = [home for home in ("", "repair/") if (folder / f"{home}repair.json").is_file()]
        names = [home + name for home in homes for name in REPAIR_FILES]
    else:
        names = []
    return [name for name in names if (folder / name).is_file()]


def latest(file: Path) -> Path:
    """Where a file of a result is now: in its place, or committed and yet to be moved there.

    It takes no lock and writes nothing. A reader must so expect the file to move, and try again.
    """
    file = file.parent.resolve() / file.name
    for home in file.parents[:2]:
        with suppress(OSError):
            if (waiting := home / COMMITTED / file.relative_to(home)).is_file():
                return waiting
    return file


def read_again_if_moved(read: Callable[[], T]) -> T:
    """What `read` gives once no writer disturbs it. It raises OSError or ValueError if one does."""
    for pause in PAUSES:
        with suppress(OSError, ValueError):
            return read()
        time.sleep(pause)
    return read()


def _check_room(folder: Path, name: str) -> None:
    """Find before the commit whatever would stop a file from being moved into place."""
    path = folder / name
    if path.is_dir() or path.parent.is_file():
        blocked = path if path.is_dir() else path.parent
        raise UserError(f"Cannot write {path}: {blocked} is in the way. Use another --out.")


def _stage(folder: Path, parts: Mapping[str, Files], spared: set[Path]) -> None:
    staging = folder / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    replaced = []
    for part, files in parts.items():
        for name, content in files.items():
            _write(staging / name, content)
        if files:
            _write(staging / f".{part}.txt", "\n".join(files))
        replaced += [*files_of(folder, part), f".{part}.txt"]
    paths = {name: (folder / name).resolve() for name in replaced if not (staging / name).exists()}
    removed = [
        name
        for name, path in paths.items()
        if path not in spared and path.is_relative_to(folder.resolve())
    ]
    _write(staging / REMOVED, "\n".join(removed))


def _write(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8", newline="")
    elif isinstance(content, pd.DataFrame):
        save_blocks(path, [content], as_csv=path.suffix == ".csv")
    else:
        content(path)


def _move_into_place(folder: Path) -> None:
    """Finish a commit, if there is one. It may be cut short and begun again at any point."""
    committed = folder / COMMITTED
    if not committed.is_dir():
        return
    if (listed := committed / REMOVED).is_file():
        for name in listed.read_text("utf-8").splitlines():
            path = folder / name
            if path.resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it still has files
                    path.parent.rmdir()
        listed.unlink()
    for staged in [path for path in committed.rglob("*") if path.is_file()]:
        target = folder / staged.relative_to(committed)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(staged, target)
    shutil.rmtree(committed)
