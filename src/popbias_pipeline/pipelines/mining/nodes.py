"""The nodes that make what a cell's model learns from."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset

log = logging.getLogger(__name__)


def mine_examples(
    train: pd.DataFrame, popularity: pd.DataFrame, items: pd.DataFrame, cell: Cell, seed: int
) -> Sequence[np.ndarray]:
    """The cell's rounds of examples. A model that needs none gets none."""
    dataset = Dataset.of(train, popularity, items)
    for caution in cell.cautions(dataset.ordered):
        log.warning("%s", caution)
    return cell.examples(dataset, seed)


def label_candidates(
    train: pd.DataFrame, popularity: pd.DataFrame, items: pd.DataFrame, cell: Cell, seed: int
) -> pd.DataFrame:
    """For the two-stage model: candidates on a fold of train, their signals, and the hits."""
    return cell.labelled(Dataset.of(train, popularity, items), seed)
