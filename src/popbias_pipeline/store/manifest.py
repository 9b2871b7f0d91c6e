"""A run's manifest: the only way from one run to the artifacts of another."""

import json
import logging
from collections.abc import Set
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, model_validator

from popbias_pipeline.cells.stored import current_settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.storage import write_text

log = logging.getLogger(__name__)

FORMAT_VERSION = 6
RUNS = Path("data", "runs")


class Artifact(BaseModel):
    """One stored output of a run."""

    type: str  # its class in runtime/datasets.py
    version: str
    path: str  # from the run's folder
    fingerprint: str  # of the input, and of every setting and all code that it depends on
    sha256: str | None = None  # of the file; format 1 has none


class Stage(BaseModel):
    """When a node started, and how long it took."""

    start: float
    seconds: float


class Manifest(BaseModel):
    """What a run was asked to do, how it ended, and what it stored."""

    format_version: int = FORMAT_VERSION
    run_id: str
    status: Literal["running", "finished", "failed", "interrupted"] = "running"
    pipelines: list[str]
    cells: list[str]
    input_name: str = "the log"
    input_uri: str = ""
    input_sha256: str
    settings: dict[str, Any]
    provenance: dict[str, Any] = {}  # formats up to 5 have none
    artifacts: dict[str, Artifact] = {}
    stages: dict[str, Stage] = {}
    failed_in: str | None = None  # the cell that an error struck, unless it struck them all
    mlflow_runs: dict[str, str] = {}
    is_logged: bool = False  # whether MLflow has all of its results
    broken_budgets: list[str] = []  # that the scored rows show, each in a sentence

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        if "cells" in stored:
            return stored
        lists = [stored["settings"]["pipelines"][name] for name in stored["pipelines"]]
        names = [name for cells in sorted(lists, key=len, reverse=True) for name in cells]
        return stored | {"cells": list(dict.fromkeys(names))}

    @model_validator(mode="after")
    def _from_format_5(self) -> Self:
        if self.format_version <= 5:
            cells = self.settings["cells"]
            self.settings["cells"] = {name: current_settings(cell) for name, cell in cells.items()}
        return self

    @model_validator(mode="after")
    def _from_format_4(self) -> Self:
        simulation = self.settings.get("simulate", {})
        if self.format_version <= 4 and simulation.get("impressions") == "treated":
            simulation["impressions"] = "all"  # a run stores this setting, and never uses it
        return self

    @property
    def has_results(self) -> bool:
        """Whether it finished, and ran a cell of ours."""
        return self.status == "finished" and bool(self.cells)

    @classmethod
    def all(cls, folder: Path) -> list[Self]:
        """Every run in a folder whose manifest is whole, the oldest first."""
        found = map(cls._load, sorted((folder / RUNS).glob("*/manifest.json")))
        return [run for run in found if run]

    @classmethod
    def read(cls, folder: Path, run_id: str | None = None) -> Self:
        """A run by its id; `latest`; or, with no id, the latest that finished."""
        runs = cls.all(folder)
        for run in reversed(runs):
            if run_id in ("latest", run.run_id) or (run_id is None and run.has_results):
                return run
        known = (
            f"Its latest are {', '.join(run.run_id for run in runs[-3:])}."
            if runs
            else "Check --out."
        )
        raise UserError(
            f"{folder.absolute()} has no {f'run {run_id}' if run_id else 'finished run'}. {known}"
        )

    @classmethod
    def latest_with(cls, folder: Path, names: Set[str]) -> Self | None:
        """The latest finished run that has all of these artifacts, if any has."""
        runs = (run for run in reversed(cls.all(folder)) if run.status == "finished")
        return next((run for run in runs if names <= run.artifacts.keys()), None)

    @classmethod
    def _load(cls, path: Path) -> Self | None:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer release. Upgrade popbias-pipeline.")
            if stored["format_version"] <= 4:
                is_waiting = path.with_name("unlogged.json").exists()
                stored.setdefault("is_logged", stored["status"] != "running" and not is_waiting)
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            log.warning("%s is damaged, and left out. Restore it, or remove its folder.", path)
            return None

    def write(self, folder: Path) -> None:
        """Store it under the folder of runs."""
        write_text(folder / RUNS / self.run_id / "manifest.json", self.model_dump_json(indent=1))

    def lock(self, folder: Path) -> FileLock:
        """Held while the run lasts. The system frees it however the process ends."""
        return FileLock(folder / RUNS / self.run_id / "lock", blocking=False)

    def is_alive(self, folder: Path) -> bool:
        """Whether a process is still at work on this run."""
        if self.status != "running" and self.is_logged:
            return False
        try:
            with self.lock(folder):
                return False
        except Timeout:
            return True


def folder_lock(folder: Path) -> FileLock:
    """Held to start a run or to prune, so that neither sees the other half done."""
    return FileLock(folder / RUNS / "lock")
