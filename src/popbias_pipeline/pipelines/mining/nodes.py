from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.history import History


def mine_examples(
    train: pd.DataFrame, popularity: pd.DataFrame, cell: Cell, seed: int
) -> Sequence[np.ndarray]:
    return cell.examples(History.of(train, popularity), seed)
