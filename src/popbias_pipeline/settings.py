"""Kedro's project settings."""

from popbias_pipeline.core import logs
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.hooks import RunHooks
from popbias_pipeline.runtime.loader import ConfigLoader
from popbias_pipeline.runtime.session import Session

logs.set_up()

CONFIG_LOADER_CLASS = ConfigLoader
CONFIG_LOADER_ARGS = {"base_env": "base", "default_run_env": "local"}
CONTEXT_CLASS = Context
SESSION_CLASS = Session
HOOKS = (RunHooks(),)  # add your own beside it
# kedro-viz's hooks follow only Kedro's own sequential runner, so runtime/viz.py does their work.
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-viz", "kedro-telemetry")
