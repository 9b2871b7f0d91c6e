"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.evaluation.metrics import ALL_METRICS
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.report import glossary, tables
from popbias_pipeline.report.charts import Chart, for_plotly, packed_plotly
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.plots import all_charts
from popbias_pipeline.report.sentences import Sentence, profile

COMPARED = (
    *("opportunity_gini", "opportunity_gap", "ndcg", "revenue", "discovery_hit_rate"),
    *("ieo", "coverage", "novelty", "mid/head"),
)


class Wording(NamedTuple):
    """What a page takes from the settings to explain itself."""

    split: str
    cuts: tuple[float, float]  # the shares of training rows at which the head and the mid end
    group: str  # the name of the column of suppliers or categories

    @classmethod
    def of(cls, data: DataSettings, groups: GroupSettings, split: str = "test") -> "Wording":
        """From the settings of a run or an audit."""
        column = data.of_file("item_file").columns.group
        return cls(split, (groups.head, groups.mid), column if isinstance(column, str) else "group")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popbias_pipeline", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(number=tables.number, percent=tables.percent, label=glossary.label)
    environment.filters.update(for_plotly=for_plotly, breakable=_breakable, doubt=tables.doubt)
    return environment


def render(template: str, about: Mapping[str, str] | None = None, **values: Any) -> str:
    """Fill in one of this package's templates. Every value is escaped."""
    made = {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Release": version("popbias-pipeline"),
    }
    return (
        _templates()
        .get_template(template)
        .render(
            **values, terms=glossary.TERMS, about={**(about or {}), **made}, plotly=packed_plotly()
        )
    )


def _breakable(name: Any) -> Markup:
    """A long name may wrap after an underscore."""
    return Markup("_<wbr>").join(str(name).split("_"))


def page(
    findings: Findings,
    *,
    title: str,
    sentences: Sequence[Sentence],
    cautions: Sequence[Sentence],
    descriptions: Mapping[str, str],
    facts: Mapping[str, str],
    titles: pd.DataFrame,
    wording: Wording,
    settings: Mapping[str, str] | None = None,
    about: Mapping[str, str] | None = None,
    buried: tuple[pd.DataFrame, str] | None = None,
    charts: Mapping[str, Chart] | None = None,
) -> str:
    """The report of a run or an audit. It opens with `sentences`."""
    differences = findings.differences
    items = findings.item_results
    lists = findings.sample_lists.merge(titles, how="left", on="item_id")
    lists = lists.merge(items[["cell", "item_id", "group"]], how="left")
    worded = {
        name: tables.worded(tables.metric_table(findings, metrics), metrics)
        for name, metrics in (tables.TABLES | tables.MORE_TABLES).items()
    }
    at_k = findings.summary[findings.summary["k"] == findings.k]
    measured = [name for name in ALL_METRICS if name in at_k["metric"].to_numpy()]
    groups = findings.group_results
    references = {name: glossary.REFERENCE_WORDS[name] for name in findings.references}
    return render(
        "page.html",
        about=about,
        title=title,
        sentences=sentences,
        cautions=cautions,
        facts=facts,
        scored=findings.is_scored,
        split=wording.split,
        cuts=wording.cuts,
        k=findings.k,
        seeds=int(findings.summary["seeds"].max()),
        cells=findings.cells,
        descriptions={**descriptions, **references},
        profiles={cell: profile(findings, cell) for cell in findings.cells},
        settings=settings or {},
        groups=Groups(groups, wording.group) if len(groups) else None,
        tables=worded,
        all_metrics=tables.worded(at_k, measured, changes=False).T,
        metric_words=[(glossary.label(name), glossary.meaning(name)) for name in measured],
        differences=differences[differences["metric"].isin(COMPARED)].groupby(
            ["cell", "against"], sort=False
        ),
        plots=all_charts(findings) | dict(charts or {}),
        has_scores=items["mean_score"].notna().any(),
        has_losses=not findings.loss_curves.empty,
        exposure=_named(tables.exposure_table(findings, titles)).groupby("cell", sort=False),
        buried=_named(buried[0]) if buried else None,
        buried_words=buried[1] if buried else "",
        lists=_named(lists).groupby(["user_id", "taste"], sort=False),
    )


def _named(items: pd.DataFrame) -> pd.DataFrame:
    return items.assign(name=items["title"].fillna(items["item_id"]).astype("str"))
