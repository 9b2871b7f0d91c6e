"""What a repair's audit compares, on which rows, and what it says. The shop is made up."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from popbias_pipeline import audit, fit, open_repair, split
from support import popbias, seasonal_shop

ORDERS, ITEMS = seasonal_shop()
SETTINGS = {"data.repeats": "keep", "split.at": "2024-04-10", "evaluation.users": "known"}
PAIR = ["user_id", "item_id"]
KEEP = "--set=data.repeats=keep"
DROP = "--set=data.repeats=drop"
FILES = [f"--{name}={name}.parquet" for name in ("train", "test", "candidates")]
FILES.append("--set=evaluation.resamples=60")


@pytest.fixture(scope="module")
def tables():
    priced = ORDERS.assign(unit_price=1 + ORDERS["item_id"].astype(int) % 7)
    train, test = split(priced, settings=SETTINGS)
    theirs = fit(train, {"model": {"kind": "counts", "repeat": 0.5}}, settings=SETTINGS)
    return {"train": train, "test": test, "candidates": theirs.recommend(k=60), "items": ITEMS}


@pytest.fixture
def shop(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet")
    return tables


def changes(folder, cell="reranked", against="original"):
    rows = pd.read_parquet(f"{folder}/differences.parquet")
    return rows[(rows["cell"] == cell) & (rows["against"] == against)].set_index("metric")


@pytest.mark.parametrize(
    "flags", [[DROP, "--rescore"], [DROP], [KEEP, "--set=reranker.discoveries=1"]], ids=str
)
def test_what_the_repair_leaves_out_is_left_out_of_the_original(shop, flags):
    gone = shop["candidates"]["item_id"].value_counts().index[:3]
    pd.DataFrame({"item_id": gone}).to_csv("gone.csv", index=False)
    done = popbias("rerank", *FILES, *flags, "--exclude=gone.csv", "--out=out")
    assert "left out of your lists too" in done.stdout and "already bought" in done.stdout

    kept = shop["candidates"].merge(shop["train"][PAIR], how="left_anti")
    kept = kept.loc[~kept["item_id"].isin(gone), [*PAIR, "rank"]]
    kept["rank"] = kept.groupby("user_id")["rank"].rank().astype(int)
    settings = {"data.repeats": "keep" if KEEP in flags else "drop", "evaluation.resamples": 20}
    by_hand = audit("train.parquet", "out/held_out.parquet", kept, settings=settings).metrics
    expected = by_hand.query("cell == 'lists' and metric == 'ndcg' and k == 10")["value"].item()
    assert changes("out")["before"]["ndcg"] == pytest.approx(expected)
    assert pd.read_parquet("out/recommendations.parquet").merge(shop["train"][PAIR]).empty


def test_an_item_that_is_not_yet_released_is_in_neither(shop):
    later = ITEMS["item_id"][ITEMS["launch"] > "2024-04-12"].iloc[0]
    candidates = shop["candidates"]
    leaked = candidates.assign(item_id=candidates["item_id"].mask(candidates["rank"] == 1, later))
    leaked.to_parquet("candidates.parquet")
    items = "--set=data.items=items.parquet", "--set=data.columns.released=launch"
    assert "not yet released" in popbias("rerank", *FILES, KEEP, *items, "--out=out").stdout
    for name in "original", "reranked":
        shown = pd.read_parquet(f"out/{name}/per_item.parquet").query("exposure > 0")
        assert later not in set(shown["item_id"])


def test_the_headline_tells_each_part_in_accuracy_money_and_discoveries(shop):
    popbias("rerank", *FILES, KEEP, "--rescore", "--set=data.items=items.parquet", "--out=out")
    page = Path("out/report.html").read_text("utf-8")
    headline = page.partition('<p class="answer">')[2].partition("<figure>")[0]
    model, treatment = page.partition("<b>Re-scoring alone</b> gives")[2].split("The treatment", 1)
    assert "revenue" in model and "revenue" in treatment.partition("</p>")[0]
    assert "Discoveries," in headline and "chance alone would give" in headline
    assert "0% of NDCG and 20% of discoveries" in headline
    assert "Against re-scoring alone," in headline
    assert "buy_<wbr>again" in page and "↻" in page


def test_no_gain_is_told_on_the_rows_that_chose(shop):
    popbias("rerank", *FILES, KEEP, "--out=out")
    popbias("rerank", "--repair=out/repair", *FILES[::2], "--out=nightly")
    honest = changes("out")["after"]["ndcg"]

    def audited(test, lists, **options):
        files = "--train=train.parquet", f"--test={test}", f"--recommendations={lists}"
        return popbias("audit", *files, KEEP, FILES[-1], "--out=gate", **options)

    def ndcg():
        return pd.read_parquet("gate/metrics.parquet").set_index(["metric", "k"])["value"][
            "ndcg", 10
        ]

    for folder in "out", "nightly":
        assert (
            "was chosen on" in audited("test.parquet", f"{folder}/recommendations.parquet").stdout
        )
        assert ndcg() == pytest.approx(honest)
    shutil.copy("out/recommendations.parquet", "copy.parquet")
    assert "was chosen on" not in audited("out/held_out.parquet", "copy.parquet").stdout
    assert ndcg() == pytest.approx(honest)
    popbias("rerank", "--repair=out/repair", *FILES, "--out=again")
    assert changes("again")["after"]["ndcg"] == pytest.approx(honest)

    held_out = pd.read_parquet("out/held_out.parquet")
    is_held_out = shop["test"]["user_id"].isin(held_out["user_id"])
    shop["test"][~is_held_out].to_parquet("chose.parquet")
    refused = audited("chose.parquet", "out/recommendations.parquet", fails=True)
    assert "would flatter it" in refused.stderr
    # A later test has some of the same pairs, since customers buy again.
    pd.concat([held_out, shop["test"][~is_held_out][::3]]).to_parquet("later.parquet")
    assert "was chosen on" not in audited("later.parquet", "out/recommendations.parquet").stdout


def test_a_clearly_broken_budget_gives_status_3_and_publishes_nothing(shop):
    shop["test"].to_parquet("validation.parquet")
    shop["candidates"].query("rank <= 10")[PAIR].to_parquet("test.parquet")  # any change is a loss
    flags = "--validation=validation.parquet", "--max-ndcg-loss=3%", "--set=reranker.strength=4"
    done = popbias("rerank", *FILES, KEEP, *flags, "--out=out", "--to=live.csv", fails=True)
    assert done.exit_code == 3 and "by more than chance explains" in done.stderr
    assert "is clearly broken" in done.stdout and open_repair("out")
    assert not Path("live.csv").exists()


def test_discoveries_can_have_a_budget(shop):
    wide = "--max-ndcg-loss=90%", "--set=reranker.metric=arp"
    for name, flags in {"free": [], "kept": ["--max-discovery-loss=5%"]}.items():
        popbias("rerank", *FILES, KEEP, *wide, *flags, f"--out={name}")
    free, kept = (pd.read_parquet(f"{n}/trials.parquet").query("chosen") for n in ("free", "kept"))
    at_most = "discovery_hit_rate_loss_at_most"
    assert kept[at_most].item() <= 0.05 < free[at_most].item()
    assert open_repair("kept").cell.budgets["discovery_hit_rate"] == 0.05
    refused = popbias("rerank", *FILES, DROP, "--max-discovery-loss=5%", "--out=no", fails=True)
    assert "data.repeats=keep" in refused.stderr


def test_bestsellers_that_a_treatment_buries_are_named(shop):
    flags = "--reranker=power", "--set=reranker.power=4", "--set=data.items=items.parquet"
    done = popbias("rerank", *FILES, KEEP, *flags, "--out=out")
    items = pd.read_parquet("out/original/per_item.parquet")
    shown = items[items["exposure"] > items["popularity_now"]]
    best = shown.nlargest(1, "popularity_now")["item_id"].item()
    title = ITEMS.set_index("item_id")["title"][best]
    page = Path("out/report.html").read_text("utf-8")
    assert title in done.stdout and title in page.partition('<details class="fold">')[0]
    assert "of the 20 bestsellers" in page.partition('<details class="fold">')[0]
    assert pd.read_parquet("out/buried.parquet").set_index("item_id")["newly_buried"][best]


def test_candidates_with_too_few_rare_items_are_named(shop):
    rarest = shop["test"][PAIR].assign(score=-1.0)
    pd.concat([shop["candidates"][[*PAIR, "score"]], rarest]).to_parquet("all.parquet")
    said = {
        name: popbias("rerank", *FILES, f"--candidates={name}.parquet", KEEP, "--out=out").stdout
        for name in ("candidates", "all")
    }
    assert "too few rare items" in said["candidates"] and "too few rare items" not in said["all"]
