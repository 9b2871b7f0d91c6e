"""The catalog's datasets: the log's reader, and artifacts that are never half-written."""

import base64
import io
import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NewType, TypeGuard

import numpy as np
import pandas as pd
from kedro.io import AbstractDataset, AbstractVersionedDataset, DatasetError, MemoryDataset, Version
from kedro.io.core import get_protocol_and_path
from PIL import Image, ImageDraw, ImageOps

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.stored import as_stored, restored
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.storage import first_rows, save_blocks, whole_file
from popbias_pipeline.io.inputs.log import read_raw
from popbias_pipeline.models import Weights
from popbias_pipeline.recommender import Recommender, open_recommender
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.saving import DESCRIPTIONS

# kedro-viz picks a preview's look by the name of its type.
TablePreview = NewType("TablePreview", dict[str, Any])
ImagePreview = NewType("ImagePreview", str)
Metadata = dict[str, Any] | None


class LogDataset(AbstractDataset[None, pd.DataFrame]):
    """The log that the `data` settings name, with its own columns. A hook gives it the settings."""

    def __init__(self, metadata: Metadata = None) -> None:
        self.settings = DataSettings()
        self.metadata = metadata

    def load(self) -> pd.DataFrame:
        """The log's cells."""
        return read_raw(self.settings)

    def save(self, data: None) -> None:
        """A log is never written."""
        raise DatasetError("The raw log is only ever read.")

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.settings.path or self.settings.label}


class RecommenderDataset(AbstractDataset[Recommender | Repair, Recommender | Repair]):
    """A saved recommender or repair, in the folder that its `save` writes. Nothing is pickled."""

    def __init__(self, filepath: str, metadata: Metadata = None) -> None:
        if get_protocol_and_path(filepath)[0] != "file":
            raise UserError(f"A recommender is saved to a local or mounted disk, not {filepath}.")
        self.filepath = Path(filepath)
        self.metadata = metadata

    def load(self) -> Recommender | Repair:
        """What `open_recommender` gives."""
        return open_recommender(self.filepath)

    def save(self, data: Recommender | Repair) -> None:
        """An earlier one in the folder is replaced whole."""
        data.save(self.filepath)

    def _exists(self) -> bool:
        return any((self.filepath / name).is_file() for name in DESCRIPTIONS)

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.filepath.as_posix()}


class ArtifactDataset(AbstractVersionedDataset[Any, Any]):
    """A file on a local or mounted disk. A run sets `pinned` to the one version that it reads."""

    def __init__(
        self, filepath: str, version: Version | None = None, metadata: Metadata = None, **more: Any
    ) -> None:
        protocol, path = get_protocol_and_path(filepath)
        if protocol != "file" or more:
            raise UserError(
                f"{type(self).__name__} writes only to a local or mounted disk, and takes no "
                f"options, so it cannot write {filepath}. Give that catalog entry a stock type, "
                "such as pandas.ParquetDataset."
            )
        super().__init__(PurePosixPath(path), version)
        self.filepath = Path(path)
        self.metadata = metadata
        self.pinned: str | None = None

    @abstractmethod
    def read(self, path: Path) -> Any:
        """The data in one file."""

    @abstractmethod
    def write(self, path: Path, data: Any) -> None:
        """Write the data to a scratch file, which `save` then puts in place."""

    @property
    def is_versioned(self) -> bool:
        """Whether the catalog entry has `versioned: true`."""
        return self.resolve_save_version() is not None

    def path(self, version: str | None) -> Path:
        """Where a version's file lies."""
        return self.filepath / version / self.filepath.name if version else self.filepath

    def resolve_load_version(self) -> str | None:
        """The pinned version, or else the one that Kedro would read."""
        return self.pinned or super().resolve_load_version()

    def load(self) -> Any:
        """Read that version, and name the file if it is damaged."""
        path = self.path(self.resolve_load_version())
        try:
            return self.read(path)
        except (OSError, ValueError):
            raise UserError(f"{path} is damaged or missing. --resume makes it again.") from None

    def save(self, data: Any) -> None:
        """The scratch file lies outside the version's folder, so that appears only when whole.

        Unlike Kedro's datasets this may overwrite: Dask repeats a task whose worker died.
        """
        path = self.path(self.resolve_save_version())
        with whole_file(path, beside=path.parent if self.is_versioned else path) as scratch:
            self.write(scratch, data)

    def _exists(self) -> bool:
        return self.path(self.resolve_load_version()).exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.filepath.as_posix()}


def is_artifact(dataset: Any) -> TypeGuard[ArtifactDataset]:
    """Whether runs keep track of it. Any other dataset is the user's own."""
    return isinstance(dataset, ArtifactDataset) and dataset.is_versioned


def stock_class(dataset: ArtifactDataset) -> type:
    """The class here that reads it, also where the user has made a subclass."""
    return next(kind for kind in type(dataset).__mro__ if kind.__module__ == __name__)


class TableDataset(ArtifactDataset):
    """A DataFrame."""

    def read(self, path: Path) -> Any:
        """Read the whole table."""
        return pd.read_parquet(path)

    def write(self, path: Path, data: Any) -> None:
        """Write the table without its index."""
        save_blocks(path, [data])

    def preview(self, nrows: int = 10) -> TablePreview:
        """The first rows alone, with long lists cut short."""
        # kedro-viz shows the latest version of a dataset, whichever pipeline is on the screen.
        run = self.resolve_load_version()
        names, records = first_rows(self.path(run), nrows)
        rows = [[*map(_cell, record.values()), run] for record in records]
        return TablePreview(
            {"index": list(range(len(rows))), "columns": [*names, "run"], "data": rows}
        )


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value[:4])) + (", ..." if len(value) > 4 else "")
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else str(value)


class ExamplesDataset(TableDataset):
    """Rounds of training examples."""

    def read(self, path: Path) -> Sequence[np.ndarray]:
        """Open the file. A round is read when it is asked for."""
        return arrays.StoredExamples(path)

    def write(self, path: Path, data: Sequence[np.ndarray]) -> None:
        """Mine and write one round at a time."""
        arrays.write_examples(path, data)


class WeightsDataset(TableDataset):
    """A model's matrices, by name."""

    def read(self, path: Path) -> Weights:
        """Read every matrix."""
        return arrays.read_matrices(path)

    def write(self, path: Path, data: Weights) -> None:
        """Write each matrix, a block of rows at a time."""
        arrays.write_matrices(path, data)


class CandidatesDataset(TableDataset):
    """A re-ranker's candidates, over indices."""

    def read(self, path: Path) -> Lists:
        """Read every user's candidates."""
        return Lists(*arrays.read_ranked(path))

    def write(self, path: Path, data: Lists) -> None:
        """Write a row for each user."""
        arrays.write_ranked(path, *data)


class CellDataset(TableDataset):
    """A cell's settings and what it has learnt, as JSON in a table of one row."""

    def read(self, path: Path) -> Cell:
        """Parse the settings, which imports any plug-in in them."""
        return restored(json.loads(super().read(path)["cell"].item()))

    def write(self, path: Path, data: Cell) -> None:
        """Write the settings beside their label."""
        stored = json.dumps(as_stored(data))
        super().write(path, pd.DataFrame({"label": [data.label], "cell": stored}))


class FileDataset(ArtifactDataset):
    """A finished document. It loads as bytes."""

    def read(self, path: Path) -> bytes:
        """The file's bytes."""
        return path.read_bytes()

    def write(self, path: Path, data: str | bytes) -> None:
        """Write bytes, or text as UTF-8."""
        path.write_bytes(data.encode() if isinstance(data, str) else data)


class PlotDataset(FileDataset):
    """A PNG picture."""

    def preview(self) -> ImagePreview:
        """Labelled with its run, as tables are."""
        image = ImageOps.expand(Image.open(io.BytesIO(self.load())), 24, "white")
        # kedro-viz crops or stretches a picture of any other shape.
        height = max(image.height, image.width * 2 // 3)
        image = ImageOps.pad(image, (height * 3 // 2, height), color="white")
        labelled = io.BytesIO()
        ImageDraw.Draw(image).text(
            (24, 2), f"Run {self.resolve_load_version()}", "black", font_size=18
        )
        image.save(labelled, "png")
        return ImagePreview(base64.b64encode(labelled.getvalue()).decode())


class Kept(AbstractDataset[Any, Any]):
    """A stock dataset in place of one of ours. It is written, but the run reads from memory.

    So CSV cannot turn `007` into 7, nor another run overwrite it meanwhile. Kedro's CachedDataset
    would let go of the data before MLflow has it.
    """

    def __init__(self, dataset: AbstractDataset[Any, Any]) -> None:
        self.dataset = dataset
        self.memory = MemoryDataset()

    def load(self) -> Any:
        """The copy in memory, which is read from the dataset if there is none yet."""
        if not self.memory.exists():
            self.memory.save(self.dataset.load())
        return self.memory.load()

    def save(self, data: Any) -> None:
        """Write the dataset, and keep a copy."""
        self.dataset.save(data)
        self.memory.save(data)

    def _describe(self) -> dict[str, Any]:
        return {"dataset": type(self.dataset).__name__}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Kedro wraps whatever a dataset raises, and prints it with a traceback."""
    try:
        yield
    except DatasetError as error:
        cause: BaseException = error
        while isinstance(cause, DatasetError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, UserError | MemoryError):
            raise cause from None
        raise UserError(f"Check the catalog. {str(error).strip()}") from error
