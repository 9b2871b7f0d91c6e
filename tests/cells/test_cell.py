import pytest

from popbias_pipeline import UserError
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.models import Model
from popbias_pipeline.runtime.loader import load_settings
from popbias_pipeline.selection.tuning.space import Space
from support import EASE, cells_file, mlflow_runs, popbias


@pytest.mark.parametrize("given", [{"mining": "sam"}, {"objective": "reg"}, {"recency": {}}])
def test_a_model_is_refused_what_it_does_not_take(given):
    with pytest.raises(UserError, match=f"parts.Plain takes no {next(iter(given))}"):
        Cell.parse({"model": "parts.Plain"} | given)


def test_the_tuner_names_the_treatments_that_it_leaves_out(said):
    space = Space(training=({"objective": "pd"}, {"objective": "bc"}, {"mining": "sam"}))
    assert len(space.trainable(Cell.parse({"model": "pointwise"}))) == 2
    assert "not tried: pd, bc" in said.text


@pytest.mark.parametrize("kind", ["ease", "auto"])
def test_a_fallback_inherits_repeat(kind, history):
    model = Model.parse({"kind": kind, "repeat": 3, "max_items": 5, "fallback": {"kind": "counts"}})
    (found,) = model.options(history) if kind == "auto" else [model.for_catalog(history.n_items)]
    assert (found.kind, found.repeat) == ("counts", 3)


def test_the_tuner_gives_a_model_only_what_it_takes():
    space = load_settings({}).tune
    kinds = "parts.Plain", "parts.Silent", "ease", "pairwise"
    tried = [len(space.trainable(Cell.parse({"model": kind}))) for kind in kinds]
    assert tried == [1, 1, 1, 1 + len(space.training)]


def test_a_run_warns_of_a_silent_model_and_logs_the_model_that_trained(log_file, tmp_path):
    cells = {
        "mine": {"model": "parts.Silent", "mining": "sam"},
        "large": {"model": EASE | {"max_items": 5, "fallback": {"kind": "ease", "l2": 7}}},
    }
    said = popbias(
        "run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path
    ).stderr
    assert "mine: parts.Silent does not say what it takes, and may ignore the mining (sam)" in said
    assert mlflow_runs(tmp_path)[1][1].data.params["model.l2"] == "7.0"
