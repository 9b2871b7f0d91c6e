"""The report: one HTML file that needs nothing else."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import accumulate, chain
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from popbias_pipeline.evaluation.metrics import ALL_METRICS
from popbias_pipeline.report import glossary, tables
from popbias_pipeline.report.answer import GINI, Opening
from popbias_pipeline.report.charts import Chart, for_plotly, packed_plotly
from popbias_pipeline.report.curves import MEANING, Curves
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.groups import MOST_LISTED, Groups
from popbias_pipeline.report.names import upper_first
from popbias_pipeline.report.pages import Pages
from popbias_pipeline.report.plots import all_charts, discovery_bands
from popbias_pipeline.report.products import Products
from popbias_pipeline.report.sentences import Sentence, new_items, profile
from popbias_pipeline.report.wording import Wording

OPEN_WARNINGS = 40  # words
COMPARED = (
    *("opportunity_gini", "opportunity_gap", "ndcg", "revenue", "profit"),
    *("discovery_hit_rate", "discovery_gini", "tail_discoveries"),
    *("ieo", "coverage", "novelty", "mid/head"),
)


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
    environment.filters.update(used_in=_used_in, with_code=_with_code)
    environment.filters.update(folded=_folded, first_few=_first_few, upper_first=upper_first)
    environment.filters["say_of"] = lambda text, wording: wording.say(text)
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
            {"wording": Wording(), "gini": GINI} | values,
            terms=glossary.TERMS,
            about={**(about or {}), **made},
            plotly=packed_plotly(),
        )
    )


def _used_in(terms: Mapping[str, str], page: str) -> dict[str, str]:
    """The terms that a page's own text has."""
    text = Markup(re.sub(r"(?s)<script.*?</script>", "", page)).striptags()
    stems = {name: name.removesuffix("y") for name in terms} | {
        "opportunity gap": "gap",
        "buried": "bur(y|ies|ied)",
    }
    return {
        name: words
        for name, words in terms.items()
        if re.search(rf"(?i)\b{stems[name]}(y|ies|s)?\b", text)
    }


def _folded(page: str) -> Markup:
    """Each section becomes one that opens at a tap on its heading."""
    section = r"(?s)<h2>(.*?)</h2>(.*?)(?=<h2>|\Z)"
    fold = r'<details class="fold"><summary>\1</summary>\2</details>'
    return Markup(re.sub(section, fold, str(page)))


def _first_few(cautions: Sequence[Sentence]) -> tuple[list[Sentence], list[Sentence]]:
    """The warnings that are open, of which there is always the first, and those that are folded."""
    distinct = list(dict.fromkeys(cautions))
    words = accumulate(len(" ".join(sentence).split()) for sentence in distinct)
    count = max(sum(total <= OPEN_WARNINGS for total in words), 1)
    return distinct[:count], distinct[count:]


def _with_code(text: str) -> Markup:
    """What stands between backticks is a command."""
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(Markup.escape(text))))


def _breakable(name: Any) -> Markup:
    """A long name may wrap after an underscore."""
    return Markup("_<wbr>").join(str(name).split("_"))


def page(
    findings: Findings,
    *,
    title: str,
    opening: Opening,
    cautions: Sequence[Sentence],
    descriptions: Mapping[str, str],
    facts: Mapping[str, str],
    titles: pd.DataFrame,
    wording: Wording,
    settings: Mapping[str, str] | None = None,
    about: Mapping[str, str] | None = None,
    products: Products,
    burial: Sequence[Sentence],
    details: Sequence[Sentence] = (),
    charts: Mapping[str, Chart] | None = None,
    pages: Pages | None = None,
    curves: Curves | None = None,
) -> str:
    """The report of a run or an audit. `details` are folded, and `pages` is for pages or carts."""
    differences = findings.differences
    items = findings.item_results
    lists = findings.sample_lists.merge(titles, how="left", on="item_id")
    worded = {
        name: tables.worded(tables.metric_table(findings, metrics), metrics)
        for name, metrics in (tables.TABLES | tables.MORE_TABLES).items()
    }
    at_k = findings.summary[findings.summary["k"] == findings.k]
    measured = [name for name in ALL_METRICS if name in at_k["metric"].to_numpy()]
    groups = findings.group_results
    references = {name: glossary.REFERENCE_WORDS[name] for name in findings.references}
    by_group = Groups(groups, wording.group) if len(groups) else None
    lead = findings.lead
    sentences = wording.said(opening.sentences)
    if by_group:
        sentences += by_group.headline(lead, findings.untreated.get(lead))
    if pages:
        sentences.append(pages.headline(products.systems, wording.task))
    plots = (
        all_charts(findings) | {"discovery_bands": discovery_bands(findings)} | dict(charts or {})
    )
    for panel in chain.from_iterable(plots.values()):
        panel.x, panel.y = wording.say(panel.x), wording.say(panel.y)
    return render(
        "page.html",
        about=about,
        title=title,
        opening=Opening(opening.decision, sentences, opening.notes),
        cautions=cautions,
        wording=wording,
        lists_new_items=((items["popularity"] == 0) & (items["exposure"] > 0)).any(),
        pages=pages,
        curves=curves,
        curves_mean=MEANING,
        catalog=(items["cell"] == lead).sum(),
        facts=facts,
        scored=findings.is_scored,
        split=wording.split,
        cuts=wording.cuts,
        k=findings.k,
        seeds=int(findings.summary["seeds"].max()),
        cells=findings.cells,
        descriptions={
            name: wording.say(words) for name, words in {**descriptions, **references}.items()
        },
        profiles={
            cell: wording.say(profile(findings, cell, pages is None)) for cell in findings.cells
        },
        settings=settings or {},
        groups=by_group,
        most_groups=MOST_LISTED,
        tables=worded,
        all_metrics=tables.worded(at_k, measured, changes=False).T,
        metric_words=[
            (glossary.label(name), wording.say(glossary.meaning(name))) for name in measured
        ],
        differences=differences[differences["metric"].isin(COMPARED)].groupby(
            ["cell", "against"], sort=False
        ),
        plots=plots,
        has_scores=items["mean_score"].notna().any(),
        has_losses=not findings.loss_curves.empty,
        exposure=_named(tables.exposure_table(findings, titles)).groupby("cell", sort=False),
        products=products,
        burial=wording.said(list(burial)),
        details=[*details, *wording.said(new_items(findings, lead))],
        lists=_named(lists).groupby(["user_id", "taste"], sort=False),
    )


def _named(items: pd.DataFrame) -> pd.DataFrame:
    return items.assign(name=items["title"].fillna(items["item_id"]).astype("str"))
