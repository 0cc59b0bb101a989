"""Measures of a density against a whole table, made without any of tdl's code but `ask`."""

import itertools

import numpy as np
import pandas as pd

MOST_LEVELS = 250


def is_number(cells):
    return cells.dtype.kind in "iuf"


def equals(name, value):
    text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    return f'`{name}` = "{text.replace(chr(34), 2 * chr(34))}"'


def _filter(frame, distinct, rng):
    """One filter of Wang, Qu, Wu, Wang & Zhou (2021): (column, low, high, text) for each clause."""
    row = rng.integers(len(frame)) if rng.random() < 0.9 else None
    uniform, clauses = rng.random() < 0.5, []
    for name in rng.choice(frame.columns, rng.integers(1, frame.shape[1] + 1), replace=False):
        values, codes = distinct[name]
        code = rng.integers(len(values)) if row is None else codes[row]
        if code < 0:
            clauses.append((name, -1, -1, f"`{name}` is missing"))
        elif not is_number(frame[name]):
            clauses.append((name, code, code, equals(name, values[code])))
        else:
            span = float(values[-1] - values[0])
            width = rng.uniform(0, span) if uniform else rng.exponential(span / 10)
            low, high = float(values[code] - width / 2), float(values[code] + width / 2)
            ends = [f"`{name}` >= {low!r}"] if low > values[0] else []
            ends += [f"`{name}` <= {high!r}"] if high < values[-1] else []
            text = " and ".join(ends) or f"`{name}` is not missing"
            first, last = np.searchsorted(values, low), np.searchsorted(values, high, "right") - 1
            clauses.append((name, first, last, text))
    return clauses


def filters(frame, count=10_000, seed=1):
    """The texts of random filters on 1 to all of the columns, and their counts."""
    rng, distinct = np.random.default_rng(seed), {}
    for name in frame:
        codes, values = pd.factorize(frame[name], sort=True)
        distinct[name] = np.asarray(values), codes.astype(np.int32)
    texts, counts = [], []
    for _ in range(count):
        clauses, rows = _filter(frame, distinct, rng), slice(None)
        for name, first, last, _ in clauses:
            codes = distinct[name][1][rows]
            kept = np.flatnonzero((codes >= first) & (codes <= last))
            rows = kept if isinstance(rows, slice) else rows[kept]
        texts.append(f"count({' and '.join(clause[3] for clause in clauses)})")
        counts.append(len(rows))
    return texts, np.array(counts)


def q_errors(estimates, counts):
    ratios = np.maximum(np.rint(estimates), 1) / np.maximum(counts, 1)
    return np.maximum(ratios, 1 / ratios)


def _cells(name, cells):
    """The texts of a column's cells and each row's number, or None for too many levels."""
    codes, values = pd.factorize(cells, sort=True)
    if not is_number(cells):
        texts = [equals(name, value) for value in values]
    else:
        values = np.asarray(values, float)
        cuts = (values[1:] + values[:-1]) / 2
        if len(values) > 31:
            tops = np.quantile(codes[codes >= 0], np.arange(1, 12) / 12, method="lower")
            cuts = cuts[np.unique(np.minimum(tops, len(cuts) - 1))]
        ends = [-1e300, *cuts.tolist(), 1e300]
        texts = [
            f"{a!r} < `{name}` <= {b!r}".replace("1e+300", "1e99")
            for a, b in itertools.pairwise(ends)
        ]
        codes = np.where(codes < 0, -1, np.searchsorted(cuts, cells))
    if (codes < 0).any():
        codes, texts = np.where(codes < 0, len(texts), codes), [*texts, f"`{name}` is missing"]
    return (texts, codes) if len(texts) <= MOST_LEVELS + 1 else None


def pairs(frame, count):
    """The worst pair's total variation, its names, and the share of large cells off by 2x.

    `count` answers a list of `count(...)` queries.
    """
    cells = {name: own for name in frame if (own := _cells(name, frame[name]))}
    worst, large, off = (0.0, ""), 0, 0
    for (a, (left, first)), (b, (right, second)) in itertools.combinations(cells.items(), 2):
        table = np.bincount(first * len(right) + second, minlength=len(left) * len(right))
        model = count([f"count({x} and {y})" for x in left for y in right])
        worst = max(worst, (np.abs(model - table).sum() / 2 / len(frame), f"{a}, {b}"))
        judged = np.maximum(model, table) >= 100
        large, off = large + judged.sum(), off + (q_errors(model, table)[judged] > 2).sum()
    return *worst, off / max(large, 1)


def group_means(frame, density):
    """The z-score of the mean of each number, in each category's groups of at least 30 rows."""
    numbers = [name for name in frame if is_number(frame[name])]
    texts, means, errors = [], [], []
    for key in frame.columns.difference(numbers):
        if frame[key].nunique() <= MOST_LEVELS:
            for name in numbers:
                own = frame.groupby(key, observed=True)[name].agg(["mean", "sem", "count"])
                own = own[(own["count"] >= 30) & (own["sem"] > 1e-9)]
                texts += [f"mean(`{name}` | {equals(key, level)})" for level in own.index]
                means, errors = [*means, *own["mean"]], [*errors, *own["sem"]]
    return np.abs(density.ask(texts) - means) / errors if texts else np.empty(0)


def detection(real, sampled):
    """The AUC of gradient boosting at telling the two apart, on half of them set aside."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import roc_auc_score

    rows = pd.concat([real, sampled[real.columns]], ignore_index=True)
    for name in rows:
        if not is_number(real[name]):
            labels = rows[name].astype(str).str.lower()
            rows[name] = labels.where(labels.isin(labels.value_counts().index[:250])).astype(
                "category"
            )
        else:
            rows[name] = rows[name].astype(float)
    kind = np.arange(len(rows)) < len(real)
    train, test = np.array_split(np.random.default_rng(0).permutation(len(rows)), 2)
    model = HistGradientBoostingClassifier(max_iter=150, random_state=0)
    model.fit(rows.iloc[train], kind[train])
    return roc_auc_score(kind[test], model.predict_proba(rows.iloc[test])[:, 1])
