import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, audit
from support import lists_of, log_of, popbias

TRAIN = log_of({1: [10, 11], 2: [10, 12], 3: [13]}).drop(columns="timestamp")
TEST = log_of({1: [12], 2: [11], 3: [10], 4: [10]}).drop(columns="timestamp")
LISTS = lists_of({1: [13, 12], 2: [11, 13]})
SETTINGS = {"evaluation.cutoffs": [3], "evaluation.resamples": 20}


def values(found, cell="lists"):
    return found.metrics.query(f"cell == '{cell}'").set_index("metric")["value"]


def test_lists_are_scored_as_given_and_their_oddities_counted():
    found = audit(
        TRAIN, TEST, lists_of({1: [99, 10, 12], 2: [11, 11], 4: [10], 5: [13]}), settings=SETTINGS
    )
    assert values(found)["ndcg"] == pytest.approx((1 / np.log2(4) + 1 + 0 + 1) / 4)
    assert values(found)["precision"] == pytest.approx(3 / 12)
    assert values(found)["coverage"] == 1  # user 5 is in no other file, and still counts
    assert (
        values(found)["upd"]
        == values(audit(TRAIN, TEST, lists_of({1: [10, 12], 2: [11, 11]}), settings=SETTINGS))[
            "upd"
        ]
    )
    assert found.checks.iloc[0].to_dict() == {
        "cell": "lists",
        "repeated_items": 1,
        "unknown_items": 1,
        "items_already_seen": 1,
        "users_absent_from_train": 2,
        "test_users_with_no_list": 1,
        "short_lists": 3,
    }


def test_scores_ranks_from_zero_and_number_ids_read_alike():
    systems = {
        "lists": LISTS,
        "scored": LISTS.assign(score=-LISTS["rank"]).drop(columns="rank")[::-1],
        "totals": pd.concat([LISTS, pd.DataFrame({"user_id": ["Total"], "rank": 6})]),
        "zero": LISTS.assign(rank=LISTS["rank"] - 1),
        "<i>$a_b$": LISTS.astype({"user_id": int, "item_id": float}),
    }
    found = audit(TRAIN, TEST, systems, settings=SETTINGS)
    for name in systems:
        assert values(found, name).equals(values(found))
    assert set(found.differences["verdict"]) == {"unclear"}
    assert not found.checks["users_absent_from_train"].any()
    assert "<i>$" not in found.report


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        (lists_of({"x": [10]}), "No user of lists"),
        (lists_of({1: [0, 1]}), "No item of lists"),
        (LISTS.drop(columns="rank"), "lists.columns.rank"),
        (LISTS.assign(rank=1), "twice"),
        (LISTS.assign(rank=[0.9, 0.8, 0.7, 0.6]), "is not a rank"),
        (LISTS.rename(columns={"user_id": "who"}), "lists.columns.user"),
    ],
)
def test_lists_that_would_silently_score_zero_are_refused(lists, words):
    with pytest.raises(UserError, match=words):
        audit(TRAIN, TEST, lists)


def test_files_of_one_name_compare_side_by_side(tmp_path):
    files = {"train": TRAIN, "test": TEST, "old/lists": LISTS, "new/lists": LISTS[:1]}
    for name, rows in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    flags = [f"--{'recommendations' if '/' in n else n}={tmp_path / n}.csv" for n in files]
    popbias("audit", *flags, "--out", tmp_path / "out")
    change = pd.read_parquet(tmp_path / "out/differences.parquet").iloc[0]
    assert (change["cell"], change["against"], change["after"]) == ("new", "old", 0)
    assert (tmp_path / "out/new/metrics.parquet").exists()
