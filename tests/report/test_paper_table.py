import io
import shutil
import subprocess

import pandas as pd
import pytest
from scipy.stats import ttest_rel

from popbias_pipeline import audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.estimate import holm
from popbias_pipeline.report.export import as_latex
from support import EASE, popbias, skewed_log, top_lists

AWKWARD = {"[1] x": EASE, "a<b|c>": "most_popular", "*50% & $_#{~^": "counts"}


@pytest.fixture
def audited(history, tmp_path):
    lists = {
        name: top_lists(Cell.parse({"model": model}), history, 10)
        for name, model in AWKWARD.items()
    }
    frames = {name: own.frame(history.user_ids, history.item_ids) for name, own in lists.items()}
    audit(*split(skewed_log()), frames, settings={"evaluation.resamples": 50}).save(tmp_path)
    return tmp_path


def test_holm():
    found = holm(pd.Series([0.04, None, 0.01, 0.03, 0.9]))
    assert found.tolist() == pytest.approx([0.09, float("nan"), 0.04, 0.09, 0.9], nan_ok=True)


def test_paired_tests_and_the_best_in_bold(audited):
    options = "table", audited, "--metrics", "ndcg,arp", "-k", "5,10", "--baseline", "a<b|c>"
    found = pd.read_csv(io.StringIO(popbias(*options, "--format", "csv").stdout))
    row = found.query('cell == "\'[1] x" and metric == "ndcg" and k == 5').iloc[0]
    ndcg = [
        pd.read_parquet(audited / name / "per_user.parquet").query("k == 5")["ndcg"]
        for name in AWKWARD
    ]
    assert row["p"] == pytest.approx(ttest_rel(*ndcg[:2]).pvalue)
    assert found["p"].count() == 6
    assert found["p_holm"].dropna().tolist() == pytest.approx(
        holm(found["p"]).dropna().tolist(), abs=0
    )
    lowest = found.query("metric == 'arp' and k == 10")[:3].sort_values("value").iloc[0]
    markdown = popbias(*options).stdout
    assert f"**{lowest['value']:.1f}**\\*" in markdown and r"| a\<b\|c\> |" in markdown
    assert "ARP@5 is not tested" in markdown
    assert "has no ndcg at 7" in popbias("table", audited, "-k", 7, fails=True).stderr


def test_a_runs_seeds_are_in_its_table(log_file, quick_cells, tmp_path):
    popbias("run", log_file, "--cells", quick_cells, "--seeds", "0,1", "--out", tmp_path)
    assert "** ± 0.000\\*" in popbias("table", tmp_path, "--metrics", "novelty").stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX Live, which CI installs")
def test_latex_compiles_and_prints_awkward_names_as_they_are(audited):
    popbias("table", audited, "--format", "latex", "--to", audited / "table.tex")
    (audited / "summary.tex").write_text(
        as_latex(pd.read_parquet(audited / "checks.parquet").set_index("cell"))
    )
    inputs = "".join(rf"\input{{{name}}}" for name in ("table", "summary"))
    document = r"\documentclass{article}\usepackage{booktabs}"
    document += rf"\begin{{document}}{inputs}\end{{document}}"
    (audited / "paper.tex").write_text(document)
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"
    done = subprocess.run(command, cwd=audited, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=audited, text=True)
    assert all(printed.count(name) > 1 for name in ("[1] x", "a<b|c>", "*50% & $"))
