"""The nodes that make what a cell's model learns from."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.pipelines.dataset import on_dataset

log = logging.getLogger(__name__)


@on_dataset
def mine_examples(dataset: Dataset, cell: Cell, seed: int) -> Sequence[np.ndarray]:
    """The cell's rounds of examples. A model that needs none gets none."""
    for caution in cell.cautions(dataset.ordered):
        log.warning("%s", caution)
    return cell.examples(dataset, seed)


@on_dataset
def label_candidates(dataset: Dataset, cell: Cell, seed: int) -> pd.DataFrame:
    """For the two-stage model: candidates on a fold of train, their signals, and the hits."""
    return cell.labelled(dataset, seed)
