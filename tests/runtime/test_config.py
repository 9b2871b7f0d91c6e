import pytest

from popbias_pipeline import UserError
from popbias_pipeline.pipeline_registry import register_pipelines
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.runtime.loader import load_settings
from support import popbias


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("dta.path=x", "unknown key 'dta'"),
        ("data.pth=x", "unknown key 'pth'"),
        ("cells.pairwise_sam.model.epoch=3", "unknown key 'epoch'"),
        ("cells.pairwise_sam.mining.negatives=3", "even"),
        ("cells.pairwise_sam.objective=rg", "unknown kind 'rg'"),
        ("cells.untreated.mining=sam", "auto takes no mining (sam)"),
        ("cells.pointwise_sam.objective=pd", "use pairwise"),
        ("cells.untreated.against=[nobody]", "no cell 'nobody'"),
        ("every_model.epoch=3", "every_model"),
        ("evaluation.cutoffs=0", "greater than or equal to 1"),
        ("tune.rerankers=[{kind: xquad, weight: [0, 2]}]", "less than or equal to 1"),
        ("data.path=missing.csv", "no such file"),
        ("from_run=nope", "has no run nope"),
    ],
)
def test_bad_settings_stop_before_any_work(setting, words, tmp_path):
    assert words in popbias("run", "--out", tmp_path, "--set", setting, fails=True).stderr
    assert not list(tmp_path.iterdir())


def test_an_unknown_pipeline_lists_the_known(tmp_path):
    assert "sam_reg" in popbias("run", "--pipeline", "samreg", "--out", tmp_path, fails=True).stderr


def test_conf_agrees_with_the_defaults_that_the_api_uses():
    configured = load_settings({})
    assert {name: getattr(configured, name) for name in Options.model_fields} == dict(Options())


def test_the_named_pipelines_and_their_shared_models():
    pipelines = register_pipelines()

    def cells(name, artifact):
        outputs = pipelines[name].all_outputs()
        return {output.split(".")[0] for output in outputs if output.endswith(f".{artifact}")}

    treatments = "baseline", "sam", "reg", "sam_reg"
    for name in treatments:
        assert cells(name, "metrics") == {
            f"{model}_{treatment}"
            for model in ("pairwise", "pointwise")
            for treatment in ("baseline", name)
        }
    assert cells("paper", "metrics") == set().union(
        *(cells(name, "metrics") for name in treatments)
    )
    trained = {"pairwise_baseline", "pairwise_sam_reg", "untreated"}
    assert cells("combined", "weights") == trained
    assert cells("combined", "metrics") == trained | {"recommended"}


def test_a_rerankers_setting_goes_to_the_cells_whose_kind_has_it():
    cells = load_settings({"reranker": {"metric": "ieo", "strength": 0.5}}).cells
    assert cells["recommended"].reranker.metric == "ieo"
    assert cells["pairwise_three_stage"].reranker.strength == 0.5
    with pytest.raises(UserError, match="unknown key 'metrik'"):
        load_settings({"reranker": {"metrik": "ieo"}})
