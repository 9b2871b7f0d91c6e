"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from popbias_pipeline.evaluation.metrics import ACCURACY, METRICS
from popbias_pipeline.report import glossary, tables
from popbias_pipeline.report.charts import for_plotly, packed_plotly
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.groups import groups_of
from popbias_pipeline.report.plots import all_charts
from popbias_pipeline.report.sentences import Sentence, opening

COMPARED = ("ndcg", "ieo", "opportunity_gap", "coverage", "novelty", "mid/head")


def render(template: str, about: Mapping[str, str] | None = None, **values: Any) -> str:
    """Fill in one of this package's templates. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popbias_pipeline", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(number=tables.number, percent=tables.percent, label=glossary.label)
    environment.filters.update(for_plotly=for_plotly, breakable=_breakable, doubt=tables.doubt)
    made = {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Release": version("popbias-pipeline"),
    }
    return environment.get_template(template).render(
        **values, about={**(about or {}), **made}, plotly=packed_plotly()
    )


def _breakable(name: Any) -> Markup:
    """A long name may wrap after an underscore."""
    return Markup("_<wbr>").join(str(name).split("_"))


def page(
    findings: Findings,
    *,
    title: str,
    descriptions: Mapping[str, str],
    facts: Mapping[str, str],
    cautions: Sequence[Sentence],
    titles: pd.DataFrame,
    split: str = "test",
    about: Mapping[str, str] | None = None,
    on_shared_users: pd.DataFrame | None = None,
) -> str:
    """The report of a run or an audit."""
    groups = list(groups_of(findings.group_results))
    differences = findings.differences
    items = findings.item_results
    lists = findings.sample_lists.merge(titles, how="left", on="item_id")
    lists = lists.merge(items[["cell", "item_id", "group"]], how="left")
    exposure = tables.exposure_table(findings, titles)
    worded = {
        name: tables.worded(tables.metric_table(findings, metrics), metrics)
        for name, metrics in tables.TABLES.items()
    }
    at_k = findings.summary[findings.summary["k"] == findings.k]
    return render(
        "page.html",
        scored=findings.is_scored,
        groups=groups,
        about=about,
        title=title,
        split=split,
        k=findings.k,
        seeds=int(findings.summary["seeds"].max()),
        sentences=opening(findings, on_shared_users) + [found.sentence for found in groups],
        descriptions={**descriptions, **glossary.REFERENCE_WORDS},
        facts=facts,
        cautions=cautions,
        tables=worded,
        all_metrics=tables.worded(
            at_k[at_k["metric"].isin(METRICS)], list(METRICS), changes=False
        ).T,
        metric_words=[
            (*glossary.METRIC_WORDS[name], better, name in ACCURACY)
            for name, better in METRICS.items()
            if name in at_k["metric"].to_numpy()
        ],
        differences=differences[differences["metric"].isin(COMPARED)].groupby(
            ["cell", "against"], sort=False
        ),
        plots=all_charts(findings),
        has_scores=items["mean_score"].notna().any(),
        has_losses=not findings.loss_curves.empty,
        exposure=_named(exposure).groupby("cell", sort=False),
        families=findings.families,
        lists=_named(lists).groupby(["user_id", "taste"], sort=False),
    )


def _named(items: pd.DataFrame) -> pd.DataFrame:
    return items.assign(name=items["title"].fillna(items["item_id"]))
