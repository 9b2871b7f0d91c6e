"""The `popbias` command. Each subcommand imports its work when it runs, so --help is quick."""

from typing import Any

import click

from popbias_pipeline.commands import audit, experiment, files, rerank, research, runs, serve
from popbias_pipeline.core import logs
from popbias_pipeline.errors import OUT_OF_MEMORY, UserError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        from popbias_pipeline.core.workers import interruptible

        try:
            with interruptible():
                return super().invoke(context)
        except MemoryError:
            raise UserError(OUT_OF_MEMORY) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="popbias-pipeline")
def main() -> None:
    """Measure a recommender's popularity bias, treat it, and see what the treatment costs."""
    logs.set_up()


FOR_SHOPS = audit.audit, rerank.rerank, serve.serve, experiment.experiment
for command in (*runs.COMMANDS, *files.COMMANDS, *FOR_SHOPS, *research.COMMANDS):
    main.add_command(command)
