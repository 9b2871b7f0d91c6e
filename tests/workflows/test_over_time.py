"""A repair that is kept fresh, and its backtest, on a made-up shop whose items come and go."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, audit, fit, fit_repair, open_repair
from popbias_pipeline.io.columns import user_blocks
from popbias_pipeline.recommender import refreshing
from support import log_of, popbias, seasonal_shop

ORDERS = seasonal_shop()[0].query("user_id < '3'")
KEEP = {"data.repeats": "keep"}
MONTHS = pd.to_datetime(["2024-02-01", "2024-03-01", "2024-04-01", "2024-05-01"])
FLAGS = "--rescore", "--set=data.repeats=keep", "--set=evaluation.resamples=40"
PLAIN = *FLAGS[1:], "--max-ndcg-loss=60%", "--max-discovery-loss=99%"


def before(month):
    return ORDERS[ORDERS["date"] < MONTHS[month]]


def during(month):
    return ORDERS[ORDERS["date"].between(MONTHS[month], MONTHS[month + 1], "left")]


@pytest.fixture(scope="module")
def candidates():
    models = [fit(before(month), {"model": "counts"}, settings=KEEP) for month in range(3)]
    return [model.recommend(k=40)[["user_id", "item_id", "score"]] for model in models]


@pytest.fixture(scope="module")
def repair(candidates):
    return fit_repair(before(0), candidates[0], validation=during(0), rescore=True, settings=KEEP)


@pytest.fixture
def files(repair, candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repair.save("repair")
    for month in range(3):
        before(month).to_parquet(f"train{month}.parquet")
        candidates[month].to_parquet(f"candidates{month}.parquet")


def night(month, *flags, saved="repair", **how):
    inputs = f"--train=train{month}.parquet", f"--candidates=candidates{month}.parquet"
    return popbias("rerank", "--repair", saved, *inputs, "--out=night", *flags, **how)


def test_a_refresh_keeps_what_was_chosen_and_reaches_the_items_launched_since(repair, candidates):
    fresh = repair.refresh(before(2), candidates[2])
    assert fresh.cell == repair.cell
    assert np.array_equal(fresh.weights["tree_leaves"], repair.weights["tree_leaves"])
    assert fresh.dataset.cut.clock == before(2)["date"].max().timestamp()
    lists = {
        name: own.apply_to_all(candidates[2], before(2))
        for name, own in {"stale": repair, "fresh": fresh}.items()
    }
    launched = {name: ~own["item_id"].isin(before(0)["item_id"]) for name, own in lists.items()}
    assert launched["fresh"].mean() > 0.4
    found = audit(before(2), during(2), lists, settings=KEEP).differences.set_index("metric")
    assert found["verdict"]["opportunity_gini"] == "lower" != found["verdict"]["ndcg"]


def test_a_refresh_fits_the_prices_that_a_fit_would(candidates):
    old = fit_repair(before(0), candidates[0], {"strength": 2}, settings=KEEP)
    new = fit_repair(before(2), candidates[2], {"strength": 2}, settings=KEEP)
    fresh = old.refresh(before(2), candidates[2])
    assert np.ptp(fresh.prices) > 1
    pd.testing.assert_frame_equal(fresh.items, new.items, atol=1e-5)


def test_only_a_newer_and_whole_train_refreshes(repair, candidates):
    assert repair.refresh(before(0), candidates[0]) is repair
    with pytest.raises(UserError, match="Is it whole"):
        repair.refresh(during(1)[:200], candidates[2])
    undated = before(0).drop(columns="date")
    plain = fit_repair(undated, candidates[0])
    assert plain.refresh(undated, candidates[0]) is plain
    assert len(plain.refresh(before(1).drop(columns="date"), candidates[1]).items) > len(
        plain.items
    )


def test_the_batch_refreshes_saves_the_repair_and_tells_its_age(repair, candidates, files):
    said = night(0).stdout
    assert "No newer --train" in said and "up to 2024-01-31" in said
    assert "Drift:  0.0% of the places" in said
    lists = pd.read_parquet("night/recommendations.parquet")
    assert lists.equals(repair.apply_to_all(candidates[0], before(0)))

    for month in 1, 2:  # each night starts from the one before
        said = night(month, saved="night/repair").stdout
    assert "It was refreshed" in said and "up to 2024-03-31" in said and "on 2024-01-31" in said
    lists = pd.read_parquet("night/recommendations.parquet")
    for fresh in open_repair("night"), repair.refresh(before(2), candidates[2]):
        assert lists.equals(fresh.apply_to_all(candidates[2], before(2)))


def test_a_refresh_in_blocks_holds_only_a_sample_and_gives_the_same_lists(files, monkeypatch):
    monkeypatch.setattr("popbias_pipeline.data.candidates.MOST_SAMPLED", 50)
    night(1)
    whole = pd.read_parquet("night/recommendations.parquet")
    sizes = []
    indexed = refreshing.indexed
    monkeypatch.setattr(
        refreshing, "indexed", lambda r, d: sizes.append(len(r.rows)) or indexed(r, d)
    )
    monkeypatch.setattr(user_blocks, "ROWS_PER_BLOCK", 1000)
    assert "in blocks" in night(1, "--set=workers=1").stderr
    in_blocks = pd.read_parquet("night/recommendations.parquet")
    assert sizes == [50 * 40]
    order = ["user_id", "rank"]
    assert np.array_equal(in_blocks.sort_values(order), whole.sort_values(order))


def test_dates_are_used_when_nothing_is_held_out_unless_users_never_return():
    def clock(log, **settings):
        return fit(log, {"model": "counts"}, settings=settings).dataset.cut.clock

    assert clock(ORDERS, **KEEP) == ORDERS["date"].max().timestamp()
    assert clock(ORDERS, **{"split.by": "user"}) is None
    one_visit = log_of(dict.fromkeys(range(20), "abcde"))
    one_visit["timestamp"] += one_visit["user_id"].astype(int) * 1000
    assert clock(one_visit) is None


@pytest.fixture(scope="module")
def backtest(candidates, tmp_path_factory):
    def run(log, *flags, first=None):
        folder = tmp_path_factory.mktemp("backtest")
        dated = pd.concat(own.assign(time=MONTHS[n]) for n, own in enumerate(candidates))
        if first is not None:
            dated = pd.concat([first, dated[dated["time"] > MONTHS[0]]])
        log.to_parquet(folder / "log.parquet")
        dated.to_parquet(folder / "dated.parquet")
        inputs = "--log", folder / "log.parquet", "--candidates", folder / "dated.parquet"
        flags = "--by=month", *(flags or FLAGS)
        said = popbias("rerank", *inputs, *flags, "--out", folder / "out")
        return folder / "out", said.stdout

    return run, *run(ORDERS)


def test_a_period_of_the_backtest_equals_the_same_steps_by_hand(backtest, files):
    _, out, said = backtest
    assert "It kept within that in 2 of 2 months" in said
    assert "What the repair cost" in (out / "report.html").read_text()
    during(1).to_parquet("march.parquet")
    during(2).to_parquet("april.parquet")
    inputs = "--train=train1.parquet", "--candidates=candidates1.parquet"
    popbias("rerank", *inputs, "--validation=march.parquet", *FLAGS, "--out=chosen")
    night(2, saved="chosen")
    lists = {"original": "candidates2.parquet", "reranked": "night/recommendations.parquet"}
    served = during(2)[during(2)["user_id"].isin(before(2)["user_id"])]
    by_hand = audit(before(2), served, lists, settings=KEEP).metrics
    trend = pd.read_parquet(out / "trend.parquet").query("period == @MONTHS[2]")
    both = trend.merge(by_hand, on=["cell", "metric", "k"])
    assert len(both) == len(trend) > 30
    assert both["value_x"].tolist() == pytest.approx(both["value_y"].tolist(), nan_ok=True)


def test_a_backtests_tables_agree_with_each_other(backtest):
    _, out, said = backtest
    changes = pd.read_parquet(out / "differences.parquet").set_index(["metric", "period"])
    trend = pd.read_parquet(out / "trend.parquet").set_index(["cell", "metric", "period"])["value"]
    for column, cell in ("before", "original"), ("after", "reranked"):
        assert changes.loc["ndcg", column].tolist() == pytest.approx(trend[cell]["ndcg"].tolist())
    budgeted = changes.dropna(subset="budget")
    assert budgeted["budget"].groupby("metric").mean().to_dict() == {
        "ndcg": 0,
        "discovery_hit_rate": 0.2,
    }
    assert changes["outcome"].dropna().index.equals(budgeted.index)
    lists = pd.read_parquet(out / "recommendations.parquet")
    assert lists["time"].unique().tolist() == MONTHS[1:3].tolist()
    assert lists.groupby(["time", "user_id"]).size().eq(10).all()
    assert "buries" not in said and "less accurate" not in said


def test_a_backtest_decides_on_whole_periods_alone(backtest):
    out, said = backtest[0](ORDERS[ORDERS["date"] < "2024-04-12"], *PLAIN)
    changes = pd.read_parquet(out / "differences.parquet").query("metric == 'opportunity_gini'")
    assert changes["whole"].tolist() == [True, False]
    assert "of 1 months" in said
    march = changes.iloc[0]
    assert f"went from {march['before']:.3f} to {march['after']:.3f}" in said


@pytest.mark.parametrize("k_core", [1, 6])
def test_no_list_depends_on_a_row_of_its_own_period_or_a_later_one(backtest, candidates, k_core):
    """February's lists come late in the month, so the rows that follow them reach into March."""
    february = candidates[0].assign(time=pd.Timestamp("2024-02-20"))
    flags = *PLAIN, f"--set=data.k_core={k_core}"
    is_march = ORDERS["date"].between(MONTHS[1], MONTHS[2], "left")
    logs = ORDERS, ORDERS[~is_march | (ORDERS.index % 3 > 0)]
    folders = [backtest[0](log, *flags, first=february)[0] for log in logs]
    one, two = (pd.read_parquet(folder / "recommendations.parquet") for folder in folders)
    assert one[one["time"] == MONTHS[1]].equals(two[two["time"] == MONTHS[1]])
    assert not one.equals(two)
