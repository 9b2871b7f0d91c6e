"""What an audit of outside lists shows and writes."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from popbias_pipeline.core.storage import write_table, write_text
from popbias_pipeline.data.reading import Reading, as_tables, unused_table
from popbias_pipeline.data.split import Split
from popbias_pipeline.report.console import console
from popbias_pipeline.report.export import exports
from popbias_pipeline.report.findings import gather
from popbias_pipeline.report.glossary import BY_CHANCE
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import page
from popbias_pipeline.report.plots import draw_all
from popbias_pipeline.report.tables import all_tables
from popbias_pipeline.studies.audit import Audited, worded


@dataclass(repr=False)
class Audit:
    """`metrics` has `cell`, `metric`, `k` and `value`; `checks` counts oddities in the lists."""

    metrics: pd.DataFrame
    differences: pd.DataFrame
    checks: pd.DataFrame
    report: str
    _tables: dict[str, pd.DataFrame]
    _files: dict[str, str]

    def __str__(self) -> str:
        k = self._tables["table1"]["k"].iloc[0]
        cautions = Inputs(self._tables["reading"], self._tables["dropped"]).cautions()
        return f"At k = {k}:\n{console(self._tables['summary'], self.differences, k, cautions)}"

    def save(self, folder: Path | str) -> None:
        for name, table in self._tables.items():
            write_table(Path(folder, f"{name}.parquet"), table)
        for name, content in self._files.items():
            write_text(Path(folder, name), content)


def report_audit(
    audited: Audited, parts: Split, readings: list[Reading], titles: pd.DataFrame, k: int
) -> Audit:
    """Every system after the first is compared with the first."""
    (systems, counts, references), train, test = audited, parts.train, parts.test
    reading, dropped = as_tables(readings)
    inputs = Inputs(reading, pd.concat([dropped, unused_table([("the split", parts.unused)])]))
    first, *others = systems
    findings = gather(systems, dict.fromkeys(others, (first,)), references, test, k)
    report = page(
        findings,
        draw_all(findings),
        title=", ".join(systems),
        descriptions={name: f"Lists as given, with {worded(counts[name])}." for name in systems},
        facts=inputs.facts(train, test),
        cautions=inputs.cautions(),
        titles=titles,
    )
    checks = pd.DataFrame(counts).T.reset_index(names="cell")
    tables = {name: table for name, table in all_tables(findings, titles).items() if len(table)}
    files = exports(tables) | {"report.html": report}
    tables |= {"summary": findings.summary, "differences": findings.differences, "checks": checks}
    tables |= inputs._asdict()
    for name, system in systems.items():
        own = {
            "metrics": system.metrics[0],
            "per_user": system.per_user,
            "per_item": system.per_item,
        }
        tables |= {f"{name}/" * bool(others) + kind: table for kind, table in own.items()}
    metrics = findings.summary.query(f"metric != '{BY_CHANCE}'")[["cell", "metric", "k", "value"]]
    return Audit(metrics, findings.differences, checks, report, tables, files)
