"""The look that all plots share, and the shortening and escaping of users' text."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator
from rich.cells import cell_len

from ptpattern.runtime.text import shortened

# Okabe and Ito's colours, then three of Tol's and a grey. Markers differ too, so colour is never the only sign.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#555555")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
_USUAL_INCHES = 3.5  # the width of an axis in the report
BLUE = COLOURS[0]
RED = COLOURS[5]
GREY = "#8a8f98"
INK = "#22262b"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def canvas(ax: Axes | None) -> Axes:
    """Return the axis to draw on. Only a new one involves pyplot, so that `plt.show()` shows it."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: object, width: int = 22) -> str:
    r"""Shorten a name, and keep matplotlib from reading it as mathematics.

    >>> print(label("$5 to $10"))
    \$5 to \$10
    """
    return shortened(str(text), width).replace("$", r"\$")


def column_label(name: str, width: int) -> str:
    """Return a column's name as a label.

    The columns of an array are only numbered, and a bare number would look like a tick.
    """
    return label(f"column {name}" if name.isdecimal() else name, width)


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], zoom: float = 1) -> None:
    """Put a legend above the axis, where it hides nothing."""
    texts = ["\N{NO-BREAK SPACE}" + label(name, 28) for name in names]  # matplotlib skips those that start with _
    n_columns = max(1, 52 // (max(map(cell_len, texts)) + 4))
    spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.2, "handletextpad": 0.2, "borderaxespad": 0}
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": n_columns}
    ax.legend(handles, texts, frameon=False, markerscale=zoom, **place, **spacing)
    ax.yaxis.get_offset_text().set_horizontalalignment("right")  # "1e6" would lie under the legend
    title = ax.get_title()
    if title:
        ax.set_title(title, pad=12 + 16 * -(-len(texts) // n_columns))


def name_ticks(axis: Axis, names: Iterable[object], width: int = 18) -> None:
    """Label the positions 0, 1, ... with names, slanted if they would collide.

    `width` is the most letters of a name. On the vertical axis of a wide plot, names may be longer.
    """
    inches = axis.axes.get_position().width * axis.axes.figure.bbox.width / axis.axes.figure.dpi
    width = round(width * max(1, inches / _USUAL_INCHES)) if axis is axis.axes.yaxis else width
    texts = [label(name, width) for name in names]
    longest = max(map(cell_len, texts))
    crowded = axis is axis.axes.xaxis and longest > 1 and longest * len(texts) > 32 * max(1, inches / _USUAL_INCHES)
    slant: dict[str, Any] = {}
    if crowded:
        slant = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if len(texts) <= 12 else {"rotation": 90}
    axis.set_ticks(range(len(texts)), texts, fontsize="small" if len(texts) > 12 else "medium", **slant)
    axis.set_tick_params(length=0)


def percent_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    # Adding 0 turns -0.0 into 0.0.
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6) + 0:g} %"))


def date_ticks(axis: Axis) -> None:
    """Label an axis of days since 1970 with dates."""
    low, high = axis.get_view_interval()
    form = "%Y-%m-%d" if abs(high - low) > 4 else "%m-%d %H:%M"

    def as_date(days: float, _: int) -> str:
        # The limits are those of `datetime`: the years 1 and 9999.
        return (datetime(1970, 1, 1) + timedelta(days)).strftime(form) if -719_162 < days < 2_932_896 else ""

    axis.set_major_locator(MaxNLocator(3))
    axis.set_major_formatter(FuncFormatter(as_date))
