import json
import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from popbias_pipeline import UserError, audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.commands import main
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.metrics import METRICS, NEED_TEST
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.report.trend import STEADY, cautions, opening
from popbias_pipeline.workflows.gate import Condition, Size, judged, verdicts
from popbias_pipeline.workflows.trend import trend
from support import EASE, lists_of, log_of, popbias, skewed_log, top_lists

WEEK, MONDAY = 7 * 86400, int(pd.Timestamp("2024-01-01").timestamp())


@pytest.fixture
def files(history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = dict(zip(("train", "test"), split(skewed_log()), strict=True))
    for name, model in {"live": EASE, "again": EASE | {"l2": 25}, "top": "most_popular"}.items():
        lists = top_lists(Cell.parse({"model": model}), history, 10)
        tables[name] = lists.frame(history.user_ids, history.item_ids)
    for name, rows in tables.items():
        rows.to_parquet(f"{name}.parquet")
    return tables


def gate(lists, *conditions, test=("--test", "test.parquet")):
    flags = [f"--recommendations={name}.parquet" for name in lists.split()]
    flags += [f"--fail-if={condition}" for condition in conditions]
    args = ["audit", "--train", "train.parquet", *test, *flags, "--json", "--out", "out"]
    return CliRunner().invoke(main, args, catch_exceptions=False)


def test_the_gate_stops_a_biased_model_and_passes_an_equal_one(files, tmp_path):
    stopped = gate("live top", "ieo<-10%", "coverage<0.1")
    assert (stopped.exit_code, [v["met"] for v in json.loads(stopped.stdout)["gate"]]) == (
        3,
        [True, False],
    )
    assert "top has ieo<-10%" in stopped.stderr

    assert gate("live again", "ieo<-10%", "ndcg<-10%", "opportunity_gini>0.6").exit_code == 0
    doubtful = gate("live again", "ieo<-0.1%")
    (verdict,) = json.loads(doubtful.stdout)["gate"]
    assert doubtful.exit_code == 4 and verdict["low"] < -0.001 < verdict["high"]
    assert f"about {verdict['units_needed']:,.0f} test users" in doubtful.stderr
    assert not (tmp_path / "out/top").exists()  # of the audit before
    assert gate("live again top", "ieo<-0.1%").exit_code == 3
    for conditions, words in (("ieo<-10%", "two or more"), ("fair<1", "not a condition")):
        refused = gate("live", conditions)
        assert refused.exit_code == 1 and words in refused.stderr


def test_without_a_test_the_metrics_that_need_none_are_given(files, tmp_path):
    gate("top")
    done = gate("live top", "coverage<0.5", test=())
    assert done.exit_code == 3
    found = pd.DataFrame(json.loads(done.stdout)["metrics"]).set_index(["cell", "metric", "k"])[
        "value"
    ]
    assert set(found["top"].index.get_level_values(0)) == set(METRICS) - set(NEED_TEST)
    scored = audit(files["train"], files["test"], files["top"]).metrics
    assert found["top", "arp", 10] == pytest.approx(
        scored.query("metric == 'arp' and k == 10")["value"].iloc[0]
    )
    report = (tmp_path / "out/report.html").read_text()
    assert "No later choices" in report and "n/a" not in report.partition("<figure")[0]
    assert not (tmp_path / "out/metrics.parquet").exists()
    assert "needs --test" in gate("top", "ndcg<0.1", test=()).stderr


@pytest.mark.parametrize(
    ("condition", "mend"),
    [
        ("ieo<-10", "ieo<-10%"),
        ("ieo<-0.1", "ieo<-10%"),
        ("gini>90", "gini>0.9"),
        ("ndcg<-120%", "100%"),
    ],
)
def test_a_condition_that_can_never_be_met_is_refused(condition, mend):
    with pytest.raises(UserError, match="can never be met") as refusal:
        Condition.parse(condition)
    assert mend in refusal.value.message


def test_a_level_has_an_interval_only_if_it_needs_test_rows(files):
    test = files["test"][files["test"]["user_id"] < "u5"]
    found = audit(files["train"], test, files["live"], settings={"evaluation.resamples": 40})
    draws = found.audited.systems["lists"].draws[0]
    ndcg, error = draws["ndcg"][0], draws["ndcg"][1:].std()
    conditions = [Condition.parse(f"ndcg<{ndcg + error:.9f}"), Condition.parse("coverage<0.01")]
    sampled, counted = verdicts(conditions, found.audited, found.differences, 10)
    assert sampled["high"] - ndcg == pytest.approx(1.96 * error, rel=1e-3)
    assert sampled["units_needed"] == pytest.approx(test["user_id"].nunique() * 2.8016**2, abs=1)
    assert counted["low"] == counted["high"] == draws["coverage"][0]


@pytest.mark.parametrize(
    ("users", "hits", "words"), [(30, 10, None), (29, 10, "29 test users"), (30, 9, "9 hits")]
)
def test_a_verdict_takes_thirty_test_users_and_ten_hits(users, hits, words):
    train = log_of(dict.fromkeys(range(40), "x") | {"other": "ab"})
    test = log_of({user: "a" if user < hits else "b" for user in range(users)})
    lists = lists_of(dict.fromkeys(range(40), "a"))
    found = audit(train, test, lists, settings={"evaluation.resamples": 20})
    (verdict,) = verdicts([Condition.parse("ndcg>0.9")], found.audited, found.differences, 10)
    assert words in verdict["reason"] if words else verdict["outcome"] == "passed"


def test_too_few_test_users_do_not_pass(files):
    few = files["test"][files["test"]["user_id"].isin([f"u{n}" for n in range(10)])]
    hits = few.merge(files["live"])[["user_id", "item_id"]]
    few.merge(hits[2:], how="left_anti").to_parquet("test.parquet")
    files["live"].merge(hits, how="left_anti").to_parquet("none.parquet")
    done = gate("live none", "ndcg<-10%")
    assert done.exit_code == 4 and "too few to tell" in done.stderr


@pytest.mark.parametrize(
    ("change", "error", "outcome"),
    [(-0.13, 0.06, "unclear"), (0, 0.06, "unclear"), (0, 0.01, "passed"), (-0.13, 0.01, "met")],
)
def test_a_change_passes_only_when_its_whole_interval_keeps_the_limit(change, error, outcome):
    verdict = judged(Condition.parse("ndcg<-3%"), Estimate(change, error), Size(1000, "users"))
    assert (verdict["outcome"], verdict["met"]) == (outcome, outcome != "passed")
    if outcome == "unclear":  # (1.96 + 0.84) errors must fit into the 3%
        assert verdict["units_needed"] == pytest.approx(1000 * (2.8016 * 2) ** 2, rel=1e-3)


def test_lists_for_other_users_are_scored_on_their_own_and_never_gated(files):
    live = files["live"]
    halves = {"a": live[:1000], "b": live[1000:]}
    found = audit(files["train"], files["test"], halves)
    own = files["test"][files["test"]["user_id"].isin(halves["b"]["user_id"])]
    ndcg = found.differences.set_index("metric").loc["ndcg"]
    alone = audit(files["train"], own, halves["b"]).metrics.query("metric == 'ndcg' and k == 10")
    assert ndcg["after"] == pytest.approx(alone["value"].iloc[0]) and ndcg["verdict"] == "unclear"
    assert "scored on its own users" in str(found) and "who score 0" not in str(found)
    for name, rows in halves.items():
        rows.to_parquet(f"{name}.parquet")
    done = gate("a b", "ndcg<-10%")
    assert done.exit_code == 1 and "no users in common" in done.stderr


def weekly(log, weeks):
    served = [rows.assign(time=MONDAY + week * WEEK + 6 * 3600) for week, rows in weeks.items()]
    return trend(log, {"live": pd.concat(served)}, "week", Options())


def test_a_log_of_dates_keeps_the_day_that_a_list_was_served(files):
    bought = files["live"].query("rank == 1")[["user_id", "item_id"]]
    log = pd.concat(
        [files["train"].assign(timestamp=MONDAY), bought.assign(timestamp=MONDAY + WEEK)]
    )
    assert weekly(log, {1: files["live"]}).set_index("metric")["value"]["ndcg"] == 1


def test_a_period_has_the_audits_checks_and_a_minimum_of_hits(files):
    log = skewed_log()
    log["timestamp"] = MONDAY + np.random.default_rng(0).integers(6 * WEEK, size=len(log))
    live = files["live"]
    weeks = {1: live, 2: live.assign(item_id="x" + live["item_id"]), 3: live.query("rank < 4")}
    table = weekly(log, weeks | {4: live[:30]})
    said = " ".join(sentence.rest for sentence in cautions(table, "week"))
    assert "2024-01-15 unknown items in 100%" in said and "200 lists shorter than 10" in said
    gap = table.query("metric == 'opportunity_gap'").iloc[-1]
    assert (gap["thin"], gap["low"], gap["high"]) == (True, -1, 1)


@pytest.mark.parametrize(
    ("values", "errors", "words"),
    [
        ([0.7, 0.4, 0.5, 0.6, 0.7, 0.8], [0.3, *[0.02] * 5], "is rising"),
        ([0.3, 0.8], [0.02] * 2, "too few sound weeks"),
        (
            [0.4, 0.41, 0.39, 0.8, 0.4, 0.42, 0.4],
            [0.02] * 7,
            "), but for a peak of 0.800",
        ),
        ([0.4, 0.42, 0.39, 0.41], [0.02] * 4, "not clearly rising or falling"),
        ([0.634, 0.7, 0.68, 0.66, 0.64, 0.642], [0.3, *[0.002] * 4, 0.3], "is falling"),
    ],
)
def test_the_verdict_is_a_weighted_slope_and_names_a_peak(values, errors, words):
    periods = pd.date_range("2024-01-01", periods=len(values), freq="7D")
    table = pd.DataFrame({"period": periods, "value": values, "error": errors})
    table = table.assign(cell="x", metric="opportunity_gini", whole=True, known=True, thin=False)
    (said,) = opening(table, "week")
    assert words in said.rest
    if figures := re.search(r"by (\S+) a week \(95% interval (\S+) to (\S+?)\)", said.rest):
        slope, low, high = map(float, figures.groups())
        assert low < slope < high
        assert ("is rising" in said.rest, "is falling" in said.rest) == (low > 0, high < 0)


@pytest.mark.parametrize("weeks", [4, 12])
def test_weeks_that_differ_by_chance_rarely_raise_an_alarm(weeks):
    """Each week has an effect of its own, three times the size of its users' luck."""
    rng = np.random.default_rng(0)
    periods = pd.date_range("2024-01-01", periods=weeks, freq="7D")
    rows = pd.MultiIndex.from_product([periods, STEADY], names=["period", "metric"]).to_frame(False)
    rows = rows.assign(cell="x", error=0.01, whole=True, known=True, thin=False)
    headlines = [
        opening(rows.assign(value=rng.normal(0.4, 0.032, len(rows))), "week")[0] for _ in range(150)
    ]
    alarms = [
        bool(re.search("is rising|is falling|peak|dip", headline.rest)) for headline in headlines
    ]
    assert np.mean(alarms) <= 0.08


def test_each_week_is_an_audit_against_what_came_next(files, tmp_path):
    log = skewed_log()
    log["timestamp"] = MONDAY + np.random.default_rng(0).integers(int(4.5 * WEEK), size=len(log))
    log.to_parquet("log.parquet")
    weeks = {1: files["live"], 2: files["live"][:1000], 3: files["top"], 4: files["top"]}
    served = [rows.assign(served_at=MONDAY + week * WEEK) for week, rows in weeks.items()]
    later_that_week = files["top"].assign(served_at=MONDAY + WEEK + 60)
    pd.concat([later_that_week, *served]).to_csv("served.csv", index=False)
    options = "--log", "log.parquet", "--recommendations", "served.csv", "--out", "out"
    assert "lists.where.served_at" in popbias("audit", *options, fails=True).stderr
    assert "Its opportunity Gini" in popbias("audit", *options, "--by", "week", "--mlflow").stdout

    trend = pd.read_parquet("out/trend.parquet")
    assert trend.groupby("period")["whole"].first().tolist() == [True, True, True, False]
    week = (log["timestamp"] - MONDAY) // WEEK
    for n in (1, 2):
        next_rows = log[(week == n) & log["user_id"].isin(weeks[n]["user_id"])]
        expected = audit(log[week < n], next_rows, {"x": weeks[n]}).metrics.query(
            "cell == 'x' and k == 10"
        )
        own = trend[trend["period"] == pd.Timestamp(MONDAY + n * WEEK, unit="s")]
        assert own["value"].tolist() == pytest.approx(expected["value"].tolist())
    assert (trend["low"] <= trend["high"]).all()
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("popbias").experiment_id])
    assert len(client.get_metric_history(run.info.run_id, "opportunity_gap_at_10")) == 4


def test_a_change_must_pass_over_all_users_and_over_those_whom_both_serve():
    """The new lists are worse for every user of the old, but serve twice as many."""
    users = [f"u{n}" for n in range(200)]
    train = log_of(dict.fromkeys(users, "xy"))
    test = log_of(dict.fromkeys(users, "a") | {"u0": "ax"})
    lists = {
        "old": lists_of(dict.fromkeys(users[:100], "ay")),
        "new": lists_of(dict.fromkeys(users, "ya")),
    }
    found = audit(train, test, lists, settings={"evaluation.resamples": 40, "data.repeats": "keep"})
    assert found.differences.set_index("metric")["relative"]["ndcg"] > 0.2
    (verdict,) = verdicts([Condition.parse("ndcg<-5%")], found.audited, found.differences, 10)
    assert verdict["outcome"] == "met"
    assert verdict["value"] == pytest.approx(1 / np.log2(3) - 1, abs=0.01)
