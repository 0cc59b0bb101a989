"""A fitted density: the object that users ask, score, sample and save."""

import html
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np
from numpy.typing import NDArray

from tdl.arrays import Floats
from tdl.errors import InputError, ModelFileError, QueryError, TdlWarning
from tdl.events import formulas
from tdl.events.conditioning import Conditioned, pins
from tdl.format import storage
from tdl.format.about import MOST_GIVEN, About
from tdl.model import normal
from tdl.model.mixture import Mixture
from tdl.output import write_atomically
from tdl.query.answers import answer
from tdl.query.folding import fold
from tdl.query.view import View
from tdl.schema.columns import Column
from tdl.threads import blocks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from tdl.language.spec import Spec
    from tdl.query.intervals import Judge
    from tdl.sql.panels import Panels
    from tdl.sql.results import Rows
    from tdl.sql.statements import Statement
    from tdl.updating.comparing import Drift
    from tdl.updating.parts import Model

_SAMPLE_CELLS = 2**20
_UNMEASURED = "the model's errors were not measured: it has no rows, or is from an older release"


@dataclass(frozen=True)
class Answer:
    """One query's answer, and how wrong it may be.

    A mean or a quantile of dates is a `date` or a `datetime`, as are the ends of its interval;
    its `error` and `se` are in days.

    Attributes:
        query: The text that was asked.
        value: The model's answer.
        method: How the model was integrated: "exact" or "numerical".
        error: That integration's error: 0 in closed form, and otherwise four standard errors.
        low, high: A 95% interval for what the fitted table itself would answer.
        se: The sampling standard error of that answer, as an estimate for the population.
        reason: Why `low`, `high` and `se` are None, if they are.

    Example:
        >>> Answer("count(x > 1)", 212.4, "exact", 0.0, low=198.0, high=227.3, se=11.2).high
        227.3
    """

    query: str
    value: float | date
    method: str
    error: float
    low: float | date | None = None
    high: float | date | None = None
    se: float | None = None
    reason: str | None = None


class Density:
    """A probability distribution over a table's columns. `tdl.solve` and `tdl.load` make one.

    Example:
        >>> import tdl
        >>> table = {"cut": ["fair"] * 20 + ["good"] * 80}
        >>> density = tdl.solve(tdl.parse("model kde"), data=table).density
        >>> (answer,) = density.answers("count(cut = fair)")
        >>> answer.low <= 20 <= answer.high
        True
    """

    def __init__(self, mixture: Mixture, about: About) -> None:
        view = View.of(mixture, about.given)
        shown = tuple(
            p for p, column in enumerate(mixture.columns) if column.name not in about.hidden
        )
        self.view, self.about = replace(view, shown=shown), about

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns, in the order that arrays of rows must have."""
        return self.view.columns

    @property
    def weights(self) -> Floats:
        """The weights of the saved product components."""
        return self.view.mixture.weights.copy()

    @overload
    def ask(  # type: ignore[overload-overlap]
        self, queries: str, *, source: str = ..., lines: Sequence[int] = ...
    ) -> float | date: ...
    @overload
    def ask(
        self, queries: Iterable[str], *, source: str = ..., lines: Sequence[int] = ...
    ) -> NDArray[Any]: ...
    def ask(
        self, queries: str | Iterable[str], *, source: str = "<query>", lines: Sequence[int] = ()
    ) -> float | date | NDArray[Any]:
        """The answer to one query, or an array of shape (queries,) for several.

        A mean or a quantile of dates is a `date` or a `datetime`, and an array with one holds
        objects. `source` and `lines` place any mistake.
        """
        found = answer(self.view, self._population, _texts(queries), lines, source)
        if isinstance(queries, str):
            return cast(float | date, found.shown(found.values)[0])
        return np.array(found.shown(found.values), object) if found.dated else found.values

    def answers(
        self, queries: str | Iterable[str], *, source: str = "<query>", lines: Sequence[int] = ()
    ) -> list[Answer]:
        """Each answer with its interval and its standard error, which `ask` does not pay for."""
        texts, (judge, reason) = _texts(queries), self._judge
        found = answer(self.view, self._population, texts, lines, source, judge)
        values, lows, highs = map(found.shown, (found.values, *found.intervals[:2]))
        errors, ses = found.errors.tolist(), found._replace(dated={}).shown(found.intervals[2])
        methods = ["numerical" if error else "exact" for error in errors]
        reasons = [found.reasons.get(place, reason) for place in range(len(texts))]
        return list(map(Answer, texts, values, methods, errors, lows, highs, ses, reasons))

    def sql(self, text: str, interval: bool = False, *, source: str = "<sql>") -> "pd.DataFrame":
        """The answer to one SELECT of aggregates, in which any table's name stands for the model.

        `interval` adds NAME_low and NAME_high after each column that holds an aggregate.

        Example:
            >>> import tdl
            >>> table = {"cut": ["fair"] * 20 + ["good"] * 80}
            >>> density = tdl.solve(tdl.parse(""), data=table).density
            >>> density.sql("SELECT cut, round(count(*), -1) AS n FROM t GROUP BY cut")
                cut     n
            0  fair  20.0
            1  good  80.0
        """
        from tdl.sql.panels import only_statement

        return self.select(only_statement(text, source), interval).frame()

    def select(self, statement: "Statement", interval: bool = False) -> "Rows":
        """`sql` without pandas, for a statement that `tdl.sql.statements` has cut out."""
        judge, reason = self._judge if interval else (None, None)
        if reason:
            warnings.warn(f"there are no intervals: {reason}", TdlWarning, stacklevel=3)
        return self._panels.answer(statement, interval, judge)

    def logpdf(self, rows: Any) -> Floats:
        """The log density of each row, shape (rows,). A missing cell is integrated out."""
        return self.logpdf_encoded(self._encode(rows))

    def logpdf_encoded(self, values: Floats) -> Floats:
        """`logpdf` of rows that `tdl.table.encoding` has already encoded."""
        return self.view.log_density(self._widened(values))

    def pdf(self, rows: Any) -> Floats:
        """The density of each row: a mass for categories and atoms, and mass per step on a grid."""
        return np.asarray(np.exp(self.logpdf(rows)))

    def cdf(self, rows: Any) -> Floats:
        """P(x <= row) over the numeric columns. Categories and missing cells are left free."""
        return self.view.cdf(self._widened(self._encode(rows)))

    def sample(
        self, count: int = 1, seed: int | None = None, given: str | None = None
    ) -> "pd.DataFrame":
        """A pandas DataFrame of independent rows, in random order."""
        from tdl.io.writing import decode

        batches = (self.given(given) if given else self).sample_encoded(count, seed)
        values, filled = np.empty((count, len(self.columns)), order="F"), 0
        for batch in batches:
            values[filled : (filled := filled + len(batch))] = batch
        return decode(values, self.columns)

    def sample_encoded(self, count: int, seed: int | None = None) -> Iterator[Floats]:
        """The same rows, encoded, in batches of bounded size."""
        if not all(isinstance(x, int | np.integer) and x >= 0 for x in (count, seed or 0)):
            raise InputError("the number of rows and the seed must be whole, and not negative")
        within = Conditioned(self.view.mixture, self.view.condition)
        rng = np.random.default_rng(seed)
        normal.worth_compiling(count * len(self.view.mixture.columns) / 4)
        parts = blocks(count, _SAMPLE_CELLS // len(self.view.mixture.columns))
        return (self.view.tidied(within.sample(part.stop - part.start, rng)) for part in parts)

    def fill(
        self, rows: Any, columns: str | Iterable[str] | None = None, interval: bool = False
    ) -> "pd.DataFrame":
        """The rows, with each gap's mean or likeliest label given the rest of its row.

        The named `columns` are predicted for every row, which need not have them. `interval` adds
        NAME_low and NAME_high for each number, and NAME_probability for each category.

        Example:
            >>> import tdl
            >>> table = {"size": ["S", "L"] * 50, "price": [4, 9] * 50}
            >>> density = tdl.solve(tdl.parse("model kde"), data=table).density
            >>> density.fill({"size": ["S", None], "price": [4, 9]})["size"].tolist()
            ['S', 'L']
        """
        from tdl.io.writing import decode
        from tdl.predict import tables

        predictor = tables.Predictor(self.view)
        predicted = predictor.predicted(columns)
        read, rows = predictor.read(predicted), tables.in_memory(rows)
        values = self._encode(rows, read)
        filled, frame = predictor.fill(values, predicted), tables.as_frame(rows, values, read)
        frame = tables.filled_frame(frame, filled.values, self.columns, predicted)
        if interval:
            ends = decode(*tables.intervals(filled, self.columns)).set_axis(frame.index)
            frame[ends.columns] = ends
        return frame

    def explain(self, rows: Any) -> "pd.DataFrame":
        """Each row's `logpdf` and `percentile`, its least likely `column`, and the `expected` cell.

        The percentile is among the model's own rows, and an odd row has a low one.

        Example:
            >>> import tdl
            >>> table = {"size": ["S", "L"] * 50, "price": [4, 9] * 50}
            >>> density = tdl.solve(tdl.parse("model kde"), data=table).density
            >>> density.explain({"size": ["S"], "price": [400]})["column"].tolist()
            ['price']
        """
        import pandas as pd

        from tdl.io.writing import decode
        from tdl.predict import tables

        cells, columns, expected = tables.Predictor(self.view).explain(self._encode(rows))
        frame = decode(cells, columns)
        frame["expected"] = pd.Series(
            tables.expected_cells(expected, self.columns, False), dtype=object
        )
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def marginal(self, columns: str | Iterable[str]) -> "Density":
        """The density of some of the columns, in the order given.

        Its file keeps nothing of the others.
        """
        from tdl.language.conjunctions import conjuncts

        view, names = self.view, [columns] if isinstance(columns, str) else list(columns)
        shown = [view.binder.position(name) for name in names]
        if not shown or len(set(shown)) < len(shown):
            raise QueryError("a marginal needs at least one column, and each only once")
        own = view.mixture.columns
        whole = View.of(view.mixture)
        texts = [text for event in self.about.given for text in conjuncts(event)]
        conditions = [whole.told(text).condition for text in texts]
        folded = fold(view.mixture, conditions, shown)
        hidden = [position for position in folded.needed if position not in shown]
        about = replace(
            self.about,
            given=_joined([texts[place] for place in folded.left]),
            hidden=tuple(own[position].name for position in hidden),
            histograms={
                k: v for k, v in self.about.histograms.items() if view.binder.find(k) in shown
            },
            share=min(self.about.share * folded.mass, 1.0),
            accuracy=self.about.accuracy
            and folded.accuracy(self.about.accuracy, view.mixture, shown, hidden),
        )
        return Density(folded.mixture.marginal([*shown, *hidden]), about)

    def given(self, event: str) -> "Density":
        """The density conditional on an event. Its counts and sums are of the rows in the event."""
        if len(self.about.given) >= MOST_GIVEN:
            raise QueryError(f"a density may have at most {MOST_GIVEN} conditions")
        view = self.view.told(event)
        view.mass()
        pinned = view.mixture is not self.view.mixture or pins(view.condition)
        share = 0.0 if pinned else self.about.share
        given = (*self.about.given, event)
        return Density(view.mixture, replace(self.about, given=given, histograms={}, share=share))

    def update(
        self,
        rows: Any,
        *,
        weights: Any = None,
        size: int | str | None = None,
        spec: "Spec | None" = None,
    ) -> "Density":
        """The model with these rows added: a table or a file, which may have new labels and dates.

        `size` and `spec` are as for `tdl.merge`.

        Example:
            >>> import tdl
            >>> density = tdl.solve(tdl.parse(""), data={"cut": ["fair", "good"] * 40}).density
            >>> round(density.update({"cut": ["ideal"] * 20}).ask("P(cut = ideal)"), 1)
            0.2
        """
        from tdl.updating import merging, parts

        model = _model(self, "the model")
        new = parts.read(rows, self.columns, weights)
        return Density(*merging.merged([model], size, spec, [new]))

    def compare(
        self, other: Any, ignore: str | Iterable[str] = (), *, weights: Any = None
    ) -> "Drift":
        """Whether rows, or another density, differ from this by more than chance and its error.

        The result has `changed`, and the `events` that moved most. `ignore` names columns that are
        meant to change.

        Example:
            >>> import tdl
            >>> density = tdl.solve(tdl.parse(""), data={"cut": ["fair", "good"] * 400}).density
            >>> drift = density.compare({"cut": ["fair", "good", None] * 100})
            >>> drift.changed, drift.events[0].event
            (True, 'cut is missing')
        """
        from tdl.updating.comparing import compared

        other = _model(other, "the other model") if isinstance(other, Density) else other
        names = [ignore] if isinstance(ignore, str) else list(ignore)
        return compared(_model(self, "the model"), other, names, weights)

    def plot(
        self, *columns: str, data: Any = None, tail: str | None = None, log: bool = False
    ) -> "Figure":
        """A matplotlib Figure of one column, of two, or of a grid of all, over any `data`.

        A `tail` of "upper" or "lower" draws the chance of passing each value, for columns or linear
        expressions. `log` puts positive numbers on log axes.
        """
        from tdl.plotting import figure

        values = None if data is None else self._encode(data)
        return figure(self.view, self.about, columns, values, tail, log)

    def to_bytes(self) -> bytes:
        """The content of the model file, which holds no column but these.

        A marginal that needs a dropped column, for a rule or a condition, is first fitted afresh.
        """
        saved = self._refitted if self.about.hidden else self
        return storage.to_bytes(saved.view.mixture, saved.about)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was there is untouched."""
        write_atomically(path, self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)

    def __deepcopy__(self, _: object) -> "Density":
        """It never changes, and so need not go through its file."""
        return self

    def __repr__(self) -> str:
        names = [column.name for column in self.columns]
        listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        given = f" given {' and '.join(self.about.given)}" if self.about.given else ""
        size = f"{len(self.view.mixture.weights):,} components"
        return f"<Density of {listed}{given}: {self.about.family}, {size}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(column.name)}</td><td>{html.escape(column.describe())}</td></tr>"
            for column in self.columns
        )
        table = f"<table><tr><th>column</th><th>type</th></tr>{rows}</table>"
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"

    @property
    def _population(self) -> float:
        return self.about.population * self.about.share

    @cached_property
    def _judge(self) -> tuple["Judge | None", str | None]:
        """What gives the intervals, or else why there are none."""
        from tdl.query.intervals import NO_ROWS, Judge

        if not ((about := self.about).accuracy and about.share):
            return None, NO_ROWS if about.accuracy else _UNMEASURED
        return Judge(self.view, about.accuracy, about.population, about.share), None

    @cached_property
    def _refitted(self) -> "Density":
        """With the conditions on its own columns. No check is like any other that it has."""
        from tdl.language.conjunctions import conjuncts
        from tdl.updating.merging import refitted

        whole, shown = View.of(self.view.mixture), set(self.view.shown)
        texts = [text for event in self.about.given for text in conjuncts(event)]
        kept = [x for x in texts if shown.issuperset(formulas.positions(whole.told(x).condition))]
        measured = kept == texts and bool(self.about.share)
        return Density(*refitted(_model(self, "the marginal"), _joined(kept), measured))

    @cached_property
    def _panels(self) -> "Panels":
        from tdl.sql.panels import Panels

        return Panels(self.view, self._population, self.about.rows * self.about.share)

    def _encode(self, rows: Any, columns: Sequence[Column] = ()) -> Floats:
        from tdl.table.encoding import encode

        values, notes = encode(rows, columns or self.columns)
        for note in notes:
            warnings.warn(note, TdlWarning, stacklevel=3)
        return values

    def _widened(self, values: Floats) -> Floats:
        """With missing cells for the hidden columns."""
        if not self.about.hidden:
            return values
        wide = np.full((len(values), len(self.view.mixture.columns)), np.nan)
        wide[:, self.view.shown] = values
        return wide


def load(path: str | PathLike[str]) -> Density:
    """Read a model file. It needs no plugin, and runs no code."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(len(storage.SIGNATURE))
            content += file.read() if content == storage.SIGNATURE else b""
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror or error}") from error
    return from_bytes(content, str(path))


def merge(
    densities: Iterable[Density],
    size: int | str | None = None,
    *,
    spec: "Spec | None" = None,
    names: Sequence[str] = (),
) -> Density:
    """One model of all the rows of several, which have the same columns.

    `size` is bytes, or text such as "8 KB"; by default the largest that any was fitted to. `spec`
    gives the model and the objective, in place of the defaults. `names` are for errors.

    Example:
        >>> import tdl
        >>> days = [{"sold": [1, 2, 2] * 10}, {"sold": [2, 3, 3, 3] * 10}]
        >>> both = tdl.merge(tdl.solve(tdl.parse(""), data=day).density for day in days)
        >>> round(both.ask("count(sold > 0)"))
        70
    """
    from tdl.updating.merging import merged

    given = list(densities) if isinstance(densities, Iterable) else []
    if not given or not all(isinstance(own, Density) for own in given):
        raise InputError("merge takes a list of one or more densities", hint="tdl.load gives one")
    names = names or [f"model {number + 1}" for number in range(len(given))]
    return Density(*merged(list(map(_model, given, names)), size, spec))


def _model(density: Density, name: str) -> "Model":
    from tdl.updating.parts import Model

    return Model(density.view, density.about, name)


def from_bytes(content: bytes, name: str = "the model") -> Density:
    """The density whose model file has this content."""
    mixture, about = storage.from_bytes(content, name)
    try:
        return Density(mixture, about)
    except QueryError as error:
        raise ModelFileError(f"{name} has a condition that fails: {error.message}") from error


def _joined(events: Sequence[str]) -> tuple[str, ...]:
    """As one condition, or none."""
    return (" and ".join(f"({text})" for text in events),) if events[1:] else tuple(events)


def _texts(queries: str | Iterable[str]) -> list[str]:
    many = isinstance(queries, Iterable) and not isinstance(queries, str)
    texts: list[Any] = list(queries) if many else [queries]
    if not all(issubclass(kind, str) for kind in set(map(type, texts))):
        raise QueryError('a query must be text, such as "P(x > 1)"')
    return texts
