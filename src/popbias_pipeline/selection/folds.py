"""The validation fold that choices are made on, and the protocol that it follows."""

import logging
from typing import Literal

import numpy as np
import pandas as pd

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, cut_fold
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats, with_popularity_now
from popbias_pipeline.data.split import Split, rejoined
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import EvaluationSettings

log = logging.getLogger(__name__)

MAX_ROWS = 1_000_000  # a larger log chooses on a sample of its users


class Protocol(Spec):
    """How a log is cut and its lists are judged. Validation follows it as the test does."""

    split: SplitSettings = SplitSettings()
    groups: GroupSettings = GroupSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    repeats: Literal["drop", "keep"] = "drop"

    def dataset_of(self, parts: Split, item_table: pd.DataFrame | None = None) -> Dataset:
        """Index a split's training table."""
        stats = popularity_stats(parts.train, self.groups, self.repeats)
        stats = with_popularity_now(stats, parts.train, parts.cut, self.evaluation.half_life_days)
        return Dataset.of(parts.train, stats, item_table, parts.cut).with_requests(parts.requests)


def validation_fold(
    dataset: Dataset,
    protocol: Protocol,
    set_aside: pd.DataFrame | None = None,
    given: pd.DataFrame | None = None,
    sample: bool = True,
) -> Fold | None:
    """Cut from the data set's rows and the dislikes in `set_aside`, unless its rows are `given`.

    Where none can be cut, it logs the cause and returns None.
    """
    rows = rejoined(dataset.train, set_aside)
    given = given if given is not None and len(given) else None
    most = MAX_ROWS if sample else np.inf
    users = protocol.evaluation.users
    half_life = protocol.evaluation.half_life_days
    try:
        fold = cut_fold(dataset, rows, protocol.groups, given, users, most, half_life)
    except UserError as error:
        log.warning("No validation split can be cut, so nothing can be chosen. %s", error.message)
        return None
    if fold.share < 1:
        log.info("Choosing on a sample of %d users", fold.dataset.n_users)
    return fold


def is_in_first_half(test: pd.DataFrame) -> np.ndarray:
    """Which rows are those of the half of the users that chooses."""
    users, ids = pd.factorize(test["user_id"], sort=True)
    is_first = (np.random.default_rng(0).permutation(len(ids)) % 2 == 0)[users]
    if is_first.all():
        raise UserError("The test has one user, and cannot be halved. Give --validation.")
    return is_first
