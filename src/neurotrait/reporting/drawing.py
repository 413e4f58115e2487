"""The look of figures, and their way into a page."""

import base64
import io
from collections.abc import Callable
from typing import Any

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8a939b"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's dollar sign is a dollar sign
    "svg.hashsalt": "neurotrait",
}


def picture(draw: Callable[..., None], *data: Any, size: tuple[float, float]) -> str:
    """Call `draw(figure, *data)` and return the result as a data URI."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=size, layout="constrained")
        draw(figure, *data)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def percent_axis(axis: Any, label: str) -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 1):g}%")
    axis.set_label_text(label)


def whole_numbers(axis: Any, label: str) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axis.set_label_text(label)
