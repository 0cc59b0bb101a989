"""The gradient of a loss on halfspaces, through the Gaussian approximation of each projection.

A projection's mean and variance under each state are carried up the tree by the law of total
variance. The targets are moved by the approximation's last measured error.
"""

from typing import NamedTuple

import numpy as np

from tdl.api import Floats, Goal, Halfspaces, Ints, Lookup, Numeric, compiled
from tdl_families.tailored import losses
from tdl_families.tailored.frame import FARTHEST, NARROWEST, WIDEST, Frame
from tdl_families.tailored.gaussian import F, bell, mills
from tdl_families.tailored.gradients import Gradient
from tdl_families.tailored.parameters import Parameters, Strand
from tdl_families.tailored.rounding import mixture_of

_CENTRES = np.linspace(-FARTHEST, FARTHEST, 257)
_LOG_WIDTHS = np.linspace(np.log(NARROWEST), np.log(WIDEST), 40)


class _Moments(NamedTuple):
    """(directions, states) means and variances where all the cells are `present`; or slopes.

    The slope that stands for `present` is that by its log.
    """

    means: Floats
    variances: Floats
    present: Floats

    def raw(self) -> Floats:
        """The lines whose expectations give a parent's moments."""
        lines = [self.means, self.variances + self.means**2, np.ones((1, len(self.present)), F)]
        return np.vstack(lines) * self.present

    @staticmethod
    def of_raw(raw: Floats) -> "_Moments":
        count, present = len(raw) // 2, np.maximum(raw[-1], F(1e-20))
        means = raw[:count] / present
        return _Moments(means, np.maximum(raw[count:-1] / present - means**2, 0), present)

    def by_raw(self, slopes: "_Moments") -> Floats:
        """The adjoint of `of_raw`."""
        by_first, by_second = slopes.means - 2 * self.means * slopes.variances, slopes.variances
        through = by_first * self.means + by_second * (self.variances + self.means**2)
        return np.vstack([by_first, by_second, slopes.present - through.sum(axis=0)]) / self.present

    def from_raw(self, raw: Floats, by_raw: Floats) -> "_Moments":
        """The adjoint of `raw`."""
        by_first, by_second = np.split(by_raw[:-1] * self.present, 2)
        by_present = np.einsum("lk,lk->k", raw, by_raw)
        return _Moments(by_first + 2 * self.means * by_second, by_second, by_present)


def _tabulated(frame: Frame, position: int) -> Floats:
    """Shape (centres, log widths, 2): the mean and deviation of the column's approximation."""
    grid = np.meshgrid(_CENTRES, np.exp(_LOG_WIDTHS), indexing="ij")
    factor = Numeric(
        frame.latent[position], frame.warps[position], grid[0].ravel(), grid[1].ravel()
    )
    means, variances = factor.gaussian_moments
    return np.column_stack([means, np.sqrt(variances)]).reshape(*grid[0].shape, 2)


class HalfspaceGradient(Gradient):
    """`tables` keeps each column's `_tabulated` approximation, for other batches to use."""

    def __init__(
        self,
        frame: Frame,
        goal: Goal,
        halfspaces: Halfspaces,
        tables: dict[int, Floats],
        batch: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(np.ones(len(halfspaces.directions), int), batch / halfspaces.per, rng)
        self._halfspaces, self._targets = halfspaces, goal.targets
        self._loss, self._tables = losses.loss_of(goal, self.presence[0]), dict[int, Floats]()
        self._keys: list[tuple[int, list[int], Floats]] = []
        # float32 needs each column centred and scaled, and each direction of unit length.
        positions = halfspaces.positions
        middle, unit = np.zeros(len(positions)), np.ones(len(positions))
        for place, position in enumerate(positions):
            if position in frame.warps:
                if position not in tables:
                    tables[position] = _tabulated(frame, position)
                middle[place], spread = tables[position][len(_CENTRES) // 2, -4]
                unit[place] = spread or 1.0
                own = (tables[position] - [middle[place], 0]) / unit[place]
                self._tables[position] = np.clip(own, -1e3, 1e3).astype(F)
        for rule in (rule for rule in frame.rules if isinstance(rule, Lookup)):
            if places := [place for place, p in enumerate(positions) if p in rule.positions]:
                cells = rule.combinations[:, [rule.positions.index(positions[j]) for j in places]]
                middle[places], unit[places] = np.nanmean(cells, 0), np.nanstd(cells, 0) + 1e-300
                self._keys.append(
                    (rule.positions[0], places, (cells - middle[places]) / unit[places])
                )
        length = np.linalg.norm(halfspaces.directions * unit, axis=1)
        self._directions = (halfspaces.directions * unit / length[:, None]).astype(F)
        own = np.arange(len(halfspaces)) // halfspaces.per
        shift = (halfspaces.directions @ (middle - halfspaces.origin))[own]
        limits = [
            halfspaces.thresholds,
            *([] if halfspaces.floors is None else [halfspaces.floors]),
        ]
        self._limits = np.clip((np.array(limits) - shift) / length[own], -1e6, 1e6).astype(F)

    def refresh(self, parameters: Parameters) -> None:
        mixture = mixture_of(parameters.tree(), stand_ins=True)
        self._loss.targets[:] = self._targets - self._halfspaces.defect(mixture)

    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        tree, directions = parameters.shape, self._directions[batch]
        sums: dict[int, _Moments] = {}

        def gather(node: int, part: _Moments) -> None:
            if old := sums.get(node):
                part = _Moments(old[0] + part[0], old[1] + part[1], old[2] * part[2])
            sums[node] = part

        numbers, keys, sent = [], [], {}
        for node, positions in enumerate(tree.structure.positions):
            if own := [position for position in positions if position in self._tables]:
                lines = directions[:, [self._halfspaces.positions.index(p) for p in own]]
                found = np.array([self._interpolated(parameters, p) for p in own]).transpose(
                    1, 2, 0, 3
                )
                chances = np.array([strand.present(position) for position in own])
                gather(
                    node,
                    _Moments(
                        lines @ found[0, 0],
                        lines**2 @ found[0, 1] ** 2,
                        np.asarray(chances.prod(axis=0)),
                    ),
                )
                numbers.append((node, own, lines, found, chances))
        for position, places, cells in self._keys:
            means = directions[:, places] @ np.nan_to_num(cells).T.astype(F)
            raw = _Moments(means, 0 * means, np.asarray(~np.isnan(cells).any(axis=1), F)).raw()
            keys.append((position, raw, _Moments.of_raw(strand.expect(position, raw))))
            gather(tree.owners[position], keys[-1][2])
        for node in range(len(tree.states) - 1, 0, -1):
            if node in sums:
                raw = sums[node].raw()
                sent[node] = raw, _Moments.of_raw(strand.up(node, raw))
                gather(tree.owners[-node], sent[node][1])
        shares = parameters.masses[: len(tree.weights)].astype(F)
        root = _Moments(sums[0].means.copy(), sums[0].variances + F(1e-6), np.zeros_like(shares))
        weights = shares * sums[0].present
        _slopes(self._loss, self._limits, self._halfspaces.per, batch, weights, *root)
        strand.by_weights += root.present / np.maximum(shares, F(1e-20))
        slopes = {0: root}
        for node, (raw, moments) in sorted(sent.items()):
            by_raw = strand.down(node, raw, moments.by_raw(slopes[tree.owners[-node]]))
            slopes[node] = sums[node].from_raw(raw, by_raw)
        for position, raw, moments in keys:
            strand.push(position, raw, moments.by_raw(slopes[tree.owners[position]]))
        for node, own, lines, found, chances in numbers:
            by_mean, by_variance, by_present = slopes[node]
            by_moment = np.array([lines.T @ by_mean, 2 * found[0, 1] * (lines.T**2 @ by_variance)])
            by_gaussian = (found[1:] * by_moment).sum(axis=1)
            for place, position in enumerate(own):
                strand.by_gaussians[:2, parameters.spans[position]] += by_gaussian[:, place]
                strand.push_present(position, by_present / np.maximum(chances[place], F(1e-20)))

    def _interpolated(self, parameters: Parameters, position: int) -> Floats:
        span = parameters.spans[position]
        out = np.empty((3, 2, span.stop - span.start), F)
        _interpolate(self._tables[position], parameters.centres[span], parameters.widths[span], out)
        return out


@compiled
def _slopes(
    loss: losses.Loss,
    limits: Floats,
    per: int,
    batch: Ints,
    weights: Floats,
    means: Floats,
    variances: Floats,
    by_weight: Floats,
) -> None:
    """Replace the batch's means and variances by their slopes, and add those by the log weights.

    A function is the mass under its first limit, less that under any second.
    """
    count = len(weights)
    sharp, shares = np.empty(count, F), np.empty(count, F)
    first, second = np.empty(count, F), np.empty(count, F)
    by_mean, by_variance = np.empty(count, F), np.empty(count, F)
    for place, direction in enumerate(batch):
        mean, variance = means[place], variances[place]
        for k in range(count):
            sharp[k] = F(1) / np.sqrt(variance[k])
            by_mean[k] = by_variance[k] = 0
        for function in range(direction * per, min((direction + 1) * per, limits.shape[1])):
            value = F(0)
            for k in range(count):
                shares[k] = first[k] = second[k] = 0
            for side in range(len(limits)):
                limit, sign = limits[side, function], F(1 - 2 * side)
                for k in range(count):
                    z, weight = (limit - mean[k]) * sharp[k], sign * weights[k]
                    height = bell(z) * weight
                    tail = height * mills(z)
                    share = weight - tail if z > 0 else tail
                    shares[k] += share
                    first[k] += height
                    second[k] += height * z
                    value += share
            slope = losses.slope_of(loss, function, value)
            for k in range(count):
                by_weight[k] += slope * shares[k]
                by_mean[k] -= slope * first[k]
                by_variance[k] -= slope * second[k]
        for k in range(count):
            mean[k] = by_mean[k] * sharp[k]
            variance[k] = by_variance[k] * sharp[k] * sharp[k] * F(0.5)


@compiled
def _interpolate(table: Floats, centres: Floats, widths: Floats, out: Floats) -> None:
    """Both tabulated values, and their slopes by centre / width and by log width."""
    across, down = 1 / (_CENTRES[1] - _CENTRES[0]), 1 / (_LOG_WIDTHS[1] - _LOG_WIDTHS[0])
    for k in range(len(centres)):
        s, t = (centres[k] - _CENTRES[0]) * across, (np.log(widths[k]) - _LOG_WIDTHS[0]) * down
        a, d = min(int(s), table.shape[0] - 2), min(max(int(t), 0), table.shape[1] - 2)
        s, t = s - a, t - d
        for m in range(2):
            near = table[a, d, m] + t * (table[a, d + 1, m] - table[a, d, m])
            far = table[a + 1, d, m] + t * (table[a + 1, d + 1, m] - table[a + 1, d, m])
            left = table[a, d, m] + s * (table[a + 1, d, m] - table[a, d, m])
            right = table[a, d + 1, m] + s * (table[a + 1, d + 1, m] - table[a, d + 1, m])
            out[0, m, k] = near + s * (far - near)
            out[1, m, k] = (far - near) * across * widths[k]
            out[2, m, k] = (right - left) * down
