"""Folders for work in progress. Those that a killed job left are cleared by the next."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from popbias_pipeline.errors import UserError

FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
PREFIX = ".popbias-scratch-"
LOCK = "lock"  # held by the folder's job. The system frees it however that job ends.
CLAIMED = "claimed"  # made once the lock is held, so that a brand-new folder is not taken for left


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder that goes when the block ends, in `parent` or else the temporary folder."""
    try:
        with _claimed(parent or Path(tempfile.gettempdir())) as folder:
            yield folder
    except OSError as error:
        has_no_folder = "No usable temporary directory" in str(error)
        if parent or not (error.errno in FULL or has_no_folder):
            raise
        raise UserError(
            f"the temporary folder {tempfile.tempdir or ''} has no room for the work "
            f"({error.strerror}). Free some space, or set TMPDIR to another folder."
        ) from None


@contextmanager
def _claimed(parent: Path) -> Iterator[Path]:
    for mark in parent.glob(f"{PREFIX}*/{CLAIMED}"):
        with suppress(Timeout, OSError), FileLock(mark.with_name(LOCK), blocking=False):
            shutil.rmtree(mark.parent)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, LOCK)),
    ):
        Path(name, CLAIMED).touch()
        (work := Path(name, "work")).mkdir()
        yield work
