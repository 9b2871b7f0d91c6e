import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models import Weights


def train_model(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    examples: Sequence[np.ndarray],
    cell: Cell,
    seed: int,
) -> tuple[Weights, pd.DataFrame, pd.DataFrame]:
    history, start = Dataset.of(train, popularity), time.perf_counter()
    weights, losses = cell.fit(history, examples, seed)
    return weights, losses, pd.DataFrame({"seconds": [time.perf_counter() - start]})
