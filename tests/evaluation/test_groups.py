import pandas as pd
import pytest

from popbias_pipeline import audit, open_run
from popbias_pipeline.evaluation.groups import distance
from support import EASE, cells_file, lists_of, log_of, popbias


@pytest.mark.parametrize(
    "items",
    [
        "item_id,brand\na,<X>\nb,<X>|Y\nc,\ngone,Z\n",
        "item_id,brand\na,<X>\nb,<X>\nb,Y\n",
        """item_id,brand\na,['<X>']\nb,"['<X>', 'Y']"\nc,[]\n""",
    ],
)
def test_an_item_with_several_groups_counts_equally_toward_each(items, tmp_path):
    (tmp_path / "items.csv").write_text(items)
    settings = {"data.items": tmp_path / "items.csv", "data.columns.group": "brand"}
    train, test = log_of({1: "a", 2: "ab", 3: "c"}), log_of({1: "b", 2: "c", 3: "ab"})
    found = audit(train, test, lists_of({1: "b", 3: "a"}), settings=settings)
    columns = ["group", "items", "demand", "exposure", "hit_rate"]
    assert found.by_group[columns].to_numpy().tolist() == [
        ["(no group)", 1, 0.25, 0, 0],
        ["<X>", 2, 0.625, 0.75, 0.75],
        ["Y", 1, 0.125, 0.25, 0.5],
    ]
    assert "move 25% of its" in found.report and "1 item with no brand" in found.report
    assert "(favoured)" not in found.report and "(buried)" not in found.report  # none is far off
    row = found.by_group.iloc[2]
    assert (row["hits"], row["test_rows"]) == (0.5, 1)
    assert (row["hit_rate_low"], row["hit_rate_high"]) == pytest.approx((0.0546, 0.9454), abs=1e-4)
    found.save(tmp_path)
    assert pd.read_parquet(tmp_path / "by_group.parquet")["k"].tolist() == sorted([5, 10, 20] * 3)


def test_prices_by_group_bring_exposure_to_demand(log_file, tmp_path):
    items = pd.DataFrame({"item_id": [f"{n:03d}" for n in range(80)], "maker": range(80)})
    items.assign(maker=items["maker"] // 16).to_csv(tmp_path / "items.csv", index=False)
    cells = {"plain": {"model": EASE | {"l2": 2000}}}
    for kind in ("exposure", "auto"):
        cells[kind] = cells["plain"] | {"reranker": {"kind": kind, "by": "group"}}
    command = "run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path
    assert "data.columns.group" in popbias(*command, fails=True).stderr
    groups = f"--set=data.items={tmp_path / 'items.csv'}", "--set=data.columns.group=maker"
    assert "to give each group its share of demand" in popbias(*command, *groups).output
    load = open_run(tmp_path).catalog.load
    tables = [load(f"{cell}.by_group").query("k == 10") for cell in cells]
    plain, priced, budgeted = (distance(t["demand"], t["exposure"]) for t in tables)
    assert priced < plain / 5 and priced <= budgeted < plain
    assert load("exposure.prices")["price"].nunique() == 5
    assert b"By maker" in load("report")
