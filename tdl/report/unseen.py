"""Upper confidence bounds on the true mass of the labels that a table does not name."""

import math
from collections.abc import Sequence

import numpy as np

from tdl.table.table import Table


def unnamed_mass(table: Table, positions: Sequence[int], risk: float) -> float:
    """The true share of rows with an unseen or pooled label here, plus the rows' pooled share.

    A function that is drawn on the named levels differs only on such rows from one that is drawn
    on every label there is. The result is too low with a chance of at most `risk`.
    """
    pooled = [position for position in positions if table.columns[position].pooled]
    whole = [position for position in positions if position not in pooled]
    risk /= len(pooled) + 1 if whole else len(pooled)
    total = sum(_pooled_mass(table, position, risk) for position in pooled)
    return total + (_unseen_mass(table, whole, risk) if whole else 0.0)


def _unseen_mass(table: Table, positions: Sequence[int], risk: float) -> float:
    """Clopper and Pearson's limit for how often the last quarter of the rows bring a new label.

    The unseen mass only falls as rows arrive, so each of those rows had at least the final chance
    of being new. The rows are shuffled first, since a file may be sorted.
    """
    from scipy.special import betaincinv

    order = np.random.default_rng(0).permutation(len(table.values))
    new = np.zeros(len(order), bool)
    for position in positions:
        new[np.unique(table.values[order, position], return_index=True)[1]] = True
    trials = max(1, len(order) // 4)
    hits = int(new[-trials:].sum())
    return 1.0 if hits == trials else float(betaincinv(hits + 1, trials - hits, 1 - risk))


def _pooled_mass(table: Table, position: int, risk: float) -> float:
    """The true mass outside the k named labels, plus its share in all the rows.

    On m rows, no set of k labels has a share further than sqrt(k / m) from its mass, on average, by
    the Cauchy-Schwarz inequality. McDiarmid's gives the rest, with a union over k.
    """
    named, held = len(table.columns[position].named_levels), len(table.values)
    log = math.log(2 * (named + 1) * (named + 2) / risk)
    spread = math.sqrt(named) + math.sqrt(log / 2)
    share = float(np.mean(table.values[:, position] == named))
    true = share + spread / math.sqrt(held)
    return true + (share if held == table.rows else true + spread / math.sqrt(table.rows))
