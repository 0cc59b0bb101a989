"""One column: a curve over its histogram, or bars."""

import numpy as np
from matplotlib.axes import Axes

from tdl.arrays import Floats
from tdl.events.formulas import Gap, InRange
from tdl.format.about import About
from tdl.plotting.cells import Cells, value_name
from tdl.plotting.style import ATOM, INK, MODEL, ROWS, add_legend, label, name_axis, percent, remark
from tdl.query.view import View

_LABELLED_ATOMS = 3


def draw_single(
    axes: Axes, view: View, cells: Cells, about: About, rows: Floats | None, legend: bool = False
) -> None:
    atoms = [InRange(cells.position, atom, atom) for atom in cells.atoms]
    found = view.probabilities([Gap(cells.position), *atoms, *cells.events()])[0]
    missing, atom_masses, masses = found[0], found[1 : 1 + len(atoms)], found[1 + len(atoms) :]
    stored = about.histograms.get(cells.column.name)
    if cells.discrete:
        _bars(axes, cells, masses, _bar_shares(cells, stored, rows))
    else:
        _curve(axes, cells, masses, atom_masses, _histogram(cells, atom_masses, stored, rows))
    outside = "outside this range" if cells.column.numeric else "in other levels"
    unseen = ((missing, 5e-4, "missing"), (1 - missing - masses.sum(), 3e-3, outside))
    remark(axes, [f"{percent(share)} {what}" for share, least, what in unseen if share > least])
    if legend and len(axes.get_legend_handles_labels()[0]) > 1:
        add_legend(axes)


def _as_percent(share: float, place: float) -> str:
    return f"{100 * share:.3g}%"


def _bars(axes: Axes, cells: Cells, masses: Floats, shares: Floats | None) -> None:
    places = np.arange(len(cells))
    if shares is not None:
        axes.barh(places, shares, 0.8, color=ROWS, label="rows")
    axes.barh(places, masses, 0.7 if shares is None else 0.36, color=MODEL, label="model")
    axes.set_yticks(places, [label(name, 20) for name in cells.names])
    axes.tick_params("y", length=0, labelsize=9 if len(cells) <= 12 else 7)
    axes.set_ylim(max(len(cells), 2) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(_as_percent)
    axes.set_xlabel(label(cells.column.name))


def _bar_shares(cells: Cells, stored: list[float] | None, rows: Floats | None) -> Floats | None:
    if rows is not None:
        return np.bincount(cells.index(rows) + 1, minlength=len(cells) + 1)[1:] / len(rows)
    if not cells.column.numeric:
        complete = stored is not None and len(stored) == len(cells.column.levels)
        return np.array(stored)[cells.codes] / 1000 if complete else None
    if (bins := _stored_bins(stored)) is None:
        return None
    edges, shares = bins
    if not np.isclose(edges[1] - edges[0], cells.column.step):
        return None
    return np.histogram((edges[:-1] + edges[1:]) / 2, cells.edges, weights=shares)[0]


def _stored_bins(stored: list[float] | None) -> tuple[Floats, Floats] | None:
    if stored is None or len(stored) < 3 or not stored[0] < stored[1]:
        return None
    return np.linspace(stored[0], stored[1], len(stored) - 1), np.array(stored[2:]) / 1000


def _histogram(
    cells: Cells, atom_masses: Floats, stored: list[float] | None, rows: Floats | None
) -> tuple[Floats, Floats] | None:
    """Edges, and the share of the rows in each bin, without those at atoms."""
    if rows is not None:
        edges = cells.coarser(int(np.clip(3 * len(rows) ** (1 / 3), 8, 80))).edges
        values = rows[:, cells.position]
        values = values[np.isfinite(values) & ~np.isin(values, cells.atoms)]
        return edges, np.histogram(values, edges)[0] / len(rows)
    if cells.log or (bins := _stored_bins(stored)) is None:
        return None
    edges, shares = bins
    heavy = np.histogram(cells.atoms, edges, weights=atom_masses)[0]
    # Beside a large atom, what is left of a stored bin is mostly the model's error.
    return edges, np.where(heavy > shares / 2, 0, shares - heavy)


def _curve(
    axes: Axes,
    cells: Cells,
    masses: Floats,
    atom_masses: Floats,
    histogram: tuple[Floats, Floats] | None,
) -> None:
    edges = cells.edges
    masses = np.maximum(masses - np.histogram(cells.atoms, edges, weights=atom_masses)[0], 0)
    heights = masses / cells.widths(edges)
    if histogram is not None:
        bins, shares = histogram
        axes.stairs(shares / cells.widths(bins), bins, fill=True, color=ROWS, label="rows")
    if cells.column.step and len(cells) <= 40:
        axes.plot(cells.centres, heights, "o-", color=MODEL, lw=1, ms=3.5, label="model")
    else:
        axes.plot(cells.centres, heights, color=MODEL, lw=1.7, label="model")
    if histogram is None:
        axes.fill_between(cells.centres, heights, color=MODEL, alpha=0.12, lw=0)
    margin = 0.0 if cells.log else (edges[-1] - edges[0]) / 60
    axes.set_xlim(edges[0] - margin, edges[-1] + margin)
    axes.set_ylim(bottom=0)
    name_axis(axes.xaxis, cells.column, log=cells.log)
    unit = " a day" if cells.column.dated else " a power of ten" * cells.log
    axes.set_ylabel(f"density{unit}", color=INK, fontsize=9)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4))
    axes.yaxis.get_offset_text().set_fontsize(8)
    if cells.atoms:
        _stems(axes, cells, atom_masses)


def _stems(axes: Axes, cells: Cells, masses: Floats) -> None:
    """Atoms have mass and no density, so they get a scale of their own."""
    twin, atoms = axes.twinx(), np.array(cells.atoms)
    twin.vlines(atoms, 0, masses, color=ATOM, lw=1.6)
    twin.plot(atoms, masses, "o", color=ATOM, ms=4.5)
    twin.set_ylim(0, max(1.15 * float(masses.max()), 0.1))
    twin.yaxis.set_major_formatter(_as_percent)
    twin.locator_params(axis="y", nbins=4)
    twin.tick_params(colors=ATOM, labelsize=9)
    twin.set_ylabel("mass at one value", color=ATOM, fontsize=9)
    twin.spines[["top", "left", "bottom"]].set_visible(False)
    twin.spines["right"].set_color(ATOM)
    for atom, mass in zip(atoms, masses, strict=True) if len(atoms) <= _LABELLED_ATOMS else ():
        side = 1 if atom < np.median(cells.edges) else -1
        twin.annotate(
            f"{percent(mass)} at {value_name(cells.column, atom, 6)}",
            (atom, mass),
            (6 * side, 3),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            color=ATOM,
            fontsize=8.5,
        )
