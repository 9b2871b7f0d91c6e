"""Files like those that users of other tools report, each beside its clean twin."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from popbias_pipeline.commands import main
from support import FIXTURES

COUNTS = "interactions", "users", "items", "first_time", "last_time"


def outcome(args, out):
    """The result, or None if the file is refused; and what was said."""
    args = [str(out) if arg == "OUT" else arg for arg in args]
    done = CliRunner().invoke(main, args, catch_exceptions=False)
    if done.exit_code:
        return None, done.stderr
    if args[0] == "inspect":
        return [json.loads(done.stdout)[key] for key in COUNTS], done.stderr
    table = pd.read_parquet(out / ("reranked" * (args[0] == "rerank")) / "metrics.parquet")
    return table["value"].fillna(-9).round(6).tolist(), done.stderr


@pytest.mark.parametrize("case", sorted(FIXTURES.glob("forms/field/*")), ids=lambda path: path.name)
def test_it_reads_as_its_twin_or_names_the_cause(case, tmp_path, monkeypatch):
    monkeypatch.chdir(case)
    about = json.loads((case / "case.json").read_text())
    clean, _ = outcome(about["clean_args"], tmp_path / "clean")
    found, said = outcome(about["args"], tmp_path / "case")
    excuses = about.get("or_warns_of", []) + about.get("or_refuses_naming", []) * (found is None)
    assert clean is not None
    assert found == clean or any(word in said for word in excuses), said
