"""A chart as plain data. The page hands it to Plotly; Matplotlib draws the stored pictures."""

import base64
import functools
import gzip
import html
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# Grey for what is untreated; then Okabe and Ito's colours, which colour-blind readers can tell
# apart, and more of Tol's. Past those, the markers tell systems apart.
COLOURS = (
    *("#555555", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"),
    *("#332288", "#999933", "#882255", "#44aa99"),
)
MARKERS = {"circle": "o", "square": "s", "diamond": "D", "triangle-up": "^", "x": "X", "cross": "P"}
FEW_DATES = 5


@dataclass
class Series:
    """`look` picks its colour and marker. One with no name is left out of the legend."""

    name: str | None
    x: Any
    y: Any
    look: int
    line: str | None = "solid"  # or dot
    markers: bool = True
    band: tuple[Any, Any] | None = None
    margins: tuple[Any, Any] | None = None  # half the length of each point's bars, along x and y

    @property
    def colour(self) -> str:
        """Its colour, as CSS writes it."""
        return COLOURS[self.look % len(COLOURS)]

    @property
    def marker(self) -> str:
        """Its marker, as Plotly names it."""
        return list(MARKERS)[self.look % len(MARKERS)]


@dataclass
class Panel:
    """One pair of axes, with their titles."""

    x: str
    y: str
    series: list[Series] = field(default_factory=list)
    logs: str = ""  # the axes, of "xy", that are logarithmic


Chart = list[Panel]


def _range(panel: Panel, chart: Chart, axis: str) -> list[float] | None:
    """Panels of a chart that show the same quantity have the same scale."""
    twins = [other for other in chart if getattr(other, axis) == getattr(panel, axis)]
    parts = [getattr(s, axis) for twin in twins for s in twin.series]
    parts += [end for twin in twins for s in twin.series if axis == "y" for end in s.band or ()]
    values = pd.concat(map(pd.Series, parts)).dropna() if len(twins) > 1 else pd.Series()
    if values.empty or values.dtype.kind not in "if":
        return None
    values = np.log10(values[values > 0]) if axis in panel.logs else values
    room = 0.06 * ((values.max() - values.min()) or 1)
    return [values.min() - room, values.max() + room]


def _widths(panel: Panel) -> dict[int, float]:
    """Each line is thinner than those under it, so that lines which coincide all show."""
    looks = [series.look for series in panel.series if series.name and series.line]
    widest = min(1.5 * len(looks), 4) if len(looks) > 1 else 2
    return dict(zip(looks, np.linspace(widest, 1.5, len(looks)).tolist(), strict=True))


def for_plotly(chart: Chart) -> list[dict[str, Any]]:
    """A figure for each panel, as plain JSON values."""
    figures = []
    for panel in chart:
        traces = []
        widths = _widths(panel)
        for series in panel.series:
            name = html.escape(series.name or "", quote=False)
            colour = series.colour
            shared = {"x": list(series.x), "legendgroup": str(series.look), "showlegend": False}
            for end, fill in zip(series.band or (), ("none", "tonexty"), strict=False):
                band = {"y": list(end), "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
                traces.append(shared | band | {"fill": fill, "fillcolor": f"{colour}33"})
            modes = {"lines": series.line, "markers": series.markers}
            mode = "+".join(name for name, is_drawn in modes.items() if is_drawn)
            own = {"y": list(series.y), "name": name, "showlegend": bool(name), "mode": mode}
            width = widths.get(series.look, 1) if name else 1
            own |= {"line": {"color": colour, "dash": series.line, "width": width}}
            own |= {
                "marker": {
                    "symbol": series.marker,
                    "size": 4 + width if series.line else 11,
                    "color": colour,
                }
            }
            for axis, margin in zip("xy", series.margins or (), strict=False):
                own[f"error_{axis}"] = {"array": list(margin), "thickness": 1, "width": 0}
            traces.append(shared | own | {"hoverinfo": "x+y+name" if name else "skip"})
        layout = {
            f"{axis}axis": {
                "title": {"text": getattr(panel, axis)},
                "range": _range(panel, chart, axis),
            }
            | ({"type": "log", "dtick": 1} if axis in panel.logs else {})
            for axis in "xy"
        }
        for axis in "xy":  # Plotly would take 1-2 for a date
            values = [value for series in panel.series for value in getattr(series, axis)]
            if values and isinstance(values[0], str):
                layout[f"{axis}axis"]["type"] = "category"
            elif values and isinstance(values[0], pd.Timestamp) and len(set(values)) <= FEW_DATES:
                layout[f"{axis}axis"]["tickvals"] = sorted(set(values))  # and none between them
        figures.append({"data": traces, "layout": layout})
    return json.loads(
        pd.Series(figures).to_json(orient="values", date_format="iso", double_precision=6)
    )


@functools.cache
def packed_plotly() -> str:
    """plotly.js at a third of its size, which the page unpacks."""
    from plotly.offline import get_plotlyjs

    script = get_plotlyjs().encode()
    return base64.b64encode(gzip.compress(script, 6, mtime=0)).decode()


def png(chart: Sequence[Panel], title: str = "") -> bytes:
    """The chart as a picture, with its panels in rows of two."""
    buffer = io.BytesIO()
    figure = _drawn(chart, title, (6.4, 4.2) if len(chart) < 2 else (9, 3.8))
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def pdf(chart: Sequence[Panel]) -> bytes:
    """The same for a paper: as wide as its page, and with the fonts that publishers ask for."""
    import matplotlib

    buffer = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42, "font.size": 9}):
        _drawn(chart, "", (7, 3)).savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def _drawn(chart: Sequence[Panel], title: str, inches: tuple[float, float]) -> Any:
    """`inches` are the width, and the height of a row."""
    from matplotlib.figure import Figure

    columns = min(max(len(chart), 1), 2)
    rows = max(-(-len(chart) // columns), 1)
    figure = Figure((inches[0], inches[1] * rows), layout="constrained")
    legends = {tuple(series.name for series in panel.series) for panel in chart}
    has_one_legend = len(chart) > 1 and len(legends) == 1
    for at, panel in enumerate(chart):
        axes = figure.add_subplot(rows, columns, at + 1, xlabel=panel.x, ylabel=panel.y)
        for series in panel.series:
            style = {"solid": "-", "dot": ":", None: ""}[series.line]
            marker = MARKERS[series.marker] if series.markers else ""
            size: dict[str, Any] = {"ms": 4} if series.line else {"ms": 7, "zorder": 3}
            axes.plot(
                series.x, series.y, style + marker, color=series.colour, label=series.name, **size
            )
            if series.margins:
                bars = dict(zip(("xerr", "yerr"), series.margins, strict=True))
                axes.errorbar(series.x, series.y, fmt="none", color=series.colour, lw=0.6, **bars)
            if series.band:
                axes.fill_between(series.x, *series.band, color=series.colour, alpha=0.2, lw=0)
        for axis in "xy":
            is_log = axis in panel.logs
            ends = _range(panel, list(chart), axis)
            axes.set(**{f"{axis}scale": "log"} if is_log else {})
            axes.set(**{f"{axis}lim": np.power(10, ends) if is_log else ends} if ends else {})
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(title, parse_math=False)
        if not has_one_legend:
            axes.legend(frameon=False, fontsize=8)
    if has_one_legend:
        entries = figure.axes[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=6, frameon=False, fontsize=8)
    return figure
