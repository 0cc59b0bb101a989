"""tdl as a scikit-learn density estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tdl.arrays import Floats
from tdl.convex.backend import Backend
from tdl.errors import DataError, Span
from tdl.language.queries import Name
from tdl.language.spec import Call, ColumnLine, Spec
from tdl.parsing import parse
from tdl.schema.names import find_name, numbered_names
from tdl.solving import DEFAULT_BACKEND, solve

_TAILORED = "tailored_mixture"


class TouchstoneDensity(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A density fitted by tdl. Each text parameter is written as in a spec.

    Parameters
    ----------
    touchstones : str, list of str or dict, optional
        Classes such as "boxes(columns=1..2)". Each is called by its class's name, or by its key.
    model : str, optional
        The family, such as "tailored_mixture(components=8)".
    objective : str, optional
        What follows `minimize`, such as "abs(boxes) + 0.01 * nll". With no `touchstones` or
        `spec`, `tailored_mixture` minimises "nll", since that is what `score` measures.
    spec : str, optional
        A whole spec, or further lines of one. The rows always come from `fit`.
    infer_support : bool, default=False
        Whether to infer steps, atoms and bounds, outside which a new row scores minus infinity.
        Otherwise a number column that `spec` gives no type is continuous and unbounded.
    backend : str, default="native"
        The solver.
    random_state : int or RandomState, optional
        The seed of the fit. By default it is the spec's, so a fit is repeatable.

    Attributes
    ----------
    density_ : tdl.Density
        The fitted density, to ask, plot or save.
    n_features_in_, feature_names_in_
        As for any estimator. Columns without names are called x1, x2, ..., or x if there is one.

    Examples
    --------
    >>> estimator = TouchstoneDensity("boxes(columns=1..2)").fit(train)
    >>> estimator.score(test), estimator.density_.ask("P(x1 > 0)")
    """

    def __init__(
        self,
        touchstones: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        model: str | None = None,
        objective: str | None = None,
        spec: str | None = None,
        infer_support: bool = False,
        backend: str | Backend = DEFAULT_BACKEND,
        random_state: Any = None,
    ) -> None:
        self.touchstones = touchstones
        self.model = model
        self.objective = objective
        self.spec = spec
        self.infer_support = infer_support
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of an array of numbers, or of a pandas, polars or Arrow table.

        `X` is (rows, columns), and `sample_weight` is (rows,). `y` is ignored.
        """
        written = parse(self._text())
        frame = self._frame(X, reset=True)
        wanted = list(dict.fromkeys(name.text for line in written.columns for name in line.names))
        unnamed = numbered_names(frame.shape[1], wanted)
        self._names = list(getattr(self, "feature_names_in_", unnamed))
        frame = frame.set_axis(self._names, axis=1)
        if sample_weight is not None:
            sample_weight = _weights(sample_weight, len(frame))
        spec = replace(written, columns=(*written.columns, *self._column_lines(frame, written)))
        if self.random_state is not None:
            spec = replace(spec, seed=_seed(self.random_state))
        self.density_ = solve(spec, backend=self.backend, data=frame, weights=sample_weight).density
        return self

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row. A missing cell is integrated out."""
        check_is_fitted(self, "density_")
        return self.density_.logpdf(self._frame(X, reset=False).set_axis(self._names, axis=1))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        logs = self.score_samples(X)
        weights = _weights(1.0 if sample_weight is None else sample_weight, len(logs))
        return float(np.average(logs[weights > 0], weights=weights[weights > 0]))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Random rows: a pandas DataFrame if the fitted columns had names, and else an array."""
        check_is_fitted(self, "density_")
        rows = self.density_.sample(n_samples, seed=_seed(random_state))
        rows.columns = [self._names[find_name(name, self._names)] for name in rows]
        rows = rows.reindex(columns=self._names)
        return rows if hasattr(self, "feature_names_in_") else rows.to_numpy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool) -> Any:
        if not isinstance(X, pd.DataFrame) and hasattr(X, "columns"):
            X = pa.table(X).to_pandas()
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        array = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        return pd.DataFrame(array)

    def _text(self) -> str:
        given = [self.touchstones] if isinstance(self.touchstones, str) else self.touchstones or []
        named = (
            given.items()
            if isinstance(given, Mapping)
            else [(call.partition("(")[0].strip(), call) for call in given]
        )
        lines = [self.spec or "", *(f"touchstone {name} = {call}" for name, call in named)]
        tailored = (self.model or _TAILORED).partition("(")[0].strip() == _TAILORED
        default = "nll" if tailored and not (given or self.spec) else None
        statements = {"model": self.model, "minimize": self.objective or default}
        return "\n".join([*lines, *(f"{word} {rest}" for word, rest in statements.items() if rest)])

    def _column_lines(self, frame: Any, spec: Spec) -> list[ColumnLine]:
        """The columns to model, in types under which rows that were held out still have a density.

        Unless `spec` chooses the columns, all are named. Leaving one out as an identifier would
        depend on the rows, and scores from different folds could then not be compared.
        """
        named = [(name.text, line.type) for line in spec.columns for name in line.names]
        typed = {name.casefold(): name for name, kind in named if kind}
        listed = {name.casefold(): name for name, kind in named if not kind}
        weights = str(spec.data.options.get("weights") or "") if spec.data else ""
        lines = []
        for position, (label, cells) in enumerate(frame.items(), start=1):
            key = label.casefold()
            if (weights and key == weights.casefold()) or (listed and key not in listed):
                continue
            text = listed.get(key) or typed.get(key) or label
            names = (Name(text, Span("<columns of X>", position, 1, len(label), label)),)
            if not listed:
                lines.append(ColumnLine(names, None))
            if key not in typed and (kind := self._type(cells)):
                lines.append(ColumnLine(names, kind))
        return lines

    def _type(self, cells: Any) -> Call | None:
        if levels := _levels(cells):
            return Call("category", {"levels": tuple(levels)})
        if cells.dtype.kind in "iuf" and not self.infer_support:
            return Call("real", {"atoms": False})
        return None


def _weights(given: Any, rows: int) -> Floats:
    """One weight a row. A single number stands for them all."""
    if isinstance(given, Real):
        given = np.full(rows, given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but there are {rows:,} rows")
    if (weights < 0).any():
        raise DataError("sample_weight has a negative value")
    if not weights.any():
        raise DataError("every sample_weight is zero")
    return np.asarray(weights)


def _levels(cells: Any) -> list[Any]:
    """Every label that a column's dtype allows, whether or not these rows have it."""
    if cells.dtype.kind == "b":
        return [False, True]
    levels = cells.cat.categories.tolist() if isinstance(cells.dtype, pd.CategoricalDtype) else []
    return levels if all(isinstance(level, str | int | float) for level in levels) else []


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
