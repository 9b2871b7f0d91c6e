"""What an audit of outside lists shows and writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.split import Split
from popbias_pipeline.io.folders import Files, publish
from popbias_pipeline.io.reading import Reading, as_tables, unused_table
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.console import console
from popbias_pipeline.report.export import exports
from popbias_pipeline.report.findings import gather
from popbias_pipeline.report.glossary import BY_CHANCE
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import page
from popbias_pipeline.report.sentences import Sentence, over_budget
from popbias_pipeline.report.tables import all_tables, number
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.checks import faults, reorders, worded


@dataclass(repr=False)
class Audit:
    """`metrics` has `cell`, `metric`, `k` and `value`; `checks` counts list_checks in the lists."""

    metrics: pd.DataFrame
    differences: pd.DataFrame
    checks: pd.DataFrame
    by_group: pd.DataFrame
    report: str
    audited: Audited  # all that was measured, for a gate
    _tables: dict[str, pd.DataFrame]
    _files: dict[str, str]
    _words: str

    def __str__(self) -> str:
        return self._words

    def files(self) -> Files:
        """What `save` writes, by name."""
        tables = {f"{name}.parquet": table for name, table in self._tables.items()}
        return {**tables, **self._files}

    def save(self, folder: Path | str, spare: Iterable[Path] = ()) -> None:
        """Whatever an earlier audit wrote there is replaced or removed, but for `spare`."""
        publish(Path(folder), {"audit": self.files()}, spare)


def report_audit(
    audited: Audited,
    parts: Split,
    readings: list[Reading],
    *,
    titles: pd.DataFrame,
    k: int,
    settings: str,
    repair: Repair | None,
    fitted: FittedRepair | None,
) -> Audit:
    """Every system after the first is compared with the first."""
    systems, counts, references, shared, _ = audited
    train = parts.train
    test = parts.test
    reading, dropped = as_tables(readings)
    inputs = Inputs(reading, pd.concat([dropped, unused_table([("the split", parts.unused)])]))
    first, *others = systems
    against: dict[str, tuple[str, ...]] = dict.fromkeys(others, (first,))
    if repair and len(others) > 1:  # so that a better model cannot hide what the treatment costs
        against[others[-1]] = first, others[0]
    findings = gather(systems, against, references, test, k)
    cautions = _of_lists(audited, test["user_id"].nunique(), k) + inputs.cautions()
    if repair:
        cautions = _of_repair(findings.differences, others[-1], repair.cell) + cautions
    report = page(
        findings,
        title=", ".join(systems),
        descriptions={name: f"Lists as given, with {worded(counts[name])}." for name in systems},
        facts=inputs.facts(train, test if len(test) else None) | {"Settings": settings},
        cautions=cautions,
        on_shared_users=shared,
        titles=titles,
    )
    checks = pd.DataFrame(counts).T.reset_index(names="cell")
    tables = {name: table for name, table in all_tables(findings, titles).items() if len(table)}
    files = exports(tables) | {"report.html": report}
    tables |= {"summary": findings.summary, "differences": findings.differences, "checks": checks}
    tables |= inputs._asdict() | ({} if shared is None else {"differences_on_shared_users": shared})
    for name, system in systems.items():
        own = {
            "metrics": system.metrics[0],
            "per_user": system.per_user,
            "per_item": system.per_item,
            "draws": system.draws[0],
        }
        own |= {"by_group": system.by_group} if len(system.by_group) else {}
        folder = f"{name}/" if others else ""
        tables |= {folder + kind: table for kind, table in own.items()}
    groups = findings.group_results
    words = console(findings.summary, findings.differences, k, cautions, groups, shared)
    metrics = findings.summary.query(f"metric != '{BY_CHANCE}'")[["cell", "metric", "k", "value"]]
    return Audit(
        metrics,
        findings.differences,
        checks,
        groups,
        report,
        audited,
        tables,
        files,
        f"At k = {k}:\n{words}",
    )


def _of_lists(audited: Audited, test_users: int, k: int) -> list[Sentence]:
    sentences = []
    if audited.apart:
        words = (
            "have few or no users in common, so each is scored on its own users. A difference may "
            "come from who those are, and IEO and coverage also move with their number."
        )
        sentences.append(Sentence("These systems", words))
    for name, counts in audited.checks.items():
        rows = len(audited.systems[name].recommendations)
        if found := faults(counts, rows, test_users, k):
            sentences.append(Sentence(name, f"has {', and '.join(found)}."))
        if "slots" in counts:
            sentences.append(Sentence(f"{name}:", f"{reorders(counts)}."))
    return sentences


def _of_repair(differences: pd.DataFrame, name: str, cell: Cell) -> list[Sentence]:
    """Whether the repair overspent, or did the opposite of its job."""
    changes = differences[differences["cell"] == name].drop_duplicates("metric")
    sentences = []
    for row in changes.itertuples():
        sentences += over_budget(row, cell.budgets.get(row.metric), f"--max-{row.metric}-loss")
    gap = changes.set_index("metric").loc["opportunity_gap"]
    if abs(gap["after"]) > abs(gap["before"]) + 0.01:
        words = (
            "this repair makes the lists more biased, not less. The opportunity gap is fairest at "
            f"0, and went from {number(gap['before'])} to {number(gap['after'])}."
        )
        sentences.insert(0, Sentence(f"{name}:", words))
    return sentences
