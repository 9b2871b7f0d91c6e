"""Kedro's context, with our typed settings beside the user's own parameters."""

import difflib
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from kedro.validation import ParameterValidationError, ParameterValidator

from popbias_pipeline.config.layers import KEYS, ours, resolve
from popbias_pipeline.config.run import Settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import own_nodes
from popbias_pipeline.runtime.loader import ConfigLoader
from popbias_pipeline.runtime.viz import run_in_view
from popbias_pipeline.store.manifest import Manifest


class Context(KedroContext):
    """The context that Kedro makes for a session of this project."""

    config_loader: ConfigLoader

    @cached_property
    def configured(self) -> dict[str, Any]:
        """The parameters of `conf`, with only the user's own run-time values in them."""
        return self.config_loader.parameters_but(KEYS)

    @property
    def overrides(self) -> dict[str, Any]:
        """The run-time values of our settings."""
        return ours(self.config_loader.runtime_params)

    @cached_property
    def settings(self) -> Settings:
        """A run that resumes another starts from that run's settings, not from `conf`."""
        if source := self.overrides.get("from_run"):
            manifest = Manifest.read(self.project_path, str(source))
            stored = manifest.settings | {"workers": None, "dask": None}
            return resolve(stored, self.overrides | {"from_run": manifest.run_id})
        if not self.overrides and (viewed := run_in_view(self.project_path)):
            return viewed[1]
        return resolve(ours(self.configured), self.overrides)

    @property
    def params(self) -> dict[str, Any]:
        """What nodes can read: the user's parameters, our settings, and the cells' plan."""
        seeds = {str(seed): seed for seed in self.settings.seeds}
        trained = {name: cell.trained for name, cell in self.settings.cells.items()}
        plan: dict[str, Any] = {"cell_plan": {"seed": seeds, "training": trained, "run": {}}}
        plan["cell_plan"]["protocol"] = self.settings.protocol
        # Under its own name, the catalog would take this for a cell's dataset `candidates`.
        plan["cell_plan"]["ranked"] = self.settings.evaluation.candidates
        return self.own_parameters() | dict(self.settings) | plan

    def own_parameters(self) -> dict[str, Any]:
        """The keys that are not ours, typed by the hints of the user's nodes, as Kedro does."""
        values = {key: value for key, value in self.configured.items() if key not in KEYS}
        own = {name: own_nodes(pipeline) for name, pipeline in pipelines.items()}
        for key in values:
            if self._is_mistyped(key, list(own.values())):
                raise UserError(
                    f"Bad settings:\n  unknown key {key!r}; use one of {', '.join(KEYS)}, "
                    "or a parameter that a node of yours reads"
                )
        try:
            return ParameterValidator(own).validate_raw_params(values) if values else {}
        except ParameterValidationError as error:
            raise UserError(str(error)) from None

    def _is_mistyped(self, key: str, own: list[Pipeline]) -> bool:
        """No node names it, and it is either nearly one of ours or nowhere in `conf`."""
        read = {name.partition(".")[0] for pipeline in own for name in pipeline.inputs()}
        if f"params:{key}" in read:
            return False
        if difflib.get_close_matches(str(key), KEYS, cutoff=0.8):
            return True
        if key not in self.config_loader.runtime_params:
            return False
        files = Path(self.config_loader.conf_source).rglob("*.y*ml")
        named = rf"(?m)(^|runtime_params: ?){re.escape(key)}\b"
        return not any(re.search(named, file.read_text("utf-8")) for file in files)
