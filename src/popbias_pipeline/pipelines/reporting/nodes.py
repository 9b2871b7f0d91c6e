"""Nodes that gather all cells' results, and show them."""

from collections import defaultdict
from typing import Any

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.cut import Cut, SplitSettings
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.evaluation.comparison import System
from popbias_pipeline.evaluation.curves import Curve, at_equal_accuracy
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.report import charts, glossary
from popbias_pipeline.report.answer import Opening, answer, confounded, pitfalls
from popbias_pipeline.report.budgets import overruns_of_cells
from popbias_pipeline.report.burial import meaning, newly_buried, newly_buried_words
from popbias_pipeline.report.curves import Curves, typical_systems
from popbias_pipeline.report.export import exports
from popbias_pipeline.report.findings import Findings, gather
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.page import page
from popbias_pipeline.report.pages import Pages
from popbias_pipeline.report.plots import all_charts
from popbias_pipeline.report.products import Products
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import all_tables
from popbias_pipeline.report.wording import Wording

EVERY_SEED = ("metrics", "draws", "pair_accuracy")


def compare_cells(
    references: pd.DataFrame,
    train: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    cells: dict[str, Cell],
    **results: pd.DataFrame,
) -> dict[str, pd.DataFrame]:
    """`results` has keys `cell.seed.artifact`, in the order of the seeds."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, table in results.items():
        cell, _, artifact = key.split(".")
        if artifact in EVERY_SEED:
            found[cell].setdefault(artifact, []).append(table)
        else:
            found[cell][artifact] = table
    # The cell that a shop would ship leads, with the one that tells its cost.
    leading = [*cells["recommended"].against, "recommended"] if "recommended" in found else []
    order = sorted(found, key=lambda cell: cell not in leading)
    systems = {cell: System(**found[cell]) for cell in order}
    against = {name: cells[name].against for name in systems}
    return gather(systems, against, references, train, test, evaluation.k)._asdict()


def trace_curves(
    cells: dict[str, Cell], **draws: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The tables of `Curves`. `draws` has keys `cell.seed`, in the order of the seeds."""
    by_system = defaultdict(list)
    rows = []
    for key, table in draws.items():
        name, seed = key.split(".")
        by_system[name].append(table)
        if point := cells[name].point:
            rows.append(point.model_dump() | {"seed": int(seed)} | table.iloc[0].to_dict())
    points = defaultdict(list)
    against = {}
    for name, own in by_system.items():
        point = cells[name].point
        if point and (other := "".join(cells[name].against[:1])) in by_system:
            points[point.cell].append(own)
            against[point.cell] = other
    curves = {name: Curve(own, by_system[against[name]]) for name, own in points.items()}
    table = pd.DataFrame(rows)
    if not pd.api.types.is_numeric_dtype(table["value"]):
        table["value"] = table["value"].astype("str")
    return table, *at_equal_accuracy(curves, against)


def export_curves(
    reading: pd.DataFrame, data: DataSettings, cells: dict[str, Cell], **tables: pd.DataFrame
) -> tuple[bytes, str]:
    """The figure as a PDF and the table as LaTeX, from the findings and the curves."""
    findings, curves = _parted(tables)
    assert curves
    latex = curves.latex(run_title(reading, data), findings.k)
    return charts.pdf(curves.chart(findings, cells)), latex


def _parted(tables: dict[str, Any]) -> tuple[Findings, Curves | None]:
    findings = Findings(*(tables[name] for name in Findings._fields))
    return findings, Curves(*(tables[n] for n in Curves._fields)) if "curves" in tables else None


def make_tables(titles: pd.DataFrame, **findings: pd.DataFrame) -> dict[str, Any]:
    """The paper's tables, as data and as CSV and LaTeX."""
    tables = all_tables(Findings(**findings), titles)
    return tables | exports(tables)


def find_buried(
    titles: pd.DataFrame,
    evaluation: EvaluationSettings,
    cells: dict[str, Cell],
    **tables: pd.DataFrame,
) -> pd.DataFrame:
    """The items that each treated cell newly buries."""
    findings = Findings(**tables)
    pairs = findings.untreated.items()
    retrained = [name for name, other in pairs if cells[name].trained != cells[other].trained]
    return newly_buried(findings, titles, evaluation, retrained)


def draw_plots(cells: dict[str, Cell], **tables: pd.DataFrame) -> dict[str, bytes]:
    """The report's charts, as pictures, from the findings and any curves."""
    findings, curves = _parted(tables)
    drawn = all_charts(typical_systems(findings, cells))
    if curves:
        drawn["trade_off"] = curves.chart(findings, cells)
    return {name: charts.png(chart) for name, chart in drawn.items()}


def run_title(reading: pd.DataFrame, data: DataSettings) -> str:
    """The log's name or, where a dataset of the user's loaded it, that dataset's."""
    if not reading["read_as"][0].startswith("DataFrame"):
        return data.label
    return "audit_train" if reading["file"][0] == "audit_train" else "raw_log"


def write_report(
    train: pd.DataFrame,
    test: pd.DataFrame,
    cut: pd.DataFrame,
    requests: pd.DataFrame,
    dropped: pd.DataFrame,
    left_out: pd.DataFrame,
    reading: pd.DataFrame,
    titles: pd.DataFrame,
    buried: pd.DataFrame,
    data: DataSettings,
    split: SplitSettings,
    evaluation: EvaluationSettings,
    groups: GroupSettings,
    cells: dict[str, Cell],
    run: dict[str, str],
    **parts: Any,
) -> str:
    """`parts` are the findings, any curves, and `chosen.CELL` for cells that fit themselves."""
    of_all, curves = _parted(parts)
    findings = typical_systems(of_all, cells)
    n_items = train["item_id"].nunique()
    latest = f"the latest {split.test_share:.0%} of " + (
        "all interactions" if split.within_train.by == "global" else "each user's interactions"
    )
    latest = f"each user's last {split.last}" if split.last else latest
    latest = (
        f"{split.per_item} random rows of each item that has enough" if split.balanced else latest
    )
    held_out = f"the rows of {data.test.name}" if data.test else latest
    held_out = f"the rows from {split.at} on" if split.at else held_out
    held_out = "the rows of audit_test" if "audit_test" in set(reading["file"]) else held_out
    if split.score_on == "validation":
        held_out = f"{latest}, with the test split set aside first"
        held_out = f"the rows of {data.validation.name}" if data.validation else held_out
    inputs = Inputs(reading, pd.concat([dropped, left_out]))
    wording = Wording.of(data, groups, split.task, split.score_on)
    facts = inputs.facts(train, test, wording.asker) | {"Held out": held_out}
    if data.order == "row" or not Cut.of_table(cut).ordered:
        facts["Order"] = ("the file's rows" if data.order == "row" else "random") + ", not time"
    if evaluation.keeps_dislikes:
        facts["Ranked"] = "only the items that each user rated in the held-out rows"
    about = dict(run)
    facts |= {name: about.pop(name) for name in list(about) if "SHA" in name}
    facts["Settings"] = changed_settings(
        {"data": data, "split": split, "groups": groups, "evaluation": evaluation}
    )
    chosen = {name: parts.get(f"chosen.{name}") for name in findings.cells}
    descriptions = {
        name: glossary.describe(cells[name], chosen[name], n_items, split.balanced)
        for name in chosen
    }
    fitted = {name: (chosen[name] or cells[name]).for_catalog(n_items) for name in chosen}
    for name in fitted:
        if cells[name].search:
            fitted[name] = fitted[name].model_copy(update={"tuned_on": "this log"})
    overruns = overruns_of_cells(findings.differences, cells, chosen)
    opening = answer(findings, buried, None, fitted, overruns)
    if curves:
        opening = Opening(Sentence("Compared at equal accuracy.", ""), curves.sentences(), [])
    cautions = [found.sentence for found in overruns] + pitfalls(findings, opening)
    return page(
        findings,
        title=run_title(reading, data),
        opening=opening,
        curves=curves,
        charts={"trade_off": curves.chart(of_all, cells)} if curves else {},
        cautions=wording.said(cautions + confounded(findings, fitted)) + inputs.cautions(len(test)),
        descriptions=descriptions,
        facts=facts,
        titles=titles,
        wording=wording,
        pages=None if split.task == "user" else Pages.of(findings, requests, titles, {}, test),
        products=Products.of(findings, titles, evaluation, buried, []),
        burial=[meaning(evaluation), *newly_buried_words(buried, findings.lead)],
        settings={name: glossary.all_settings(cell) for name, cell in fitted.items()},
        about=about,
    )
