"""The bookkeeping of one run: versions, the manifest, MLflow, and what the user is told."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from popbias_pipeline.data.ingest import data_digest, located
from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import build_pipeline
from popbias_pipeline.plan import plan
from popbias_pipeline.report.tables import console_table
from popbias_pipeline.runtime import versions
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.datasets import path_of, pin
from popbias_pipeline.runtime.manifest import RUNS, Artifact, Manifest, Stage, folder_lock
from popbias_pipeline.runtime.tracking import Tracker

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, context: Context, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        self.folder, self.settings, self.catalog = context.project_path, context.settings, catalog
        self.started: dict[str, float] = {}
        self.failed_in: str | None = None
        names = "+".join(run_params["pipeline_names"] or ["__default__"]).split("+")
        names = [
            next(iter(self.settings.pipelines)) if name == "__default__" else name for name in names
        ]
        cells, data = self.settings.cells_of(names), located(self.settings.data)
        self.manifest = Manifest(
            run_id=run_params["run_id"],
            pipelines=names,
            input_sha256=data_digest(data, data.path, data.test),
            settings=self.settings.model_dump(mode="json"),
        )
        whole = build_pipeline(cells, self.settings)
        files = self.manifest.input_sha256 + data_digest(data, data.items)
        self.fingerprints = versions.fingerprints(whole, catalog, files)
        self.lock = self.manifest.lock(self.folder)
        try:
            with folder_lock(self.folder):
                self.tracker = Tracker(self.folder, self.settings.mlflow, self.manifest, catalog)
                self._adopt(whole, pipeline, keep_outputs=run_params["only_missing_outputs"])
                self._close_dead_runs()
                (self.folder / RUNS / self.manifest.run_id).mkdir()
                self.lock.acquire()
                self.tracker.open(plan(cells, self.settings.seeds), pipeline, self.settings)
                self.manifest.write(self.folder)
        except OSError as error:
            raise UserError(f"Cannot start a run in {self.folder}: {error}.") from None
        log.info(
            "Run %s: %s on %s", self.manifest.run_id, " and ".join(names), self.settings.data.label
        )

    def _adopt(self, whole: Pipeline, selected: Pipeline, keep_outputs: bool) -> None:
        """List what this run takes over from the one that it resumes, and pin every version."""
        if source := self.settings.from_run:
            found = versions.reusable(
                Manifest.read(self.folder, source), whole, self.fingerprints, self.folder
            )
            rewritten = set() if keep_outputs else selected.all_outputs()
            self.manifest.artifacts = {name: found[name] for name in found if name not in rewritten}
            log.info("Reusing %d artifacts of run %s", len(self.manifest.artifacts), source)
        for name, artifact in self.manifest.artifacts.items():
            pin(self.catalog.get(name), artifact.version, self.manifest.run_id)
        versions.pin_the_rest(selected, self.catalog, self.manifest, source)

    def _close_dead_runs(self) -> None:
        """A run that was killed outright could not mark itself."""
        for other in Manifest.all(self.folder):
            if other.status == "running" and not other.is_alive(self.folder):
                other = Manifest.read(self.folder, other.run_id)  # it may just have ended
                if other.status == "running":
                    self.tracker.close_dead(other)
                    other.model_copy(update={"status": "interrupted"}).write(self.folder)

    def record(self, name: str, node: Node) -> None:
        """Note a saved artifact. A node is on record once all of its outputs are."""
        dataset = self.catalog.get(name)
        self.manifest.artifacts[name] = Artifact(
            type=type(dataset).__name__,
            version=self.manifest.run_id,
            path=Path(os.path.relpath(path_of(dataset), self.folder)).as_posix(),
            fingerprint=self.fingerprints[name],
        )
        if all(output in self.manifest.artifacts for output in node.outputs):
            start = self.started[node.name]
            stage = self.manifest.stages[node.name] = Stage(
                start=start, seconds=time.time() - start
            )
            self.manifest.write(self.folder)
            log.info("%s done in %.1f s", node.name, stage.seconds)
            self.tracker.close_ready()

    def end(self, status: Any) -> None:
        self.manifest.status = "failed" if status == "finished" else status
        try:
            if status == "finished":
                self.tracker.finish()
                self.manifest.status = status
                self.manifest.write(self.folder)
                click.echo(self._closing_words())
        finally:
            if self.manifest.status != "finished":
                with suppress(UserError):  # the first error is the one to show
                    self.manifest.write(self.folder)
                with suppress(UserError):
                    self.tracker.abandon(failed=status != "interrupted", namespace=self.failed_in)
                if any(name.endswith(".examples") for name in self.manifest.artifacts):
                    log.info(
                        "To go on from here, add from_run=%s to the settings", self.manifest.run_id
                    )
            self.lock.release()

    def _closing_words(self) -> str:
        artifacts = self.manifest.artifacts
        places = {"Manifest": str(self.folder / RUNS / self.manifest.run_id / "manifest.json")}
        if "report" in artifacts:
            places = {"Report": str(self.folder / artifacts["report"].path)} | places
        places |= {"Artifacts": str(self.folder / "data"), "MLflow": self.tracker.hint}
        lines = [f"{what + ':':<11}{where}" for what, where in places.items()]
        if "summary" in artifacts:
            title = (
                f"On the {self.settings.split.score_on} split, at k = {self.settings.evaluation.k}:"
            )
            lines = [
                title,
                console_table(self.catalog.load("summary"), self.settings.evaluation.k),
                "",
                *lines,
            ]
        return "\n".join(["", *lines])
