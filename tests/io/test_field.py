"""Files like those that users of other tools report, each beside its clean twin."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from popbias_pipeline.commands import main
from popbias_pipeline.evaluation.metrics import METRICS
from support import FIXTURES

COUNTS = "interactions", "users", "items", "first_time", "last_time"
# Every case gives its twin's result, but for these, which have lost information or are ambiguous.
REFUSED = {
    "groups-as-records": "data.item_file.query",
    "counts-as-times": "column 2 looks like ratings or counts",
    "float-ids-past-precision": "user_id is stored as floating point",
    "header-with-a-digit": "it has no item column",
    "line-per-user-log": "data.shape=lines",
    "exclude-zeros-lost": "but for leading zeros",
    "line-totals": "data.columns.total",
    "several-currencies": "data.rates",
    "stock-with-quantities": "exclude.where.stock_quantity",
    "stock-with-status": "exclude.where.stock_status",
    "long-ids-in-a-workbook": "whose digits were rounded away",
    "rounded-ids-among-text": "whose digits were rounded away",
    "row-numbers-as-users": "column 0 looks like row numbers",
    "several-lists-one-file": "a user has several lists",
    "stray-quotes": "a quote mark in row 23",
}
# With what its refusal names, such a file gives its twin's result.
MENDED = {
    "line-totals": "data.test_file.columns.total=line_total",
    "stock-with-quantities": "exclude.where.stock_quantity=0",
    "stock-with-status": "exclude.where.stock_status=outofstock",
}
WARNED = {
    "leading-zeros-lost": "but for leading zeros",
    "negative-events": "every one counts as a choice",
    "several-items-in-a-log-cell": "several items in a cell",
    "variants-without-a-group": "Items with no group count as one",
}


def outcome(args, out, compare=None):
    """The result, or None if the file is refused; and what was said."""
    args = [str(out) if arg == "OUT" else arg for arg in args]
    done = CliRunner().invoke(main, args, catch_exceptions=False)
    if done.exit_code:
        return None, done.stderr
    if args[0] == "inspect":
        return [json.loads(done.stdout)[key] for key in COUNTS], done.stderr
    if args[0] == "experiment":
        table = pd.read_parquet(out / "differences.parquet")
        return table[["before", "after", "low", "high"]].fillna(-9).round(6).to_dict(), done.stderr
    if compare == "lists":
        lists = pd.read_parquet(out / "recommendations.parquet")
        return lists[["user_id", "rank", "item_id"]].to_dict(), done.stderr
    table = pd.read_parquet(out / ("reranked" * (args[0] == "rerank")) / "metrics.parquet")
    if compare != "money":  # another form may have prices that its twin lacks
        table = table[table["metric"].isin(METRICS)]
    return table["value"].fillna(-9).round(6).tolist(), done.stderr


@pytest.mark.parametrize(
    "case", sorted(FIXTURES.glob("forms/*/*/case.json")), ids=lambda path: path.parent.name
)
def test_it_has_the_one_outcome_that_is_intended(case, tmp_path, monkeypatch):
    monkeypatch.chdir(case.parent)
    about, name = json.loads(case.read_text()), case.parent.name
    compare = about.get("compare", case.parents[1].name)
    clean, _ = outcome(about["clean_args"], tmp_path / "clean", compare)
    found, said = outcome(about["args"], tmp_path / "case", compare)
    assert clean is not None
    if name in MENDED:
        assert outcome([*about["args"], "--set", MENDED[name]], tmp_path, compare)[0] == clean
    if name in REFUSED:
        assert found is None and REFUSED[name] in said
    elif name in WARNED:
        assert found is not None and WARNED[name] in said
    else:
        assert found == clean, said
