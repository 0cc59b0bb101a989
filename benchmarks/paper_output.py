"""Tables and pictures over seeds, in one style for both papers."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from printing import print_table

BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#555555"


def print_titled(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(title, end="\n\n")
    print_table(dict(zip(header, row, strict=True)) for row in rows)


def spread(values: np.ndarray, form: str) -> str:
    """The median, and the quartiles in brackets."""
    low, middle, high = np.percentile(values, [25, 50, 75])
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"


def band(axes: Axes, x: Sequence[float], values: np.ndarray, color: str, **style) -> None:
    """The median over the first axis of `values`, in a band from the 10th to the 90th centile."""
    low, middle, high = np.percentile(values, [10, 50, 90], axis=0)
    axes.fill_between(x, low, high, color=color, alpha=0.16, linewidth=0)
    axes.plot(x, middle, color=color, **style)


def save(figure: Figure, path: Path) -> None:
    """Add the first panel's legend, and write a PNG with a palette, which keeps it small."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    columns = 2 if len(labels) > 3 else len(labels)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    colours = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    colours.save(path, optimize=True)
