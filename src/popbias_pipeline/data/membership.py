"""Which suppliers or categories each item belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.ids import lookup

NO_GROUP = "(no group)"
NEEDS_GROUPS = (
    "by=group needs the groups of the log's items: set data.items and data.columns.group."
)


class Membership(NamedTuple):
    """Items x groups. An item with m groups counts 1/m for each, and those with none form one."""

    names: pd.Index
    shares: sparse.csr_array

    @classmethod
    def of(cls, groups: pd.DataFrame, item_ids: pd.Index | pd.Series) -> "Membership":
        """From a table with a row for each `item_id` and `group`."""
        items = lookup(groups["item_id"], item_ids)
        known = items >= 0
        counts = np.bincount(items[items >= 0], minlength=len(item_ids))
        loose = np.flatnonzero(counts == 0)
        labels = pd.concat([groups["group"][known], pd.Series(NO_GROUP, loose, "str")])
        columns, names = pd.factorize(labels, sort=True)
        rows = np.concatenate([items[known], loose])
        entries = 1 / np.maximum(counts, 1)[rows], (rows, columns)
        return cls(names, sparse.csr_array(entries, (len(item_ids), len(names))))
