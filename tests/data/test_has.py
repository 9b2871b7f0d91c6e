import numpy as np
import pytest

from popbias_pipeline.data.dataset import FEW_PAIRS
from support import history_of


@pytest.mark.parametrize("times", [1, FEW_PAIRS])
def test_nobody_has_an_item_that_is_new(times):
    history = history_of({1: "ab", 2: "a"})
    items = np.tile([0, 1, 2, 7], (2, times))
    wanted = np.tile([[True, True, False, False], [True, False, False, False]], (1, times))
    assert (history.has(np.arange(2)[:, None], items) == wanted).all()
