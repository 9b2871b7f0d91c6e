"""Kedro's config loader, for a checkout and for an installed wheel alike."""

import copy
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from kedro.config import OmegaConfigLoader
from kedro.framework.project import settings as project

from popbias_pipeline.config.layers import KEYS, ours, resolve
from popbias_pipeline.config.run import Settings
from popbias_pipeline.core.code import CONF


class ConfigLoader(OmegaConfigLoader):
    """It reads `cells.yml` as parameters, merges `local` key by key, and can do without it."""

    def __init__(self, conf_source: str | Path, **options: Any) -> None:
        if Path(conf_source).is_dir() and not Path(conf_source, "local").is_dir():
            options["default_run_env"] = "base"
        options["merge_strategy"] = {"parameters": "soft"} | options.get("merge_strategy", {})
        super().__init__(conf_source, **options)
        self.config_patterns["parameters"] = [*self.config_patterns["parameters"], "cells*"]

    def parameters_but(self, keys: Collection[str]) -> dict[str, Any]:
        """Parameters with no run-time values under `keys`: OmegaConf would expand their `${`."""
        plain = copy.copy(self)
        plain.runtime_params = {k: v for k, v in self.runtime_params.items() if k not in keys}
        return plain["parameters"]


def package_loader() -> ConfigLoader:
    """The loader of the package's own `conf`, for use outside a session."""
    return ConfigLoader(CONF, env=os.getenv("KEDRO_ENV"), **project.CONFIG_LOADER_ARGS)


def load_settings(overrides: Mapping[str, Any]) -> Settings:
    """Our settings, from the package's `conf`. A key that is not ours is refused as an override."""
    return resolve(ours(package_loader().parameters_but(KEYS)), overrides)
