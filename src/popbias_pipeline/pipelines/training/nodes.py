"""The node that trains a cell's model."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models import Weights
from popbias_pipeline.pipelines.dataset import on_dataset


@on_dataset
def train_model(
    dataset: Dataset,
    examples: Sequence[np.ndarray],
    cell: Cell,
    seed: int,
    labelled: pd.DataFrame | None = None,
) -> tuple[Weights, pd.DataFrame, pd.DataFrame]:
    """The weights, the losses by epoch, and the seconds that training took."""
    start = time.perf_counter()
    if labelled is not None and len(labelled):
        examples = [labelled.to_numpy()]
    weights, losses = cell.fit(dataset, examples, seed)
    return weights, losses, pd.DataFrame({"seconds": [time.perf_counter() - start]})
