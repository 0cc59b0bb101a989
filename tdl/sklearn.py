"""tdl as a scikit-learn density estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from tdl.arrays import Floats
from tdl.convex.backend import Backend
from tdl.language.quoting import quote_name, quote_value
from tdl.language.spec import Spec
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
        """Fit the rows of an array of numbers, or of a pandas, polars or Arrow table."""
        text = self._text()
        written = parse(text)
        frame = self._frame(X, reset=True)
        wanted = list(dict.fromkeys(name.text for line in written.columns for name in line.names))
        unnamed = numbered_names(frame.shape[1], wanted)
        self._names = list(getattr(self, "feature_names_in_", unnamed))
        frame = frame.set_axis(self._names, axis=1)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, frame, ensure_non_negative=True)
        spec = parse("\n".join([text, *self._column_lines(frame, written)]))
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
        weights = _check_sample_weight(sample_weight, logs, ensure_non_negative=True)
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

    def _column_lines(self, frame: Any, spec: Spec) -> list[str]:
        """Types under which rows that were held out still have a density."""
        typed = {n.text.casefold() for line in spec.columns if line.type for n in line.names}
        listed = {n.text.casefold() for line in spec.columns if not line.type for n in line.names}
        if spec.data and (weights := spec.data.options.get("weights")):
            typed.add(str(weights).casefold())
        lines = []
        for name, cells in frame.items():
            if name.casefold() in typed or (listed and name.casefold() not in listed):
                continue
            if levels := _levels(cells):
                written = ", ".join(map(quote_value, levels))
                lines.append(f"column {quote_name(name)}: category(levels=[{written}])")
            elif cells.dtype.kind in "iuf" and cells.notna().any() and not self.infer_support:
                lines.append(f"column {quote_name(name)}: real(atoms=false)")
        return lines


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
