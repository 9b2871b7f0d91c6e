"""A shop's folder: the files of a split, and the settings that it was made under."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.table import Location, location_of

SETTINGS = "settings.yml"
HEAD = """# Written by `popbias split`. `popbias audit` and `popbias rerank` read it when
# they are given this folder, and a flag goes over it. A change here does not split the log again.
"""
FILES = "path", "name", "test", "validation", "items", "test_file", "validation_file"
# These tell how the raw log was saved, and would misread the files that the split writes.
SAVED_AS = "header", "separator", "quote", "shape", "encoding", "sheet"
KEYS = "user", "item", "time"


class ShopFolder(NamedTuple):
    """Its files by the name of their flag, and its settings."""

    files: dict[str, Location]
    settings: dict[str, Any]


def settings_text(
    files: Mapping[str, str], asked: Mapping[str, Any], chosen: Mapping[str, tuple[Any, str]]
) -> str:
    """The YAML of the settings that were `asked` for, and of those `chosen`, with their reasons."""
    values = FileOptions.of(asked).model_dump(mode="json", include=_keys_of(nested(asked)))
    data = {key: value for key, value in values.get("data", {}).items() if key not in FILES}
    saved_as = {key: data.pop(key) for key in SAVED_AS if key in data}
    if "encoding" in saved_as:
        data = merged({"item_file": {"encoding": saved_as["encoding"]}}, data)
    for role, column in data.pop("columns", {}).items():
        if isinstance(column, int):
            saved_as[f"columns.{role}"] = column
        else:  # the split's files and the lists may have the usual names instead
            data = merged(data, {"usual_names" if role in KEYS else "columns": {role: column}})
    found = nested({key: value for key, (value, _) in chosen.items()})
    values = merged({"files": dict(files)}, merged(found, values | {"data": data}))
    reasons = {key: reason for key, (_, reason) in chosen.items()}
    reasons |= dict.fromkeys(asked, "as you set it")
    remark = f"# The raw log was read with {_plain(saved_as)}.\n" if saved_as else ""
    return HEAD + remark + "".join(_lines(values, reasons))


def open_shop(folder: Path) -> ShopFolder:
    """Read a folder that `popbias split` wrote."""
    path = folder / SETTINGS
    try:
        values = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path}, which `popbias split` writes: {error}") from None
    if not (isinstance(values, dict) and isinstance(values.get("files"), dict)):
        raise UserError(f"{path} has no section `files`. Split the log again.")
    places = {flag: location_of(str(name)) for flag, name in values.pop("files").items()}
    files = {flag: folder / at if isinstance(at, Path) else at for flag, at in places.items()}
    if items := files.pop("items", None):
        values = merged(values, {"data": {"items": items}})
    return ShopFolder(files, values)


def _keys_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same keys, as pydantic's `include` takes them."""
    return {k: _keys_of(v) if isinstance(v, dict) and v else True for k, v in values.items()}


def _lines(values: Mapping[str, Any], reasons: Mapping[str, str], above: str = "") -> Iterator[str]:
    indent = "  " * above.count(".")
    for key, value in values.items():
        if isinstance(value, dict) and value and key != "rates":
            yield f"{indent}{_plain(key)}:\n"
            yield from _lines(value, reasons, f"{above}{key}.")
        else:
            reason = reasons.get(above + key)
            yield f"{indent}{_plain(key)}: {_plain(value)}{f'  # {reason}' if reason else ''}\n"


def _plain(value: Any) -> str:
    """A value as YAML on one line."""
    style = '"' if "\n" in str(value) or "\\n" in str(value) else None
    return yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, width=2**31, allow_unicode=True
    ).strip()[1:-1]
