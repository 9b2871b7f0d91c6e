"""The report: one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import pandas as pd

from popbias_pipeline.evaluation.metrics import ACCURACY, METRICS
from popbias_pipeline.report import glossary, tables
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.groups import groups_of
from popbias_pipeline.report.sentences import Sentence, opening

COMPARED = ("ndcg", "ieo", "opportunity_gap", "coverage", "novelty", "mid/head")


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popbias_pipeline", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(number=tables.number, percent=tables.percent, label=glossary.label)
    return environment.get_template(template).render(**values)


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
    groups = list(groups_of(findings.group_results))
    differences, items = findings.differences, findings.item_results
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
        title=title,
        split=split,
        k=findings.k,
        seeds=int(findings.summary["seeds"].max()),
        sentences=opening(findings) + [found.sentence for found in groups],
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
        plots={name: base64.b64encode(image).decode() for name, image in plots.items()},
        has_scores=items["mean_score"].notna().any(),
        has_losses=not findings.loss_curves.empty,
        exposure=_named(exposure).groupby("cell", sort=False),
        families=findings.families,
        lists=_named(lists).groupby(["user_id", "taste"], sort=False),
    )


def _named(items: pd.DataFrame) -> pd.DataFrame:
    return items.assign(name=items["title"].fillna(items["item_id"]))
