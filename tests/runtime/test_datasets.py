"""What kedro-viz shows of an artifact."""

import base64
import io

import pandas as pd
from kedro.io import Version
from PIL import Image

from popbias_pipeline.runtime.datasets import PlotDataset, TableDataset


def preview(kind, file, run, data):
    kind(str(file), Version(None, run)).save(data)
    return kind(str(file), Version(None, None)).preview()


def test_a_tables_preview_names_its_run(tmp_path):
    for run in ("first", "second"):
        found = preview(TableDataset, tmp_path / "a.parquet", run, pd.DataFrame({"id": ["007"]}))
        assert (found["columns"], found["data"]) == (["id", "run"], [["007", run]])


def test_one_plot_looks_different_in_the_previews_of_two_runs(tmp_path):
    Image.new("RGB", (300, 50), "white").save(plot := io.BytesIO(), "png")
    found = [preview(PlotDataset, tmp_path / "a.png", run, plot.getvalue()) for run in "12"]
    first, second = (Image.open(io.BytesIO(base64.b64decode(text))) for text in found)
    assert first.size == second.size
    assert first.tobytes() != second.tobytes()
