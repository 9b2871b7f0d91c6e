"""What a nightly batch must pass before its lists take the place of yesterday's."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.opportunity import N_BANDS, slots_by_band
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.formats.databases import DatabaseTable, Location
from popbias_pipeline.io.formats.storage import load_blocks
from popbias_pipeline.recommender.repair import Repair

LEAST_KEPT = 0.8  # of the users and the rows of the lists that are replaced
LEAST_HISTORY = 0.5  # of what the repair was fitted with
FEWEST_USERS = 30  # whose histories can be told to be short
MEND = "The earlier lists are kept. If this is meant, give --force."


@dataclass
class Tally:
    """Counts over the blocks of a batch. `train` has the rows of the users' histories, if given."""

    repair: Repair
    train: pd.DataFrame | None
    users: int = 0
    with_history: int = 0
    history_rows: int = 0
    candidates: int = 0
    known_candidates: int = 0
    examples: pd.DataFrame = field(default_factory=pd.DataFrame)
    slots: np.ndarray = field(default_factory=lambda: np.zeros(N_BANDS, int))  # by band

    def __post_init__(self) -> None:
        self._lengths = None if self.train is None else self.train["user_id"].value_counts()

    def add(self, candidates: pd.DataFrame) -> None:
        """Count a block of whole users."""
        users = candidates["user_id"].unique()
        self.users += len(users)
        self.candidates += len(candidates)
        is_known = lookup(candidates["item_id"], self.repair.dataset.item_ids) >= 0
        self.known_candidates += int(is_known.sum())
        if self._lengths is not None:
            lengths = self._lengths.reindex(users).dropna()
            self.with_history += len(lengths)
            self.history_rows += int(lengths.sum())
        if self.examples.empty:
            self.examples = candidates

    def add_lists(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Count a block's lists by band, and hand them on."""
        dataset = self.repair.dataset
        items = lookup(lists["item_id"], dataset.item_ids)
        self.slots += slots_by_band(dataset.popularity_now, items)
        return lists

    @property
    def noun(self) -> str:
        """What the lists are for."""
        return {"user": "users", "together": "pages", "cart": "carts"}[self.repair.task]

    def __str__(self) -> str:
        words = f"{self.users:,} {self.noun} with {self.candidates:,} candidates"
        words += f", of which the repair knows {self.known_candidates:,}"
        if self.train is None or self.repair.task != "user":
            return words
        return f"{words}; {self.with_history:,} users have {self.history_rows:,} rows of history"

    def require_known_ids(self) -> None:
        """Refuse candidates with no known item, or no known user, as an audit does."""
        if not self.known_candidates:
            items = self.repair.dataset.item_ids
            require_match("item of the candidates", self.examples["item_id"], items, "the repair")
        if self.train is not None and not self.with_history:
            users = self.examples["user_id"], self.train["user_id"]
            require_match("user of the candidates", *users, "the training data")

    def require_candidates(self) -> None:
        """Refuse far fewer candidates for each user than the repair was fitted on."""
        depth = self.candidates / self.users
        if self.repair.schema.are_too_few(depth):
            raise UserError(f"{self.repair.schema.too_few_words(depth)} {MEND}")

    def require_history(self) -> None:
        """Refuse to serve mostly without the history that the repair needs."""
        if not self.repair.needs_train or self.users < FEWEST_USERS:
            return
        usual = self.repair.schema.history
        rows = self.history_rows / self.users
        if usual is not None and rows < LEAST_HISTORY * usual:
            raise UserError(
                f"These users have {rows:.1f} rows of history each, and the repair was fitted with "
                f"{usual:.1f}. Is --train whole? {MEND}"
            )
        if usual is None and self.with_history < LEAST_HISTORY * self.users:
            raise UserError(
                f"Only {self.with_history:,} of {self.users:,} users have a history, which the "
                f"repair needs. Is --train whole? {MEND}"
            )


def size_of(blocks: Iterable[pd.DataFrame], k: int) -> tuple[int, int]:
    """The users and the rows of some lists, down to place k."""
    users = rows = 0
    for block in blocks:
        ranks = pd.to_numeric(block.rename(columns=str.lower)["rank"])
        users += int((ranks == 1).sum())
        rows += int((ranks <= k).sum())
    return users, rows


def require_as_many(new: tuple[int, int], place: Location, k: int) -> None:
    """Refuse to replace the lists at a place with far fewer. `new` is their `size_of`."""
    try:
        old = size_of(_blocks_at(place), k)
    except (UserError, OSError, ValueError, KeyError):  # there are no lists to lose
        return
    if any(ours < LEAST_KEPT * theirs for ours, theirs in zip(new, old, strict=True)):
        raise UserError(
            f"{place} has {old[1]:,} rows for {old[0]:,} users, and the new lists only {new[1]:,} "
            f"for {new[0]:,}. Are the candidates whole? {MEND}"
        )


def _blocks_at(place: Location) -> Iterable[pd.DataFrame]:
    if isinstance(place, DatabaseTable):
        return place.batches()
    if place.suffix == ".csv":
        return [pd.read_csv(place, usecols=["rank"])]
    return load_blocks(place)
