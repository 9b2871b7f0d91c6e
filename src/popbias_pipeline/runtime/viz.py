"""The two files from which kedro-viz shows a run's progress and its datasets' sizes.

Its own hooks follow only a whole run on Kedro's sequential runner, and are slow to import. So these
are written from the manifest, and kedro-viz need not be installed.
"""

import hashlib
import json
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from popbias_pipeline.config.run import Settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.storage import shape_of, write_text
from popbias_pipeline.store.manifest import Manifest


def run_in_view(folder: Path) -> tuple[list[str], Settings] | None:
    """Within kedro-viz, the cells and the settings of the latest run, whose progress it shows."""
    if "kedro_viz.server" not in sys.modules or not (folder / ".viz").is_dir():
        return None
    if runs := [run for run in Manifest.all(folder) if run.cells and run.stages]:
        with suppress(UserError):  # it may need a plug-in that is not on the path
            return runs[-1].cells, Settings.parse(runs[-1].settings)
    return None


def write_for_viz(folder: Path, manifest: Manifest, pipeline: Pipeline, failed: str | None) -> None:
    """Write `.viz` if the folder is a project. `failed` names the node that an error struck."""
    if not (folder / "pyproject.toml").is_file() or not manifest.stages:
        return
    start = min(stage.start for stage in manifest.stages.values())
    events: list[dict[str, Any]] = [{"event": "before_pipeline_run", "timestamp": _time(start)}]
    stats = {}
    for name, artifact in manifest.artifacts.items():
        path = folder / artifact.path
        if path.is_file():
            size = path.stat().st_size
            stats[name] = shape_of(path) | {"file_size": size}
            saved = {"dataset": name, "node_id": _id(name), "status": "Available", "size": size}
            events.append({"event": "after_dataset_saved"} | saved)
    now = {"timestamp": _time(datetime.now(UTC).timestamp())}
    for node in pipeline.nodes:
        named = {"node": node.name, "node_id": _id(str(node))}
        if stage := manifest.stages.get(node.name):
            done = {"duration": stage.seconds, "status": "success"}
            events.append({"event": "after_node_run"} | named | done)
        elif node.name == failed:
            events.append({"event": "on_node_error", "error": "See the terminal."} | named | now)
    if manifest.status == "finished":
        events.append({"event": "after_pipeline_run"} | now)
    else:
        events.append({"event": "on_pipeline_error", "error": f"The run {manifest.status}."} | now)
    write_text(folder / ".viz" / "kedro_pipeline_events.json", json.dumps(events))
    write_text(folder / ".viz" / "stats.json", json.dumps(stats))


def _id(name: str) -> str:
    return hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:8]


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
