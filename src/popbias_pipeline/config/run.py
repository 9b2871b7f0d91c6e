"""The one place where settings are loaded. Each is declared beside the code that it governs."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, Field, model_validator

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Seeds
from popbias_pipeline.core.code import CONF
from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.membership import NEEDS_GROUPS
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.data.split import SplitSettings
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.formats.settings import (
    DataSettings,
    FileSettings,
    ListColumns,
    ListSettings,
)
from popbias_pipeline.io.inputs.exclusions import ExclusionSettings
from popbias_pipeline.io.inputs.impressions import ExperimentSettings
from popbias_pipeline.models import AutoModel, Model, SampledModel
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.selection.folds import Protocol
from popbias_pipeline.selection.tuning.space import Space
from popbias_pipeline.tracking.runs import Tracking
from popbias_pipeline.workflows.simulation import Simulation

OF_FILE_COMMANDS = "mlflow", "experiment", "exclude", "workers", "dask"
RESERVED = ("most_popular", "random", "params", "parameters")


class Options(Spec):
    """The settings that every command shares: reading, splitting and scoring."""

    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    groups: GroupSettings = GroupSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @property
    def protocol(self) -> Protocol:
        """The part of these that a validation split follows."""
        shared = {name: getattr(self, name) for name in ("split", "groups", "evaluation")}
        return Protocol(**shared, repeats=self.data.repeats)

    @model_validator(mode="after")
    def _a_date_needs_times(self) -> Self:
        if self.split.at and self.data.order != "time":
            raise ValueError("split.at needs times, so leave data.order at time")
        return self


class FileOptions(Options):
    """The settings of commands that work on plain files, and read no `conf`."""

    lists: ListSettings
    mlflow: Tracking = Tracking()
    experiment: ExperimentSettings = ExperimentSettings()
    exclude: ExclusionSettings = ExclusionSettings()
    workers: int | None = Field(None, ge=1)
    dask: str | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any] | None) -> Self:
        """From dotted keys. Lists are read as the data is, but for what `lists` sets."""
        values = nested(settings or {})
        own = values.pop("lists", {})
        shared = {key: value for key, value in values.items() if key not in OF_FILE_COMMANDS}
        data = Options.parse(shared).data
        inherited = data.model_dump(include=set(FileSettings.model_fields) - {"shape"})
        inherited["columns"] = data.columns.model_dump(include=set(ListColumns.model_fields))
        experiment = merged(inherited, values.pop("experiment", {}))
        return cls.parse(values | {"lists": merged(inherited, own), "experiment": experiment})


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or "__" in name or name in RESERVED:
        raise ValueError(
            f"a cell's name is lower-case words joined by _, and not one of {RESERVED}"
        )
    return name


class Settings(Options):
    """Every setting of a run."""

    cells: dict[Annotated[str, AfterValidator(_folder_name)], Cell]
    pipelines: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(min_length=1)
    seeds: Seeds = (0,)
    workers: int | None = Field(None, ge=1)
    dask: str | None = None
    mlflow: Tracking = Tracking()
    tune: Space = Space()
    simulate: Simulation = Simulation()
    from_run: str | None = None

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        treated_by = [getattr(cell.reranker, "by", None) for cell in self.cells.values()]
        treated_by += [ranges.get("by") for ranges in self.tune.rerankers]
        if "group" in treated_by and not self.data.has_groups:
            raise ValueError(NEEDS_GROUPS)
        return self

    @model_validator(mode="after")
    def _cells_exist(self) -> Self:
        lists = {f"pipelines.{name}": cells for name, cells in self.pipelines.items()}
        lists |= {f"cells.{name}.against": cell.against for name, cell in self.cells.items()}
        for where, names in (lists | {"mlflow.log_models": self.mlflow.log_models}).items():
            if unknown := [name for name in names if name not in self.cells]:
                raise ValueError(
                    f"{where}: no cell {unknown[0]!r}; there are {', '.join(self.cells)}"
                )
        return self

    def cells_of(self, pipelines: Iterable[str]) -> dict[str, Cell]:
        """The cells of these pipelines, each once."""
        lists = [self.pipelines[name] for name in pipelines]
        lists.sort(key=len, reverse=True)  # the longest sets the order of the report
        return {name: self.cells[name] for names in lists for name in names}


KEYS = (*Settings.model_fields, "cells_file", "every_model", "reranker", "search")


def resolve(configured: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Settings from `conf`, then the `cells_file`, then `every_model`, then other overrides.

    `reranker` goes to every cell that has one. `search` goes last, to every cell that does not
    choose its model already.
    """
    values = dict(configured)
    overrides = dict(overrides)
    if cells_file := overrides.pop("cells_file", values.pop("cells_file", None)):
        values |= _read_cells(Path(str(cells_file)))
    if (treatment := overrides.pop("reranker", None)) is not None:
        cells = merged(values["cells"], overrides.get("cells", {}))
        overrides["cells"] = merged(_of_each_reranker(treatment, cells), overrides.get("cells", {}))
    shared = merged(values.pop("every_model", {}), overrides.pop("every_model", {}))
    if shared:
        if not isinstance(shared, dict) or not set(shared) <= set(SampledModel.model_fields) - {
            "kind"
        }:
            known = ", ".join(name for name in SampledModel.model_fields if name != "kind")
            raise UserError(f"Bad settings:\n  every_model: use one of {known}, not {shared!r}")
        cells = Settings.parse(values).cells
        values["cells"] = {
            name: cell.model_dump() | {"model": _changed(cell.model, shared)}
            for name, cell in cells.items()
        }
    search = merged(values.pop("search", {}), overrides.pop("search", {}))
    settings = _with_two_stages_for_new_items(Settings.parse(merged(values, overrides)))
    if not search:
        return settings
    searching = {
        name: {"search": search}
        for name, cell in settings.cells.items()
        if cell.model.kind != "auto"
    }
    return Settings.parse(merged(settings.model_dump(), {"cells": searching}))


def _of_each_reranker(treatment: Any, cells: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides for the cells that have a re-ranker. Each takes the settings that its kind has.

    A setting that no kind has goes to all of them, and is refused there.
    """
    rerankers = {
        name: cell["reranker"]
        for name, cell in cells.items()
        if isinstance(cell, dict) and cell.get("reranker")
    }
    if not isinstance(treatment, dict) or "kind" in treatment:
        return {name: {"reranker": treatment} for name in rerankers}
    known = {}
    for name, reranker in rerankers.items():
        kind = reranker.get("kind") if isinstance(reranker, dict) else reranker
        member = Reranker.members.get(str(kind))  # a plug-in's settings are not known yet
        known[name] = treatment.keys() & member.model_fields.keys() if member else set(treatment)
    unknown = set(treatment).difference(*known.values())
    return {
        name: {"reranker": {key: treatment[key] for key in treatment if key in own | unknown}}
        for name, own in known.items()
    }


def _with_two_stages_for_new_items(settings: Settings) -> Settings:
    """Only that model scores new items. Cells that share an `auto` model go on sharing it."""
    needy = [
        cell.model
        for cell in settings.cells.values()
        if cell.reranker and cell.reranker.new_items and isinstance(cell.model, AutoModel)
    ]
    cells = dict(settings.cells)
    for name, cell in cells.items():
        if cell.model in needy:
            model = cell.model.model_copy(update={"two_stage": "always"})
            cells[name] = cell.model_copy(update={"model": model})
    return settings.model_copy(update={"cells": cells})


def _changed(model: Model, shared: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model, SampledModel):
        return model.model_dump() | shared
    if fallback := getattr(model, "fallback", None):
        return model.model_dump() | {"fallback": _changed(fallback, shared)}
    return model.model_dump()


def _read_cells(path: Path) -> dict[str, Any]:
    try:
        declared = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the cells file {path}: {error}") from None
    if not (isinstance(declared, dict) and isinstance(declared.get("cells"), dict)):
        raise UserError(f"{path} needs a `cells:` section, like the one in conf/base/cells.yml.")
    declared = {key: value for key, value in declared.items() if not str(key).startswith("_")}
    return {"pipelines": {"all": list(declared["cells"])}} | declared


def load_settings(overrides: Mapping[str, Any]) -> Settings:
    """Our settings, from the package's `conf`. A key that is not ours is refused as an override."""
    from popbias_pipeline.runtime.loader import package_loader

    return resolve(ours(package_loader().parameters_but(KEYS)), overrides)


def settings_of_cell(
    cell: str | Mapping[str, Any], settings: Mapping[str, Any], has_items: bool
) -> tuple[Settings, Cell]:
    """The settings of `conf/base` under dotted overrides, read without Kedro, and one cell of them.

    Keys under `reranker` are that cell's. With `has_items`, an item table stands for `data.items`.
    """
    configured: dict[str, Any] = {}
    for file in sorted([*CONF.glob("base/parameters*.yml"), *CONF.glob("base/cells*.yml")]):
        configured |= ours(yaml.safe_load(file.read_bytes()) or {})
    overrides = nested(settings)
    name = cell if isinstance(cell, str) else "fitted"
    if not isinstance(cell, str):
        configured["cells"][name] = dict(cell)
    if has_items:
        overrides = merged(overrides, {"data": {"items": "the items"}})
    treatment = overrides.pop("reranker", None)
    found = resolve(configured, overrides)
    if name not in found.cells:
        raise UserError(f"No cell {name!r}; there are {', '.join(found.cells)}.")
    if treatment is not None:
        found = resolve(configured, merged(overrides, {"cells": {name: {"reranker": treatment}}}))
    return found, found.cells[name]


def ours(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a project's parameters that are our settings."""
    return {key: value for key, value in values.items() if key in KEYS}
