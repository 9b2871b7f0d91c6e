"""One pair of lists, in the shapes that systems write."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from popbias_pipeline import UserError
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.inputs.lists import read_lists

LISTS = {"7": ["031", "12", "25", "48"], "8": ["25", "031", "9"], "9": ["48", "12"]}
ROWS = pd.DataFrame(
    [(u, i, n + 1, 0.9 - n / 8) for u, items in LISTS.items() for n, i in enumerate(items)],
    columns=["user_id", "item_id", "rank", "score"],
)
SCORED = ROWS.drop(columns="rank")
PAIRS = {
    u: list(zip(own["item_id"], own["score"], strict=True)) for u, own in ROWS.groupby("user_id")
}


def by_user(cell, name="recommendations"):
    return pd.DataFrame({"user_id": list(LISTS), name: [cell(user) for user in LISTS]})


def json_lines(record):
    return "\n".join(json.dumps(record(user)) for user in LISTS)


def records(user):
    return [{"itemId": item, "score": score} for item, score in PAIRS[user]]


def wide(name):
    return ROWS.pivot(index="user_id", columns="rank", values="item_id").rename(columns=name)


def padded(item, score):
    return pd.concat([SCORED, by_user(lambda _: item, "item_id").assign(score=score)])


@pytest.fixture
def read(tmp_path):
    def read(content, scored=False, **settings):
        path = tmp_path / "lists"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        elif isinstance(content, str):
            path.write_text(content)
        source = content if isinstance(content, pd.DataFrame) else path
        lists, read.reading = read_lists(source, ListSettings.parse(settings), scored)
        return lists.sort_values("rank").groupby("user_id")["item_id"].agg(list).to_dict()

    return read


SHAPES = {
    "array": pa.table(by_user(LISTS.get, "items")),
    "array of views": pa.table(
        {"user": list(LISTS), "recs": pa.array(LISTS.values(), pa.list_(pa.string_view()))}
    ),
    "structs": pa.table(by_user(records)),
    "structs in any order": pa.table(by_user(lambda u: records(u)[1:] + records(u)[:1])),
    "map": pa.table(
        {"user": list(LISTS), "recs": pa.array(PAIRS.values(), pa.map_(pa.string(), pa.float32()))}
    ),
    "lists in a DataFrame": by_user(LISTS.get, "item_id"),
    "pairs in a DataFrame": by_user(PAIRS.get),
    "batch inference": json_lines(
        lambda u: {
            "input": {"userId": u},
            "output": {"recommendedItems": LISTS[u], "scores": [s for _, s in PAIRS[u]]},
            "error": None,
        }
    ),
    "JSON records": json_lines(lambda u: {"user": u, "history": ["1"], "results": records(u)}),
    "JSON map": json_lines(lambda u: {"user": u, "recs": dict(PAIRS[u])}),
    "Python list": by_user(LISTS.get).to_csv(index=False),
    "Python pairs": by_user(PAIRS.get).to_csv(index=False),
    "Python records": by_user(records).to_csv(index=False),
    "NumPy": by_user(lambda u: np.array(LISTS[u])).to_csv(),
    "PostgreSQL": by_user(lambda u: "{" + ",".join(LISTS[u]) + "}").to_csv(index=False),
    "spaces": by_user(lambda u: " ".join(LISTS[u]), "prediction").to_csv(index=False),
    "bars": by_user(lambda u: "|".join(LISTS[u]), "item_ids").to_csv(index=False),
    "list with no header": by_user(LISTS.get).to_csv(index=False, header=False, sep="\t"),
    "columns": wide("Item {}".format).iloc[:, ::-1].to_csv(sep=";"),
    "numbered columns": wide(lambda n: n - 1).to_csv(),
    "lines": wide(str).to_csv(header=False),
    "TREC": "".join(
        f"{r.user_id} Q0 {r.item_id}  {r.rank - 1} {r.score} run\n" for r in ROWS.itertuples()
    ),
    "TREC with no ranks": "".join(
        f"{r.user_id} Q0 {r.item_id} 0 {r.score} run\n" for r in ROWS[::-1].itertuples()
    ),
    "no header, rank": ROWS.drop(columns="score").to_csv(header=False, index=False),
    "no header, both": ROWS.iloc[::-1, [0, 1, 3, 2]].to_csv(header=False, index=False),
    "NaN": padded("5", np.nan).to_csv(index=False),
    "nan": padded("5", "nan").to_csv(index=False),
    "-1e9": padded("5", np.float32(-1e9)),
    "item -1": padded("-1", 0.95),
    "distance": SCORED.assign(distance=1 - SCORED["score"]).drop(columns="score")[::-1],
    "padded distance": padded("5", -3.4e38).eval("dist = -score").drop(columns="score"),
    "places": ROWS.drop(columns="score").rename(columns={"rank": "prediction"}),
    "true ratings": SCORED.rename(columns={"score": "est"}).assign(rating=ROWS["rank"]),
    "an item's date": SCORED.assign(release_date=SCORED["item_id"].str.len()),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_lists(read, shape):
    assert read(SHAPES[shape]) == LISTS


@pytest.mark.parametrize("ranks", [[1, 2, 2, 4], [1, 2, 2, 3], [1, 2.5, 2.5, 4]], ids=str)
def test_ranks_that_sql_gives_to_ties_follow_a_hash_of_the_ids(read, ranks):
    rows = pd.DataFrame({"user_id": "7", "item_id": list("dbca"), "rank": ranks})
    if ranks[-1] == 3:  # only the scores tell dense ranks from two lists
        rows["score"] = -rows["rank"]
    assert read(rows) == read(rows[::-1]) == {"7": list("dcba")}


def two(name, *values):
    return pd.concat([SCORED.assign(**{name: values[0]}), SCORED[::-1].assign(**{name: values[1]})])


@pytest.mark.parametrize(
    ("content", "words", "mend"),
    [
        (
            two("day", "2024-01-01", "2024-01-02"),
            "lists.where.day",
            {"where": {"day": "2024-01-01"}},
        ),
        (two("what", 1, 2).assign(rank=[*ROWS["rank"]] * 2), "what tells", {"where": {"what": 1}}),
        (
            pd.concat([by_user(LISTS.get).assign(model=name) for name in "ab"]),
            "model tells",
            {"where": {"model": "b"}},
        ),
        (
            SCORED.assign(score=ROWS["rank"]).iloc[[1, 0, 3, 2, 5, 6, 4, 7, 8]],
            "may be places",
            {"best": "lowest"},
        ),
        (
            SCORED.rename(columns={"score": "out"}).assign(rating=4),
            "rating or out",
            {"columns": {"score": "out"}},
        ),
        (
            pa.table(by_user(LISTS.get, "a").assign(b=[["1"]] * 3)),
            "a or b",
            {"columns": {"item": "a"}},
        ),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_mend(read, content, words, mend):
    with pytest.raises(UserError, match=words):
        read(content)
    assert read(content, **mend) == LISTS


def test_a_rank_shows_that_a_score_is_a_distance(read):
    assert read(ROWS.assign(score=1 - ROWS["score"]), scored=True) == LISTS
    assert "lower is taken as better" in read.reading.cautions[0]


def test_rows_that_are_no_candidates_are_counted(read):
    read(pd.concat([padded("-1", 0), padded("5", -np.inf)[-3:]]))
    assert +read.reading.unused == {"of padding, with the item -1": 3, "with a masked score": 3}
    assert read.reading.rows == 15


def test_lists_that_were_cut_when_printed_are_refused(read):
    with pytest.raises(UserError, match="cut short"):
        read(by_user(lambda _: np.arange(2000)).to_csv())


@pytest.mark.parametrize("role", ["rating", "event", "quantity", "title", "group"])
def test_a_column_that_lists_do_not_have_is_refused(read, role):
    with pytest.raises(UserError, match=f"unknown key '{role}'"):
        read(ROWS, columns={role: "score"})


def test_a_digit_of_another_script_is_named(read):
    text = ROWS.to_csv(index=False).replace("031,1,", "031,\N{FULLWIDTH DIGIT ONE},")
    for content in (text, pd.read_csv(io.StringIO(text), dtype=object)):
        with pytest.raises(UserError, match="is not a rank"):
            read(content)


@pytest.mark.parametrize("apart", [0.001, 1])
@pytest.mark.parametrize("order", ["rank", "score"])
def test_rows_that_were_stamped_one_by_one_are_one_list(apart, order):
    rows = ROWS.assign(time=1.7e9 + apart * ROWS["rank"])[["user_id", "item_id", "time", order]]
    lists, _ = read_lists(
        pd.concat([rows, rows.eval("time = time + 3600")]), ListSettings(), dated=True
    )
    assert lists.groupby(["user_id", "time"]).size().tolist() == [4, 4, 3, 3, 2, 2]
