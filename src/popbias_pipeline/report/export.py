"""Tables as CSV and LaTeX, in which users' text stays text."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from popbias_pipeline.report.tables import TABLES, worded

MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A spreadsheet shows these as they are, and saves them so: short whole numbers, and codes like
# 85123A.
PLAIN_ID = rf"0|[1-9]\d{{0,10}}|\d+(?!{MONTHS}|[ap]m$)[a-z]+"


def exports(tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Files by name. CSV keeps every number, and LaTeX is laid out for print."""
    files = {}
    for name, table in tables.items():
        printed = worded(table, TABLES[name]) if name in TABLES else table.set_index("cell")
        files[f"{name}.csv"] = as_csv(table)
        files[f"{name}.tex"] = as_latex(printed)
    return files


def as_csv(table: pd.DataFrame) -> str:
    """An apostrophe leads any text that a spreadsheet could take for a formula, number or date."""
    risky = rf"(?i)^(?!(?:{PLAIN_ID})$)(?=[^a-z]|(?:true|false)$|(?:{MONTHS})[a-z]{{0,6}}[ /.-]?\d)"
    guarded = {
        name: column.astype(object).str.replace(risky, "'", regex=True)
        for name, column in table.select_dtypes("str").items()
    }
    return "\N{BYTE ORDER MARK}" + table.assign(**guarded).to_csv(index=False)


def latex_text(text: str) -> str:
    """Braces keep a leading [ or * from the line break before it."""
    special = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "±": "textpm"}
    special |= {"<": "textless", ">": "textgreater", "|": "textbar"}
    table = {ord(mark): rf"\{name}{{}}" for mark, name in special.items()}
    table |= {ord(mark): f"\\{mark}" for mark in "&%$#_{}"} | {ord(m): f"{{{m}}}" for m in "[]*"}
    return " ".join(text.splitlines()).translate(table)


def latex_table(lines: Sequence[Sequence[str]]) -> str:
    """A booktabs table of entries that are LaTeX already. The first line is its head."""
    head, *body = (" & ".join(line) + r" \\" for line in lines)
    start = rf"\begin{{tabular}}{{{'l' * len(lines[0])}}}"
    return "\n".join(
        [start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def latex_float(lines: Sequence[Sequence[str]], caption: str) -> str:
    """The same as a numbered table of a paper, under a caption that is LaTeX already."""
    table = latex_table(lines) + r"\end{table}"
    return "\n".join([r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", table, ""])


def as_latex(table: pd.DataFrame) -> str:
    """With the index as the first column."""

    def entry(value: Any) -> str:
        return "" if pd.isna(value) else f"{value:.0f}" if isinstance(value, float) else str(value)

    lines = [("", *table.columns), *table.itertuples()]
    return latex_table([[latex_text(entry(value)) for value in line] for line in lines])
