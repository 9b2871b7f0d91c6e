import numpy as np
import pandas as pd
import pytest

from popbias_pipeline.data.lists import Lists


@pytest.mark.parametrize("size", [0, 2, 3])
def test_the_table_from_pandas_internals_is_an_ordinary_one(size):
    ids = pd.Index(["007", "b", "é"])
    scores = np.where(np.arange(3) < size, [[3, 2, 1]], -np.inf).astype(np.float32)
    lists = Lists(np.zeros(1, int), np.array([[2, 0, 1]]), scores)
    expected = lists.frame(pd.Index(["u"]), ids).drop(columns="user_id")
    found = lists.only_frame(ids.to_numpy(object))
    pd.testing.assert_frame_equal(found, expected)
    found.columns.name = "changed"
    assert lists.only_frame(ids.to_numpy(object)).columns.name is None
