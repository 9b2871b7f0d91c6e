"""What is served is what was fitted, and a table's columns and the settings alone decide that."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, fit, fit_repair, open_recommender, open_repair, split
from popbias_pipeline.models.external import USUAL_JOIN
from popbias_pipeline.models.two_stage import scorer
from popbias_pipeline.models.two_stage.signals import SIGNALS
from support import popbias, seasonal_shop, skewed_log

ORDERS = seasonal_shop()[0].query("user_id < '3'")
KEEP = {"data.repeats": "keep"}
TRAIN, TEST = split(ORDERS, settings=KEEP | {"split.at": "2024-04-10"})
TWO_STAGE = {"model": {"kind": "two_stage", "trees": 10}}
# A raw export: its own names, and views among the purchases.
EVENTS = ORDERS.rename(columns={"user_id": "who", "item_id": "what", "date": "when"})
EVENTS["deed"] = np.where(np.arange(len(EVENTS)) % 3, "buy", "view")
RAW = {
    f"data.columns.{r}": n for r, n in zip(("user", "item", "time", "event"), EVENTS, strict=True)
}
RAW |= KEEP | {"data.events": "buy", "split.by": "global"}


@pytest.fixture(scope="module")
def candidates():
    lists = fit(TRAIN, {"model": "counts"}, settings=KEEP).recommend(k=60)
    return lists[["user_id", "item_id", "score"]]


@pytest.fixture(scope="module")
def in_time():
    return fit(TRAIN, TWO_STAGE, settings=KEEP)


def test_a_train_keeps_its_cut_in_time_as_csv_and_through_a_merge(in_time, tmp_path):
    TRAIN.to_csv(tmp_path / "train.csv", index=False)
    merged = TRAIN.merge(pd.DataFrame({"user_id": TRAIN["user_id"].unique(), "town": "x"}))
    assert not TRAIN.attrs and in_time.dataset.cut.clock == TRAIN["last_time"].max()
    for train in tmp_path / "train.csv", merged:
        assert fit(train, TWO_STAGE, settings=KEEP).recommend().equals(in_time.recommend())


def test_a_train_that_was_split_by_user_never_lets_the_clock_be_read():
    train, _ = split(ORDERS, settings=KEEP | {"split.by": "user"})
    assert fit(train, {"model": "counts"}, settings=KEEP).dataset.cut.clock is None


def test_a_filter_applies_to_a_train_that_has_its_column():
    train, _ = split(skewed_log())
    train["rating"] = np.arange(len(train)) % 5 + 1
    fitted = fit(train, {"model": "counts"}, settings={"data.min_rating": 4})
    assert len(fitted.dataset.train) == (train["rating"] >= 4).sum()


def test_a_newer_history_keeps_the_gaps_between_its_rows(in_time, monkeypatch):
    seen = []
    monkeypatch.setattr(scorer, "log_odds", lambda _, rows: seen.append(rows) or rows[:, 0])
    times = TRAIN["last_time"].max() + 86_400 * np.array([10, 40])
    rows = pd.DataFrame({"item_id": in_time.dataset.item_ids[:2], "timestamp": times})

    def days(**request):
        in_time.recommend_for(rows, **request)
        return set(seen[-1][:, list(SIGNALS).index("days since last bought")])

    assert days() == {0, 30}
    assert days(time=pd.Timestamp(times[1] + 5 * 86_400, unit="s")) == {0, 5, 35}
    with pytest.raises(UserError, match="datetime or Unix seconds"):
        days(time="soon")


def test_a_users_raw_rows_are_read_as_the_log_was(tmp_path):
    fit(EVENTS, TWO_STAGE, settings=RAW).save(tmp_path)
    recommender = open_recommender(tmp_path)
    lists = recommender.recommend()
    for user, rows in list(EVENTS.groupby("who"))[:15]:
        expected = lists["item_id"][lists["user_id"] == user].tolist()
        assert recommender.recommend_for(rows)["item_id"].tolist() == expected


def test_the_model_the_batch_and_apply_give_the_same_list(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVENTS.to_parquet("events.parquet")
    candidates.to_parquet("candidates.parquet")
    files = "--train=events.parquet", "--candidates=candidates.parquet"
    flags = [f"--set={key}={value}" for key, value in RAW.items()]
    flags += ["--set=lists.columns.user=user_id", "--set=lists.columns.item=item_id"]
    popbias("rerank", *files, *flags, "--rescore", "--mlflow", "--out=fit")
    popbias("rerank", *files, "--repair=fit/repair", "--out=night")
    batch = pd.read_parquet("night/recommendations.parquet")
    assert batch.equals(pd.read_parquet("fit/recommendations.parquet"))
    repair = open_repair("fit")
    assert batch.equals(repair.apply_to_all(candidates, EVENTS))

    (folder,) = tmp_path.glob("fit/mlruns/models/*/artifacts")
    model = mlflow.pyfunc.load_model(folder)
    for user, own in list(candidates.groupby("user_id"))[:5]:
        rows = EVENTS[EVENTS["who"] == user]
        records = rows.astype("str").to_dict("records")
        request = {"items": [list(own["item_id"])], "scores": [list(own["score"])]}
        expected = batch["item_id"][batch["user_id"] == user].tolist()
        assert repair.apply(own["item_id"], own["score"], rows) == expected
        assert model.predict(pd.DataFrame(request | {"history": [records]}))["items"][0] == expected
    with pytest.raises(mlflow.MlflowException, match="history"):
        model.predict(pd.DataFrame(request))
    with pytest.raises(UserError, match="give `history`"):
        repair.apply(own["item_id"], own["score"])
    with pytest.raises(UserError, match="give `train`"):
        repair.apply_to_all(candidates)


def test_far_fewer_candidates_than_in_the_fit_are_not_served_in_silence(candidates, tmp_path, said):
    repair = fit_repair(TRAIN, candidates)
    few = candidates.groupby("user_id").head(20)
    with pytest.raises(UserError, match="fitted on 60 candidates a user, and is given 20"):
        repair.apply_to_all(few, TRAIN)
    repair.apply(few["item_id"][:20], few["score"][:20], [])
    assert "is given 20" in said.text
    TRAIN.to_parquet(tmp_path / "train.parquet")

    repair.save(tmp_path / "repair")
    few.to_parquet(tmp_path / "few.parquet")
    command = "rerank", "--repair", tmp_path / "repair", "--candidates", tmp_path / "few.parquet"
    command += "--train", tmp_path / "train.parquet"
    assert "is given 20" in popbias(*command, "--out", tmp_path / "night", fails=True).stderr
    popbias(*command, "--force", "--out", tmp_path / "night")


def test_the_join_learns_to_trust_a_system_that_knows_better(candidates):
    is_hit = candidates.merge(TEST, how="left")["timestamp"].notna().to_numpy()
    oracle = candidates.assign(score=is_hit + np.random.default_rng(0).random(len(is_hit)))
    plain = {"kind": "power", "power": 0, "discoveries": 0}
    repair = fit_repair(TRAIN, oracle, plain, validation=TEST, rescore=True, settings=KEEP)
    learnt = len(repair.apply_to_all(oracle, TRAIN, 3).merge(TEST, on=["user_id", "item_id"]))
    repair.weights["join"] = USUAL_JOIN
    guessed = len(repair.apply_to_all(oracle, TRAIN, 3).merge(TEST, on=["user_id", "item_id"]))
    assert learnt > 1.1 * guessed
