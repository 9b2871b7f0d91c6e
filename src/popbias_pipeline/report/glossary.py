"""Plain words for the metrics and the parts of a cell."""

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import BY_LOT
from popbias_pipeline.rerankers import AutoReranker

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
    "arp": ("ARP", "The average popularity, in users, of a recommended item."),
    "aplt": ("APLT", "The share of recommendations that go to the long tail."),
    "aclt": ("ACLT", "The share of the long tail that is recommended at least once."),
    "gini": ("Gini", "How unequally recommendations are spread over the catalog."),
    "pop_rsp": ("PopRSP", "The gap between head and long tail in the chance to be shown."),
    "pop_reo": ("PopREO", "The same gap in the chance to be shown to a user who wants the item."),
    "upd": ("UPD", "How far a list's mix of head, mid and tail is from the user's own."),
    "opportunity_gap": (
        "Gap",
        "The opportunity gap: how much popularity helps an item to reach those who want it. "
        "0 is no help, and 1 means that only bestsellers do.",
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
PART_WORDS = {
    "pairwise": "pair-wise model (BPR)",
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
    "exposure": "lists re-ranked so that an item's exposure follows the demand for it",
}
REFERENCE_WORDS = {
    "most_popular": "The most popular items that the user lacks: as biased as a list can be.",
    "random": "Items drawn at random: even-handed, and useless.",
}


def label(metric: str) -> str:
    """What a table or an axis calls a metric."""
    if metric == BY_CHANCE:
        return "IEO at equal chances"
    if metric == BY_LOT:
        return "New-item hit rate at random"
    return (
        METRIC_WORDS[metric][0]
        if metric in METRIC_WORDS
        else metric.replace("/", " over ").replace("clicks", "Clicks")
    )


def budget_words(cell: Cell) -> str:
    """What a cell's treatment may cost, such as "3% of NDCG and 1% of revenue"."""
    names = {"ndcg": "NDCG", "revenue": "revenue"}
    return " and ".join(f"{100 * limit:g}% of {names[m]}" for m, limit in cell.budgets.items())


def describe(declared: Cell, chosen: Cell | None, n_items: int) -> str:
    """A cell in a sentence or two, with what it chose for itself if it did."""
    cell = chosen or declared
    parts = cell.model.for_catalog(n_items), cell.mining, cell.objective, cell.reranker
    kinds = [part.kind for part in parts if part and part.kind not in ("uniform", "plain")]
    model, *treatments = (PART_WORDS.get(kind, kind) for kind in kinds)
    if weight := getattr(parts[0], "observed_weight", None):
        treatments.append(f"a weight of {weight:g} on what users chose")
    recency = " that favours recent history" if cell.recency else ""
    words = f"The {model}{recency}, with {' and '.join(treatments) or 'no treatment of bias'}."
    if not chosen:
        return f"{words} Its settings: {cell.for_catalog(n_items).label}."
    aim = "the most accurate"
    if declared.search:
        aim = f"the best of {declared.search.trials} trials"
    if isinstance(declared.reranker, AutoReranker):
        aim = f"the fairest for at most {budget_words(declared)}"
    return f"{words} Chosen on validation as {aim}: {chosen.label}."
