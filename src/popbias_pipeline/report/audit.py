"""What an audit of outside lists shows and writes."""

from dataclasses import dataclass

import pandas as pd

from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.io.columns.reading import as_tables, unused_table
from popbias_pipeline.report.audit_view import AuditView
from popbias_pipeline.report.budgets import broken
from popbias_pipeline.report.charts import Chart, png
from popbias_pipeline.report.export import as_csv
from popbias_pipeline.report.findings import Findings, gather
from popbias_pipeline.report.glossary import BY_CHANCE, GINI_BY_CHANCE
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.names import NAMES, as_shown
from popbias_pipeline.report.notebook import in_a_notebook
from popbias_pipeline.report.plots import bands, exposure
from popbias_pipeline.report.repair import repair_overruns
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.workflows.audit import Audited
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
    main_plot: Chart

    def _repr_html_(self) -> str:
        return in_a_notebook(self.report, png(self.main_plot))

    @property
    def metrics(self) -> pd.DataFrame:
        """Every system's figures, and those of the references."""
        return self.figures


def report_audit(audited: Audited, repair: RepairFacts | None = None) -> Audit:
    """Every system after the first is compared with the first. The last may be its `repair`."""
    log, parts, dataset, readings, options = audited.prepared
    titles = log.titles(dataset.catalog.table)
    reading, dropped = as_tables(readings)
    inputs = Inputs(reading, pd.concat([dropped, unused_table([("the split", parts.unused)])]))
    settings = changed_settings({name: getattr(options, name) for name in TOLD})
    findings = _findings(audited, is_repair=repair is not None)
    buried = _buried(audited, titles, repair)
    shown = Findings(*map(as_shown, findings)) if repair else findings
    view = AuditView(audited, repair, shown, titles, inputs, buried)
    report = view.page(settings)

    tables = _tables(audited, findings) | inputs._asdict() | {"buried": buried}
    files = {"buried.csv": as_csv(buried), REPORT: report}
    if pages := view.pages:
        tables["unreached"] = pages.unreached
        if repair:
            tables["unreached"] = pages.unreached.replace(
                {"cell": {v: k for k, v in NAMES.items()}}
            )
        files["unreached.csv"] = as_csv(pages.unreached)
    is_measured = ~findings.summary["metric"].isin([BY_CHANCE, GINI_BY_CHANCE])
    overruns = repair_overruns(shown, repair.fitted.repair.cell) if repair else []
    return Audit(
        parts={"audit": {f"{name}.parquet": table for name, table in tables.items()} | files},
        words=f"At k = {findings.k}:\n{view.in_words()}",
        figures=findings.summary.loc[is_measured, ["cell", "metric", "k", "value"]],
        settings={"settings": settings},
        broken_budgets=broken(overruns),
        differences=findings.differences,
        checks=tables["checks"],
        by_group=findings.group_results,
        buried=buried,
        report=report,
        audited=audited,
        main_plot=bands(shown) if findings.is_scored else exposure(shown),
    )


def _findings(audited: Audited, is_repair: bool) -> Findings:
    first, *others = audited.systems
    against: dict[str, tuple[str, ...]] = dict.fromkeys(others, (first,))
    if is_repair and len(others) > 1:  # so that a better model cannot hide what the treatment costs
        against[others[-1]] = first, others[0]
    parts = audited.prepared.parts
    k = audited.prepared.options.evaluation.k
    return gather(audited.systems, against, audited.references, parts.train, parts.test, k)


def _buried(audited: Audited, titles: pd.DataFrame, repair: RepairFacts | None) -> pd.DataFrame:
    """The table of buried items. An item that is out of stock is not buried."""
    prepared = audited.prepared
    per_item = [system.per_item for system in audited.systems.values()]
    later = prepared.all_later_rows
    buried = buried_items(
        per_item, prepared.dataset, later, prepared.options.evaluation, repair is None
    )
    buried = buried[~buried["item_id"].isin(repair.excluded if repair else [])].reset_index(
        drop=True
    )
    return buried.assign(title=buried[["item_id"]].merge(titles, how="left")["title"])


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
