"""A model's weights, Gaussians and dense tables, as groups of floats or of codes."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.format import prediction
from tdl.format.packing import Unpacker, require
from tdl.format.structure import Shape, sparse_tables
from tdl.model.categorical import Categorical
from tdl.model.components import Factor, no_factor
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer

_LARGEST = 1e150


def groups(mixture: Mixture) -> list[Sequence[np.ndarray]]:
    """The weights, any coefficients, the widths, the centres, the dense tables, the palettes."""
    components, quantizer = mixture.components, mixture.quantizer
    widths, centres = [], []
    for node, states in zip(components.nodes, components.states, strict=True):
        factors = (components.factors[position] for position in sorted(node.positions))
        own = [factor for factor in factors if isinstance(factor, Numeric)]
        widths.append(np.array([factor.widths for factor in own], float).reshape(-1, states))
        centres.append(np.array([factor.centres for factor in own], float).reshape(-1, states))
    sparse = sparse_tables(components)
    dense = [components.factors[p] for p in sorted(components.homes) if p not in sparse]
    masses = [factor.masses for factor in dense if isinstance(factor, Categorical)]
    gaps = [f.missing for f in dense if isinstance(f, Numeric) and f.missing is not None]
    indexes = [f.index for f in dense if isinstance(f, Categorical) and f.index is not None]
    if quantizer is None:
        return [[mixture.weights], widths, centres, [*masses, *gaps], indexes]
    coefficients, by_width, by_centre = [], [], []
    for node, width, centre in zip(components.nodes, widths, centres, strict=True):
        grid = quantizer.finer(node.fineness)
        of_widths, remainders = prediction.split(grid.width_codes(width), np.ones(width.shape))
        by_width.append(remainders)
        codes = grid.centre_codes(centre, width)
        of_centres, remainders = prediction.split(codes, grid.centres(np.ones_like(codes), width))
        by_centre.append(remainders)
        coefficients += [*of_widths, *of_centres]
    tables = [*masses, *(np.array([1 - gap, gap]) for gap in gaps)]
    return [
        [np.diff(quantizer.weight_codes(mixture.weights), prepend=0)],
        coefficients,
        by_width,
        by_centre,
        [quantizer.mass_codes(table) for table in tables],
        indexes,
    ]


def read(
    source: Unpacker, shape: Shape, quantizer: Quantizer | None
) -> tuple[Floats, list[Factor]]:
    """The weights and the factors, of which those with sparse tables do not have them yet."""
    entries, counts = shape.entries, {p: shape.states[n] for p, n in sorted(shape.homes.items())}
    numeric = [[p for p in node.positions if entries[p].warp] for node in shape.nodes]
    sizes = [(len(own), states) for own, states in zip(numeric, shape.states, strict=True)]
    labelled = [p for p in counts if p not in shape.sparse and not entries[p].warp]
    gapped = [p for p in counts if p not in {*shape.sparse, *labelled} and entries[p].column.gaps]
    tables = [(shape.outcomes(p), entries[p].palette or counts[p]) for p in labelled]
    if quantizer is None:
        (weights,) = source.group([(shape.states[0],)], whole=False)
        widths, centres = (source.group(sizes, whole=False) for _ in range(2))
        masses = source.group([*tables, *((counts[p],) for p in gapped)], whole=False)
        masses[len(tables) :] = [np.array([1 - gap, gap]) for gap in masses[len(tables) :]]
    else:
        weights = np.cumsum(source.group([(shape.states[0],)], whole=True)[0]).astype(float) ** 2
        weights /= weights.sum()
        grids = [quantizer.finer(node.fineness) for node in shape.nodes]
        widths, centres = _gaussians(source, sizes, grids)
        codes = source.group([*tables, *((2, counts[p]) for p in gapped)], whole=True)
        masses = list(map(quantizer.masses, codes))
    require(all(map(_are_shares, [weights, *masses])), "its shares do not add to 1")
    table_of = dict(zip([*labelled, *gapped], masses, strict=True))
    factors = [no_factor(entry.column) for entry in entries]
    indexes = iter(source.group([(counts[p],) for p in labelled if entries[p].palette], whole=True))
    for position in labelled:
        column, _, palette = entries[position]
        index = next(indexes) if palette else None
        known = index is None or ((index >= 0) & (index < palette)).all()
        require(known, "an index is out of range")
        factors[position] = Categorical(column, table_of[position], index)
    for positions, *gaussians in zip(numeric, centres, widths, strict=True):
        for position, centre, width in zip(positions, *gaussians, strict=True):
            require((np.abs(centre) < _LARGEST).all(), "a centre is out of range")
            require(((width > 1 / _LARGEST) & (width < _LARGEST)).all(), "a width is wrong")
            column, warp, _ = entries[position]
            assert warp is not None
            missing = table_of[position][1] if position in table_of else None
            factors[position] = Numeric(column, warp, centre, width, missing)
    return weights, factors


def _gaussians(
    source: Unpacker, sizes: Sequence[tuple[int, int]], grids: Sequence[Quantizer]
) -> tuple[list[Floats], list[Floats]]:
    """Each node's widths and centres, from their codes."""
    counts = [(n,) for lines, _ in sizes for n in 2 * prediction.coefficient_counts(lines)]
    coefficients = iter(source.group(counts, whole=True))
    by_width, by_centre = (source.group(sizes, whole=True) for _ in range(2))
    widths, centres = [], []
    for grid, width, centre in zip(grids, by_width, by_centre, strict=True):
        of_widths, of_centres = ([next(coefficients) for _ in width] for _ in range(2))
        widths.append(grid.widths(prediction.join(of_widths, width, np.ones(width.shape))))
        codes = prediction.join(of_centres, centre, grid.centres(np.ones_like(centre), widths[-1]))
        centres.append(grid.centres(codes, widths[-1]))
    return widths, centres


def _are_shares(masses: Floats) -> bool:
    return bool((masses >= 0).all() and (np.abs(masses.sum(axis=0) - 1) < 1e-6).all())
