"""Which version of each artifact a run reads. It is never simply the latest."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import pandas as pd
from kedro.io.core import is_parameter
from kedro.pipeline import Pipeline

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.code import fingerprint
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import data_digest, located
from popbias_pipeline.pipelines import TAG
from popbias_pipeline.runtime.datasets import Kept, LogDataset, is_artifact
from popbias_pipeline.store.manifest import Artifact, Manifest
from popbias_pipeline.tracking.mlflow_store import Source

log = logging.getLogger(__name__)

PLACES = {"path", "name", "test", "validation", "items", "base_url", "cache"}


def source_of(catalog: Any, data: DataSettings, name: str) -> Source:
    """What a run's log holds. A dataset of the user's is loaded here, once for the whole run."""
    dataset = catalog[name]
    if isinstance(dataset, LogDataset):
        files = located(data)
        return Source(
            data.label, str(files.path), data_digest(data, files.path, files.test, files.validation)
        )
    if data.path or data.name:
        raise UserError(
            f"Both {data.label} and the catalog's {name} name a log. Leave the first out, or "
            f"leave out your {name} entry, for instance with KEDRO_ENV=base."
        )
    catalog[name] = Kept(dataset)
    rows = catalog.load(name)
    if not isinstance(rows, pd.DataFrame):
        raise UserError(f"{name} must load a pandas DataFrame, not a {type(rows).__name__}.")
    hashes = pd.util.hash_pandas_object(rows.astype("str"), index=False).to_numpy()
    sha256 = hashlib.sha256(repr(list(rows)).encode() + hashes.tobytes()).hexdigest()
    return Source(name, type(dataset).__name__, sha256)


def fingerprints(pipeline: Pipeline, catalog: Any, source: Source, run_id: str) -> dict[str, str]:
    """For each output, a hash of the log's content, and of all settings and code upstream."""

    def given(name: str) -> Any:
        if not is_parameter(name) or name not in catalog:
            return run_id  # a dataset of the user's may have changed at any time
        value = catalog.load(name)
        if isinstance(value, DataSettings):
            return data_digest(value, located(value).items, value.validation), value.model_dump(
                exclude=PLACES
            )
        return value

    found = {"raw_log": source.sha256}
    for node in progress(pipeline.nodes, "fingerprint"):
        inputs = {name: found.get(name) or given(name) for name in node.inputs}
        found |= dict.fromkeys(node.outputs, fingerprint(node.func, inputs))
    return found


def reusable(
    source: Manifest, pipeline: Pipeline, wanted: dict[str, str], catalog: Any
) -> dict[str, Artifact]:
    """The source's artifacts that this run would make the same, for nodes that it finished."""

    def is_sound(name: str) -> bool:
        artifact = source.artifacts.get(name)
        dataset = catalog.get(name)
        if artifact is None or artifact.fingerprint != wanted[name] or not is_artifact(dataset):
            return False
        path = dataset.path(artifact.version)
        if not (is_whole := path.exists() and digest(path) == artifact.sha256):
            log.warning("%s is damaged or missing, and is made again", path)
        return is_whole

    nodes = [node for node in pipeline.nodes if all(map(is_sound, node.outputs))]
    return {name: source.artifacts[name] for node in nodes for name in node.outputs}


def pin(pipeline: Pipeline, catalog: Any, manifest: Manifest, source: str | None) -> None:
    """Pin each artifact to the manifest's version, or else to this run's, or refuse to go on."""
    for name, artifact in manifest.artifacts.items():
        catalog[name].pinned = artifact.version
    ours = {name for node in pipeline.nodes if TAG in node.tags for name in node.outputs}
    outputs = pipeline.all_outputs()
    for name in sorted(pipeline.datasets() - set(manifest.artifacts)):
        dataset = catalog.get(name, fallback_to_runtime_pattern=name in outputs)
        if dataset is None:
            raise UserError(f"A node reads {name}, which neither a node nor the catalog gives.")
        if not is_artifact(dataset):
            if name in ours:
                catalog[name] = Kept(dataset)
        elif name in outputs:
            dataset.pinned = manifest.run_id
        elif source is None:
            raise UserError(f"{name} must come from an earlier run: add --params from_run=RUN_ID.")
        else:
            raise UserError(
                f"Run {source} did not write {name} from this data, these settings and this code. "
                "Select no nodes, and whatever is missing or out of date is run."
            )


def pin_to_latest(pipeline: Pipeline, catalog: Any, folder: Path) -> None:
    """A pipeline of the user's, run alone, reads our artifacts from one finished run."""
    names = {name for name in pipeline.inputs() if is_artifact(catalog.get(name))}
    if names and (run := Manifest.latest_with(folder, names)):
        log.info("Reading %s of run %s", ", ".join(sorted(names)), run.run_id)
        for name in names:
            catalog[name].pinned = run.artifacts[name].version
