"""Which version of each artifact a run reads. It is never simply the latest."""

import hashlib
from pathlib import Path
from typing import Any

from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from pydantic_core import to_json

from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.errors import UserError
from popbias_pipeline.runtime.datasets import pin
from popbias_pipeline.runtime.manifest import Artifact, Manifest

PLACES = {"path", "name", "test", "items", "base_url", "cache"}


def fingerprints(pipeline: Pipeline, catalog: CatalogProtocol, files_sha256: str) -> dict[str, str]:
    """For each artifact, a hash of the input files' content and of all settings upstream."""

    def setting(name: str) -> Any:
        value = catalog.load(name)
        if isinstance(value, DataSettings):
            return files_sha256, value.model_dump(exclude=PLACES)
        return value

    found: dict[str, str] = {}
    for node in pipeline.nodes:
        inputs = {name: found.get(name) or setting(name) for name in node.inputs}
        found |= dict.fromkeys(node.outputs, hashlib.sha256(to_json(inputs)).hexdigest()[:16])
    return found


def reusable(
    source: Manifest, pipeline: Pipeline, wanted: dict[str, str], folder: Path
) -> dict[str, Artifact]:
    """The source's artifacts that this run would make the same, for nodes that it finished."""
    found: dict[str, Artifact] = {}
    for node in pipeline.nodes:
        stored = {name: source.artifacts[name] for name in node.outputs if name in source.artifacts}
        if len(stored) == len(node.outputs) and all(
            artifact.fingerprint == wanted[name] and (folder / artifact.path).exists()
            for name, artifact in stored.items()
        ):
            found |= stored
    return found


def pin_the_rest(
    pipeline: Pipeline, catalog: CatalogProtocol, manifest: Manifest, source: str | None
) -> None:
    """Pin what the manifest does not list yet to this run's version, or refuse to go on."""
    for name in sorted(pipeline.datasets()):
        if name.startswith("params:") or name in manifest.artifacts:
            continue
        if name in pipeline.all_outputs():
            pin(catalog.get(name), manifest.run_id, manifest.run_id)
        elif source is None:
            raise UserError(f"{name} must come from an earlier run: add --params from_run=RUN_ID.")
        else:
            raise UserError(
                f"Run {source} did not write {name} from this data and these settings. "
                "Select no nodes, and whatever is missing or out of date is run."
            )
