"""Drawing charts with matplotlib, at the width of a paper's column."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pytest_cvgl.reports.charts import Chart, Series

_WIDTH, _HEIGHT = 3.4, 2.3  # inches, without the legend
_INK = "#111111"  # the page replaces it with its own text's colour
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Tol's.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999933", "#aa4499")
_MARKERS, _DASHES, _HATCHES = "osD^vPX", ("-", "--", "-.", ":"), ("", "////", "....")
_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,  # a model's name may hold a dollar sign
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#888888",
    "grid.alpha": 0.3,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
}
_NO_DATES = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


def drawn(chart: Chart, formats: Sequence[str]) -> dict[str, bytes]:
    """The chart's file in each of these formats."""
    with _our_style(chart.name):
        height = 0.6 + 0.19 * len(chart.xs) if chart.kind == "ranking" else _HEIGHT
        figure = Figure((_WIDTH, height))
        _plot(figure.add_axes((0.16, 0.2, 0.82, 0.78)), chart)
        files = {}
        for kind in formats:
            file = io.BytesIO()
            options: dict[str, Any] = {"bbox_inches": "tight", "pad_inches": 0.03}
            figure.savefig(file, format=kind, transparent=True, metadata=_NO_DATES[kind], **options)
            files[kind] = file.getvalue()
        return files


def for_a_page(svg: bytes) -> str:
    """The drawing alone, in the page's text colour, and with no id that another drawing has too."""
    text = svg.decode().replace(_INK, "currentColor")
    text = re.sub(r"(?s)<metadata>.*?</metadata>|<style.*?</style>", "", text[text.index("<svg") :])
    return re.sub(
        r'(?<=<g) id="[\w.]+_\d+"|(?<=[\w"]) xmlns(:\w+)?="http://www.w3.org[^"]*"', "", text
    )


@contextmanager
def _our_style(salt: str) -> Iterator[None]:
    """Set the user's own settings aside."""
    style: list[Any] = ["default", _STYLE | {"svg.hashsalt": salt}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _plot(axes: Axes, chart: Chart) -> None:
    places = np.asarray(chart.xs) if chart.kind == "curves" else np.arange(len(chart.xs))
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.grid(axis="x" if chart.kind == "ranking" else "y")
    if chart.kind == "ranking":
        values, _ = _values(chart.series[0])
        axes.set_position((0.36, 0.15, 0.6, 0.83))
        axes.bar_label(axes.barh(places, values, color=_COLOURS[3]), fmt="%.1f", padding=2)
        axes.set_yticks(places, [_plain(name, 20) for name in chart.xs])
        axes.use_sticky_edges = bool(values.min() >= 0)
        axes.margins(x=0.22, y=0.01)
        axes.invert_yaxis()
        return
    handles = [_draw(axes, chart, number, places) for number in range(len(chart.series))]
    is_slanted = chart.kind != "curves" and sum(map(len, chart.xs)) > 28
    if chart.kind != "curves":
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(places, [_plain(x, 22) for x in chart.xs], **(slant if is_slanted else {}))
    if len(handles) > 1 or chart.kind != "bars":
        names = [_plain(series.name, 34) for series in chart.series]
        columns = max(1, min(3, 44 // (7 + max(map(len, names)))))
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.42, 1)}
        axes.legend(handles, names, ncols=columns, columnspacing=1, handlelength=1.8, **place)


def _draw(axes: Axes, chart: Chart, number: int, places: Any) -> Any:
    (values, deviations), (turn, hue) = _values(chart.series[number]), divmod(number, len(_COLOURS))
    style: dict[str, Any] = {"color": _COLOURS[hue]}
    if chart.kind == "bars":
        width, bars = 0.84 / len(chart.series), deviations if deviations.any() else None
        lefts, hatch = places - 0.42 + (number + 0.5) * width, _HATCHES[turn % len(_HATCHES)]
        return axes.bar(lefts, values, width, yerr=bars, ecolor=_INK, hatch=hatch, **style)
    if deviations.any():
        axes.fill_between(
            places, values - deviations, values + deviations, alpha=0.2, lw=0, **style
        )
    if chart.kind == "points":
        style |= {"marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}
    else:
        style["linestyle"] = _DASHES[number % len(_DASHES)]
    return axes.plot(places, values, **style)[0]


def _values(series: Series) -> tuple[Any, Any]:
    pairs = [(f.value, f.deviation or 0) if f else (np.nan, 0) for f in series.figures]
    return tuple(np.transpose(pairs))


def _plain(text: str, width: int) -> str:
    """Wrap a name, without the control characters that SVG forbids."""
    return textwrap.fill("".join(c if c.isprintable() else " " for c in text), width)
