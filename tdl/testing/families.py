"""What every model family must do."""

import numpy as np

from tdl.arrays import Floats
from tdl.density import Density, from_bytes
from tdl.model.categorical import Categorical
from tdl.model.components import Components, Factor
from tdl.model.rules import Lookup
from tdl.plugin.contracts import Basis, Family, Task
from tdl.table.table import Table
from tdl.testing.cases import Cases, expect, fitted, seeded


def normalised(family: Family, cases: Cases) -> None:
    """Each component is a probability distribution over the table's columns."""
    for table, basis in _built(family, cases):
        components = basis.components
        names = [[column.name for column in owner.columns] for owner in (components, table)]
        expect(names[0] == names[1], f"the components' columns are {names[0]}, not {names[1]}")
        for own, column in zip(components.columns, table.columns, strict=True):
            expect(own.levels == column.levels, f"{column.name!r} must keep its type and levels")
        _check_tree(components)
        for position, node in components.homes.items():
            factor, name = components.factors[position], repr(names[0][position])
            expect(len(factor) == components.states[node], f"{name} has another number of states")
            _check_factor(factor, name)


def weights(family: Family, cases: Cases) -> None:
    """The start, the caps and the spread keep the weights on the simplex."""
    for _, basis in _built(family, cases):
        start, shape = basis.start, (len(basis.components), len(basis.start))
        expect((start > 0).all() and np.isclose(start.sum(), 1), "start must be > 0 and add to 1")
        expect(0 <= basis.floor < 1, "floor must be from 0 to under 1")
        if basis.cap is not None:
            fits = basis.cap.shape == start.shape and basis.cap.min() >= 0
            expect(fits and basis.cap.sum() > 1 - 1e-9, "the caps must let the weights add to 1")
        if (spread := basis.spread) is not None:
            expect(spread.shape == shape, f"spread has shape {spread.shape}, not {shape}")
            whole = spread.min() >= 0 and np.allclose(spread.sum(axis=0), 1)
            expect(whole, "each column of spread must be non-negative and add to 1")
        mixture = basis.mixture(start)
        masses = mixture.weights
        expect(len(masses) == len(mixture.components), "each component needs one starting weight")
        expect(masses.min() >= 0 and np.isclose(masses.sum(), 1), "the mixture's mass is not 1")


def norm(family: Family, cases: Cases) -> None:
    """A family that says that it is `normed` gives a positive semidefinite matrix."""
    for _, basis in _built(family, cases) if family.normed else ():
        if basis.norm is None:
            raise AssertionError("`normed` is true, but the basis has no norm")
        some = np.arange(min(len(basis.start), 200))
        block = basis.norm.block(some, some)
        expect(np.allclose(basis.norm.block(None, some)[some], block), "the norm's blocks disagree")
        expect(np.allclose(block, block.T), "the norm is not symmetric")
        least, *_, most = np.linalg.eigvalsh(block).repeat(2)
        expect(least >= -1e-8 * abs(most), f"the norm has the negative eigenvalue {least:g}")


def repeatable(family: Family, cases: Cases) -> None:
    """The same seed gives the same components and starting weights."""
    for table, basis in _built(family, cases):
        first, second = (_fingerprint(each, table) for each in (basis, _build(family, table)))
        same = np.array_equal(first, second, equal_nan=True)
        expect(same, "two builds from one seed differ: use only `task.rng`")


def solves(family: Family, cases: Cases) -> None:
    """A fit reaches a verified optimum, and its model file gives the same density."""
    text = "touchstone t = boxes(count=30)\nminimize abs(t) + 0.01 * nll"
    for table, _ in _built(family, cases):
        fit = fitted(text, table, family=family)
        expect(fit.solution.status == "optimal", f"the solve was {fit.solution.status}")
        density = Density(fit.mixture, fit.about)
        rows = next(density.sample_encoded(100, seed=0))
        logs = density.logpdf_encoded(rows)
        expect(np.isfinite(logs).all(), "the density is not positive on its own samples")
        saved = from_bytes(density.to_bytes()).logpdf_encoded(rows)
        expect(np.allclose(saved, logs, atol=1e-3), "the saved model is another density")


RULES = (normalised, weights, norm, repeatable, solves)


def _built(family: Family, cases: Cases) -> list[tuple[Table, Basis]]:
    def build(table: Table) -> tuple[Table, Basis]:
        table = family.prepare(table)
        return table, _build(family, table)

    return [built for _, built in cases.accepted(build, family.plain)]


def _build(family: Family, table: Table) -> Basis:
    basis = family.build(Task(table, seeded(), terms=family.default_terms(table, False)))
    expect(isinstance(basis, Basis), "build must return tdl.api.Basis")
    return basis


def _fingerprint(basis: Basis, table: Table) -> Floats:
    densities = basis.per_variable(lambda own: np.exp(own.log_densities(table.values)))
    return np.vstack([densities, basis.start])


def _check_tree(components: Components) -> None:
    derived = [position for rule in components.rules for position in rule.derived]
    homed = [position for node in components.nodes for position in node.positions]
    whole = sorted(homed + derived) == list(range(len(components.factors)))
    expect(whole, "each column must be in one node, unless a rule derives it")
    ruled = [position for rule in components.rules for position in rule.positions]
    expect(len(set(ruled)) == len(ruled), "a column is in two rules")
    for rule in components.rules:
        expect(not (fault := rule.fault()), f"the rule {', '.join(rule.texts())}: {fault}")
        for position, column in zip(rule.positions, rule.columns, strict=True):
            same = isinstance(rule, Lookup) or components.factors[position].column == column
            expect(same, f"{column.name!r} differs between its rule and its factor")
    for number, node in enumerate(components.nodes[1:], start=1):
        expect(0 <= node.parent < number, f"node {number} must come after its parent")
        sized = len(node.table) == components.states[node.parent]
        expect(sized, f"the link of node {number} has another number of states than its parent")
        masses = node.table.dense
        shares = masses.min() >= 0 and np.allclose(masses.sum(axis=0), 1)
        expect(shares, f"the link of node {number} must be non-negative and add to 1")


def _check_factor(factor: Factor, name: str) -> None:
    if isinstance(factor, Categorical):
        masses, states = factor.masses, factor.column.state_count
        expect(len(masses) == states, f"{name} needs {states} rows of masses, not {len(masses)}")
    else:
        expect(np.isfinite([factor.centres, factor.widths]).all(), f"{name} has NaN or infinity")
        expect((factor.widths > 0).all(), f"{name} has a width that is not positive")
        present = factor.masses(np.array([factor.column.low]), np.array([factor.column.high]))
        masses = present if factor.missing is None else np.vstack([present, factor.missing])
    expect((masses >= 0).all(), f"{name} has a negative mass")
    expect(np.allclose(masses.sum(axis=0), 1), f"the masses of {name} do not add to 1")
