import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popbias_pipeline import audit, fit
from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.selection.folds import Protocol, validation_fold
from support import log_of, skewed_log

times = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=25), max_size=6)


def pairs(rows):
    return set(zip(rows["user_id"], rows["item_id"], strict=True))


@given(times, st.integers(0, 99))
def test_the_latest_fifth_of_each_user_is_held_out_in_any_row_order(times, seed):
    times = [[0] * 20, *times]
    log = log_of({user: range(len(own)) for user, own in enumerate(times)})
    log["timestamp"] = [time for own in times for time in own]
    train, test = hold_out(log, SplitSettings())[:2]
    assert pairs(train) | pairs(test) == pairs(log)
    for user, own in enumerate(times):
        before, after = (part["timestamp"][part["user_id"] == str(user)] for part in (train, test))
        assert (len(before), len(after)) == (len(own) - len(own) // 5, len(own) // 5)
        assert after.empty or before.max() <= after.min()
    shuffled = hold_out(log.sample(frac=1, random_state=seed), SplitSettings())[:2]
    assert train.equals(shuffled[0])
    assert test.equals(shuffled[1])


def test_times_one_second_apart_stay_apart():
    _, test = hold_out(log_of(dict.fromkeys(range(30), "abcde")), SplitSettings())[:2]
    assert set(test["item_id"]) == {"e"}


def test_equal_times_are_not_ordered_by_item():
    log = log_of(dict.fromkeys(range(60), "abcde")).assign(timestamp=0)
    assert set(hold_out(log, SplitSettings())[1]["item_id"]) == set("abcde")


def test_validation_is_cut_from_train():
    train, _ = hold_out(skewed_log(), SplitSettings())[:2]
    fit, validation = hold_out(skewed_log(), SplitSettings(score_on="validation"))[:2]
    assert pairs(fit) | pairs(validation) == pairs(train)
    assert len(validation) == 200 * (16 // 5)


def test_a_global_split_has_one_cut_in_time():
    log = skewed_log()
    log["timestamp"] = pd.Series(range(len(log))).sample(frac=1, random_state=0).to_numpy()
    train, test = hold_out(log, SplitSettings(by="global"))[:2]
    assert train["timestamp"].max() < test["timestamp"].min()
    assert len(test) == len(log) // 5


@pytest.mark.parametrize(
    ("counts", "groups"),
    [([10, 5, 3, 2], "head mid tail tail"), ([6, 6, 6, 1, 1], "head head head tail tail")],
)
def test_groups_cut_at_shares_and_keep_ties_together(counts, groups):
    train = pd.DataFrame(
        {"item_id": [str(n) for n, count in enumerate(counts) for _ in range(count)]}
    )
    assert popularity_stats(train, GroupSettings())["group"].tolist() == groups.split()


def test_a_balanced_split_takes_as_many_rows_of_every_item_that_can_spare_them(said):
    said.set_level("INFO")
    rows = skewed_log(items=300)
    rule = SplitSettings(balanced=True, per_item=3)
    train, test = hold_out(rows, rule)[:2]
    users = rows["item_id"].value_counts()
    assert test["item_id"].value_counts().to_dict() == dict.fromkeys(users.index[users > 6], 3)
    assert f"{(users <= 6).sum()} items have at most 6 users" in said.text
    assert hold_out(rows.sample(frac=1, random_state=0), rule)[1].equals(test)

    for parts in hold_out(rows, rule), hold_out(train, rule, test):
        dataset = Dataset.of(parts.train, cut=parts.cut)
        fold = validation_fold(dataset, Protocol())
        assert set(fold.test["item_id"].value_counts()) == {3}
        assert set(test["item_id"]) <= set(fold.test["item_id"]) <= set(fold.dataset.item_ids)


def test_on_a_balanced_split_the_recommended_treatment_raises_accuracy():
    settings = {"split.balanced": True, "split.per_item": 4, "evaluation.resamples": 40}
    train, test = hold_out(skewed_log(1500, 200), SplitSettings(balanced=True, per_item=4))[:2]
    lists = {n: fit(train, n, settings=settings).recommend() for n in ("untreated", "recommended")}
    changes = audit(train, test, lists, settings=settings).differences.set_index("metric")
    assert changes.loc["recall", "relative"] > 0.1
