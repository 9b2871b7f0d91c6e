import gc
import weakref
from dataclasses import replace

import pytest

from popbias_pipeline.data.dataset import Dataset
from support import skewed_log


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("view", ["with_new_items", "without_new_items", "excluded"])
def test_a_data_set_is_freed_with_its_last_name_and_needs_no_garbage_collector(view, repeatable):
    dataset = replace(Dataset.of(skewed_log()), repeatable=repeatable)
    assert getattr(dataset, view) is getattr(dataset, view)
    references = weakref.ref(dataset), weakref.ref(dataset.catalog)
    gc.disable()
    try:
        del dataset
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
