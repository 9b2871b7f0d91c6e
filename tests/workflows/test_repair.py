import pandas as pd
import pytest

from popbias_pipeline import fit, open_run, rerank, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from support import (
    EASE,
    RERANKERS,
    lists_of,
    log_of,
    popbias,
    skewed_log,
    top_lists,
)


@pytest.mark.parametrize("kind", RERANKERS)
def test_ragged_candidates_with_new_ids_and_repeats(kind):
    candidates = lists_of({1: "bccz", "stranger": "a"}).assign(score=[4, 3, 2, 1, 1])
    lists = rerank(log_of({1: "a", 2: "abc"}), candidates, kind, k=5)
    assert lists.groupby("user_id")["item_id"].agg(sorted).to_dict() == {
        "1": ["b", "c", "z"],
        "stranger": ["a"],
    }


def test_split_then_run_on_those_files_then_rerank(log_file, quick_cells, tmp_path):
    popbias("split", log_file, "--out", tmp_path, "--format", "csv")
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    popbias("run", train, "--test", test, "--cells", quick_cells, "--out", tmp_path)
    run = open_run(tmp_path)
    assert run.catalog.load("test").equals(pd.read_csv(test, dtype={"item_id": "str"}))

    candidates = tmp_path / run.manifest.artifacts["untreated.recommendations"].path
    files = "--train", train, "--test", test, "--candidates", candidates
    popbias("rerank", *files, "-k", 5, "--set", "reranker.k=5", "--out", tmp_path / "new")
    assert pd.read_parquet(tmp_path / "new/recommendations.parquet")["rank"].max() == 5
    verdicts = pd.read_parquet(tmp_path / "new/differences.parquet").set_index("metric")["verdict"]
    assert verdicts["arp"] == "lower"
    assert (
        "overwrite"
        in popbias("split", train, "--out", tmp_path, "--format", "csv", fails=True).stderr
    )


@pytest.mark.parametrize("kind", RERANKERS)
@pytest.mark.parametrize("outlier", [-1e8, -9999, -50, 1e4, 1e300])
def test_one_wild_score_a_user_hardly_moves_the_others(kind, outlier):
    train = split(skewed_log())[0]
    history = Dataset.of(train)
    scored = top_lists(Cell.parse({"model": EASE}), history, 60).frame(
        history.user_ids, history.item_ids
    )
    scored = scored.drop(columns="rank").astype({"score": float})
    wild = scored.drop_duplicates("user_id").assign(item_id="odd", score=outlier)
    mild = wild.assign(
        score=scored.groupby("user_id", sort=False)["score"]
        .agg("min" if outlier < 0 else "max")
        .to_numpy()
    )
    clean, found = (rerank(train, pd.concat([scored, odd]), kind) for odd in (mild, wild))
    assert len(clean.merge(found, on=["user_id", "item_id"])) > 0.85 * len(clean)


def test_a_repair_that_adds_bias_says_so_and_a_search_never_picks_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = split(skewed_log(1200, 200))
    fair = {"model": EASE, "reranker": {"kind": "exposure", "beta": 0.6, "candidates": 200}}
    scored = fit(train, fair).recommend(k=150)
    for name, rows in {"train": train, "test": test, "candidates": scored}.items():
        rows.to_parquet(f"{name}.parquet")
    command = "rerank", *(f"--{name}={name}.parquet" for name in ("train", "test", "candidates"))
    done = popbias(*command, "--reranker=exposure", "--out=default")
    assert "more biased, not less" in done.stdout and "mean popularity rises" in done.stderr
    popbias(
        *command,
        "--max-ndcg-loss=5%",
        "--reranker=exposure",
        "--set=reranker.metric=gini",
        "--out=searched",
    )
    ginis = pd.read_parquet("searched/trials.parquet").set_index("chosen")["opportunity_gini"]
    assert ginis[True] <= ginis.iloc[0] < ginis.max()
