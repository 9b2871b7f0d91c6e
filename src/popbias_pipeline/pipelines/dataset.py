"""The artifacts that a data set is indexed from, and how a node takes them as one argument."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import pandas as pd

from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.dataset import Dataset

DATASET = ["train", "popularity", "items", "cut", "requests"]


def on_dataset(node: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of a data set be a node whose first inputs are those of DATASET."""

    @wraps(node)
    def indexed(
        train: pd.DataFrame,
        popularity: pd.DataFrame,
        items: pd.DataFrame,
        cut: pd.DataFrame,
        requests: pd.DataFrame,
        *others: Any,
    ) -> Any:
        dataset = Dataset.of(train, popularity, items, Cut.of_table(cut))
        return node(dataset.with_requests(requests), *others)

    # kedro-viz names a node's file by its code, and does not look through a wrapper.
    function: Any = indexed
    function.__code__ = function.__code__.replace(co_filename=node.__code__.co_filename)
    return function
