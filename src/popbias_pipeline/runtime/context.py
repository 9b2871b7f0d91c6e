"""Kedro's context, with our typed settings as its parameters."""

from functools import cached_property
from typing import Any

from kedro.framework.context import KedroContext

from popbias_pipeline.config import Settings, load_settings, resolve
from popbias_pipeline.runtime.manifest import Manifest


class Context(KedroContext):
    @cached_property
    def settings(self) -> Settings:
        """A run that resumes another starts from that run's settings, not from `conf`."""
        overrides = self._runtime_params or {}
        if source := overrides.get("from_run"):
            manifest = Manifest.read(self.project_path, str(source))
            stored = manifest.settings | {"workers": None, "dask": None}
            return resolve(stored, overrides | {"from_run": manifest.run_id})
        return load_settings(overrides, self.config_loader.conf_source, self.env)

    @property
    def params(self) -> dict[str, Any]:
        seeds = {str(seed): seed for seed in self.settings.seeds}
        trained = {name: cell.trained for name, cell in self.settings.cells.items()}
        return dict(self.settings) | {"seed": seeds, "training": trained}
