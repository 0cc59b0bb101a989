"""Means of columns, and of their products, within boxes."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.events.partial_sums import latent_means, partial_sums
from tdl.events.polynomials import Monomial, Polynomial
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.partial_means import partial_means_of
from tdl.model.rules import Lookup, Order, Sum

__all__ = ["has_closed_form", "partial_means", "partial_sums", "polynomial_totals"]

_MOST_DEGREE, _MOST_MONOMIALS = 6, 200


def partial_means(components: Components, boxes: Boxes, position: int) -> tuple[Floats, float]:
    """Shape (boxes, components): E[x; the row is in the box]. Then the error per unit of mass.

    Where a rule needs a staircase or slices, the error is how far the mean moves with half as many.
    """
    matrix, error = partial_sums(components, boxes, position)
    rough = components.coarser(boxes.clauses)
    if rough or isinstance(components.rule(position), Order):
        rough = rough or components
        other = partial_sums(rough, boxes, position, stride=2)[0]
        masses = [boxes.closed_form(own).sum() for own in (components, rough)]
        if min(masses) > 0:
            error += abs(float(matrix.sum() / masses[0] - other.sum() / masses[1]))
    return matrix, error


def has_closed_form(components: Components, polynomial: Polynomial) -> bool:
    """Whether `polynomial_totals` takes it: a sorted column may be added, but not multiplied."""
    multiplied = {p for monomial in polynomial.monomials if monomial[1:] for p in monomial}
    small = polynomial.degree <= _MOST_DEGREE and len(polynomial.monomials) <= _MOST_MONOMIALS
    return small and not any(isinstance(components.rule(p), Order) for p in multiplied)


def polynomial_totals(
    mixture: Mixture,
    unions: Boxes,
    polynomial: Polynomial,
    origins: Mapping[int, float],
    stride: int = 1,
) -> Floats:
    """Shape (2, unions): E[the polynomial, less its constant; the union], and fine grids' error.

    Each column is measured from any origin that it has, and is present in every union.
    """
    components, found = mixture.components, np.zeros((2, unions.count))
    totals = [rule for rule in components.rules if isinstance(rule, Sum)]
    addends = {
        rule.positions[2]: Polynomial({(p,): 1 for p in rule.positions[:2]}) for rule in totals
    }
    terms = polynomial.substituted(addends).monomials if addends else polynomial.monomials
    for run in unions.runs(components):
        boxes = unions.between(run)
        for monomial, coefficient in terms.items():
            if monomial and coefficient:
                values, errors = _monomial_totals(mixture, boxes, monomial, origins, stride)
                found[:, run] += coefficient * values, abs(coefficient) * errors
    return np.asarray(unions.united(found.T).T)


def _monomial_totals(
    mixture: Mixture, boxes: Boxes, monomial: Monomial, origins: Mapping[int, float], stride: int
) -> tuple[Floats, Floats]:
    """Where a grid's rounding is left out, its bound times the product's slope is the error."""
    components, powers = mixture.components, Counter(monomial)

    def totals(powers: Mapping[int, int]) -> Floats:
        pieces = components.pieces(boxes.count, boxes.clauses)
        return latent_means(components, pieces, boxes.count, powers, origins) @ mixture.weights

    if isinstance(components.rule(monomial[0]), Order):
        matrix, bound = partial_sums(components, boxes, monomial[0], stride)
        return matrix @ mixture.weights, bound * totals({}) if bound else np.zeros(boxes.count)
    errors = np.zeros(boxes.count)
    for position, power in powers.items():
        plain = not isinstance(components.rule(position), Lookup)
        if plain and (bound := partial_means_of(components.numeric(position)).error):
            errors += power * bound * np.abs(totals(powers - Counter([position])))
    return totals(powers), errors
