"""Plain words for the metrics and the parts of a cell."""

from collections.abc import Mapping

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import ACCURACY, ALL_METRICS, BY_LOT, MONEY
from popbias_pipeline.models import External
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.rerankers.auto import DIALS

# A page ends with those of these that it uses, and docs/glossary.md is made from them.
TERMS = {
    "cell": "A model with its treatments, which a run trains and scores as one system.",
    "treatment": "A change to a model's training, or to its lists, that is meant to lessen bias.",
    "repair": "A treatment of another system's scored candidates, fitted once and then served.",
    "candidate": "One of the items that a model offers for a user, from which a list is picked.",
    "balance": "Our re-ranker. It lifts the items of each band for as long as their hit rate lags.",
    "buried": "An item with many buyers is buried if it is in far fewer lists than they warrant. "
    "It is newly buried only if its fall is more than chance gives.",
    "mining": "The choice of the counter-examples that a model trains on: items that a user lacks.",
    "sam": "The paper's mining: half of the counter-examples are more popular than the item.",
    "reg": "The paper's penalty in training, on scores that rise with an item's popularity.",
    "budget": "The share of accuracy, of revenue or of discoveries that a treatment may cost.",
    "popularity": "The number of users who chose an item in the training rows.",
    "popularity now": "The same count, in which a user weighs half as much for each 30 days since "
    "they last chose the item. After a cut in time, it orders the bands and the bestsellers.",
    "exposure": "How much an item is shown: the lists that it is in, or its share of all places.",
    "long tail": "All items but the head: the most popular ones, which hold half of the training "
    "rows unless that is set otherwise.",
    "new item": "An item that has no training row.",
    "hit": "A recommended item that its user chose later.",
    "discovery": "A hit on an item that its user had never bought. Any other hit is a re-order.",
    "band": "A tenth of users' later choices, by the popularity of the item. Its hit rate is the "
    "share of those choices that were in their user's list.",
    "NDCG": "Normalised discounted cumulative gain, our measure of accuracy. It is 1 if every list "
    "leads with its hits, and far lower on sparse data, so compare it within one log.",
    "opportunity Gini": "Our measure of fairness: how unequal the bands' hit rates are. It is 0 "
    "only if all are equal, and 0.9 if one band has every hit. With few hits, chance alone keeps "
    "it above 0.",
    "opportunity gap": "The direction of the bias, or just the gap. It is near 1 if only "
    "bestsellers reach the users who want them, and below 0 if rare items are favoured. It is also "
    "0 if both ends are buried, so it is no proof of fairness.",
    "IEO": "Item equal opportunity, the paper's measure. It is 1 if every item is equally likely "
    "to reach the users who want it. It also rises with the number of hits.",
    "anchor": "The item whose page a list of things that are bought together is shown on.",
    "validation": "Rows that are held out of training to choose settings on. The test rows, which "
    "tell the result, play no part in any choice.",
    "seed": "The number that fixes training's random draws. Each seed gives its own model.",
}
METRIC_WORDS = {
    "ndcg": (
        "NDCG",
        "Accuracy: how high in their lists users find the items that they chose later.",
    ),
    "precision": ("Precision", "The share of a list that the user chose later."),
    "recall": ("Recall", "The share of the user's later choices that the list has."),
    "ieo": ("IEO", "Item equal opportunity: how evenly items reach the users who want them."),
    "isp": ("ISP", "Item statistical parity: how evenly items are shown, wanted or not."),
    "novelty": ("Novelty", "The share of users who have not met a typical recommended item."),
    "coverage": ("Coverage", "The share of the catalog that is recommended at least once."),
    "arp": ("ARP", "Average recommendation popularity: that of a recommended item, in users."),
    "aplt": ("Long-tail share", "The share of recommendations that go to the long tail (APLT)."),
    "aclt": ("Long-tail coverage", "The share of the long tail that is ever recommended (ACLT)."),
    "gini": ("Exposure Gini", "How unequally recommendations are spread over the catalog."),
    "pop_rsp": (
        "PopRSP",
        "Popularity-based ranking statistical parity: how far head and long tail differ in the "
        "chance to be shown.",
    ),
    "pop_reo": (
        "PopREO",
        "Popularity-based ranking equal opportunity: the same, among users who want the item.",
    ),
    "upd": (
        "UPD",
        "User popularity deviation: how far a list's mix of head, mid and tail is from its user's.",
    ),
    "opportunity_gap": (
        "Gap",
        "The opportunity gap: how much popularity helps an item to reach those who want it. "
        "0 is no help, and 1 means that only bestsellers do.",
    ),
    "opportunity_gini": (
        "Opportunity Gini",
        "How unequal the hit rates of ten bands of popularity are. It is 0 only when bestsellers, "
        "rare items and all between are as likely to reach those who want them.",
    ),
    "discovery_hit_rate": (
        "Discovery hit rate",
        "Of the items that users later bought for the first time, the share that their list had.",
    ),
    "discovery_gini": (
        "Gini of discoveries",
        "The opportunity Gini among first purchases alone, which re-orders could otherwise hide.",
    ),
    "tail_discoveries": (
        "Rare discoveries",
        "For each 100 users, the hits that are first purchases and lie in the five least popular "
        "bands.",
    ),
    "discovery_revenue": (
        "Revenue of discoveries",
        "The part of revenue that is from items which their user had never bought.",
    ),
    "profit": ("Profit", "Revenue, less what those goods cost the shop."),
    "reorder_share": (
        "Re-order share",
        "The share of recommendations that are of items which their user had already bought.",
    ),
    "revenue": (
        "Revenue",
        "What a user later spent on the items of their list, on average. It is not a causal lift: "
        "they may have bought those anyway.",
    ),
    "new_item_hit_rate": (
        "New-item hit rate",
        "The share of later choices of new items, which have no training row, that a list has.",
    ),
    "new_item_share": ("New-item share", "The share of recommendations that go to new items."),
}
BY_CHANCE = "ieo_by_chance"
GINI_BY_CHANCE = "opportunity_gini_by_chance"
BUDGET_NOUNS = {"ndcg": "NDCG", "revenue": "revenue", "discovery_hit_rate": "discoveries"}
OTHER_LABELS = {
    GINI_BY_CHANCE: "Gini at equal chances",
    BY_CHANCE: "IEO at equal chances",
    BY_LOT: "New-item hit rate at random",
    "clicks": "Clicks",
    "click_rate": "Click rate",
    "aplt_of_clicks": "Long-tail share of clicks",
    "new_item_share_of_clicks": "New-item share of clicks",
    "coverage_of_clicks": "Coverage of clicks",
}
PART_WORDS = {
    "pairwise": "pair-wise model (Bayesian personalised ranking)",
    "pointwise": "point-wise model (a neural factorization machine)",
    "ease": "item-to-item model (EASE)",
    "lightgcn": "graph model (LightGCN)",
    "macr": "the pull of the item alone learnt apart and taken out (MACR)",
    "bc": "a contrastive loss with wider margins where popularity explains less (BC)",
    "ridge": "sparse item-to-item model (ridge)",
    "counts": "sparse item-to-item model (counts)",
    "two_stage": "two-stage model (candidates ranked by their learnt chance of a hit)",
    "most_popular": "list of the most popular items",
    "power": "lists re-ranked by dividing scores by a power of popularity",
    "sam": "training on as many more popular as less popular counter-examples (sam)",
    "popular": "counter-examples drawn by popularity",
    "reg": "a penalty on scores that follow popularity (reg)",
    "ips": "more weight on rare items (IPS)",
    "pd": "popularity modelled apart and left out of the ranking (PD)",
    "zero_sum": "a penalty that centres scores (zero-sum)",
    "xquad": "lists re-ranked to include the user's groups of items (xQuAD)",
    "calibrated": "lists re-ranked to match the user's mix of popularity",
    "compensation": "lists re-ranked with a bonus for rare items",
    "balance": "lists re-ranked to even out items' chances of reaching the users who want them",
    "exposure": "lists re-ranked so that an item's exposure follows the demand for it",
}
REFERENCE_WORDS = {
    "most_popular": "The most popular items that the user lacks: as biased as a list can be.",
    "random": "Items drawn at random: even-handed, and useless.",
    "buy_again": "The user's own items, the most often bought first: accurate, with nothing new.",
}


def label(metric: str) -> str:
    """What a table or an axis calls a metric."""
    if metric in METRIC_WORDS:
        return METRIC_WORDS[metric][0]
    return OTHER_LABELS.get(metric, metric.replace("/", " over "))


def spelt_out(metric: str) -> str:
    """A metric's label, after the words that it stands for if it is an abbreviation."""
    name, words = METRIC_WORDS[metric]
    if name.partition(" ")[0].istitle() or "-" in name:
        return name[0].lower() + name[1:]
    return f"{words.partition(':')[0].lower()} ({name})"


def meaning(metric: str) -> str:
    """A metric's definition in words, and which way is better."""
    if metric == "reorder_share":  # which share is best is the shop's choice
        return METRIC_WORDS[metric][1]
    way = "Higher" if ALL_METRICS[metric] else "Nearer to 0"
    is_gain = metric in (*ACCURACY, *MONEY, "discovery_hit_rate", "tail_discoveries")
    aim = "better" if is_gain else "less biased"
    return f"{METRIC_WORDS[metric][1]} {way} is {aim}."


def is_papers_method(cell: Cell) -> bool:
    """Whether a cell has both of the paper's treatments, and no other."""
    return (cell.mining.kind, cell.objective.kind, cell.reranker) == ("sam", "reg", None)


def strength_words(reranker: Reranker) -> str:
    """How strongly a re-ranker treats, for one that has a dial."""
    if reranker.kind not in DIALS:
        return ""
    parameter, strongest = DIALS[reranker.kind]
    value = getattr(reranker, parameter)
    return f" Its {parameter} is {value:.3g}, on a scale from 0, which is none, to {strongest:g}."


def budget_words(budgets: Mapping[str, float]) -> str:
    """What a treatment may cost, such as "3% of NDCG and 1% of revenue"."""
    limits = budgets.items()
    return " and ".join(f"{100 * limit:g}% of {BUDGET_NOUNS[metric]}" for metric, limit in limits)


def describe(declared: Cell, chosen: Cell | None, n_items: int, balanced: bool = False) -> str:
    """A cell in a sentence or two, with what it chose for itself if it did."""
    cell = chosen or declared
    if isinstance(cell.model, External):
        return "Your own lists, as they were given."
    parts = cell.model.for_catalog(n_items), cell.mining, cell.objective, cell.reranker
    kinds = [part.kind for part in parts if part and part.kind not in ("uniform", "plain")]
    model, *treatments = (PART_WORDS.get(kind, kind) for kind in kinds)
    if weight := getattr(parts[0], "observed_weight", None):
        treatments.append(f"a weight of {weight:g} on what users chose")
    recency = " that favours recent history" if cell.recency else ""
    words = f"The {model}{recency}, with {' and '.join(treatments) or 'no treatment of bias'}."
    if is_papers_method(cell):
        words += " This is the paper's method."
    if cell.reranker:
        words += strength_words(cell.reranker)
    is_fitted = declared.trained.is_open or isinstance(declared.reranker, AutoReranker)
    if not (chosen and is_fitted):
        return f"{words} Its settings were tuned on {cell.tuned_on}." if cell.tuned_on else words
    aim = "the most accurate"
    if declared.search:
        aim = f"the best that a search of {declared.search.trials} found"
    if isinstance(declared.reranker, AutoReranker) and not balanced:
        aim = f"the fairest for at most {budget_words(chosen.budgets or declared.budgets)}"
    return f"{words} It was chosen on this log's validation rows as {aim}."


def all_settings(cell: Cell) -> str:
    """Every setting of a cell's parts, as `--set` takes them after the cell's name."""
    parts = cell.model_dump(include={"model", "mining", "recency", "objective", "reranker"})
    (flat,) = pd.json_normalize(parts).to_dict("records")
    return "; ".join(f"{key}={value}" for key, value in flat.items() if value is not None)
