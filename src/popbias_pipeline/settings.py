"""Kedro's project settings."""

from popbias_pipeline import logs
from popbias_pipeline.config import CONFIG_LOADER_ARGS
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.hooks import RunHooks
from popbias_pipeline.runtime.session import Session

logs.set_up()

CONTEXT_CLASS = Context
SESSION_CLASS = Session
HOOKS = (RunHooks(),)
# kedro-viz's hooks follow only Kedro's own sequential runner, and warn on every other run.
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-viz", "kedro-telemetry")

__all__ = [
    "CONFIG_LOADER_ARGS",
    "CONTEXT_CLASS",
    "DISABLE_HOOKS_FOR_PLUGINS",
    "HOOKS",
    "SESSION_CLASS",
]
