import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import has_order
from popbias_pipeline.data.dataset import Dataset

log = logging.getLogger(__name__)


def mine_examples(
    train: pd.DataFrame, popularity: pd.DataFrame, cell: Cell, seed: int
) -> Sequence[np.ndarray]:
    for caution in cell.cautions(has_order(train)):
        log.warning("%s", caution)
    return cell.examples(Dataset.of(train, popularity), seed)
