"""The catalog's datasets: versioned, on a local or mounted disk, and never half-written."""

import base64
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from kedro.io import AbstractVersionedDataset, Version
from kedro_datasets._typing import ImagePreview, TablePreview
from kedro_datasets.pandas import ParquetDataset

from popbias_pipeline import arrays
from popbias_pipeline.ranking import Lists
from popbias_pipeline.storage import whole_file


def _saving(dataset: Any) -> AbstractContextManager[Path]:
    """The scratch file lies outside the version's folder, so the folder appears only when whole.

    Unlike Kedro's datasets this may overwrite: Dask repeats a task whose worker died after saving.
    """
    path = Path(dataset._get_versioned_path(dataset.resolve_save_version()))
    return whole_file(path, beside=path.parent)


class TableDataset(ParquetDataset):
    def save(self, data: pd.DataFrame) -> None:
        with _saving(self) as scratch:
            data.to_parquet(scratch, index=False)

    def preview(self, nrows: int = 10) -> TablePreview:
        """The first rows alone, with long lists cut short."""
        with pq.ParquetFile(self._get_load_path()) as file:
            batch = next(file.iter_batches(nrows), file.schema_arrow.empty_table())
        rows = [[_cell(value) for value in row.values()] for row in batch.to_pylist()]
        return TablePreview(
            {"index": list(range(len(rows))), "columns": batch.schema.names, "data": rows}
        )


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value[:4])) + ", ..." * (len(value) > 4)
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else str(value)


class ExamplesDataset(TableDataset):
    def save(self, data: Sequence[np.ndarray]) -> None:
        with _saving(self) as scratch:
            arrays.write_examples(scratch, data)

    def load(self) -> Sequence[np.ndarray]:
        return arrays.StoredExamples(Path(self._get_load_path()))


class WeightsDataset(TableDataset):
    def save(self, data: dict[str, np.ndarray]) -> None:
        with _saving(self) as scratch:
            arrays.write_matrices(scratch, data)

    def load(self) -> dict[str, np.ndarray]:
        return arrays.read_matrices(Path(self._get_load_path()))


class CandidatesDataset(TableDataset):
    def save(self, data: Lists) -> None:
        with _saving(self) as scratch:
            arrays.write_lists(scratch, data)

    def load(self) -> Lists:
        return arrays.read_lists(Path(self._get_load_path()))


class FileDataset(AbstractVersionedDataset[bytes, bytes]):
    """A finished document, as its bytes."""

    def __init__(
        self, filepath: str, version: Version | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(PurePosixPath(filepath), version)
        self.metadata = metadata

    def save(self, data: bytes) -> None:
        with _saving(self) as scratch:
            scratch.write_bytes(data)

    def load(self) -> bytes:
        return Path(self._get_load_path()).read_bytes()

    def _exists(self) -> bool:
        return Path(self._get_load_path()).exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "version": self._version}


class PlotDataset(FileDataset):
    def preview(self) -> ImagePreview:
        return ImagePreview(base64.b64encode(self.load()).decode())


def pin(dataset: Any, load: str, save: str) -> None:
    """Kedro has no public way to fix a version once the catalog exists."""
    dataset._version = Version(load, save)


def path_of(dataset: Any) -> Path:
    return Path(dataset._get_load_path())
