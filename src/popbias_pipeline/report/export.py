"""Tables as CSV and LaTeX, in which users' text stays text."""

from collections.abc import Mapping

import pandas as pd

from popbias_pipeline.report.tables import TABLES, worded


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
    risky = r"(?i)^(?=[^a-z]|(?:true|false)$|[a-z]{3,9}[ /.-]?\d)"
    guarded = {
        name: column.astype(object).str.replace(risky, "'", regex=True)
        for name, column in table.select_dtypes("str").items()
    }
    return "\N{BYTE ORDER MARK}" + table.assign(**guarded).to_csv(index=False)


def as_latex(table: pd.DataFrame) -> str:
    """A booktabs table, with the index as its first column."""
    style = table.reset_index(names="").style.hide().format(escape="latex", precision=0, na_rep="")
    return style.format_index(escape="latex", axis=1).to_latex(hrules=True)
