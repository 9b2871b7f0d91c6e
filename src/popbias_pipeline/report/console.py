"""What the terminal shows at the end: each system's figures, and what each treatment did."""

from collections.abc import Sequence

import pandas as pd

from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import GINI_BY_CHANCE, label
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.names import upper_first
from popbias_pipeline.report.sentences import Sentence, comparison_of, discoveries, gain_and_cost
from popbias_pipeline.report.tables import number, worded
from popbias_pipeline.report.wording import Wording

FAIRNESS = "opportunity_gini", "opportunity_gap"
PRINTED = (
    *(FAIRNESS[0], GINI_BY_CHANCE, FAIRNESS[1], "ndcg", "ieo", "coverage", "arp"),
    *("revenue", "profit"),
)
CHANGES = (*FAIRNESS, "ndcg", "ieo", "coverage", "tail_discoveries", "revenue", "profit")
NO_LIFT = "is later spending on the listed items, for each {}. It is not a causal lift."
CURVE = "Hit rate over the mean, by tenth of demand from the rarest items to the bestsellers:"


def console(
    findings: Findings,
    notes: Sequence[Sentence],
    on_shared_users: pd.DataFrame | None,
    wording: Wording,
) -> str:
    """The table of systems, each one's change against its first comparison, and the notes."""
    summary = findings.summary
    lines = [worded(summary[summary["k"] == findings.k], PRINTED, changes=False).to_string()]
    if findings.is_scored:
        lines += ["", CURVE, _curves(findings, discoveries_only=False)]
    if findings.has_discoveries:
        lines += ["The same, for discoveries alone:", _curves(findings, discoveries_only=True)]
    for cell, other in findings.untreated.items():
        lead, changes = comparison_of(cell, findings.changes(cell, other), on_shared_users)
        subject = f"{wording.say(lead)}, {cell}" if lead else upper_first(cell)
        lines += ["", f"{subject} {gain_and_cost(changes)}"]
        lines += [_interval(changes.loc[metric]) for metric in CHANGES if metric in changes.index]
        lines += [f"  {sentence}" for sentence in discoveries(changes) if sentence not in notes]
    groups = findings.group_results
    more = [*(Groups(groups).sentences() if len(groups) else ()), *notes]
    if (summary["metric"] == "revenue").any():
        more.insert(0, Sentence("Revenue", NO_LIFT.format(wording.asker)))
    if more:
        lines += ["", *map(str, more)]
    return "\n".join(lines)


def _curves(findings: Findings, discoveries_only: bool) -> str:
    rates = {cell: findings.relative_hit_rates(cell, discoveries_only) for cell in findings.cells}
    return pd.DataFrame(rates).T.to_string(header=False, float_format="%.2f", na_rep="n/a")


def _interval(row: pd.Series) -> str:
    span = f"{number(row['low'], '+')} to {number(row['high'], '+')}"
    over = ", over users and seeds" if row["seeds"] > 1 else ""
    return f"  {label(row.name):<17}{number(row['change'], '+'):>8}  (95% interval {span}{over})"
