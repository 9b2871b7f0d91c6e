"""A cell with a sweep stands for one system for each of its values."""

import re
from typing import Any

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.config.run import Settings
from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.errors import UserError
from popbias_pipeline.selection.tuning.space import STAGES

PARTS = "model", "mining", "recency", "objective", "reranker"


def with_sweeps_spread(settings: Settings) -> Settings:
    """The settings, in which each such cell has given way to its systems."""
    swept = {name: _systems(name, cell) for name, cell in settings.cells.items() if cell.sweep}
    if not swept:
        return settings
    cells: dict[str, Cell] = {}
    for name, cell in settings.cells.items():
        if curves := [other for other in cell.against if other in swept]:
            raise _refusal(name, f"it cannot be against {curves[0]}, which is several systems")
        for own, system in swept.get(name, [(name, cell)]):
            if own in cells or (own != name and own in settings.cells):
                raise _refusal(name, f"two systems would be named {own}")
            cells[own] = system
    pipelines = {
        pipeline: [own for name in names for own, _ in swept.get(name, [(name, None)])]
        for pipeline, names in settings.pipelines.items()
    }
    return Settings.parse(dict(settings) | {"cells": cells, "pipelines": pipelines})


def _systems(name: str, cell: Cell) -> list[tuple[str, Cell]]:
    assert cell.sweep
    ((setting, values),) = cell.sweep.items()
    stage, _, key = setting.partition(".")
    if stage not in PARTS or not key or key == "kind" or getattr(cell, stage) is None:
        raise _refusal(name, f"{setting} is no setting of a part of it, such as objective.weight")
    systems = []
    for given in values:
        own = merged(cell.model_dump(), nested({setting: given})) | {"sweep": None}
        try:
            value = getattr(getattr(Cell.parse(own), stage), key, given)  # as its part reads it
        except UserError as error:
            raise _refusal(name, error.message.splitlines()[-1].strip()) from None
        own["point"] = {"cell": name, "setting": setting, "value": value}
        if cell.search and stage in STAGES:  # the search must leave this one as it is
            own = merged(own, {"search": {"ranges": {stage: {key: value}}}})
        systems.append((f"{name}_{_in_a_name(value)}", Cell.parse(own)))
    return systems


def _in_a_name(value: Any) -> str:
    """0.05 becomes 0_05."""
    text = f"{value:.12g}" if isinstance(value, float) else str(value).lower()
    return "_".join(re.findall("[a-z0-9]+", text.replace("-", "minus")))


def _refusal(name: str, cause: str) -> UserError:
    return UserError(f"Bad settings:\n  cells.{name}: {cause}")
