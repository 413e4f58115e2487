"""The look of figures, and their way into a page.

Matplotlib is imported only once a figure is drawn, since printing an answer needs none.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVarTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_Data = TypeVarTuple("_Data")


class Look(NamedTuple):
    """How a series of points is drawn."""

    colour: str
    marker: str


# Of Okabe and Ito's colours, those that colour-blind readers can also tell from the grey.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#8a939b"
SERIES = [Look(BLUE, "o"), Look(ORANGE, "^"), Look("#009e73", "s"), Look("#000000", "D")]

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's dollar sign is a dollar sign
    "svg.hashsalt": "neurotrait",  # so that the same figure gives the same file
}


class Picture(bytes):
    """An SVG file, which a template prints as a data URI."""

    def __str__(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self).decode()


def picture(
    draw: Callable[[Figure, *_Data], None], *data: *_Data, size: tuple[float, float]
) -> Picture:
    """Call `draw(figure, *data)` on a new figure, whose width and height are `size` inches."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=size, layout="constrained")
        draw(figure, *data)
        file = io.BytesIO()
        figure.savefig(file, format="svg", dpi=250, metadata={"Date": None, "Creator": None})
    return Picture(file.getvalue())


def percent_axis(axis: Axis, label: str) -> None:
    """Label an axis of shares, and write its ticks as percentages."""
    from matplotlib.ticker import AutoLocator

    locator = axis.get_major_locator()
    if isinstance(locator, AutoLocator):
        locator.set_params(steps=[1, 2, 5, 10])  # not 60%, 62.5%, 65%
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 1):g}%")
    axis.set_label_text(label)


def whole_number_axis(axis: Axis, label: str) -> None:
    """Label an axis of counts, and put its ticks on whole numbers."""
    from matplotlib.ticker import AutoLocator

    locator = axis.get_major_locator()
    if isinstance(locator, AutoLocator):
        locator.set_params(integer=True, min_n_ticks=1)
    axis.set_label_text(label)


def horizontal_line(axes: Axes, y: float, label: str | None = None) -> None:
    """Draw a thin line of reference, such as the level of chance."""
    axes.axhline(y, color="black", linewidth=0.8, label=label)


def vertical_line(axes: Axes, x: float) -> None:
    """Draw a thin line of reference, such as the level of chance."""
    axes.axvline(x, color="black", linewidth=0.8)


def legend_above(figure: Figure, columns: int) -> None:
    """Put one legend, for all panels, above the figure."""
    figure.legend(loc="outside upper center", ncols=columns)


def draw_intervals(
    axes: Axes,
    scores: pd.Series,
    lows: pd.Series,
    highs: pd.Series,
    chance: float,
    colours: str | Sequence[str] = BLUE,
) -> None:
    """Draw each score as a dot with its interval, the first on top, and a line at chance."""
    rows = np.arange(len(scores))
    axes.hlines(rows, lows, highs, colors=colours, linewidth=1.6)
    axes.scatter(scores, rows, s=26, c=colours, zorder=3)
    vertical_line(axes, chance)
    axes.set_ylim(len(scores) - 0.5, -0.5)
