"""Delimited text and JSON, parsed by DuckDB into cells of text."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.arrow import cells_of
from popbias_pipeline.io.formats.duck import offline
from popbias_pipeline.io.formats.scratch import scratch_folder
from popbias_pipeline.io.formats.settings import FileSettings

CHUNK = 2**22
SPARE_ROWS = 50  # for the header, and titles above it
SNIFFED_WHOLE = 20e6  # bytes
WIDEST = 32  # columns of text that spaces separate; the last one has the rest of its line
JSON = "read_json($path, sample_size = -1, maximum_depth = 1, map_inference_threshold = -1)"
TYPED_JSON = "read_json($path, sample_size = -1)"
CSV = """read_csv($path, header = false, all_varchar = true, null_padding = true,
    parallel = false, comment = '', quote = $quote, escape = $escape, sample_size = $sample{})"""
QUOTES = {"double": ('"', '"'), "backslash": ('"', "\\"), "none": ("", "")}


def read_text(path: Path, settings: FileSettings, room: int) -> tuple[pd.DataFrame, bool, str]:
    """The cells, whether they are named, and the format. It stops early if past `room` rows."""
    encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
    with scratch_folder() as folder, offline(duckdb.connect()) as db:
        plain = folder / "plain"  # DuckDB reads UTF-8 with one kind of line end
        lines = 0
        with (
            io.TextIOWrapper(pa.input_stream(path), encoding) as source,
            plain.open("w", encoding="utf-8") as copy,
        ):
            head = chunk = source.read(CHUNK)
            while chunk:
                copy.write(chunk)
                lines += chunk.count("\n")
                settings.check("max_megabytes", copy.tell() / 1e6)
                chunk = source.read(CHUNK)
        parser = _Parser(db, plain, settings, room + SPARE_ROWS, lines)
        head = head.lstrip()[: 2**16]
        if not head:
            return pd.DataFrame(), False, "text"
        if re.match(r'(\[\s*)?\{\s*"', head):
            return parser.json(), True, "JSON"
        return parser.delimited(head), False, "delimited text"


class _Parser(NamedTuple):
    db: duckdb.DuckDBPyConnection
    path: Path
    settings: FileSettings
    room: int  # for rows
    lines: int

    def query(self, columns: str, source: str, **options: object) -> pa.Table:
        options["path"] = str(self.path)
        if self.lines > self.room:  # a row may span lines, so count, which loads nothing
            count = f"SELECT count(*) FROM (FROM {source} LIMIT {self.room + 1})"
            if self.db.execute(count, options).fetchall()[0][0] > self.room:
                self.settings.check("max_rows", np.inf)
        return self.db.sql(f"SELECT {columns} FROM {source}", params=options).to_arrow_table()

    def json(self) -> pd.DataFrame:
        try:
            if self.settings.query:  # which may reach into its records and lists
                return cells_of(self.query("*", TYPED_JSON))
            return self.query("COLUMNS(*) ->> '$'", JSON).to_pandas()
        except duckdb.InvalidInputException as error:
            raise UserError(
                f"it is not whole JSON, one record a row. {self.cause(error)}"
            ) from None

    def delimited(self, head: str) -> pd.DataFrame:
        # The sniffer knows commas, semicolons, tabs and bars, but not these two.
        separator = self.settings.separator
        if separator is None and len(re.findall(r"(?m)^[^,;\t|\n]+::", head)) > 1:
            separator = "::"
        if separator is None and not re.search(r"[,;\t|]", head):
            separator = " "
        if separator == " " and '"' not in head:
            return self.words()
        quote = self.settings.quote
        causes = []
        for style in [quote] if quote else ["double", "backslash"]:
            try:
                cells = self.csv(separator, style)
            except duckdb.InvalidInputException as error:
                causes.append(self.cause(error))
            else:
                if cells.shape[1] > 1 or quote:  # else the sniffer gave up on the separator
                    return cells if quote else _unless_rows_were_swallowed(cells)
        raise UserError(
            "it does not split into rows and columns. If a quote mark is plain text in it, set "
            f"data.quote=none; or name its data.separator. {''.join(causes[:1])}"
        )

    def csv(self, separator: str | None, quote: str) -> pd.DataFrame:
        options = dict(zip(("quote", "escape"), QUOTES[quote], strict=True))
        options |= {"delim": separator} if separator else {}
        source = CSV.format(", delim = $delim" if separator else "")
        sample = -1 if self.path.stat().st_size < SNIFFED_WHOLE else 20_480
        return self.query("*", source, sample=sample, **options).to_pandas()

    def words(self) -> pd.DataFrame:
        lines = pc.utf8_trim_whitespace(pa.array(self.csv("\x1f", "none").iloc[:, 0]))
        words = pc.utf8_split_whitespace(lines, max_splits=WIDEST - 1)
        width = pc.max(pc.list_value_length(words)).as_py()
        padded = pc.list_slice(words, 0, width, return_fixed_size_list=True)
        return pd.DataFrame({n: pc.list_element(padded, n).to_pandas() for n in range(width)})

    def cause(self, error: Exception) -> str:
        text = re.split("Possible|It was not possible|Try ", str(error))[0]
        return " ".join(text.replace(str(self.path), "it").split())[:300]


def _unless_rows_were_swallowed(cells: pd.DataFrame) -> pd.DataFrame:
    """Two stray quote marks make one cell of all the rows between them."""
    for _, column in cells.items():
        broken = column[column.str.contains("\n", regex=False)]
        breaks = broken.str.count("\n")
        whole = [broken.str.count(mark) >= breaks * (cells.shape[1] - 1) for mark in ",;\t"]
        swallowed = breaks.where(np.logical_or.reduce(whole), 0)
        if swallowed.sum() > breaks.sum() / 2:
            raise UserError(
                f"a quote mark in row {swallowed.idxmax() + 1} opens a cell that seems to hold "
                "whole rows. Set data.quote=none if quote marks are plain text, or else "
                "data.quote=double."
            )
    return cells
