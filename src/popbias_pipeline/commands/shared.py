"""Options that several subcommands have."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
FOLDER = click.Path(path_type=Path, file_okay=False)


def _assignments(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Values stay text, but for lists, mappings and null: YAML would turn `007` into 7."""
    import yaml

    values = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not key=value")
        try:
            values[key] = (
                yaml.safe_load(value) if value == "null" or value.startswith(("[", "{")) else value
            )
        except yaml.YAMLError:
            raise click.BadParameter(f"{value!r} is not a whole list or mapping") from None
    return values


settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_assignments,
    help="Change a setting, such as data.columns.user=buyer. May be repeated.",
)
home = click.option("--out", type=FOLDER, default=".", help="The folder of data/ and mlflow.db.")
log_file = click.argument("file", type=PATH, required=False)
own_test = click.option(
    "--test", type=PATH, help="Your own test file. FILE is then the training file."
)
cells = click.option("--cells", type=PATH, help="A file of cells, in place of conf/base/cells.yml.")
dask = click.option("--dask", metavar="ADDRESS", help="A Dask scheduler, or `local`.")


def given(**values: Any) -> dict[str, str]:
    """The flags that were given, as settings; `__` stands for a dot."""
    return {
        key.replace("__", "."): str(value) for key, value in values.items() if value is not None
    }
