"""The bookkeeping of one run: versions, the manifest, MLflow, and what the user is told."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import pandas as pd
from kedro.framework.project import pipelines
from kedro.io import DatasetError
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import plan
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.report.answer import decisions
from popbias_pipeline.report.budgets import Overrun, broken, overruns_of_cells
from popbias_pipeline.report.burial import newly_buried_words
from popbias_pipeline.report.console import console
from popbias_pipeline.report.curves import Curves, typical_systems
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.wording import Wording
from popbias_pipeline.runtime import versions
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.dag import DEFAULT, our_names
from popbias_pipeline.runtime.datasets import is_artifact, stock_class
from popbias_pipeline.runtime.stored import StoredRun, recommender_of
from popbias_pipeline.runtime.viz import write_for_viz
from popbias_pipeline.store.manifest import RUNS, Artifact, Manifest, Stage, folder_lock
from popbias_pipeline.store.provenance import provenance
from popbias_pipeline.tracking.mlflow_store import Store, StoreError
from popbias_pipeline.tracking.runs import Outputs, close_records, jobs_of, open_records

log = logging.getLogger(__name__)

SHOWN = {"report": "Report", "curves_pdf": "Figure", "at_equal_accuracy_tex": "Table"}
BESIDE_FINDINGS = "buried", "reading", "dropped", "left_out"


class Run:
    """One run of the DAG, from its first node to its closing words."""

    def __init__(
        self, context: Context, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        self.folder = context.project_path
        self.settings = context.settings
        self.catalog = catalog
        self.started: dict[str, float] = {}
        self.failed: Node | None = None
        self.pipeline = pipeline
        given = run_params["pipeline_names"] or [DEFAULT]
        whole = Pipeline([pipelines[name] for name in given])
        names = "+".join(given).split("+")
        ours = our_names(names, self.settings)
        cells = self.settings.cells_of(ours)
        spaces = {node.namespace for node in whole.nodes}
        cells |= {name: cell for name, cell in self.settings.cells.items() if name in spaces}
        self.settings.require_baskets(cells)
        self.saved: set[str] = set()
        log_name = "audit_train" if "audit_train" in whole.inputs() else "raw_log"
        self.source = versions.source_of(catalog, self.settings.data, log_name)
        self.manifest = Manifest(
            run_id=run_params["run_id"],
            pipelines=[*ours, *(name for name in names if name not in (*ours, DEFAULT))],
            cells=list(cells),
            input_name=self.source.label,
            input_uri=self.source.uri,
            input_sha256=self.source.sha256,
            settings=self.settings.model_dump(mode="json"),
            provenance=provenance(),
        )
        about = {"Run": self.manifest.run_id, "Pipeline": " and ".join(self.manifest.pipelines)}
        catalog["params:cell_plan.run"] = about | {"The log's SHA-256": self.source.sha256}
        self.fingerprints = versions.fingerprints(whole, catalog, self.source, self.manifest.run_id)
        running = {node.namespace for node in pipeline.nodes}
        self.jobs = [job for job in plan(cells, self.settings.seeds) if job.namespace in running]
        self.lock = self.manifest.lock(self.folder)
        try:
            with folder_lock(self.folder):
                self.store = Store(self.folder, self.settings.mlflow.experiment)
                self._adopt(whole, pipeline, keep_outputs=run_params["only_missing_outputs"])
                self._tidy_ended_runs()
                (self.folder / RUNS / self.manifest.run_id).mkdir()
                self.lock.acquire()
                open_records(self.store, self.manifest, self.jobs)
                self.manifest.write(self.folder)
        except OSError as error:
            raise UserError(f"Cannot start a run in {self.folder}: {error}.") from None
        log.info(
            "Run %s: %s on %s",
            self.manifest.run_id,
            " and ".join(self.manifest.pipelines),
            self.source.label,
        )

    def _adopt(self, whole: Pipeline, selected: Pipeline, keep_outputs: bool) -> None:
        """List what this run takes over from the one that it resumes, and pin every version."""
        if source := self.settings.from_run:
            earlier = Manifest.read(self.folder, source)
            found = versions.reusable(earlier, whole, self.fingerprints, self.catalog)
            rewritten = set() if keep_outputs else selected.all_outputs()
            self.manifest.artifacts = {name: found[name] for name in found if name not in rewritten}
            log.info("Reusing %d artifacts of run %s", len(self.manifest.artifacts), source)
            if earlier.artifacts and not found:
                log.info("The data, the settings or the code has changed since that run")
        self.saved = set(self.manifest.artifacts)
        versions.pin(selected, self.catalog, self.manifest, source)

    def _recommender(self, cell: str) -> Recommender:
        job = next(job for job in self.jobs if job.name == cell)
        return recommender_of(job, self.catalog, self.settings)

    def _tidy_ended_runs(self) -> None:
        """Log what earlier runs could not: they were killed, met an outage, or have been moved."""
        for other in Manifest.all(self.folder):
            if other.is_alive(self.folder):
                continue
            if other.status == "running":
                other = Manifest.read(self.folder, other.run_id)  # it may just have ended
            moved = [
                name for name, run in other.mlflow_runs.items() if self.store.was_left_behind(run)
            ]
            if other.is_logged and not moved:
                continue
            if other.status == "running":
                other.status = "interrupted"
            stored = StoredRun(self.folder, other)
            with suppress(UserError):  # it may need a plug-in that this run lacks
                jobs = [job for job in jobs_of(other) if job.namespace in moved]
                open_records(self.store, other, jobs)
                self._log(other, Outputs(other.artifacts, stored.load, stored.recommender))
            other.write(self.folder)

    def _log(self, manifest: Manifest, outputs: Outputs) -> None:
        """An outage stops no work. Records of another store wait for a run that logs there."""
        manifest.is_logged = False
        try:
            close_records(self.store, manifest, self.folder, outputs)
            manifest.is_logged = all(map(self.store.status, manifest.mlflow_runs.values()))
        except StoreError as error:
            log.warning("%s The work goes on, and the next run here logs what is missing.", error)

    def record(self, name: str, node: Node) -> None:
        """Note a saved artifact. A node is on record once all of its outputs are."""
        self.saved.add(name)
        if is_artifact(dataset := self.catalog[name]):
            path = os.path.relpath(dataset.path(self.manifest.run_id), self.folder)
            self.manifest.artifacts[name] = Artifact(
                type=stock_class(dataset).__name__,
                version=self.manifest.run_id,
                path=Path(path).as_posix(),
                fingerprint=self.fingerprints[name],
                sha256=digest(self.folder / path),
            )
        if self.saved.issuperset(node.outputs):
            start = self.started[node.name]
            stage = self.manifest.stages[node.name] = Stage(
                start=start, seconds=time.time() - start
            )
            self.manifest.write(self.folder)
            log.info("%s done in %.1f s", node.name, stage.seconds)

    def end(self, status: Any) -> None:
        """Close the manifest and the MLflow runs with this status, and say where results are."""
        self.manifest.status = "failed" if status == "finished" else status
        self.manifest.failed_in = self.failed.namespace if self.failed else None
        outputs = Outputs(self.saved, self.catalog.load, self._recommender)
        try:
            if status == "finished":
                overruns = self._overruns()
                self.manifest.broken_budgets = broken(overruns)
                self.manifest.status = status
                self.manifest.write(self.folder)
                self._log(self.manifest, outputs)
                self.manifest.write(self.folder)
                click.echo(self._closing_words(overruns))
        finally:
            if self.manifest.status != "finished":
                with suppress(UserError, DatasetError):  # the first error is the one to show
                    self._log(self.manifest, outputs)
                with suppress(UserError):
                    self.manifest.write(self.folder)
                if any(name.endswith(".examples") for name in self.manifest.artifacts):
                    log.info(
                        "To go on from here, add from_run=%s to the settings", self.manifest.run_id
                    )
            with suppress(UserError, OSError, ValueError):  # a picture is not worth a run
                failed = self.failed.name if self.failed else None
                write_for_viz(self.folder, self.manifest, self.pipeline, failed)
            self.lock.release()

    def _overruns(self) -> list[Overrun]:
        if "differences" not in self.saved:
            return []
        differences = self.catalog.load("differences")
        return overruns_of_cells(differences, self.settings.cells, self._fitted_cells())

    def _fitted_cells(self) -> dict[str, Cell]:
        """Each cell as it was chosen with the first seed, or else as it was declared."""
        cells = {name: self.settings.cells[name] for name in self.manifest.cells}
        jobs = plan(cells, self.settings.seeds)
        chosen = {job.name: job.chosen for job in reversed(jobs) if job.chosen in self.saved}
        return cells | {name: self.catalog.load(artifact) for name, artifact in chosen.items()}

    def _closing_words(self, overruns: list[Overrun]) -> str:
        artifacts = self.manifest.artifacts
        places = {
            what: str(self.folder / artifacts[name].path)
            for name, what in SHOWN.items()
            if name in artifacts
        }
        places["Manifest"] = str(self.folder / RUNS / self.manifest.run_id / "manifest.json")
        places |= {"Artifacts": str(self.folder / "data"), "MLflow": self.store.hint}
        lines = [f"{what + ':':<11}{where}" for what, where in places.items()]
        if self.saved.issuperset([*Findings._fields, *BESIDE_FINDINGS]):
            title = (
                f"On the {self.settings.split.score_on} split, at k = {self.settings.evaluation.k}:"
            )
            findings = Findings(*map(self.catalog.load, Findings._fields))
            findings = typical_systems(findings, self.settings.cells)
            buried, reading, *unused = map(self.catalog.load, BESIDE_FINDINGS)
            notes = [words for cell in findings.cells for words in newly_buried_words(buried, cell)]
            notes += Inputs(reading, pd.concat(unused)).cautions(len(self.catalog.load("test")))
            notes += [found.sentence for found in overruns]
            if self.saved.issuperset(Curves._fields):
                notes += Curves(*map(self.catalog.load, Curves._fields)).sentences()
            else:
                notes += decisions(findings, buried, None, self._fitted_cells(), overruns).values()
            lines = [
                title,
                console(findings, notes, None, Wording(task=self.settings.split.task)),
                "",
                *lines,
            ]
        return "\n".join(["", *lines])
