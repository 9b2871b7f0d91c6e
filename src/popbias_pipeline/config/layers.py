"""How a run's settings are laid over one another, from `conf` up to the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.config.run import Settings
from popbias_pipeline.config.sweeps import with_sweeps_spread
from popbias_pipeline.core.code import CONF
from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import AutoModel, Model, SampledModel
from popbias_pipeline.rerankers import Reranker

# Each of these stands for the same change to several cells.
SHORTHANDS = "every_model", "reranker", "search"
UNSEARCHED = "auto", "external"  # these choose their model already, or have none
KEYS = (*Settings.model_fields, "cells_file", *SHORTHANDS)


def resolve(configured: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Each of these goes over those before it.

    1. `conf`, and then the `cells_file`
    2. `every_model`, for every model that trains on examples
    3. `reranker`, for every cell that has one
    4. the other overrides
    5. `search`, for every cell that does not choose its model already

    Then each cell with a sweep gives way to its systems.
    """
    values = dict(configured)
    overrides = dict(overrides)
    if cells_file := overrides.pop("cells_file", values.pop("cells_file", None)):
        values |= _read_cells(Path(str(cells_file)))
    every_model = merged(values.pop("every_model", {}), overrides.pop("every_model", {}))
    search = merged(values.pop("search", {}), overrides.pop("search", {}))
    reranker = overrides.pop("reranker", None)

    if every_model:
        values["cells"] = _with_every_model(Settings.parse(values).cells, every_model)
    if reranker is not None:
        own = overrides.get("cells", {})
        shared = _of_each_reranker(reranker, merged(values["cells"], own))
        overrides["cells"] = merged(shared, own)
    settings = _with_two_stages_for_new_items(Settings.parse(merged(values, overrides)))
    return with_sweeps_spread(_with_search(settings, search) if search else settings)


def _with_every_model(cells: Mapping[str, Cell], shared: Any) -> dict[str, Any]:
    known = [name for name in SampledModel.model_fields if name != "kind"]
    if not isinstance(shared, dict) or not set(shared) <= set(known):
        raise UserError(
            f"Bad settings:\n  every_model: use one of {', '.join(known)}, not {shared!r}"
        )
    return {
        name: cell.model_dump() | {"model": _changed(cell.model, shared)}
        for name, cell in cells.items()
    }


def _with_search(settings: Settings, search: Any) -> Settings:
    names = [name for name, cell in settings.cells.items() if cell.model.kind not in UNSEARCHED]
    searching = {name: {"search": search} for name in names}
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
    found.require_baskets([name])
    return found, found.cells[name]


def ours(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a project's parameters that are our settings."""
    return {key: value for key, value in values.items() if key in KEYS}
