"""What an audit of outside lists shows and writes."""

from dataclasses import dataclass

import pandas as pd

from popbias_pipeline.data.items import titles_of
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.io.columns.reading import as_tables, unused_table
from popbias_pipeline.report.answer import GINI, answer, pitfalls
from popbias_pipeline.report.budgets import broken
from popbias_pipeline.report.burial import buried_words, newly_buried, newly_buried_words
from popbias_pipeline.report.console import console
from popbias_pipeline.report.export import as_csv, exports
from popbias_pipeline.report.findings import Findings, gather
from popbias_pipeline.report.frontier import repair_curve
from popbias_pipeline.report.glossary import BY_CHANCE, GINI_BY_CHANCE
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.page import Wording, page
from popbias_pipeline.report.repair import (
    repair_costs,
    repair_descriptions,
    repair_notes,
    repair_overruns,
    repair_verdict,
)
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import all_tables
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.checks import faults, reorders, worded
from popbias_pipeline.workflows.repair import RERANKED, RepairFacts
from popbias_pipeline.workflows.stock import buried_items

TOLD = "data", "split", "groups", "evaluation", "lists"  # the settings that a report shows


@dataclass(repr=False, kw_only=True)
class Audit(Result):
    """`metrics` has `cell`, `metric`, `k` and `value`; `checks` counts faults in the lists."""

    differences: pd.DataFrame
    checks: pd.DataFrame
    by_group: pd.DataFrame
    buried: pd.DataFrame
    report: str
    audited: Audited  # all that was measured, for a gate

    @property
    def metrics(self) -> pd.DataFrame:
        """Every system's figures, and those of the references."""
        return self.figures


def report_audit(audited: Audited, repair: RepairFacts | None = None) -> Audit:
    """Every system after the first is compared with the first. The last may be its `repair`."""
    _, parts, dataset, readings, options = audited.prepared
    systems = audited.systems
    shared = audited.on_shared_users
    test = parts.test
    evaluation = options.evaluation
    k = evaluation.k
    titles = titles_of(dataset.catalog.table)
    settings = changed_settings({name: getattr(options, name) for name in TOLD})
    buried = buried_items([one.per_item for one in systems.values()], dataset, test, evaluation)
    if repair:  # an item that is out of stock is not buried
        buried = buried[~buried["item_id"].isin(repair.excluded)].reset_index(drop=True)
    reading, dropped = as_tables(readings)
    inputs = Inputs(reading, pd.concat([dropped, unused_table([("the split", parts.unused)])]))
    first, *others = systems
    against: dict[str, tuple[str, ...]] = dict.fromkeys(others, (first,))
    if repair and len(others) > 1:  # so that a better model cannot hide what the treatment costs
        against[others[-1]] = first, others[0]
    findings = gather(systems, against, audited.references, parts.train, test, k)

    newly = newly_buried(findings, titles, evaluation)
    sentences = answer(findings, newly, shared)
    notes = [sentence for name in others for sentence in newly_buried_words(newly, name)]
    cautions = _of_lists(audited, test["user_id"].nunique(), k) + pitfalls(findings, shared)
    cautions += inputs.cautions()
    descriptions = {name: f"Your lists, with {worded(audited.checks[name])}." for name in systems}
    charts = {}
    broken_budgets = []
    if repair:
        fitted, trials, original = repair.fitted
        cell = fitted.cell
        notes = repair_costs(findings.differences, cell)
        notes += newly_buried_words(newly, RERANKED, "It")
        verdict = repair_verdict(findings.differences, findings.value(RERANKED, GINI_BY_CHANCE))
        sentences = [*verdict, *notes, Sentence("", GINI)]
        cautions = repair_notes(findings, repair) + cautions
        descriptions = repair_descriptions(cell)
        broken_budgets = broken(repair_overruns(findings.differences, cell))
        if trials is not None and original:
            charts["curve"] = repair_curve(trials, original)
    scored = "the scored rows" if len(test) else "train"
    burial = buried_words(buried, list(systems), evaluation, scored)
    report = page(
        findings,
        title="a repair" if repair else ", ".join(systems),
        sentences=sentences,
        cautions=cautions,
        descriptions=descriptions,
        facts=inputs.facts(parts.train, test if len(test) else None) | {"Settings": settings},
        titles=titles,
        wording=Wording.of(options.data, options.groups),
        buried=(buried, " ".join(burial)),
        charts=charts,
    )

    tables = {name: table for name, table in all_tables(findings, titles).items() if len(table)}
    files = exports(tables) | {"buried.csv": as_csv(buried), REPORT: report}
    tables |= _tables(audited, findings) | inputs._asdict() | {"buried": buried}
    groups = findings.group_results
    notes += [burial, *cautions] if len(buried) else cautions
    words = console(findings, notes, shared)
    is_measured = ~findings.summary["metric"].isin([BY_CHANCE, GINI_BY_CHANCE])
    metrics = findings.summary.loc[is_measured, ["cell", "metric", "k", "value"]]
    return Audit(
        parts={"audit": {f"{name}.parquet": table for name, table in tables.items()} | files},
        words=f"At k = {k}:\n{words}",
        figures=metrics,
        settings={"settings": settings},
        broken_budgets=broken_budgets,
        differences=findings.differences,
        checks=tables["checks"],
        by_group=groups,
        buried=buried,
        report=report,
        audited=audited,
    )


def _tables(audited: Audited, findings: Findings) -> dict[str, pd.DataFrame]:
    """Where there are several systems, each has its own tables in a folder."""
    checks = pd.DataFrame(audited.checks).T.reset_index(names="cell")
    tables = {"summary": findings.summary, "differences": findings.differences, "checks": checks}
    if audited.on_shared_users is not None:
        tables["differences_on_shared_users"] = audited.on_shared_users
    for name, system in audited.systems.items():
        folder = f"{name}/" if len(audited.systems) > 1 else ""
        tables[f"{folder}metrics"] = system.metrics[0]
        tables[f"{folder}per_user"] = system.per_user
        tables[f"{folder}per_item"] = system.per_item
        tables[f"{folder}by_popularity"] = by_popularity(system.per_item)
        tables[f"{folder}draws"] = system.draws[0]
        if len(system.by_group):
            tables[f"{folder}by_group"] = system.by_group
    return tables


def _of_lists(audited: Audited, test_users: int, k: int) -> list[Sentence]:
    sentences = []
    if audited.apart:
        words = (
            "have few or no users in common, so each is scored on its own users. A difference may "
            "come from who those are, and IEO and coverage also move with their number."
        )
        sentences.append(Sentence("These systems", words))
    for name, counts in audited.checks.items():
        if found := faults(counts, audited.rows[name], test_users, k):
            sentences.append(Sentence(name, f"has {', and '.join(found)}."))
        if "slots" in counts:
            sentences.append(Sentence(f"{name}:", f"{reorders(counts)}."))
    return sentences
