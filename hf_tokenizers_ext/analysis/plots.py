"""Plots as SVG text, drawn by matplotlib without touching its global state or a screen."""

import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from typing import Any

from .tables import visible

# People with common kinds of color blindness can tell these colors apart. Past eight, the marker changes.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#8c6bb1")
_MARKERS = "osD^vP"
_LINE_STYLES = ("-", "--", ":", "-.")
_STYLE = {
    "text.parse_math": False,  # A name with two dollar signs is not a formula.
    "svg.fonttype": "none",  # The viewer's fonts cover more scripts than matplotlib's.
    "svg.hashsalt": "hftok",  # Equal figures then give equal files.
    "font.sans-serif": ["Noto Sans", "Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    "legend.frameon": False,
}

Series = tuple[Sequence[float], Sequence[float]]


def line_plot(
    series: Mapping[str, Series],
    *,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
    markers: bool = False,
) -> str:
    """One line for each `label: (xs, ys)`."""
    with _drawing(width=6, height=3.8) as axes:
        for number, (xs, ys) in enumerate(series.values()):
            style = _style_of(number) | ({} if markers else {"marker": ""})
            axes.plot(xs, ys, linewidth=1.6, markersize=4, **style)
        axes.set(xlabel=visible(x_label), ylabel=visible(y_label))
        has_points = any(len(xs) for xs, _ in series.values())  # An empty axis cannot be logarithmic.
        if log_x and has_points:
            axes.set_xscale("log")
            _label_plainly(axes.xaxis)
        if log_y and has_points:
            axes.set_yscale("log")
            _label_plainly(axes.yaxis)
        return _svg(axes, list(series), legend_columns=3)


def cost_plot(costs: Mapping[str, Mapping[str, float]], hollow: Container[tuple[str, str]]) -> str:
    """For each tokenizer, a dot above each language; the cheapest languages come first.

    `hollow` holds the (tokenizer, language) pairs whose dots are not filled.
    """
    languages = sorted(next(iter(costs.values())), key=lambda name: sum(row[name] for row in costs.values()))
    with _drawing(width=12.4, height=3.4) as axes:
        for number, (tokenizer, row) in enumerate(costs.items()):
            shift = 0.6 * ((number + 0.5) / len(costs) - 0.5)  # Dots of equal cost must not hide each other.
            positions = [position + shift for position in range(len(languages))]
            heights = [row[name] for name in languages]
            style = _style_of(number) | {"linestyle": ""}
            axes.vlines(positions, 1, heights, color=style["color"], linewidth=1.2, alpha=0.45)
            axes.plot(positions, heights, markersize=6, **style)
            for position, name in zip(positions, languages, strict=True):
                if (tokenizer, name) in hollow:
                    axes.scatter(position, row[name], s=14, c="white", linewidths=0, zorder=3)
        axes.set_xticks(range(len(languages)), map(visible, languages), rotation=90 * (len(languages) > 20))
        axes.set(ylabel="Tokens, relative to English", ylim=(0, None))
        axes.yaxis.set_major_formatter("{x:g}×")
        axes.grid(axis="x", visible=False)
        return _svg(axes, list(costs), legend_columns=6)


def _style_of(number: int) -> dict[str, str]:
    lap, color = divmod(number, len(COLORS))
    return {
        "color": COLORS[color],
        "marker": _MARKERS[lap % len(_MARKERS)],
        "linestyle": _LINE_STYLES[lap % len(_LINE_STYLES)],
    }


def _label_plainly(axis: Any) -> None:
    """Write 1,000 on a logarithmic axis, whose own labels need the math parser."""
    from matplotlib.ticker import LogLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:,.12g}")
    axis.set_minor_formatter("")


@contextmanager
def _drawing(width: float, height: float) -> Iterator[Any]:
    # matplotlib is imported late, because training imports this package for its card and draws nothing.
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width, height), layout="constrained").subplots()


def _svg(axes: Any, labels: list[str], legend_columns: int) -> str:
    figure = axes.figure
    if max(map(len, labels), default=0) > 20:
        legend_columns //= 3
    # The figure grows with its legend, so that many or long names never squeeze the plot.
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(labels) // legend_columns))
    figure.legend(axes.get_lines(), map(visible, labels), loc="outside upper center", ncols=legend_columns)
    text = StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
