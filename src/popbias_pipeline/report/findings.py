"""The results of all systems, gathered into the few tables that the report is made from."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.data.fold import TASTES
from popbias_pipeline.evaluation.comparison import System, differences, summarise
from popbias_pipeline.evaluation.measures import ratio
from popbias_pipeline.evaluation.metrics import ieo_by_chance
from popbias_pipeline.evaluation.opportunity import by_popularity, gini_by_chance, of_discoveries
from popbias_pipeline.evaluation.pairs import PAIRS
from popbias_pipeline.report.glossary import BY_CHANCE, GINI_BY_CHANCE


class Findings(NamedTuple):
    """The tables that a report is made from, each with all systems' rows."""

    summary: pd.DataFrame
    differences: pd.DataFrame
    item_results: pd.DataFrame
    taste_results: pd.DataFrame
    loss_curves: pd.DataFrame
    sample_lists: pd.DataFrame
    group_results: pd.DataFrame

    @property
    def cells(self) -> list[str]:
        """The systems, in order and without the references."""
        return list(self.item_results["cell"].unique())

    @property
    def references(self) -> list[str]:
        """The lists that need no model, which are scored beside the systems."""
        return [name for name in self.summary["cell"].unique() if name not in self.cells]

    @property
    def k(self) -> int:
        """The cut-off of the report."""
        return int(self.item_results["k"].iloc[0])

    @property
    def is_scored(self) -> bool:
        """Whether there were test rows."""
        return bool(self.item_results["test_users"].any())

    @property
    def untreated(self) -> dict[str, str]:
        """Each treated cell's first point of comparison."""
        return self.differences.groupby("cell", sort=False)["against"].first().to_dict()

    @property
    def lead(self) -> str:
        """What a page is about: `recommended`, else the last treated system, or the first."""
        treated = list(self.untreated)
        return "recommended" if "recommended" in treated else (treated or self.cells[:1])[-1]

    @property
    def families(self) -> list[list[str]]:
        """Each untreated cell, then the cells that treat it. Cells on their own go together."""
        untreated = self.untreated
        heads = dict.fromkeys(untreated.values())
        families = [[head, *(c for c in untreated if untreated[c] == head)] for head in heads]
        alone = [cell for cell in self.cells if cell not in untreated and cell not in heads]
        return [*families, alone] if alone else families

    def only(self, cells: Collection[str]) -> "Findings":
        """The findings of these systems, and of the references."""
        kept = [*cells, *self.references]
        found = Findings(*(table[table["cell"].isin(kept)] for table in self))
        return found._replace(differences=found.differences.query("against in @kept"))

    def value(self, cell: str, metric: str) -> float:
        """One system's metric, as the mean over seeds."""
        rows = self.summary
        is_wanted = (rows["cell"] == cell) & (rows["metric"] == metric) & (rows["k"] == self.k)
        return rows["value"][is_wanted].iloc[0]

    def changes(self, cell: str, against: str) -> pd.DataFrame:
        """One comparison's rows of differences, by metric."""
        rows = self.differences
        is_wanted = (rows["cell"] == cell) & (rows["against"] == against)
        return rows[is_wanted].set_index("metric", drop=False)

    @property
    def reference_ndcg(self) -> dict[str, float]:
        """The accuracy of each of the lists that need no model."""
        return {name: self.value(name, "ndcg") for name in self.references}

    @property
    def has_discoveries(self) -> bool:
        """Whether customers buy again, and the test has first purchases too."""
        wanted = self.item_results.get("test_discoveries")
        return wanted is not None and bool(wanted.any())

    def relative_hit_rates(self, cell: str, discoveries_only: bool = False) -> pd.Series:
        """A system's hit rate over its mean, in each band with test rows. Bands count from 1."""
        items = self.item_results[self.item_results["cell"] == cell]
        bands = by_popularity(of_discoveries(items) if discoveries_only else items)
        bands = bands[bands["test_rows"] > 0]
        mean = ratio(bands["hits"].sum(), bands["test_rows"].sum())
        return pd.Series(ratio(bands["hits"], bands["test_rows"] * mean)).set_axis(
            bands["band"] + 1
        )


def gather(
    systems: Mapping[str, System],
    against: Mapping[str, Sequence[str]],
    references: pd.DataFrame,
    train: pd.DataFrame,
    test: pd.DataFrame,
    k: int,
) -> Findings:
    """Put the systems' results together, and compare each with those that it is `against`."""
    metrics = []
    draws = {}
    for name, system in systems.items():
        metrics += [table.assign(cell=name) for table in system.metrics]
        metrics += [
            pd.DataFrame({"cell": name, "metric": PAIRS, "k": k, "value": table.to_numpy()[0]})
            for table in system.pair_accuracy
        ]
        pairs = system.pair_accuracy or [None] * len(system.draws)
        draws[name] = [pd.concat(both, axis=1) for both in zip(system.draws, pairs, strict=True)]
    references = references[~references["cell"].isin(list(systems))]  # a user's may share a name
    users = {name: system.per_user.query(f"k == {k}") for name, system in systems.items()}
    chosen = _typical_users(next(iter(users.values())))
    later, earlier = (chosen.merge(rows)[["user_id", "item_id"]] for rows in (test, train))
    samples = {name: _lists_of(chosen, own, earlier, later, k) for name, own in systems.items()}
    no_losses = pd.DataFrame(columns=["epoch", "total", "accuracy", "bias"], dtype=float)
    return Findings(
        _with_chance(summarise(pd.concat([*metrics, references])), systems, test, k),
        differences(draws, against),
        _stacked({name: _items(system, k) for name, system in systems.items()}),
        _stacked({name: _by_taste(table) for name, table in users.items()}),
        _stacked({n: no_losses if s.losses is None else s.losses for n, s in systems.items()}),
        _stacked(samples),
        _stacked({n: s.by_group[s.by_group["k"] == k] for n, s in systems.items()}),
    )


def _with_chance(
    summary: pd.DataFrame, systems: Mapping[str, System], test: pd.DataFrame, k: int
) -> pd.DataFrame:
    """Add the IEO and Gini that each system's hits would give, were they dealt out by lot."""
    rows = summary.query(f"metric == 'precision' and k == {k}")
    ieos = []
    ginis = []
    for cell, precision in zip(rows["cell"], rows["value"], strict=True):
        wanted = test["item_id"].value_counts()
        users = test["user_id"].nunique()
        if system := systems.get(cell):  # it may have been scored on its own users alone
            wanted = system.per_item.query(f"k == {k} and test_users > 0")["test_users"]
            users = len(system.per_user.query(f"k == {k} and test_items > 0"))
        hits = round(precision * k * users)
        ieos.append(ieo_by_chance(np.sort(wanted), hits))
        ginis.append(gini_by_chance(hits))
    floors = {BY_CHANCE: ieos, GINI_BY_CHANCE: ginis}
    added = [rows.assign(metric=name, value=values, sd=np.nan) for name, values in floors.items()]
    return pd.concat([summary, *added], ignore_index=True)


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["cell"]).reset_index(level=0).reset_index(drop=True)


def _items(system: System, k: int) -> pd.DataFrame:
    items = system.per_item[system.per_item["k"] == k]
    if system.item_scores is None:
        return items.assign(mean_score=np.nan)
    return items.merge(system.item_scores, how="left")


def _by_taste(users: pd.DataFrame) -> pd.DataFrame:
    groups = users.groupby("taste")["ndcg"].agg(users="count", ndcg="mean", error="sem")
    return groups.reindex(TASTES).query("users > 0").reset_index()


def _typical_users(users: pd.DataFrame) -> pd.DataFrame:
    """For each taste, the user with the median number of test items: not picked by result."""
    users = users[(users["test_items"] >= users["test_items"].any()) & users["taste"].isin(TASTES)]
    groups = users.sort_values(["test_items", "user_id"]).groupby("taste")
    middle = groups.cumcount() == groups["taste"].transform("size") // 2
    return users.loc[middle.index[middle], ["user_id", "taste"]]


def _lists_of(
    users: pd.DataFrame, system: System, earlier: pd.DataFrame, later: pd.DataFrame, k: int
) -> pd.DataFrame:
    """These users' lists, with each item that they had `bought` before or that is a `hit`."""
    given = Candidates(system.recommendations, anchors=system.anchors)
    lists = given.only(users["user_id"]).by_request().rows
    rows = users.merge(lists.loc[lists["rank"] <= k, ["user_id", "item_id", "rank"]])
    for name, pairs in {"hit": later, "bought": earlier}.items():
        rows[name] = rows.merge(pairs.assign(found=True), how="left")["found"].notna()
    return rows.sort_values(["user_id", "rank"])
