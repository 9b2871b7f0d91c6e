"""A comparison laid out for a paper, in LaTeX or Markdown."""

import re

import pandas as pd

from popbias_pipeline.report.export import latex_float, latex_text
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.tables import number

MARKS = {"latex": ("$^{*}$", r"$^{\dagger}$", r"$^{\ddagger}$"), "markdown": (r"\*", "†", "‡")}


def markdown_text(text: str) -> str:
    """Text that Markdown prints as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(text.splitlines()))


def paper_table(comparison: pd.DataFrame, form: str, alpha: float) -> str:
    """Systems down and metrics across, with a mark for each difference from a baseline."""
    is_latex = form == "latex"
    several = comparison["source"].nunique() > 1
    text = latex_text if is_latex else markdown_text
    keys = ["source", "cell", "metric", "k"]
    comparison = comparison.assign(
        mark=comparison.groupby(keys).cumcount().map(MARKS[form].__getitem__)
    )
    entries: dict[str, dict[str, str]] = {}
    for (source, cell, metric, k), rows in comparison.groupby(keys, sort=False):
        row = rows.iloc[0]
        entry = number(row["value"])
        if row["best"]:
            entry = rf"\textbf{{{entry}}}" if is_latex else f"**{entry}**"
        if pd.notna(row["sd"]):
            entry += (r" $\pm$ " if is_latex else " ± ") + number(row["sd"])
        heading = f"{label(metric)}@{k}"
        column = text(f"{source}: {heading}" if several else heading)
        entries.setdefault(column, {})[text(cell)] = entry + "".join(
            rows["mark"][rows["p_holm"] < alpha]
        )
    table = pd.DataFrame(entries).fillna("")
    lines = [["", *table.columns], *([name, *row] for name, row in table.iterrows())]

    tests = comparison.dropna(subset="p")
    marks = tests.groupby("mark", sort=False)["baseline"].unique()
    notes = ["Best in bold."]
    notes += [f"{mark} Differs from {text(' or '.join(names))}." for mark, names in marks.items()]
    notes += [f"Paired two-sided tests at {alpha:g}, with Holm's correction for {len(tests)}."]
    untested = comparison.groupby(["metric", "k"], sort=False)["p"].count().loc[lambda n: n == 0]
    notes += [f"{label(metric)}@{k} is not tested." for metric, k in untested.index]
    if is_latex:
        return latex_float(lines, " ".join(notes))
    lines.insert(1, ["---", *["---:"] * table.shape[1]])
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", " ".join(notes), ""])
