"""What a nightly batch must pass before its lists take the place of yesterday's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.groups import distance
from popbias_pipeline.evaluation.opportunity import N_BANDS, slots_by_band
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.formats.databases.connection import Busy
from popbias_pipeline.io.formats.databases.table import DatabaseTable, Location
from popbias_pipeline.io.formats.storage import load_blocks
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.tally import Tally

LEAST_KEPT = 0.8  # of the users and the rows of the lists that are replaced
LEAST_HISTORY = 0.5  # of what the repair was fitted with
LEAST_KNOWN = 0.75  # likewise
LEAST_SPREAD = 0.5
OLD_KNOWN_SHARE = 0.5
OLD_SPREAD = 0.01
MOST_DRIFT = 0.25
FEWEST_USERS = 30  # from which short histories or a drift can be told
MEND = "The earlier lists are kept. If this is meant, give --force."


@dataclass
class Night:
    """What a batch read and made. `first` is its first block, with all the histories."""

    repair: Repair
    first: Candidates
    k: int
    read: Tally = field(default_factory=Tally)
    slots: np.ndarray = field(default_factory=lambda: np.zeros(N_BANDS))  # by band

    def add(self, block: Candidates) -> None:
        """Count a block of candidates."""
        self.read = self.read.plus(Tally.of(block, self.repair.dataset))

    def add_lists(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Count a block's lists by band, and hand them on under the name of their key."""
        lists = self.first.with_rows(rows)
        dataset = self.repair.dataset
        items = lookup(rows["item_id"], dataset.item_ids)
        self.slots += slots_by_band(dataset.popularity_now, items, lists.views)
        return lists.table

    def require_known_ids(self) -> None:
        """Refuse candidates with no known item, or no known user, as an audit does."""
        rows = self.first.rows
        if not self.read.known:
            items = self.repair.dataset.item_ids
            require_match("item of the candidates", rows["item_id"], items, "the repair")
        if len(users := self.first.histories["user_id"]) and not self.read.with_history:
            require_match("user of the candidates", rows["user_id"], users, "the training data")

    @property
    def complaints(self) -> Iterator[str]:
        """Each way in which tonight's inputs fall far short of those of the fit."""
        schema = self.repair.schema
        read = self.read
        if self.repair.needs_train and read.lists >= FEWEST_USERS:
            if schema.history is not None and read.history < LEAST_HISTORY * schema.history:
                yield (
                    f"These users have {read.history:.1f} rows of history each, and the repair was "
                    f"fitted with {schema.history:.1f}. Is --train whole?"
                )
            if schema.history is None and read.with_history < LEAST_HISTORY * read.lists:
                yield (
                    f"Only {read.with_history:,} of {read.lists:,} users have a history, which the "
                    "repair needs. Is --train whole?"
                )
        if complaint := schema.complaint_of(read.depth):
            yield complaint
        # A repair of format 5 or older has no record of these two, so only a collapse tells.
        if read.known_share < LEAST_KNOWN * (schema.known_share or OLD_KNOWN_SHARE):
            yield (
                f"The repair knows the items of only {read.known_share:.0%} of the candidates. Are "
                "their ids spelt as in the log? If they are new, give a newer --train."
            )
        if read.spread < LEAST_SPREAD * (OLD_SPREAD if schema.spread is None else schema.spread):
            yield (
                f"{1 - read.spread:.0%} of the candidates have the same score as the one before "
                "them, far more than in the fit. Did the model run?"
            )
        if read.lists >= FEWEST_USERS and (drift := self.drift or 0) > MOST_DRIFT:
            yield (
                f"The lists have drifted from those of the fit by {drift:.0%}, and the limit is "
                f"{MOST_DRIFT:.0%}. If your model has changed, fit the repair again."
            )

    @property
    def drift(self) -> float | None:
        """The share of the places that would have to change band to match the lists of the fit.

        Lists of another length cannot be set against those.
        """
        fitted = np.array(self.repair.schema.exposure)
        if not (fitted.any() and self.slots.any() and self.k == self.repair.k):
            return None
        return distance(fitted, self.slots / self.slots.sum())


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
    except Busy as error:
        raise UserError(f"Cannot write {place}: {error.message}") from None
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
