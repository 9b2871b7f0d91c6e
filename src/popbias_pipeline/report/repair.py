"""What the report of a repair says: what it is, what each step did, and whether its budget held."""

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.report import next_steps
from popbias_pipeline.report.answer import Opening, verdict
from popbias_pipeline.report.budgets import Overrun, overruns
from popbias_pipeline.report.burial import buried_bestsellers
from popbias_pipeline.report.decision import Case, of_treatment
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import (
    GINI_BY_CHANCE,
    PART_WORDS,
    budget_words,
    strength_words,
)
from popbias_pipeline.report.names import REPAIR, RESCORING, YOURS
from popbias_pipeline.report.sentences import Sentence, costs, discoveries, simpler_lists, trade
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.rerankers.auto import strength_of
from popbias_pipeline.workflows.repair import RepairFacts

NOTABLE_RISE = 0.01  # of the opportunity Gini


def repair_opening(findings: Findings, buried: pd.DataFrame, fitted: FittedRepair) -> Opening:
    """The repaired lists against the user's own. `buried` is `newly_buried`."""
    cell = fitted.repair.cell
    changes = findings.changes(REPAIR, YOURS)
    original_gini = (fitted.original or {}).get("opportunity_gini", np.nan)
    case = Case(
        name=REPAIR,
        other=YOURS,
        changes=changes,
        by_chance=findings.value(YOURS, GINI_BY_CHANCE),
        budgets=cell.budgets,
        outcomes=[overrun.outcome for overrun in repair_overruns(findings, cell)],
        buried_bestsellers=buried_bestsellers(buried, REPAIR),
        strength=strength_of(cell.reranker),
        steps=next_steps.of_repair(cell, fitted.trials, original_gini),
    )
    by_chance = findings.value(REPAIR, GINI_BY_CHANCE)
    sentences = [Sentence(REPAIR, verdict("", changes, by_chance)), *discoveries(changes)]
    untreated = RESCORING if cell.model.gives_chances else YOURS
    if case.strength != 0:
        sentences.append(trade(findings.changes(REPAIR, untreated), findings.k, untreated))
    ndcg = findings.value(REPAIR, "ndcg")
    sentences += simpler_lists(REPAIR, ndcg, findings.reference_ndcg)
    sentences += budget_outcome(changes, cell)
    return Opening(of_treatment(case), sentences, [])


def repair_details(findings: Findings, facts: RepairFacts) -> list[Sentence]:
    """The better model's part beside the treatment's, and what neither system may list."""
    sentences = []
    if facts.fitted.repair.model.gives_chances:
        treatment = findings.changes(REPAIR, RESCORING)
        gini = treatment.loc["opportunity_gini"]
        words = (
            f"gives {costs(findings.changes(RESCORING, YOURS))}, at a Gini of "
            f"{number(gini['before'])}. The treatment takes that to {number(gini['after'])}, with "
            f"{costs(treatment)}."
        )
        sentences.append(Sentence(RESCORING, words))
    if facts.left_out:
        counts = ", ".join(f"{count:,} {cause}" for cause, count in facts.left_out.items())
        words = (
            f"the candidates that the repair leaves out are left out of your lists too: {counts}."
        )
        sentences.append(Sentence("To compare like with like,", words))
    return sentences


def budget_outcome(changes: pd.DataFrame, cell: Cell) -> list[Sentence]:
    """Whether its budgets held, if it has any, from its changes against the original lists."""
    if not cell.budgets:
        return []
    outcomes = {overrun.outcome for overrun in overruns(changes, cell.budgets)}
    result = "It kept within that."
    if "broken" in outcomes:
        result = "That is clearly broken."
    elif outcomes:
        result = "It may have overspent: these rows are too few to tell."
    return [Sentence("Its budget", f"let it lose at most {budget_words(cell.budgets)}. {result}")]


def repair_overruns(findings: Findings, cell: Cell) -> list[Overrun]:
    """The repair's losses that are over their budgets."""
    return overruns(findings.changes(REPAIR, YOURS), cell.budgets)


def repair_notes(findings: Findings, facts: RepairFacts) -> list[Sentence]:
    """Whether it did the opposite of its job, overspent, or was held back by its candidates."""
    repair = facts.fitted.repair
    sentences = []
    gini = findings.changes(REPAIR, YOURS).loc["opportunity_gini"]
    if gini["change"] > NOTABLE_RISE:
        words = (
            "makes the lists more biased, not less. The opportunity Gini is fairest at "
            f"0, and went from {number(gini['before'])} to {number(gini['after'])}."
        )
        sentences.append(Sentence(REPAIR, words))
    sentences += [found.sentence for found in repair_overruns(findings, repair.cell)]
    if not repair.model.add_candidates:
        sentences += _too_few_rare_items(findings, facts.reachable)
    return sentences


def repair_descriptions(cell: Cell) -> dict[str, str]:
    """What each of a repair's systems is."""
    assert cell.reranker
    words = {YOURS: "Your own lists, less any candidates that the repair leaves out."}
    source = "your"
    if cell.model.gives_chances:
        added = ", and some of ours," if getattr(cell.model, "add_candidates", False) else ""
        words[RESCORING] = (
            f"Your candidates{added} by their learnt chance of a hit, with no treatment of bias. "
            "Where customers buy again, they keep as many places for discoveries as the repair."
        )
        source = "the re-scored"
    treatment = PART_WORDS.get(cell.reranker.kind, f"lists re-ranked by {cell.reranker.kind}")
    words[REPAIR] = f"{source.capitalize()} {treatment}.{strength_words(cell.reranker)}"
    return words


def _too_few_rare_items(findings: Findings, reachable: pd.Series) -> list[Sentence]:
    """Where even all candidates together hit the rarest band less than the lists hit any band."""
    items = findings.item_results[findings.item_results["cell"] == REPAIR]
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
