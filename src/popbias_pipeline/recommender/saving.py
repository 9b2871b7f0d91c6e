"""The one format of a saved recommender, repair or logged model.

A folder has a JSON file with the cell, its cut, the schema of its inputs and the digests of the
others: `items.parquet` with each item's popularity, group and price, and, where there is a model,
`history.parquet` and `weights.parquet`. A repair, or a model that scores new items, keeps any
`item_table.parquet` too, and a repair that was chosen on held-out rows keeps their hashes in
`chosen_on.parquet`.
"""

import hashlib
import json
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.stored import as_stored, restored
from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.io.formats.folders import Content, latest, read_again_if_moved
from popbias_pipeline.io.inputs.history import HistoryReader
from popbias_pipeline.models import External, Weights
from popbias_pipeline.recommender import migrations
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.rerankers.new_items import NEVER

FORMAT_VERSION = 6
CHOSEN_ON = "chosen_on.parquet"
WEIGHTS = "weights.parquet"
NO_HASHES = np.zeros(0, np.uint64)
# `cell.json` is of a logged model's formats 1 and 2. `popbias rerank` saves into `repair`.
DESCRIPTIONS = "repair.json", "recommender.json", "cell.json", "repair/repair.json"


@dataclass(repr=False, eq=False)
class Fitted:
    """A cell with all that it has learnt: what a recommender and a repair are both made of.

    `prices` has the re-ranker's price of each item, which was learnt for lists of `k`.
    `chosen_on` has the hashes of any rows outside the data set that it was chosen on.
    """

    cell: Cell
    dataset: Dataset
    weights: Weights
    prices: np.ndarray
    k: int = 10
    chosen_on: np.ndarray = field(default_factory=lambda: NO_HASHES)
    schema: Schema = field(default_factory=Schema)

    def __post_init__(self) -> None:
        self.dataset = self.cell.own(self.dataset)
        self.prices = self.prices_for(self.dataset.n_items)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle leaves out what serving has cached, since a scorer may be a closure."""
        return type(self), self.parts

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.cell.label}>"

    @property
    def parts(self) -> tuple[Any, ...]:
        """The arguments that make it again."""
        return tuple(getattr(self, part.name) for part in fields(Fitted))

    @cached_property
    def history_reader(self) -> HistoryReader:
        """Reads a request's history as the log of the fit was read."""
        return HistoryReader(self.schema.options.data, self.dataset.repeatable)

    def prices_for(self, n_items: int) -> np.ndarray:
        """The prices in a wider catalog. An added item pays what the cheapest new one does."""
        if n_items == len(self.prices):
            return self.prices
        price = 0
        if self.cell.reranker and self.cell.reranker.new_items:
            price = self.prices[self.dataset.catalog.n_known :].min(initial=NEVER)
        return np.pad(self.prices, (0, n_items - len(self.prices)), constant_values=price)

    def files(self) -> dict[str, Content]:
        """The files to publish, by name. The JSON is last, since it names the others' digests."""
        model = self.cell.model
        dataset = self.dataset
        files: dict[str, Content] = {"items.parquet": dataset.stats.assign(price=self.prices)}
        if len(dataset.train):
            files["history.parquet"] = dataset.train
        if len(dataset.catalog.table) and (model.scores_new_items or isinstance(model, External)):
            files["item_table.parquet"] = dataset.catalog.table
        if self.weights:
            files[WEIGHTS] = partial(arrays.write_matrices, matrices=self.weights)
        files |= chosen_on_file(self.chosen_on)
        about = {"format_version": FORMAT_VERSION, "k": self.k} | as_stored(self.cell)
        about["cut"] = dataset.cut.model_dump(mode="json")
        about["schema"] = self.schema.model_dump(mode="json")
        if isinstance(model, External):
            about["best"] = model.best

        def describe(path: Path) -> None:
            digests = {name: digest(path.with_name(name)) for name in files}
            path.write_text(json.dumps(about | {"sha256": digests}, indent=1), "utf-8")

        name = "repair.json" if isinstance(model, External) else "recommender.json"
        return files | {name: describe}

    @classmethod
    def load(cls, folder: Path, wanted: tuple[str, ...] = DESCRIPTIONS) -> Self:
        """Read a folder of any format so far, by the first of the `wanted` JSON files in it."""
        if description_in(folder, wanted) is None:
            raise UserError(
                f"{folder} has no saved repair or recommender. `popbias rerank` writes the one, "
                "and `fit(...).save` the other."
            )
        try:
            return cls(*read_again_if_moved(lambda: _read(description_in(folder, wanted))))
        except PermissionError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{folder} is damaged, or was copied in part. Copy it again.") from None


def description_in(folder: Path, wanted: tuple[str, ...]) -> Path | None:
    """The first of these JSON files that the folder has, or is about to have."""
    paths = (folder / name for name in wanted)
    return next((path for path in paths if latest(path).is_file() or path.is_file()), None)


def chosen_on_file(hashes: np.ndarray) -> dict[str, Content]:
    """The file that names the rows which a repair was chosen on, if there were any."""
    return {CHOSEN_ON: pd.DataFrame({"hash": hashes})} if len(hashes) else {}


def _read(description: Path | None) -> tuple[Any, ...]:
    """It raises OSError or ValueError if a file is damaged, or was replaced in the meantime."""
    if description is None:
        raise FileNotFoundError
    folder = description.parent
    text = latest(description).read_bytes()
    about = json.loads(text)
    version = about["format_version"]
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer release. Upgrade popbias-pipeline.")
    if version < 3:
        about = migrations.to_format_3(about)
    weights: Weights = {}
    tables = {}
    for name, sha256 in about["sha256"].items():
        # One handle checks and reads, since a save may put another file at the path in between.
        with latest(folder / name).open("rb") as file:
            if sha256 not in (None, hashlib.file_digest(file, "sha256").hexdigest()):
                raise ValueError(name)
            file.seek(0)
            if name == WEIGHTS:
                weights = arrays.read_matrices(file)
            else:
                tables[name] = pd.read_parquet(file)
    items = tables["items.parquet"]
    train = tables.get("history.parquet", NO_ROWS)
    hashes = tables[CHOSEN_ON]["hash"].to_numpy() if CHOSEN_ON in tables else NO_HASHES
    if latest(description).read_bytes() != text:
        raise ValueError(description)
    if version < 5:
        about = migrations.to_format_5(about, train, "repeatable" in items, weights)
    if version < 6:
        about = migrations.to_format_6(about)
    dataset = Dataset.of(train, items, tables.get("item_table.parquet"), Cut.parse(about["cut"]))
    prices = items["price"].to_numpy()
    schema = Schema.parse(about["schema"])
    return restored(about), dataset, weights, prices, about["k"], hashes, schema
