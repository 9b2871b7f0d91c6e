"""The rows that a repair was chosen on. Its lists are never scored on them, which would flatter it.

Those rows are kept as hashes, so that a saved repair names no user.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import pair_hash
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.folders import files_of
from popbias_pipeline.recommender.preparation import Prepared
from popbias_pipeline.recommender.saving import CHOSEN_ON, NO_HASHES

# Of the smaller table. Customers buy some things again, so a later test shares a few pairs too.
LEAST_OVERLAP = 0.9
USED_TO_CHOOSE = "test rows that the repair was chosen on"


def chosen_on_beside(lists: object) -> np.ndarray:
    """The hashes that `popbias rerank` left beside this file of lists, if it wrote the file."""
    if not isinstance(lists, Path):
        return NO_HASHES
    if not {lists.name, CHOSEN_ON} <= set(files_of(lists.parent, "lists")):
        return NO_HASHES
    return pd.read_parquet(lists.with_name(CHOSEN_ON))["hash"].to_numpy()


def without_chosen_rows(prepared: Prepared, hashes: np.ndarray, name: str) -> Prepared:
    """Less the test rows with these hashes, which the lists of that `name` were chosen on."""
    is_chosen_on = _were_chosen_on(prepared.parts.test, hashes)
    if not is_chosen_on.any():
        return prepared
    if is_chosen_on.all():
        raise UserError(
            f"These test rows are the ones that {name} was chosen on, so they would flatter "
            "it. Give rows that had no part in its choice, such as later ones."
        )
    caution = (
        f"{name} was chosen on {is_chosen_on.sum():,} of these rows, which would flatter it. They "
        "are left out for every system."
    )
    prepared.log.readings[-1].warn([caution])
    return prepared.without_test_rows(is_chosen_on, USED_TO_CHOOSE)


def _were_chosen_on(test: pd.DataFrame, hashes: np.ndarray) -> np.ndarray:
    """Which test rows are among those with these hashes. None is, if it is another test."""
    if not len(hashes):
        return np.zeros(len(test), bool)
    is_shared = np.isin(pair_hash(test, 0), hashes)
    return is_shared & (is_shared.sum() >= LEAST_OVERLAP * min(len(test), len(hashes)))
