"""All the settings of a run, validated before any work starts."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from popbias_pipeline.cell import Cell
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import Model, SampledModel
from popbias_pipeline.options import Options, Seeds, merged, words
from popbias_pipeline.spec import Spec
from popbias_pipeline.tuning.space import Space

_HERE = Path(__file__).parent
# A wheel carries conf inside the package; a checkout has it at the top.
CONF = _HERE / "conf" if (_HERE / "conf").is_dir() else _HERE.parents[1] / "conf"
RESERVED = ("most_popular", "random", "params", "parameters")


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or "__" in name or name in RESERVED:
        raise ValueError(
            f"a cell's name is lower-case words joined by _, and not one of {RESERVED}"
        )
    return name


class Tracking(Spec):
    experiment: str = "popbias"
    log_models: Annotated[tuple[str, ...], BeforeValidator(words)] = ()


class Settings(Options):
    cells: dict[Annotated[str, AfterValidator(_folder_name)], Cell]
    pipelines: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(min_length=1)
    seeds: Seeds = (0,)
    workers: int | None = Field(None, ge=1)
    dask: str | None = None
    mlflow: Tracking = Tracking()
    tune: Space = Space()
    from_run: str | None = None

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
        """The cells of some pipelines. The first that is declared is Kedro's default."""
        lists = []
        for pipeline in pipelines:
            pipeline = next(iter(self.pipelines)) if pipeline == "__default__" else pipeline
            if pipeline not in self.pipelines:
                raise UserError(f"No pipeline {pipeline!r}; there are {', '.join(self.pipelines)}.")
            lists.append(self.pipelines[pipeline])
        lists.sort(key=len, reverse=True)  # the longest sets the order of the report
        return {name: self.cells[name] for names in lists for name in names}


def resolve(configured: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Settings from `conf`, then the `cells_file`, then `every_model`, then other overrides."""
    values, overrides = dict(configured), dict(overrides)
    if cells_file := overrides.pop("cells_file", None):
        values |= _read_cells(Path(str(cells_file)))
    shared = overrides.pop("every_model", {})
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
    return Settings.parse(merged(values, overrides))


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


def load_settings(
    overrides: Mapping[str, Any], conf: Path | str = CONF, env: str | None = None
) -> Settings:
    """Read `conf` as Kedro does. Overrides are applied here, where no `${...}` is expanded."""
    from kedro.config import OmegaConfigLoader

    loader = OmegaConfigLoader(str(conf), env=env, **CONFIG_LOADER_ARGS)
    return resolve(loader["parameters"], overrides)


CONFIG_LOADER_ARGS: dict[str, Any] = {
    "base_env": "base",
    "default_run_env": "base",  # a fresh clone and a wheel have no conf/local
    "config_patterns": {"parameters": ["parameters*", "cells*"]},
    "merge_strategy": {"parameters": "soft"},
}
