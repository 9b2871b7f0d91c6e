"""Made-up online tests, whose users differ much in how often they click."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.io.inputs.impressions import ExperimentSettings, read_impressions
from popbias_pipeline.workflows.experiment import read_out
from popbias_pipeline.workflows.gate import Condition, experiment_verdicts
from support import popbias


def impressions(users=2000, loss=0.0, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    user = np.arange(users).repeat(rng.geometric(0.1, users))
    is_new = (rng.random(users) < share)[user]
    click = rng.random(len(user)) < rng.beta(1, 2, users)[user] * (1 - loss * is_new)
    rows = pd.DataFrame({"user_id": user, "item_id": rng.zipf(1.3, len(user)) % 900}).astype("str")
    return rows.assign(arm=np.where(is_new, "new", "control"), click=click)


def read(rows, **settings):
    return read_out(rows, None, GroupSettings(), ExperimentSettings(**settings))


@pytest.mark.parametrize("arms", [2, 4])
def test_equal_arms_get_any_verdict_at_most_one_time_in_twenty(arms):
    alarms = []
    misses = []
    for seed in range(100):
        rows = impressions(200 * arms, seed=seed)
        found = read(
            rows.assign(arm=(rows["user_id"].astype(int) % arms).astype("str"))
        ).differences
        alarms.append(
            (found["verdict"] != "unclear").any() or (found["within_budget"] == "no").any()
        )
        misses.append(found["low"][0] * found["high"][0] > 0)
    assert np.mean(alarms) <= 0.08 and 0.01 <= np.mean(misses) <= 0.1


def test_the_gate_passes_no_loss_that_is_over_its_limit():
    conditions = [Condition.parse("click_rate<-3%", ["click_rate"])]
    logs = (impressions(400, loss=0.15, seed=seed) for seed in range(40))
    outcomes = [experiment_verdicts(conditions, read(rows))[0]["outcome"] for rows in logs]
    assert set(outcomes) == {"met", "unclear"}


def test_the_users_needed_do_not_depend_on_how_they_were_split():
    even = read(impressions(4000)).differences["units_needed"][0]
    uneven = read(impressions(4000, share=0.1), sizes={"control": 9, "new": 1})
    assert uneven.differences["units_needed"][0] == pytest.approx(even, rel=0.2)


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (["a", "Control group"], 1),
        (["live", "candidate"], 0),
        (["b", "a"], 1),
        (["None", "new"], 0),
    ],
)
def test_the_control_is_the_arm_whose_name_says_so(arms, control):
    rows = impressions(100)
    rows["arm"] = np.array(arms)[rows["user_id"].astype(int) % 2]
    rows, _ = read_impressions(rows, ExperimentSettings())
    assert read(rows).arms["arm"][0] == arms[control]


def test_it_answers_whether_the_loss_is_within_the_budget():
    def answer(rows, budget):
        return read(rows, max_click_loss=budget).differences.iloc[0]

    assert answer(impressions(loss=0.3), 0.05)["within_budget"] == "no"
    assert answer(impressions(), 0.2)["within_budget"] == "yes"
    needed = answer(impressions(400), 0.1)["units_needed"]
    answers = [
        answer(impressions(int(2 * needed), seed=n), 0.1)["within_budget"] for n in range(30)
    ]
    assert 0.6 < answers.count("yes") / 30 < 0.97


def test_coverage_is_compared_at_equal_size():
    found = read(impressions(4000, share=0.1), sizes={"control": 9, "new": 1})
    assert found.fits_plan
    assert found.differences.set_index("metric")["verdict"]["coverage"] == "unclear"


def test_the_command_checks_the_arms_and_gates(tmp_path):
    rows = impressions(loss=0.3, share=0.3).assign(revenue=lambda rows: 2.5 * rows["click"])
    rows = pd.concat([rows, rows[:1].assign(arm="new"), rows[:1].assign(arm="control")])
    rows.to_csv(tmp_path / "shown.csv", index=False)
    command = "experiment", tmp_path / "shown.csv", "--out", tmp_path / "out"
    output = popbias(*command).stdout
    assert "do not fit the plan" in output and "1 users are in more than one arm" in output
    assert (
        "popularity is the control's clicks" in output
        and "% that it may lose" in output
        and "which is over" in output
    )
    found = pd.read_parquet(tmp_path / "out/differences.parquet").set_index("metric")
    kept = rows[rows["user_id"] != "0"]
    rates = kept.groupby("arm")["click"].mean()
    assert found.loc["click_rate", "change"] == pytest.approx(rates["new"] - rates["control"])
    spent = kept.groupby(["arm", "user_id"])["revenue"].sum()
    assert found.loc["revenue", "after"] == pytest.approx(spent["new"].mean())

    planned = "--set=experiment.sizes={control: 70, new: 30}"
    closed = popbias(*command, planned, "--fail-if=click_rate<-5%", "--json", fails=True)
    assert closed.exit_code == 3 and not json.loads(closed.stdout)["passed"]
    popbias(*command, planned, "--fail-if=click_rate<-50%")
    assert "experiment.sizes" in popbias(*command, "--fail-if=click_rate<-50%", fails=True).stderr


def test_with_train_it_tells_new_items_and_without_users_it_warns(tmp_path):
    rows = impressions()
    rows[["user_id", "item_id"]].to_csv(tmp_path / "train.csv", index=False)
    rows.loc[(rows["arm"] == "new") & (rows.index % 5 == 0), "item_id"] = "fresh"
    rows.drop(columns="user_id").rename(columns={"arm": "side"}).to_csv(tmp_path / "shown.csv")
    command = "experiment", tmp_path / "shown.csv", "--train", tmp_path / "train.csv"
    assert "experiment.columns.arm" in popbias(*command, "--out", tmp_path, fails=True).stderr
    output = popbias(*command, "--set=experiment.columns.arm=side", "--out", tmp_path).stdout
    assert "intervals are over rows" in output
    found = pd.read_parquet(tmp_path / "differences.parquet").set_index("metric")
    assert found.loc["new_item_share", "change"] == pytest.approx(0.2, abs=0.01)
    assert found.loc["aplt", "verdict"] == "higher"


def with_long_tail(rows):
    """The new arm shows a rare item in every third place."""
    is_swapped = (rows["arm"] == "new") & (rows.index % 3 == 0)
    return rows.assign(
        item_id=rows["item_id"].mask(is_swapped, (1000 + rows.index % 5000).astype("str"))
    )


@pytest.mark.parametrize(
    ("users", "loss", "is_fairer", "words"),
    [
        (6000, 0, True, "Ship new."),
        (300, 0, True, r"Run on, to about \d,?\d[0,]* users in each arm.*click rate is within"),
        (6000, 0.4, True, "Do not ship new.*click rate is over the budget"),
        (6000, 0, False, "Do not ship new.*under 2 points"),
    ],
)
def test_the_page_ends_in_a_decision(users, loss, is_fairer, words, tmp_path):
    rows = impressions(users, loss)
    (with_long_tail(rows) if is_fairer else rows).to_parquet(tmp_path / "shown.parquet")
    popbias("experiment", tmp_path / "shown.parquet", "--max-click-loss=10%", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.search(words, page.partition('class="decision"')[2].partition("</span>")[0])
    assert ("shows more of the long tail than" in page) == is_fairer
    assert "shows less" not in page
