"""The report: one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence

import jinja2
import pandas as pd

from popbias_pipeline.evaluation.metrics import METRICS
from popbias_pipeline.report import glossary, tables
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.sentences import Sentence, opening

COMPARED = ("ndcg", "ieo", "opportunity_gap", "coverage", "novelty", "mid/head")


def page(
    findings: Findings,
    plots: Mapping[str, bytes],
    *,
    title: str,
    descriptions: Mapping[str, str],
    facts: Mapping[str, str],
    cautions: Sequence[Sentence],
    titles: pd.DataFrame,
    split: str = "test",
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popbias_pipeline", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(number=tables.number, label=glossary.label)
    differences, items = findings.differences, findings.item_results
    lists = findings.sample_lists.merge(titles, how="left", on="item_id")
    lists = lists.merge(items[["cell", "item_id", "group"]], how="left")
    exposure = tables.exposure_table(findings, titles)
    worded = {
        name: tables.worded(tables.metric_table(findings, metrics), metrics)
        for name, metrics in tables.TABLES.items()
    }
    at_k = findings.summary[findings.summary["k"] == findings.k]
    return environment.get_template("page.html").render(
        title=title,
        split=split,
        k=findings.k,
        seeds=int(findings.summary["seeds"].max()),
        sentences=opening(findings),
        descriptions={**descriptions, **glossary.REFERENCE_WORDS},
        facts=facts,
        cautions=cautions,
        tables=worded,
        all_metrics=tables.worded(
            at_k[at_k["metric"].isin(METRICS)], list(METRICS), changes=False
        ).T,
        metric_words=[(*glossary.METRIC_WORDS[name], better) for name, better in METRICS.items()],
        differences=differences[differences["metric"].isin(COMPARED)].groupby(
            ["cell", "against"], sort=False
        ),
        plots={name: base64.b64encode(image).decode() for name, image in plots.items()},
        has_scores=items["mean_score"].notna().any(),
        has_losses=not findings.loss_curves.empty,
        exposure=_named(exposure).groupby("cell", sort=False),
        families=findings.families,
        lists=_named(lists).groupby(["user_id", "taste"], sort=False),
    )


def _named(items: pd.DataFrame) -> pd.DataFrame:
    return items.assign(name=items["title"].fillna(items["item_id"]))
