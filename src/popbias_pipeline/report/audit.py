"""What an audit of outside lists shows and writes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from popbias_pipeline.data.fold import values_of
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.io.columns.reading import as_tables, unused_table
from popbias_pipeline.recommender.repair import RERANKED
from popbias_pipeline.report.answer import answer, pitfalls
from popbias_pipeline.report.budgets import broken
from popbias_pipeline.report.burial import buried_words, newly_buried, newly_buried_words
from popbias_pipeline.report.console import console
from popbias_pipeline.report.export import as_csv, exports
from popbias_pipeline.report.findings import Findings, gather
from popbias_pipeline.report.frontier import repair_curve
from popbias_pipeline.report.glossary import BY_CHANCE, GINI_BY_CHANCE
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.page import page
from popbias_pipeline.report.pages import Pages
from popbias_pipeline.report.repair import (
    repair_descriptions,
    repair_notes,
    repair_opening,
    repair_overruns,
)
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import all_tables
from popbias_pipeline.report.wording import Wording
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.checks import faults, reorders, worded
from popbias_pipeline.workflows.repair import RepairFacts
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
    log, parts, dataset, readings, options = audited.prepared
    shared = audited.on_shared_users
    evaluation = options.evaluation
    wording = Wording.of(options.data, options.groups, options.split.task)
    titles = log.titles(dataset.catalog.table)
    reading, dropped = as_tables(readings)
    inputs = Inputs(reading, pd.concat([dropped, unused_table([("the split", parts.unused)])]))
    settings = changed_settings({name: getattr(options, name) for name in TOLD})
    findings = _findings(audited, is_repair=repair is not None)
    buried, burial = _buried(audited, titles, repair.excluded if repair else [])
    burial = Sentence(burial.subject, wording.say(burial.rest))
    newly = newly_buried(findings, titles, evaluation)

    cautions = _of_lists(audited, parts.test["user_id"].nunique(), evaluation.k)
    cautions += pitfalls(findings, shared)
    descriptions = {name: f"Your lists. {worded(own)}" for name, own in audited.checks.items()}
    treatments = {}
    charts = {}
    broken_budgets = []
    if repair:
        fitted, trials, original = repair.fitted
        opening = repair_opening(findings, newly, repair.fitted)
        cautions = repair_notes(findings, repair) + cautions
        descriptions = repair_descriptions(fitted.cell)
        treatments = {RERANKED: fitted.cell.label}
        broken_budgets = broken(repair_overruns(findings, fitted.cell))
        if trials is not None and original:
            charts["curve"] = repair_curve(trials, original)
    else:
        opening = answer(findings, newly, shared)
    cautions = wording.said(cautions) + inputs.cautions()
    pages = None
    if options.split.task != "user":
        systems = audited.systems.items()
        by_anchor = {name: own.recommendations for name, own in systems if own.anchors is not None}
        pages = Pages.of(findings, parts.requests, titles, by_anchor)
    test = parts.test if len(parts.test) else None
    report = page(
        findings,
        title="a repair" if repair else ", ".join(audited.systems),
        opening=opening,
        cautions=cautions,
        descriptions=descriptions,
        facts=inputs.facts(parts.train, test, wording.asker) | {"Settings": settings},
        titles=titles,
        wording=wording,
        settings=treatments,
        buried=(buried, " ".join(burial)),
        charts=charts,
        pages=pages,
    )

    tables = {name: table for name, table in all_tables(findings, titles).items() if len(table)}
    files = exports(tables) | {"buried.csv": as_csv(buried), REPORT: report}
    tables |= _tables(audited, findings) | inputs._asdict() | {"buried": buried}
    if pages:
        tables["unreached"] = pages.unreached
    notes = [words for name in findings.untreated for words in newly_buried_words(newly, name)]
    if repair:
        notes = wording.said(opening.sentences) + opening.notes
    notes += [burial] if len(buried) else []
    words = console(findings, [*notes, *cautions, opening.decision], shared, wording)
    is_measured = ~findings.summary["metric"].isin([BY_CHANCE, GINI_BY_CHANCE])
    return Audit(
        parts={"audit": {f"{name}.parquet": table for name, table in tables.items()} | files},
        words=f"At k = {evaluation.k}:\n{words}",
        figures=findings.summary.loc[is_measured, ["cell", "metric", "k", "value"]],
        settings={"settings": settings},
        broken_budgets=broken_budgets,
        differences=findings.differences,
        checks=tables["checks"],
        by_group=findings.group_results,
        buried=buried,
        report=report,
        audited=audited,
    )


def _findings(audited: Audited, is_repair: bool) -> Findings:
    first, *others = audited.systems
    against: dict[str, tuple[str, ...]] = dict.fromkeys(others, (first,))
    if is_repair and len(others) > 1:  # so that a better model cannot hide what the treatment costs
        against[others[-1]] = first, others[0]
    parts = audited.prepared.parts
    k = audited.prepared.options.evaluation.k
    return gather(audited.systems, against, audited.references, parts.train, parts.test, k)


def _buried(
    audited: Audited, titles: pd.DataFrame, excluded: list[str]
) -> tuple[pd.DataFrame, Sentence]:
    """The table of buried items, and its sentence. An item that is out of stock is not buried."""
    log, parts, dataset, _, options = audited.prepared
    per_item = [system.per_item for system in audited.systems.values()]
    buried = buried_items(per_item, dataset, parts.test, options.evaluation)
    buried = buried[~buried["item_id"].isin(excluded)].reset_index(drop=True)
    buried["title"] = buried[["item_id"]].merge(titles, how="left")["title"]
    sold = parts.test if len(parts.test) else parts.train
    period = "in the scored rows" if len(parts.test) else "in train"
    if len(parts.test) and (dates := log.readings[-1].dates):
        period += f" from {dates[0]} to {dates[1]}"
    values = values_of(sold, dataset.catalog.table)
    total = np.nan if values is None else np.nansum(values)
    return buried, buried_words(buried, list(audited.systems), options.evaluation, period, total)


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
