"""The nightly batch and a large audit, in blocks that are made small here; and the shop's lists."""

import errno

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from popbias_pipeline import audit, fit, fit_repair, open_repair, split
from popbias_pipeline.io.columns import user_blocks
from popbias_pipeline.io.formats.databases.table import location_of
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.inputs.lists import read_lists
from support import lists_of, log_of, popbias, seasonal_shop

ORDERS, ITEMS = seasonal_shop()
KEEP = {"data.repeats": "keep"}
TRAIN, TEST = split(ORDERS, settings=KEEP | {"split.by": "global"})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    candidates = fit(TRAIN, {"model": "counts"}, settings=KEEP).recommend(k=40)
    candidates = candidates[["user_id", "item_id", "score"]].sample(frac=1, random_state=0)
    candidates.iloc[::97, 1] = "unknown"
    fit_repair(TRAIN, candidates, "exposure", rescore=True, settings=KEEP).save(folder / "repair")
    for name, table in {"train": TRAIN, "test": TEST, "lists": candidates}.items():
        table.to_parquet(folder / f"{name}.parquet")
    candidates.to_csv(folder / "lists.csv", index=False)
    location_of(f"sqlite:///{folder}/shop.db#lists").replace([candidates])
    return folder


def in_small_blocks(monkeypatch):
    monkeypatch.setattr(user_blocks, "ROWS_PER_BLOCK", 1500)
    monkeypatch.setattr(user_blocks, "BYTES_PER_ROW", 10)


@pytest.mark.parametrize(
    ("source", "flag"),
    [
        ("{}/lists.parquet", "--set=workers=1"),
        ("{}/lists.csv", "--set=workers=1"),
        ("sqlite:///{}/shop.db#lists", "--set=workers=1"),
        pytest.param("{}/lists.parquet", "--dask=local", marks=pytest.mark.slow),
    ],
)
def test_blocks_give_the_lists_of_the_small_path(shop, source, flag, tmp_path, monkeypatch):
    command = "rerank", "--repair", shop / "repair", "--train", shop / "train.parquet"
    popbias(*command, "--candidates", source.format(shop), "--out", tmp_path)
    in_small_blocks(monkeypatch)
    table = f"{tmp_path}/shop.duckdb#tonight"
    said = popbias(*command, "--candidates", source.format(shop), flag, "--to", table).output
    assert "in blocks of users" in said
    found = pd.concat(location_of(table).batches()).to_numpy().tolist()
    assert found == pd.read_parquet(tmp_path / "recommendations.parquet").to_numpy().tolist()


def test_blocks_give_the_figures_of_the_small_path(shop, monkeypatch):
    settings = {"workers": 1, "evaluation.resamples": 40, "data.repeats": "drop"}
    small = audit(TRAIN, TEST, shop / "lists.parquet", settings=settings)
    in_small_blocks(monkeypatch)
    large = audit(TRAIN, TEST, shop / "lists.parquet", settings=settings)
    assert large.audited.systems["lists"].recommendations["rank"].max() == 20
    assert small.checks[["unknown_items", "items_already_seen"]].all(axis=None)
    for name in ("metrics", "checks", "buried"):
        pd.testing.assert_frame_equal(getattr(large, name), getattr(small, name))


def test_revenue_is_what_was_spent_on_listed_items():
    test = log_of({1: "bc", 2: "cd", 3: "a"}).assign(price=[2, 3, 3, None, 10], quantity=2)
    found = audit(log_of({1: "a", 2: "ab", 3: "bcd"}), test, lists_of({1: "bd", 2: "cd", 3: "e"}))
    assert found.metrics.query("metric == 'revenue'")["value"].iloc[0] == pytest.approx(10 / 3)
    assert "1 rows have no price" in str(found) and "not a causal lift" in found.report


def test_the_buried_list_has_every_item_with_many_buyers_and_few_slots(tmp_path):
    lists = fit(TRAIN, {"model": "most_popular"}, settings=KEEP).recommend()
    ITEMS.assign(title="=" + ITEMS["title"], price=2).to_csv(tmp_path / "items.csv", index=False)
    settings = KEEP | {"data.items": tmp_path / "items.csv", "evaluation.buried_buyers": 20}
    settings["evaluation.half_life_days"] = "none"
    audit(TRAIN, TEST, lists, settings=settings).save(tmp_path)
    buried = pd.read_parquet(tmp_path / "buried.parquet").set_index("item_id")
    buyers = TRAIN["item_id"].value_counts()
    assert set(buried.index) == set(buyers.index[buyers >= 20]) - set(lists["item_id"])
    assert np.allclose(buried["due"], len(lists) * buyers[buried.index] / len(TRAIN))
    sold = TEST.groupby("item_id")["count"].sum().reindex(buried.index, fill_value=0)
    assert buried["sales"].tolist() == (2 * sold).tolist()
    assert pd.read_csv(tmp_path / "buried.csv")["title"].str.startswith("'=").all()


@pytest.mark.parametrize(("power", "warns"), [(0, False), (3, True)])
def test_a_repair_that_promotes_what_stopped_selling_says_so(shop, power, warns, tmp_path):
    files = "--train", shop / "train.parquet", "--candidates", shop / "lists.parquet"
    flags = "--reranker=power", f"--set=reranker.power={power}", "--set=evaluation.stale_days=10"
    said = popbias("rerank", *files, *flags, "--out", tmp_path).output
    assert ("have not sold for 10 days" in said) == warns


def test_blocks_are_small_and_part_no_user(shop, monkeypatch):
    in_small_blocks(monkeypatch)
    blocks = list(user_blocks.user_blocks(shop / "lists.parquet", ListSettings()))
    assert len(blocks) > 8 and max(map(len, blocks)) <= 2250
    assert sum(block["user_id"].nunique() for block in blocks) == TRAIN["user_id"].nunique()


def test_a_saved_repair_refuses_ids_that_are_spelt_otherwise(shop, tmp_path):
    lists = pd.read_parquet(shop / "lists.parquet")
    lists.assign(user_id="0" + lists["user_id"]).to_parquet(tmp_path / "padded.parquet")
    files = "--train", shop / "train.parquet", "--candidates", tmp_path / "padded.parquet"
    said = popbias(
        "rerank", "--repair", shop / "repair", *files, "--out", tmp_path, fails=True
    ).output
    assert "differ in leading zeros" in said


def test_items_to_exclude_that_match_nothing_are_refused(shop, tmp_path):
    command = "rerank", "--repair", shop / "repair", "--train", shop / "train.parquet"
    command += "--candidates", shop / "lists.parquet", "--out", tmp_path / "out"
    for item, fails in (("unheard-of", True), (TRAIN["item_id"].mode()[0], False)):
        (tmp_path / "gone.txt").write_text(item)
        said = popbias(*command, "--exclude", tmp_path / "gone.txt", fails=fails).output
        assert ("No item to exclude is in" in said) == fails


@pytest.mark.parametrize("columns", [["user_id", "item_id"], ["user_id", "item_id", "rank"]])
def test_each_block_is_told_what_its_users_passed_over(shop, columns, tmp_path, monkeypatch):
    def lists(*flags):
        files = "--train", shop / "train.parquet", "--candidates", shop / "lists.parquet"
        popbias("rerank", "--repair", shop / "repair", *files, "--out", tmp_path / "out", *flags)
        return pd.read_parquet(tmp_path / "out/recommendations.parquet")

    plain = lists()
    shown = plain[plain["rank"] <= 2][columns][:100]
    shown.to_csv(tmp_path / "shown.csv", index=False)
    candidates = read_lists(shop / "lists.parquet", ListSettings(), scored=True)[0]
    expected = open_repair(shop / "repair").apply_to_all(candidates, TRAIN, shown=shown)
    in_small_blocks(monkeypatch)
    found = lists("--shown", tmp_path / "shown.csv", "--set=workers=1")
    assert found.equals(expected) and not found.equals(plain)


BROKEN = {
    "knows the items of only": lambda rows: rows.assign(
        item_id=rows["item_id"].where(rows.index % 16 == 0, "SKU-" + rows["item_id"])
    ),
    "same score": lambda rows: rows.assign(score=0.0),
    "drifted": lambda rows: rows.assign(
        score=-rows["item_id"].map(TRAIN["item_id"].value_counts()) + rows["score"] / 1e6
    ),
}


@pytest.mark.parametrize("complaint", BROKEN)
def test_a_broken_night_is_not_published_and_a_sound_one_is(shop, complaint, tmp_path):
    sound = pd.read_parquet(shop / "lists.parquet")
    fit_repair(TRAIN, sound, {"strength": 0.5}).save(tmp_path / "repair")
    is_new = sound["item_id"].str.endswith("3")  # a tenth
    sound["item_id"] = sound["item_id"].mask(is_new, "new" + sound["item_id"])
    sound.assign(score=sound["score"] * 100).to_parquet(tmp_path / "sound")
    BROKEN[complaint](sound).to_parquet(tmp_path / "broken")
    night = "rerank", "--repair", tmp_path / "repair", "--train", shop / "train.parquet"
    night += "--to", tmp_path / "lists.csv", "--candidates"
    popbias(*night, tmp_path / "sound")
    before = (tmp_path / "lists.csv").read_bytes()
    assert complaint in popbias(*night, tmp_path / "broken", fails=True).stderr
    assert (tmp_path / "lists.csv").read_bytes() == before


def test_a_full_temporary_folder_is_named(shop, tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pq, "ParquetWriter", full)
    files = "--train", shop / "train.parquet", "--candidates", shop / "lists.parquet"
    done = popbias("rerank", "--repair", shop / "repair", *files, "--out", tmp_path, fails=True)
    assert "set TMPDIR" in done.stderr
