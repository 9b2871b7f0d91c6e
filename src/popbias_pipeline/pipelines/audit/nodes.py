"""Nodes that stand in for ingest and ranking where the lists are another system's."""

import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.formats.settings import DataSettings, ListSettings
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.log import read_log
from popbias_pipeline.pipelines.dataset import on_dataset
from popbias_pipeline.pipelines.ingest.nodes import tables_of


def read_split(
    train: pd.DataFrame, test: pd.DataFrame, settings: DataSettings
) -> tuple[pd.DataFrame, ...]:
    """What `ingest` gives, from what a system learnt from and what its users chose later."""
    sources = source_of(train, "audit_train"), source_of(test, "audit_test")
    return tables_of(read_log(*sources, settings, kind="split"), settings)


@on_dataset
def take_lists(dataset: Dataset, table: pd.DataFrame, settings: ListSettings) -> pd.DataFrame:
    """The lists as they are given. They are refused if none of their ids is known."""
    lists, reading = read_lists(source_of(table, "the lists"), settings)
    reading.announce()
    require_match("user of the lists", lists["user_id"], dataset.user_ids, "the training data")
    require_match("item of the lists", lists["item_id"], dataset.item_ids, "the training data")
    return lists
