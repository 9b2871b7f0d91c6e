"""A gate's conditions, and its verdict on an estimate that is given."""

import numpy as np
import pytest

from popbias_pipeline import UserError
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.workflows.gate import Condition, Size, judged

AS_A_CHANGE = "For a change against the first lists, write a percentage:"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("NDCG < -5%", ("ndcg", "<", -0.05, True)),
        ("gini>=.3", ("gini", ">=", 0.3, False)),
        ("tail_discoveries<0.5", ("tail_discoveries", "<", 0.5, False)),
        ("revenue<0.5", ("revenue", "<", 0.5, False)),
        ("discovery_revenue<0.5", ("discovery_revenue", "<", 0.5, False)),
        ("arp>0.5", ("arp", ">", 0.5, False)),
        ("opportunity_gap<-0.9", ("opportunity_gap", "<", -0.9, False)),
        ("profit<-300%", ("profit", "<", -3, True)),
        ("profit<-7", ("profit", "<", -7, False)),
        ("coverage<-99%", ("coverage", "<", -0.99, True)),
    ],
)
def test_what_a_condition_says(text, parts):
    assert Condition.parse(text)[1:] == parts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ndcg<-101%", "can never be met: ndcg cannot fall by over 100%."),
        ("ndcg<-0.05", f"from 0 to 1. {AS_A_CHANGE} ndcg<-5%."),
        ("ndcg<30", "ndcg<30%. For a level, write ndcg<0.3."),
        ("ndcg<1.5", "For a level, write ndcg<0.015."),
        ("ndcg<101", "write a percentage: ndcg<101%."),
        ("opportunity_gap>1", f"from -1 to 1. {AS_A_CHANGE} opportunity_gap>1%."),
        ("arp>=0", f"is always met, since arp is 0 or more. {AS_A_CHANGE} arp>=0%."),
        ("revenue<0", "revenue<0%."),
        ("discovery_revenue<0", "discovery_revenue<0%."),
        ("tail_discoveries<0", "tail_discoveries<0%."),
    ],
)
def test_a_condition_that_no_figure_could_decide_is_refused(text, words):
    with pytest.raises(UserError) as refusal:
        Condition.parse(text)
    assert refusal.value.message.endswith(words)


def test_what_a_condition_needs():
    Condition.parse("coverage<0.3").check_inputs(1, scored=False)
    Condition.parse("ndcg<-5%").check_inputs(2, scored=True)
    with pytest.raises(UserError, match="needs --test"):
        Condition.parse("ndcg<0.3").check_inputs(2, scored=False)
    with pytest.raises(UserError, match="two or more"):
        Condition.parse("coverage<-5%").check_inputs(1, scored=True)


@pytest.mark.parametrize(
    ("text", "value", "outcome", "reason"),
    [
        ("ndcg<-5%", -0.03, "passed", None),
        ("ndcg<-5%", -0.08, "met", "-8.0%"),
        ("ndcg<-5%", -0.04, "unclear", "from -6.0% to -2.0%, and it would take about 785 users"),
        ("ndcg<-2%", -0.03, "unclear", "about 197 users"),  # enough, were there no change
        ("gini>0.5", 0.49, "unclear", "from 0.4704 to 0.5096, and it would take about 785 users"),
        ("gini>0.5", 0.5, "unclear", "to 0.5196"),
        ("gini>0.5", np.nan, "unclear", "it cannot be computed"),
    ],
)
def test_the_verdict_on_an_interval(text, value, outcome, reason):
    found = judged(Condition.parse(text), Estimate(value, 0.01), Size(100, "users"))
    assert (found["outcome"], found["met"]) == (outcome, outcome != "passed")
    assert found["reason"] is reason is None or found["reason"].endswith(reason)
