"""What the report of a repair says: what it is, what each step did, and whether its budget held."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.report.answer import Opening, costs, verdict
from popbias_pipeline.report.budgets import Overrun, overruns
from popbias_pipeline.report.burial import newly_buried_words
from popbias_pipeline.report.decision import of_treatment
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import (
    GINI_BY_CHANCE,
    PART_WORDS,
    budget_words,
    strength_words,
)
from popbias_pipeline.report.sentences import Sentence, discoveries
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.workflows.repair import ORIGINAL, RERANKED, RESCORED, RepairFacts

NOTABLE_RISE = 0.01  # of the opportunity Gini


def repair_opening(findings: Findings, buried: pd.DataFrame, cell: Cell) -> Opening:
    """The repaired lists against the user's own. `buried` is `newly_buried`."""
    differences = findings.differences
    changes = _changes(differences, RERANKED, ORIGINAL)
    by_chance = findings.value(RERANKED, GINI_BY_CHANCE)
    words = verdict("", changes, by_chance).replace(ORIGINAL, "your lists", 1)
    newly = buried[buried["cell"] == RERANKED]
    over = repair_overruns(differences, cell)
    found = of_treatment("the repair", "your lists", changes, newly, over, bool(cell.budgets))
    sentences = [
        Sentence("The repair", words),
        *discoveries(changes),
        *budget_outcome(differences, cell),
    ]
    notes = [*newly_buried_words(buried, RERANKED, "The repair"), *_rescoring(differences, cell)]
    return Opening(found, sentences, notes)


def _rescoring(differences: pd.DataFrame, cell: Cell) -> list[Sentence]:
    """The better model's part, and the treatment's."""
    sentences = []
    if cell.model.gives_chances:
        first = _changes(differences, RESCORED, ORIGINAL)
        second = _changes(differences, RERANKED, RESCORED)
        gini = second.loc["opportunity_gini"]
        words = (
            f"gives {costs(first)}, at a Gini of {number(gini['before'])}. The treatment takes "
            f"that to {number(gini['after'])}, with {costs(second)}: this is what fairness costs."
        )
        sentences.append(Sentence("Re-scoring alone", words))
    return sentences


def budget_outcome(differences: pd.DataFrame, cell: Cell) -> list[Sentence]:
    """Whether its budgets held, if it has any."""
    sentences = []
    if cell.budgets:
        outcomes = {overrun.outcome for overrun in repair_overruns(differences, cell)}
        result = "held"
        if "broken" in outcomes:
            result = "is clearly broken"
        elif outcomes:
            result = "may have been overspent: these rows are too few to tell"
        sentences.append(Sentence("Its budget,", f"a loss of {budget_words(cell)}, {result}."))
    return sentences


def repair_overruns(differences: pd.DataFrame, cell: Cell) -> list[Overrun]:
    """The repair's losses that are over their budgets."""
    return overruns(_changes(differences, RERANKED, ORIGINAL), cell.budgets)


def repair_notes(findings: Findings, facts: RepairFacts) -> list[Sentence]:
    """Whether it did the opposite of its job, overspent, or was held back by its candidates."""
    repair = facts.fitted.repair
    sentences = []
    gini = _changes(findings.differences, RERANKED, ORIGINAL).loc["opportunity_gini"]
    if gini["change"] > NOTABLE_RISE:
        words = (
            "this repair makes the lists more biased, not less. The opportunity Gini is fairest at "
            f"0, and went from {number(gini['before'])} to {number(gini['after'])}."
        )
        sentences.append(Sentence(f"{RERANKED}:", words))
    sentences += [found.sentence for found in repair_overruns(findings.differences, repair.cell)]
    if not repair.model.add_candidates:
        sentences += _too_few_rare_items(findings, facts.reachable)
    if facts.left_out:
        counts = ", ".join(f"{count:,} {cause}" for cause, count in facts.left_out.items())
        words = (
            f"the candidates that the repair leaves out are left out of your lists too: {counts}."
        )
        sentences.append(Sentence("To compare like with like,", words))
    return sentences


def repair_descriptions(cell: Cell) -> dict[str, str]:
    """What each of a repair's systems is."""
    assert cell.reranker
    words = {ORIGINAL: "Your own lists, less any candidates that the repair leaves out."}
    source = "your"
    if cell.model.gives_chances:
        added = ", and some of ours," if getattr(cell.model, "add_candidates", False) else ""
        words[RESCORED] = (
            f"Your candidates{added} by their learnt chance of a hit, with no treatment of bias. "
            "Where customers buy again, they keep as many places for discoveries as the repair."
        )
        source = "the re-scored"
    treatment = PART_WORDS.get(cell.reranker.kind, f"lists re-ranked by {cell.reranker.kind}")
    words[RERANKED] = f"The repair: {source} {treatment}.{strength_words(cell.reranker)}"
    return words


def _too_few_rare_items(findings: Findings, reachable: pd.Series) -> list[Sentence]:
    """Where even all candidates together hit the rarest band less than the lists hit any band."""
    items = findings.item_results[findings.item_results["cell"] == RERANKED]
    mean_rate = items["hits"].sum() / max(items["test_users"].sum(), 1)
    bands = by_popularity(items.assign(hits=items["item_id"].map(reachable).fillna(0)))
    rarest = bands[bands["test_rows"] > 0].iloc[0]
    most = rarest["hits"] / rarest["test_rows"]
    if most >= mean_rate:
        return []
    words = (
        f"hold too few rare items. They have {percent(most)} of what users later chose from the "
        f"least popular band, where the lists' mean hit rate is {percent(mean_rate)}, so no repair "
        "of them can be fair to that band. Give more of them, or use --rescore --add-candidates."
    )
    return [Sentence("Your candidates", words)]


def _changes(differences: pd.DataFrame, cell: str, against: str) -> pd.DataFrame:
    is_wanted = (differences["cell"] == cell) & (differences["against"] == against)
    return differences[is_wanted].set_index("metric", drop=False)
