"""What the report of a repair says: what it is, what each step did, and whether its budget held."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.report.answer import GAP, cost, fairness, verdict
from popbias_pipeline.report.glossary import PART_WORDS, budget_words
from popbias_pipeline.report.sentences import Sentence, over_budget
from popbias_pipeline.report.tables import number

ORIGINAL, RESCORED, RERANKED = "original", "rescored", "reranked"


def repair_answer(differences: pd.DataFrame, cell: Cell) -> list[Sentence]:
    """The repaired lists against the user's own, and against the budget."""
    words = verdict("", _changes(differences, RERANKED, ORIGINAL))
    sentences = [Sentence("The repair", words.replace(ORIGINAL, "your lists", 1))]
    if cell.budgets:
        outcome = "was overspent" if _overspent(differences, cell) else "held"
        sentences.append(Sentence("", f"Its budget, a loss of {budget_words(cell)}, {outcome}."))
    return [*sentences, Sentence("", GAP)]


def repair_notes(differences: pd.DataFrame, cell: Cell) -> list[Sentence]:
    """Whether it did the opposite of its job or overspent, and what re-scoring alone did."""
    sentences = _overspent(differences, cell)
    gap = _changes(differences, RERANKED, ORIGINAL).loc["opportunity_gap"]
    if abs(gap["after"]) > abs(gap["before"]) + 0.01:
        words = (
            "this repair makes the lists more biased, not less. The opportunity gap is fairest at "
            f"0, and went from {number(gap['before'])} to {number(gap['after'])}."
        )
        sentences.insert(0, Sentence(f"{RERANKED}:", words))
    if cell.model.gives_chances:
        first = _changes(differences, RESCORED, ORIGINAL)
        second = _changes(differences, RERANKED, RESCORED)
        words = (
            f"gives {cost(first.loc['ndcg'])} and a gap of "
            f"{number(first.loc['opportunity_gap', 'after'])}. The treatment is {fairness(second)} "
            f"that, with {cost(second.loc['ndcg'])}: this is what fairness costs."
        )
        sentences.append(Sentence("Re-scoring alone", words))
    return sentences


def repair_descriptions(cell: Cell) -> dict[str, str]:
    """What each of a repair's systems is."""
    assert cell.reranker
    words = {ORIGINAL: "Your own lists."}
    source = "your"
    if cell.model.gives_chances:
        added = ", and some of ours," if getattr(cell.model, "add_candidates", False) else ""
        words[RESCORED] = f"Your candidates{added} in the order of their learnt chance of a hit."
        source = "the re-scored"
    treatment = PART_WORDS.get(cell.reranker.kind, f"lists re-ranked by {cell.reranker.kind}")
    words[RERANKED] = f"The repair: {source} {treatment}. Its settings are {cell.reranker.label}."
    return words


def _changes(differences: pd.DataFrame, cell: str, against: str) -> pd.DataFrame:
    is_wanted = (differences["cell"] == cell) & (differences["against"] == against)
    return differences[is_wanted].set_index("metric", drop=False)


def _overspent(differences: pd.DataFrame, cell: Cell) -> list[Sentence]:
    return [
        sentence
        for row in _changes(differences, RERANKED, ORIGINAL).itertuples()
        for sentence in over_budget(row, cell.budgets.get(row.metric), f"--max-{row.metric}-loss")
    ]
