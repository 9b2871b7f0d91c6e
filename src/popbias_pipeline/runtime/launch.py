"""Start the Kedro pipeline from any folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from kedro.framework.project import configure_project

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.code import CONF
from popbias_pipeline.core.overrides import nested
from popbias_pipeline.io.formats.scratch import scratch_folder
from popbias_pipeline.io.formats.storage import write_table, write_text
from popbias_pipeline.runtime.session import Session
from popbias_pipeline.runtime.stored import StoredRun
from popbias_pipeline.store.manifest import Manifest


def run(
    interactions: pd.DataFrame | Path | str | None = None,
    pipeline: str | None = None,
    *,
    cells: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: Sequence[int] | None = None,
    out: Path | str = ".",
    settings: Mapping[str, Any] | None = None,
) -> StoredRun:
    """Train, rank, score and report, as `popbias run` does, and open the stored run.

    Args:
        interactions: The log. By default it is the bundled sample.
        pipeline: The name of one, such as `sam_reg` or `trade_offs`.
        cells: Cells by name, to run in place of ours. A part may be an object of your class.
        seeds: Each repeats every cell.
        out: The folder of the artifacts and of `mlflow.db`.
        settings: Values by the keys of `--set`.
    """
    out = Path(out).expanduser().absolute()
    flags: dict[str, Any] = {} if seeds is None else {"seeds": list(seeds)}
    if isinstance(interactions, pd.DataFrame):  # a run can only be resumed from a file
        stamp = pd.util.hash_pandas_object(interactions.astype("str")).sum()
        write_table(file := out / "data" / "01_raw" / f"log-{stamp:x}.parquet", interactions)
        interactions = file
    if interactions is not None:
        flags["data.path"] = str(interactions)
    with scratch_folder() as folder:
        if cells:
            declared = {
                name: Cell.parse(dict(cell)).model_dump(mode="json") for name, cell in cells.items()
            }
            text = yaml.safe_dump({"cells": declared}, sort_keys=False)
            write_text(folder / "cells.yml", text)
            flags["cells_file"] = str(folder / "cells.yml")
            if "__main__." in text:  # a notebook's class is known to this process alone
                flags["workers"] = 1
        found = launch(out, [pipeline] if pipeline else [], nested({**(settings or {}), **flags}))
    assert found
    return StoredRun(out, found)


def launch(out: Path, pipelines: Sequence[str], overrides: Mapping[str, Any]) -> Manifest | None:
    """The manifest of the run. The user's own nodes, run alone, store none.

    A run that resumes another has that one's pipelines, unless others are named.
    """
    configure_project("popbias_pipeline")
    if not pipelines and overrides.get("from_run"):
        pipelines = Manifest.read(out, overrides["from_run"]).pipelines
    session: Any = Session.create(out, runtime_params=dict(overrides), conf_source=str(CONF))
    with session:
        session.run(pipeline_names=list(pipelines))
    return next((own for own in Manifest.all(out) if own.run_id == session.session_id), None)
