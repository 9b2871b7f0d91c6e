"""A table with one row for each user and item, which still tells every time that they met.

Where a pair has several rows, the table gains `count`, `last_time`, and `repeat_times`: the times
of all but the first row, as text with spaces between them, so that CSV can hold them too.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.core.ids import pair_codes
from popbias_pipeline.errors import UserError

AMOUNTS = "quantity", "value", "cost_of_goods"  # a pair has the sum of its rows'
COLUMNS = "count", "last_time", "repeat_times"


def collapsed(rows: pd.DataFrame) -> pd.DataFrame:
    """One row a pair, at its first time. Pairs stand in the order of their last rows."""
    pairs = pd.factorize(pair_codes(rows))[0]
    counts = np.bincount(pairs)
    if len(counts) == len(rows):
        return rows.reset_index(drop=True)
    by_pair = np.argsort(pairs, kind="stable")
    ends = np.cumsum(counts)
    starts = ends - counts
    times = rows["timestamp"].to_numpy()[by_pair]
    later = pa.array(np.delete(times, starts)).cast(pa.string())
    listed = pa.LargeListArray.from_arrays(np.cumsum([0, *counts - 1]), later)

    table = rows.take(by_pair[starts]).reset_index(drop=True)
    for name in rows.columns.intersection(AMOUNTS):
        table[name] = rows[name].groupby(pairs).sum(min_count=1)
    table["count"] = counts
    table["last_time"] = times[ends - 1]
    table["repeat_times"] = pc.binary_join(listed, " ").to_pandas()
    return table.take(np.argsort(by_pair[ends - 1])).reset_index(drop=True)


def expanded(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows that `collapsed` made this table of. A pair's amounts are shared out equally."""
    if "repeat_times" not in pairs:
        return pairs
    text = pa.table({"times": pairs["repeat_times"].astype("str").replace("", None)})[0]
    listed = pc.utf8_split_whitespace(text)
    repeats = pc.list_value_length(listed).fill_null(0).to_numpy()
    try:
        times = pc.list_flatten(listed).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        raise UserError("repeat_times has more than times. Split the log again.") from None

    first = pairs.drop(columns=list(COLUMNS), errors="ignore")
    for name in first.columns.intersection(AMOUNTS):
        first[name] = first[name] / (repeats + 1)
    later = first.take(np.arange(len(first)).repeat(repeats))
    later["timestamp"] = times.astype(np.int64) if (times % 1 == 0).all() else times
    return pd.concat([first, later], ignore_index=True)
