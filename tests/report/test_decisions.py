"""A page's decision and its verbs agree with the figures beside them."""

import re

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import audit, fit, split
from popbias_pipeline.report import plots
from popbias_pipeline.report.decision import Case, of_treatment
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.next_steps import NextSteps
from popbias_pipeline.report.simulation import lasting
from support import log_of, popbias, skewed_log

QUICK = {"evaluation.resamples": 40}


def decided(changed, **facts):
    rows = {"opportunity_gini": ("lower", -0.5), "ndcg": ("lower", -0.02)} | changed
    changes = pd.DataFrame(rows.values(), list(rows), ["verdict", "relative"]).assign(before=0.6)
    usual = {"by_chance": 0.05, "budgets": {}, "outcomes": [], "buried_bestsellers": 0}
    usual |= {"strength": 1, "steps": NextSteps("Strengthen it.", "Weaken it.")}
    return " ".join(of_treatment(Case("new", "old", changes, **usual | facts)))


@pytest.mark.parametrize(
    ("changed", "facts", "words"),
    [
        ({}, {}, "Run an online test of new"),
        ({"opportunity_gini": ("lower", -0.2)}, {}, "Most of the bias remains"),
        ({"opportunity_gini": ("lower", -0.06)}, {}, "only 6.0% of the bias. Strengthen it."),
        ({}, {"outcomes": ["unclear"]}, "may be over its budget"),
        (
            {},
            {"outcomes": ["held", "broken"]},
            "Do not ship new. It clearly broke its budget. Weak",
        ),
        ({}, {"buried_bestsellers": 4}, "Run an online test"),
        ({}, {"buried_bestsellers": 5}, "buries 5 of the 20 bestsellers, which still sell. Weak"),
        ({}, {"strength": 0}, "Keep old. new has strength 0"),
        ({"opportunity_gini": ("unclear", -0.1)}, {}, "Keep old. new is not clearly"),
        ({"opportunity_gini": ("unclear", -0.1)}, {"by_chance": 0.55}, "little more bias than"),
        ({"opportunity_gini": ("higher", 0.1)}, {}, "Keep old. new is less fair"),
        ({"ndcg": ("lower", -0.3)}, {}, "It costs 30% of NDCG. Weaken it."),
        ({"ndcg": ("lower", -0.6)}, {"budgets": {"revenue": 0.9}}, "It costs 60% of NDCG"),
        ({"ndcg": ("lower", -0.3)}, {"budgets": {"ndcg": 0.4}}, "Run an online test"),
        ({"revenue": ("lower", -0.6)}, {"budgets": {"ndcg": 0.1}}, "It costs 60% of revenue"),
        ({"revenue": ("unclear", -0.6)}, {}, "Run an online test"),
        ({"discovery_hit_rate": ("lower", -0.21)}, {}, "It costs 21% of discoveries"),
        ({"discovery_hit_rate": ("lower", -0.19)}, {}, "Run an online test"),
    ],
)
def test_a_treatment_goes_on_only_if_fairer_and_affordable(changed, facts, words):
    assert words in decided(changed, **facts)


def test_the_budgets_that_a_refusal_names_do_allow_a_fairer_repair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = split(skewed_log(800, 200))
    candidates = (
        train[["user_id"]].drop_duplicates().merge(train[["item_id"]].drop_duplicates(), "cross")
    )
    users = candidates["user_id"].str[1:].astype(int)
    items = candidates["item_id"].astype(int)
    candidates["score"] = 2 * (users % 4 == items % 4) - np.log(items + 3)  # the log's own law
    for name, rows in {"train": train, "test": test, "candidates": candidates}.items():
        rows.to_parquet(f"{name}.parquet")
    command = "rerank", *(f"--{name}={name}.parquet" for name in ("train", "test", "candidates"))
    command += "--set=evaluation.resamples=40", "--out=out"
    refusal = popbias(*command, "--max-ndcg-loss=0%").stdout
    assert "Keep your model. The repair has strength 0" in refusal
    (flags,) = re.findall("off the bias, give `(.*?)`", refusal)
    assert "Run an online test of the repair" in popbias(*command, *flags.split()).stdout


@pytest.mark.parametrize(
    ("leads", "words"),
    [
        (np.linspace(0.3, 0.16, 8), "shrinks: it ends at 0.160"),
        ([0.3, 0.1, 0.28, 0.25, 0.2, 0.12, 0.1], "under half after round 5"),
        ([0.3, 0.1, 0.28, 0.29], "holds: it ends at 0.290"),
    ],
)
def test_a_lead_holds_shrinks_or_fades_as_its_figures_say(leads, words):
    assert words in lasting(-pd.Series(leads, range(1, len(leads) + 1)))


def test_every_supplier_that_either_system_buries_is_named_with_each_ones_verdict():
    before = [0.0] * 12 + [0.8, 0.2]
    after = [0.05] * 7 + [0.0] * 5 + [0.01, 0.64]
    names = [f"s{n}" for n in range(14)]
    shared = {
        "group": names,
        "demand": [0.05] * 12 + [0.2, 0.2],
        "items": 1,
        "hits": 0,
        "test_rows": 0,
    }
    tables = [
        pd.DataFrame(shared).assign(cell=c, exposure=e)
        for c, e in (("old", before), ("new", after))
    ]
    groups = Groups(pd.concat(tables), "supplier")
    table = groups.table()
    assert set(names) <= set(table.index)
    assert table.loc["s12"].tolist() == ["20%", "80% (favoured)", "1.0% (buried)"]
    assert table.loc["s0"].tolist() == ["5.0%", "0.0% (buried)", "5.0%"]
    (headline,) = groups.headline("new", "old")
    assert "new buries 6 of the 14 and favours 1, where old buries 12" in headline.rest


def test_no_point_of_a_chart_rests_on_one_item():
    popularity = pd.Series([5000, *range(1, 200)])
    assert plots._bins(popularity).value_counts().min() >= plots.FEWEST_ITEMS


def test_a_page_tells_new_items_the_catalog_and_only_the_words_that_it_uses():
    train, test = split(skewed_log())
    test = pd.concat([test, log_of({"u0": ["x", "y"], "u1": ["x"]})])
    lists = fit(train, {"model": "most_popular"}).recommend()
    page = audit(train, test, lists, settings=QUICK).report.partition('id="plotly"')[0]
    assert "<b>2 new items</b> that training never saw were chosen 3 times" in page
    assert "lists none of them" in page and "The catalog has 82 items" in page
    assert "<b>Repair it.</b>" in page
    terms = re.findall(r'id="term-(.*?)"', page)
    assert "NDCG" in terms and not {"anchor", "cell"} & set(terms)
    assert set(re.findall(r'href="#term-(.*?)"', page)) <= set(terms)


def test_the_logs_titles_and_the_period_of_its_sales_reach_a_repairs_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = skewed_log()
    log.assign(description="Thing " + log["item_id"], price=2).to_csv("log.csv", index=False)
    popbias("split", "log.csv", "--out=split")
    fit("split/train.parquet", {"model": "most_popular"}).recommend(k=40).to_parquet("own.parquet")
    files = "--train=split/train.parquet", "--test=split/test.parquet", "--candidates=own.parquet"
    popbias("rerank", *files, "--set=evaluation.resamples=40", "--out=out")
    page = (tmp_path / "out/report.html").read_text()
    assert re.search(r'<li value="1">Thing \d', page)
    assert re.search(r"from 2023-11-14 to 2023-11-14 \(\d+% of sales\)", page)
    assert pd.read_csv("out/buried.csv")["title"].str.startswith("Thing").all()


def test_a_column_of_titles_that_varies_within_an_item_is_not_used():
    log = skewed_log().assign(title=lambda rows: "Review " + rows.index.astype("str"))
    lists = fit(log, {"model": "counts"}).recommend()
    assert (
        "Review" not in audit(log, None, lists, settings=QUICK).report.partition('id="plotly"')[0]
    )
