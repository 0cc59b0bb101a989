"""Two columns: contours for numbers, a heat map for categories, and violins for one of each."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch

from tdl.arrays import Floats
from tdl.plotting.cells import Cells, joint_masses
from tdl.plotting.style import INK, MODEL, SHADES, label, name_axis, percent, remark
from tdl.query.view import View

# The shares of the mass that the contours enclose.
_ENCLOSED = np.array([0.99, 0.95, 0.8, 0.5, 0.25])
_BINS, _DOTS, _LABELLED_CELLS = 120, 1200, 64


def draw_pair(
    axes: Axes, view: View, across: Cells, up: Cells, rows: Floats | None, legend: bool = False
) -> None:
    across, up = across.coarser(_BINS), up.coarser(_BINS)
    masses = joint_masses(view, across, up)
    if across.discrete and up.discrete:
        _heat_map(axes, masses)
    elif across.discrete or up.discrete:
        _violins(axes, across, up, masses / _areas(across, up))
    else:
        _contours(axes, across, up, masses, legend)
    if rows is not None and not (across.discrete and up.discrete):
        _dots(axes, across, up, rows)
    for axis, cells, limit in (
        (axes.xaxis, across, axes.set_xlim),
        (axes.yaxis, up, axes.set_ylim),
    ):
        name_axis(axis, cells.column, ticks=not cells.discrete, log=cells.log)
        if cells.discrete:
            _name_cells(axis, cells, slanted=axis is axes.xaxis)
        limit(*((-0.5, len(cells) - 0.5) if cells.discrete else cells.edges[[0, -1]]))
    if (unseen := 1 - float(masses.sum())) > 5e-3:
        remark(axes, [f"{percent(unseen)} missing or outside"])


def _areas(across: Cells, up: Cells) -> Floats:
    """Each pair of cells' area, over the mean. Only a log axis has bins that differ."""
    areas = np.outer(*(c.widths(c.edges) if c.log else np.ones(len(c)) for c in (across, up)))
    return np.asarray(areas / areas.mean())


def _name_cells(axis: Axis, cells: Cells, slanted: bool) -> None:
    names = [label(name, 16) for name in cells.names]
    axis.set_ticks(range(len(cells)), names)
    if len(names) > 12:
        axis.set_tick_params(labelsize=7)
    if slanted and len(names) * max(map(len, names)) > 28:
        for text in axis.get_ticklabels():
            text.set(rotation=35, ha="right", rotation_mode="anchor")


def _contours(axes: Axes, across: Cells, up: Cells, masses: Floats, legend: bool) -> None:
    """Each contour holds the densest cells that add up to its share."""
    densities = masses / _areas(across, up)
    order = np.argsort(-densities, axis=None)
    ordered, running = densities.ravel()[order], np.cumsum(masses.ravel()[order])
    if not ordered[0] > 0:
        return
    heights = ordered[np.searchsorted(running, _ENCLOSED * running[-1])]
    levels, kept = np.unique(heights, return_index=True)
    colours = SHADES(np.linspace(0.08, 1, len(_ENCLOSED)))[kept]
    # The outer cells reach to their edges, where a bound or an atom may lie.
    x, y = (np.r_[c.edges[0], c.centres, c.edges[-1]] for c in (across, up))
    padded = np.pad(densities, 1, mode="edge").T
    axes.contourf(x, y, padded, [*levels, 2 * ordered[0]], colors=colours)
    axes.contour(x, y, padded, levels, colors=MODEL, linewidths=0.4, alpha=0.6)
    if legend:
        keys = zip(colours[::-1], _ENCLOSED[kept][::-1], strict=True)
        axes.legend(
            handles=[Patch(color=colour, label=f"{share:.0%}") for colour, share in keys],
            title="mass inside",
            title_fontsize=8.5,
            fontsize=8.5,
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def _violins(axes: Axes, across: Cells, up: Cells, masses: Floats) -> None:
    """The number's density given each value of the other column, all as wide as each other."""
    number, fill = (up, axes.fill_betweenx) if across.discrete else (across, axes.fill_between)
    for place, own in enumerate(masses if across.discrete else masses.T):
        if own.sum() > 1e-6:
            half = 0.42 * own / own.max()
            seen = half > 0.002
            fill(number.centres, place - half, place + half, seen, fc=SHADES(0.4), ec=MODEL, lw=0.7)


def _heat_map(axes: Axes, masses: Floats) -> None:
    axes.imshow(masses.T, cmap=SHADES, vmin=0, origin="lower", aspect="auto")
    for (x, y), mass in np.ndenumerate(masses) if masses.size <= _LABELLED_CELLS else ():
        if mass >= 5e-4:
            colour = "white" if mass > 0.7 * masses.max() else INK
            axes.text(
                x, y, percent(float(mass)), ha="center", va="center", color=colour, fontsize=8
            )


def _dots(axes: Axes, across: Cells, up: Cells, rows: Floats) -> None:
    rng = np.random.default_rng(0)
    rows = rows[rng.permutation(len(rows))[:_DOTS]]
    rows = rows[(across.index(rows) >= 0) & (up.index(rows) >= 0)]
    x, y = (
        c.index(rows) + rng.uniform(-0.12, 0.12, len(rows)) if c.discrete else rows[:, c.position]
        for c in (across, up)
    )
    axes.scatter(x, y, 5 if len(rows) < 500 else 2.5, "#20242b", alpha=0.5, linewidths=0)
