"""Start the Kedro pipeline from any folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kedro.framework.project import configure_project

from popbias_pipeline.core.code import CONF
from popbias_pipeline.runtime.session import Session
from popbias_pipeline.store.manifest import Manifest


def launch(out: Path, pipelines: Sequence[str], overrides: Mapping[str, Any]) -> list[str]:
    """Returns the budgets that the run shows to be broken.

    A run that resumes another has that one's pipelines, unless others are named.
    """
    configure_project("popbias_pipeline")
    if not pipelines and overrides.get("from_run"):
        pipelines = Manifest.read(out, overrides["from_run"]).pipelines
    session: Any = Session.create(out, runtime_params=dict(overrides), conf_source=str(CONF))
    with session:
        session.run(pipeline_names=list(pipelines))
    own = [run for run in Manifest.all(out) if run.run_id == session.session_id]
    return own[0].broken_budgets if own else []  # the user's own nodes, run alone, store no run
