"""Adam on every parameter (Kingma & Ba, 2015), rounding them in stages as it settles.

The likelihood enters as EM's lower bound on it, whose statistics follow the parameters. So every
step feels every rare row, without visiting it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tdl.api import Floats, Ints, announce
from tdl_families.tailored.gradients import Gradient
from tdl_families.tailored.likelihood import Rows, Statistics
from tdl_families.tailored.parameters import LEAST_MASS, STRANDS, Parameters, Strand
from tdl_families.tailored.rounding import Grids
from tdl_families.tailored.tree import Tree

# The steps of proportional fitting before each stage of rounding.
_RAKES = 4


def objective_gradient(
    parameters: Parameters, gradients: Sequence[Gradient], batches: Sequence[Ints]
) -> tuple[Floats, Floats]:
    """By each centre / width and log width, and by each mass's log before it is normalised."""
    whole = [pair for pair in zip(gradients, batches, strict=True) if not pair[0].divisible]
    shared = [pair for pair in zip(gradients, batches, strict=True) if pair[0].divisible]
    # The first strand takes all the work that holds the interpreter, and less of the rest.
    part = 0.5 if not whole else 0.25 if len(parameters.shape.states) == 1 else 0.0

    def job(number: int, strand: Strand) -> None:
        for gradient, batch in shared:
            if len(own := np.split(batch, [int(part * len(batch))])[number]):
                gradient.add(parameters, strand, own)
        for gradient, batch in () if number else whole:
            gradient.add(parameters, strand, batch)

    by_gaussian, by_mass = parameters.gathered([partial(job, n) for n in range(STRANDS)])
    return by_gaussian[:2], by_mass


def objective_value(tree: Tree, gradients: Sequence[Gradient]) -> float:
    """The sum of the losses."""
    parameters = Parameters(tree)
    parameters.settle()
    return sum(gradient.value(parameters, parameters.strands[0]) for gradient in gradients)


def descend(
    tree: Tree,
    gradients: Sequence[Gradient],
    rows: Rows,
    nll: float,
    steps: int,
    resize: Callable[[Tree], tuple[Tree, Grids]] | None = None,
    roomy: bool = False,
) -> tuple[Tree, Grids | None]:
    """Lower the sum of the losses and `nll` times minus the log likelihood.

    `resize` trims a tree to the budget, and says how it is to be rounded. Without it, nothing is,
    and no approximation is corrected. A `roomy` tree is rounded late.
    """
    settings = rows.settings
    pace = min((gradient.pace for gradient in gradients), default=1.0)
    shares = settings.late_rounding if roomy else settings.rounding
    stages = [int(share * steps) for share in shares]
    refreshes = {int(share * steps) for share in settings.refreshes if resize}
    for first, last in ((0, stages[0]), (stages[0], steps)) if resize else [(0, steps)]:
        tree, grids = resize(tree) if resize else (tree, None)
        parameters = Parameters(tree)
        statistics, adam = (
            Statistics(parameters, rows),
            _Adam(parameters, settings.momentum, settings.memory),
        )
        for step in range(first, last):
            if grids and step in stages:
                for _ in range(_RAKES):
                    adam.rake(rows.margins)
                adam.freeze(grids, stages.index(step) / (len(stages) - 1))
            parameters.settle()
            for gradient in gradients if step in refreshes else ():
                gradient.refresh(parameters)
            if (step - first) % settings.steps_per_batch == 0:
                announce("tailoring", step / steps)
                adam.rake(rows.margins)
                parameters.settle()
                statistics.update(rows.batch(settings.descent_rows), settings.descent_patience)
                joint, seen, variances = statistics.smoothed()
            due = [gradient for gradient in gradients if step % gradient.period == 0]
            batches = [gradient.next_batch() for gradient in due]
            by_gaussian, by_mass = objective_gradient(parameters, due, batches)
            offsets = (statistics.means - parameters.centres) / parameters.widths
            bound = [offsets, offsets**2 + variances / parameters.widths**2 - 1]
            rate = pace * settings.rate * (1.005 - step / steps)
            adam.step(by_gaussian - nll * seen * bound, by_mass - nll * joint, rate)
        parameters.settle()
        tree = parameters.tree()
    return tree, grids


class _Adam:
    """Moves centres in units of their widths, and the logs of widths and masses."""

    def __init__(self, parameters: Parameters, momentum: float, memory: float) -> None:
        self._parameters, self._age, self._spans = parameters, 0, (momentum, memory)
        size = 2 * len(parameters.centres) + len(parameters.masses)
        self._momentum, self._memory = np.zeros((2, size), np.float32)
        self._moving = np.ones(size, np.float32)

    def step(self, by_gaussian: Floats, by_mass: Floats, rate: float) -> None:
        parameters, count = self._parameters, len(self._parameters.centres)
        by_mass = (
            by_mass - parameters.masses * np.bincount(parameters.group, by_mass)[parameters.group]
        )
        gradient = np.concatenate([by_gaussian.ravel(), by_mass], dtype=np.float32)
        self._age += 1
        self._momentum += (gradient - self._momentum) / self._spans[0]
        self._memory += (gradient * gradient - self._memory) / self._spans[1]
        rate *= min(1, self._age / 20) * np.sqrt(-np.expm1(-self._age / self._spans[1]))
        change = self._momentum / (np.sqrt(self._memory) + np.float32(1e-18)) * self._moving
        change *= np.float32(-rate)
        parameters.centres += change[:count] * parameters.widths
        parameters.widths *= np.exp(change[count : 2 * count])
        masses = np.maximum(parameters.masses * np.exp(change[2 * count :]), LEAST_MASS)
        parameters.masses = parameters.normalised(masses)

    def rake(self, margins: Mapping[int, Floats]) -> None:
        """One step of proportional fitting, by the masses that still move, to columns' shares."""
        parameters, moving = self._parameters, self._moving[2 * len(self._parameters.centres) :]
        tree, ratios = parameters.tree(), np.ones(len(moving))
        for position, margin in margins.items():
            table, (entries, _, background) = tree.tables[position], parameters.parts[position]
            own = np.clip(margin / table.forward(tree.shares[tree.owners[position]]), 0.5, 2)
            ratios[entries], ratios[background] = own[table.outcome], own
        parameters.masses = parameters.normalised(parameters.masses * ratios**moving)

    def freeze(self, grids: Grids, share: float) -> None:
        """Round every width, and all else of this `share` of the states, the heaviest first.

        What is rounded stays put, and what still moves makes up for the rounding.
        """
        parameters, count = self._parameters, len(self._parameters.centres)
        tree = parameters.tree()
        rounded = grids.rounded(tree)
        chosen = [np.argsort(np.argsort(-own)) < share * len(own) for own in tree.shares]
        self._moving[count : 2 * count] = 0
        for position, span in parameters.spans.items():
            own, (centres, widths) = chosen[tree.owners[position]], rounded.gaussians[position]
            parameters.widths[span], parameters.centres[span][own] = widths, centres[own]
            self._moving[span][own] = 0
        moving = self._moving[2 * count :]
        for key, (entries, fallback, background) in parameters.parts.items():
            old, new, own = tree.tables[key], rounded.tables[key], chosen[tree.owners[key]]
            places = [t.state * len(t.background) + t.outcome for t in (old, new)]
            masses = np.full(len(old.mass), LEAST_MASS)
            masses[np.searchsorted(places[0], places[1])] = new.mass
            for span, values, frozen in (
                (entries, masses, own[old.state]),
                (fallback, new.fallback, own),
                (background, new.background, np.full(len(new.background), share > 0.5)),
            ):
                parameters.masses[span][frozen], moving[span][frozen] = values[frozen], 0
