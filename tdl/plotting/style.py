"""The look of every picture, set on its own artists so that matplotlib's settings stay as found."""

import io
import math
import warnings

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from tdl.errors import TdlWarning
from tdl.printing import shortened
from tdl.schema.columns import Column
from tdl.schema.dates import time_zone

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")

MODEL, ROWS, ATOM, INK = "#1f66b3", "#c9ced6", "#c8551b", "#3d4450"
SHADES = LinearSegmentedColormap.from_list("tdl", ["#f4f8fd", "#8db8e6", MODEL])


class Picture(Figure):
    """A figure that a notebook shows even though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def rendered(picture: Figure, kind: str) -> bytes:
    """The content of a file of one of the `FORMATS`."""
    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        picture.savefig(content, format=kind)
    # Matplotlib warns once for each letter that its font lacks.
    lacking = "the font lacks some letters of the labels; an .svg or another font.family may help"
    for text in dict.fromkeys(
        lacking if "Glyph" in str(each.message) else str(each.message)
        for each in caught
        if each.category is UserWarning
    ):
        warnings.warn(text, TdlWarning, stacklevel=2)
    return content.getvalue()


def new_axes(picture: Figure, down: int = 1, across: int = 1, place: int = 0) -> Axes:
    axes = picture.add_subplot(down, across, place + 1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#9aa1ad")
    axes.tick_params(color="#9aa1ad", labelcolor=INK, labelsize=9)
    axes.locator_params(nbins=5)
    return axes


def label(text: str, width: int = 40) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return shortened(text, width).replace("$", r"\$")


def name_axis(axis: Axis, column: Column, ticks: bool = True, log: bool = False) -> None:
    """Label an axis along a column and, with `ticks`, write its dates as dates."""
    less = f" - {column.offset}" if column.offset and ticks else ""
    axis.set_label_text(label(column.name) + less + (f" ({column.zone})" if column.zone else ""))
    if log:
        log_axis(axis)
    elif ticks and not column.dated:
        axis.set_major_formatter(_ShortNumbers())
    elif ticks:
        zone = time_zone(column.zone or "UTC")
        locator = AutoDateLocator(zone, minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]


def log_axis(axis: Axis) -> None:
    """With plain numbers, at few enough ticks that they do not meet."""
    axes, (low, high) = axis.axes, sorted(axis.get_data_interval())
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
    decades = math.log10(high / low) if 0 < low < high < math.inf else 9
    subs = (1,) if decades > 2.2 else (1, 3) if decades > 1.2 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=subs, numticks=7) if decades > 0.7 else MaxNLocator(4))
    axis.set_major_formatter(lambda value, _: _short(value))
    axis.set_minor_formatter(NullFormatter())


def _short(value: float) -> str:
    """Thousands, millions and billions take a letter."""
    for size, letter in ((1e12, ""), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}" if letter else f"{value:g}"
    return f"{value + 0.0:g}"


class _ShortNumbers(ScalarFormatter):
    """Matplotlib's own labels, unless they are so long that they may meet."""

    def __init__(self) -> None:
        super().__init__()
        self.set_powerlimits((-3, 5))
        self._short = False

    def format_ticks(self, values: list[float]) -> list[str]:
        usual, short = super().format_ticks(values), list(map(_short, values))
        self._short = max(map(abs, values), default=0) >= 1e4 and max(map(len, short)) <= 5
        self._short &= len(set(short)) == len(short)
        return short if self._short else usual

    def get_offset(self) -> str:
        return "" if self._short else super().get_offset()


def add_legend(axes: Axes) -> None:
    """Inside the axes where it hides least, since the small print is over them."""
    axes.legend(loc="best", frameon=False, fontsize=8.5, labelcolor=INK)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def remark(axes: Axes, remarks: list[str]) -> None:
    """Small print over the axes, for the mass that they do not show."""
    if remarks:
        axes.set_title(", ".join(remarks), loc="right", fontsize=8.5, color=INK)
