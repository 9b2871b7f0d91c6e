"""Options that several subcommands have."""

from functools import partial
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
FOLDER = click.Path(path_type=Path, file_okay=False)
GATE_CLOSED = 3  # exit statuses
CANNOT_TELL = 4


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


class _TableType(click.ParamType):
    """A file, a folder of parts, or a database's table."""

    name = "path"

    def convert(self, value: Any, parameter: Any, context: Any) -> Any:
        from popbias_pipeline.io.formats.databases.table import location_of

        return location_of(value)


TABLE = _TableType()


def share(context: Any, parameter: Any, text: str | None) -> float | None:
    """Read an option such as 5% or 0.05."""
    if text is None:
        return None
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value < 1:
        raise click.BadParameter(f"{text!r} is not a share below 100%, such as 5% or 0.05")
    return value


settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_assignments,
    help="Change a setting, such as data.columns.user=buyer. May be repeated.",
)
home = click.option("--out", type=FOLDER, default=".", help="The folder of data/ and mlflow.db.")
results = click.option("--out", type=FOLDER, required=True, help="The folder to write to.")
form = click.option("--format", "form", type=click.Choice(["parquet", "csv"]), default="parquet")
tracked = click.option("--mlflow", "tracked", is_flag=True, help="Log it to MLflow too.")
shop = click.argument("shop", type=FOLDER, required=False)
results_of_shop = click.option(
    "--out", type=FOLDER, help="The folder to write to. With SHOP, one inside it unless set."
)
log_file = click.argument("file", type=TABLE, required=False)
own_test = click.option(
    "--test", type=TABLE, help="Your own test file. FILE is then the training file."
)
cells = click.option("--cells", type=PATH, help="A file of cells, in place of conf/base/cells.yml.")
dask = click.option("--dask", metavar="ADDRESS", help="A Dask scheduler, or `local`.")
revenue_budget = click.option(
    "--max-revenue-loss",
    callback=share,
    help="The later spending on listed items that you can give up.",
)
train = partial(
    click.option,
    "--train",
    "--log",
    "train",
    type=TABLE,
    help="What the system learnt from. With --by, the whole log.",
)
exclude = click.option("--exclude", type=TABLE, help="A column of item ids that no list may have.")
requests = click.option(
    "--requests", type=TABLE, help="For pages and carts: the request_id and item_id of each."
)
shown = click.option("--shown", type=TABLE, help="User, item and any rank of what was passed over.")


def given(**values: Any) -> dict[str, str]:
    """The flags that were given, as settings; `__` stands for a dot."""
    return {
        key.replace("__", "."): getattr(value, "with_password", str(value))
        for key, value in values.items()
        if value is not None
    }


def with_shop(flags: dict[str, Any], result: str) -> dict[str, Any]:
    """The flags, where a shop's folder stands in for those not given. Its `result` goes inside."""
    from popbias_pipeline.config.shop import open_shop
    from popbias_pipeline.core.overrides import merged, nested

    flags = dict(flags)
    if (folder := flags.pop("shop")) is None:
        return flags
    shop = open_shop(folder)
    for name, place in (shop.files | {"out": folder / result}).items():
        if name in flags and flags[name] is None:
            flags[name] = place
    return flags | {"settings": merged(shop.settings, nested(flags["settings"]))}


def close_gate(failed: list[dict[str, Any]]) -> None:
    """Name the verdicts that did not pass, and exit if there are any."""
    for verdict in failed:
        words = (
            "Failed: {cell} has" if verdict["outcome"] == "met" else "Cannot tell: {cell} may have"
        )
        click.echo(f"{words} {{condition}} ({{reason}})".format(**verdict), err=True)
    if failed:
        is_met = any(verdict["outcome"] == "met" for verdict in failed)
        raise SystemExit(GATE_CLOSED if is_met else CANNOT_TELL)


def close_budgets(broken: list[str]) -> None:
    """Say which budgets held-out rows show to be clearly broken, and exit if there are any."""
    for words in broken:
        click.echo(f"Failed: {words}", err=True)
    if broken:
        raise SystemExit(GATE_CLOSED)


def as_json(values: dict[str, Any]) -> str:
    """Tables become records, and NaN null."""
    import pandas as pd

    plain = {
        n: v.to_dict("records") if isinstance(v, pd.DataFrame) else v for n, v in values.items()
    }
    return pd.Series(plain).to_json(date_format="iso", double_precision=15, indent=1)
