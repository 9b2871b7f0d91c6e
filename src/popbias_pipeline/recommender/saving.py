"""The one format of a saved recommender, repair or logged model, and the formats before it.

A folder has a JSON file with the cell, its cut, the schema of its inputs and the digests
 of the others: `items.parquet` with each
item's popularity, group and price, and, where there is a model, `history.parquet` and
`weights.parquet`. A repair, or a model that scores new items, keeps any `item_table.parquet` too,
and a repair that was chosen on held-out rows keeps their hashes in `chosen_on.parquet`.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.stored import as_stored, restored
from popbias_pipeline.core.ids import has_order
from popbias_pipeline.data.cut import DAY, Cut
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.io.formats.folders import Content, opened
from popbias_pipeline.io.formats.storage import load_table
from popbias_pipeline.models import External, Weights
from popbias_pipeline.recommender.options import Schema

FORMAT_VERSION = 6
CHOSEN_ON = "chosen_on.parquet"
NO_HASHES = np.zeros(0, np.uint64)
# The last is that of a logged model's formats 1 and 2. `popbias rerank` saves into `repair`.
DESCRIPTIONS = "repair.json", "recommender.json", "cell.json", "repair/repair.json"


class Fitted(NamedTuple):
    """All that a recommender is made of. `k` is the length of list that its prices are for."""

    cell: Cell
    dataset: Dataset
    weights: Weights
    prices: np.ndarray
    k: int
    chosen_on: np.ndarray
    schema: Schema


def chosen_on_file(hashes: np.ndarray) -> dict[str, Content]:
    """The file that names the rows which a repair was chosen on, if there were any."""
    return {CHOSEN_ON: pd.DataFrame({"hash": hashes})} if len(hashes) else {}


def as_files(fitted: Fitted) -> dict[str, Content]:
    """The files to publish, by name. The JSON comes last, since it names the others' digests."""
    cell, dataset, weights, prices, k, chosen_on, schema = fitted
    files: dict[str, Content] = {"items.parquet": dataset.stats.assign(price=prices)}
    if len(dataset.train):
        files["history.parquet"] = dataset.train
    needs_table = isinstance(cell.model, External) and len(dataset.catalog.table)  # for a refresh
    if cell.model.scores_new_items or needs_table:  # it has released items alone, so needs no dates
        table = dataset.catalog.table.drop(columns="released", errors="ignore")
        files["item_table.parquet"] = table[table["item_id"].isin(dataset.item_ids)]
    if weights:
        files["weights.parquet"] = partial(arrays.write_matrices, matrices=weights)
    files |= chosen_on_file(chosen_on)
    about = {"format_version": FORMAT_VERSION, "k": k} | as_stored(cell)
    about["cut"] = dataset.cut.model_dump(mode="json")
    about["schema"] = schema.model_dump(mode="json")
    if isinstance(cell.model, External):
        about["best"] = cell.model.best

    def describe(path: Path) -> None:
        digests = {name: digest(path.with_name(name)) for name in files}
        path.write_text(json.dumps(about | {"sha256": digests}, indent=1), "utf-8")

    name = "repair.json" if isinstance(cell.model, External) else "recommender.json"
    return files | {name: describe}


def load(folder: Path, wanted: tuple[str, ...] = DESCRIPTIONS) -> Fitted:
    """Read a folder of any format so far, by the first of the `wanted` JSON files that it has."""
    with opened(folder):
        found = [folder / name for name in wanted if (folder / name).is_file()]
        if not found:
            raise UserError(
                f"{folder} has no saved repair or recommender. `popbias rerank` writes the one, "
                "and `fit(...).save` the other."
            )
        try:
            return _read(found[0])
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{folder} is damaged, or was copied in part. Copy it again.") from None


def _read(description: Path) -> Fitted:
    folder = description.parent
    about = json.loads(description.read_bytes())
    if about["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer release. Upgrade popbias-pipeline.")
    if about["format_version"] < 3:
        about = _migrated(about)
    names = about["sha256"]
    for name, sha256 in names.items():
        if not (folder / name).is_file() or sha256 not in (None, digest(folder / name)):
            raise ValueError(name)

    items = load_table(folder / "items.parquet")
    train = load_table(folder / "history.parquet") if "history.parquet" in names else NO_ROWS
    weights = arrays.read_matrices(folder / "weights.parquet") if "weights.parquet" in names else {}
    table = load_table(folder / "item_table.parquet") if "item_table.parquet" in names else None
    if about["format_version"] < 5:
        about = _from_format_4(about, train, "repeatable" in items, weights)
    cell = restored(about)
    dataset = Dataset.of(train, items, table, Cut.parse(about["cut"]))
    chosen_on = (
        load_table(folder / CHOSEN_ON)["hash"].to_numpy() if CHOSEN_ON in names else NO_HASHES
    )
    prices = items["price"].to_numpy()
    schema = Schema.parse(about["schema"])
    return Fitted(cell, dataset, weights, prices, about["k"], chosen_on, schema)


def _from_format_4(
    about: dict[str, Any], train: pd.DataFrame, repeatable: bool, weights: Weights
) -> dict[str, Any]:
    """With the cut and the schema, whose parts lay in the weights and the model's settings."""
    cut = cut_of_format_4(train)
    if "clock" in weights:
        has_clock, day, second = weights.pop("clock")[0].tolist()
        cut = Cut(in_time=True, end=day * DAY + second) if has_clock else Cut(ordered=cut.ordered)
    model = dict(about["model"])
    settings = {"data": {"repeats": "keep" if repeatable else "drop"}}
    if model.get("best") == "lowest":
        settings["lists"] = {"best": "lowest"}
    schema = {
        "settings": settings,
        "history": model.pop("usual_history", None),
        "needs_exclusions": model.pop("needs_exclusions", False),
    }
    return about | {"model": model, "cut": cut.model_dump(), "schema": schema}


def cut_of_format_4(train: pd.DataFrame) -> Cut:
    """The cut of a training table from before format 5, which Parquet kept in its `attrs`."""
    if train.empty:
        return Cut()
    return Cut(
        ordered=has_order(train),
        in_time=train.attrs.get("popbias_in_time", False),
        end=float(train.get("last_time", train["timestamp"]).max()),
        at=train.attrs.get("popbias_until"),
    )


def _migrated(about: dict[str, Any]) -> dict[str, Any]:
    """The JSON of an earlier logged model or repair, as format 3 has it."""
    if "cell" in about:
        unchecked = dict.fromkeys(("items.parquet", "history.parquet", "weights.parquet"))
        return about | about["cell"] | {"k": 10, "sha256": unchecked}
    model = {"kind": "external", "best": about["best"]}
    return about | {"model": model, "sha256": {"items.parquet": about["items_sha256"]}}
