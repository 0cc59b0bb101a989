"""A log of SQL statements, as the cells of a table that each one returns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.binding import Binder
from tdl.events.boxes import Boxes
from tdl.events.expansion import as_boxes, expand
from tdl.language.files import read_text
from tdl.language.limits import MOST_LINES_FILE_CHARACTERS
from tdl.model.clauses import Choices
from tdl.schema.columns import Column

if TYPE_CHECKING:
    from tdl.sql.expressions import Expression
    from tdl.sql.lowering import Condition, Lowering
    from tdl.sql.statements import Statement
    from tdl.sql.tabulation import Tabulation

MOST_STATEMENTS = 3000
_MOST_BOXES = 20_000


class Cells(NamedTuple):
    """Groups that a statement counts or, unless `position` is -1, in which it sums up a column.

    Row `rows[i]` of the table is in the group `groups[i]`, and every group has a row.
    """

    unions: Boxes
    position: int
    rows: Ints
    groups: Ints


class Logged(NamedTuple):
    """A statement that is in a log so many `times`: its `cells`, or else why it has none."""

    place: str
    text: str
    times: int
    cells: Sequence[Cells] = ()
    fault: str | None = None


def read_log(
    path: Path, columns: Sequence[Column], positions: Sequence[int], values: Floats
) -> Iterator[Logged]:
    """Each distinct statement, with the groups that it makes of the (rows, columns) `values`.

    It may name the columns at `positions`. Of very many statements, the latest are used.
    """
    # sqlglot is slow to load, and most fits need none of it.
    from tdl.sql.lowering import Lowering
    from tdl.sql.scope import Scope
    from tdl.sql.statements import split
    from tdl.sql.tabulation import Extent

    def extent(position: int) -> Extent:
        return Extent.listing(values[:, position])._replace(values=None)

    scope, alike = Scope(Binder(columns, positions), extent), dict[str, list["Statement"]]()
    text = read_text(path, MOST_LINES_FILE_CHARACTERS, QueryError)
    for statement in reversed(split(text, path.name, by_lines=True)):
        alike.setdefault(" ".join(statement.text.split()), []).append(statement)
    for number, (text, copies) in reversed(list(enumerate(alike.items()))):
        if number >= MOST_STATEMENTS:
            fault = f"only the latest {MOST_STATEMENTS:,} distinct statements are used"
            yield Logged(path.name, text, len(copies), fault=fault)
            continue
        logged = Logged(f"{path.name}:{copies[-1].span().line}", text, len(copies))
        try:
            with copies[-1].placing(), np.errstate(all="ignore"):
                cells = list(_cells(copies[-1], Lowering(scope), values))
        except QueryError as error:
            yield logged._replace(fault=error.message)
        else:
            yield logged._replace(cells=cells, fault=None if cells else "it matches no rows")


def _cells(statement: "Statement", lowering: "Lowering", values: Floats) -> Iterator[Cells]:
    from tdl.sql.grouping import blocks_of
    from tdl.sql.selects import read_select

    select = read_select(statement.parse(), lowering.scope)
    asked = [own for aggregate in select.aggregates for own in _asked(aggregate, lowering)]
    for block in blocks_of(select, lowering):
        keys = [key for key in block.keys if not isinstance(key, np.ndarray)]
        for event, position in dict.fromkeys(asked or [(formulas.ALWAYS, -1)]):
            event = formulas.every(_boxed(block.condition), event)
            if len(rows := np.flatnonzero(formulas.holds(event, values))):
                unions, groups = _grouped(event, keys, values, rows, lowering.columns)
                yield Cells(unions, position, rows, groups)


def _asked(aggregate: "Expression", lowering: "Lowering") -> Iterator[tuple[formulas.Formula, int]]:
    """Each event in which it counts rows, with -1, or reads a number, with that one's position."""
    (subject,), columns = aggregate.args, lowering.columns
    if aggregate.value[0] == "count":
        yield _boxed(lowering.condition(subject)), -1
    elif (branches := lowering.branches(subject)) is None:
        numbers = (position for position in subject.positions if columns[position].numeric)
        yield from ((formulas.InRange(position), position) for position in numbers)
    else:
        yield from ((event, p) for event, form in branches for p in form.positions or [-1])


def _boxed(condition: "Condition") -> formulas.Formula:
    if condition.filters:
        raise QueryError("a comparison in it reads several columns")
    return condition.event


def _grouped(
    event: formulas.Formula,
    keys: Sequence["Tabulation"],
    values: Floats,
    rows: Ints,
    columns: Sequence[Column],
) -> tuple[Boxes, Ints]:
    """The groups that some rows in the event fall into, and each row's."""
    if not formulas.is_boxed(event):
        raise QueryError("a comparison in it reads several columns")
    if (union := expand(event, columns)) is None:
        raise QueryError("its condition is too tangled")
    unions, groups = as_boxes([union], columns), np.zeros(len(rows), int)
    if any(isinstance(own, Choices) and own.share is not None for own in unions.clauses.values()):
        raise QueryError("it names a label that the model pools")
    for key in keys:
        count = len(key.values)
        if unions.count * key.unions.count > 10 * _MOST_BOXES:
            raise QueryError("it has too many groups")
        held, groups = np.unique(
            groups * count + key.at(values[rows, key.position]), return_inverse=True
        )
        unions = unions.crossed(key.unions).functions(held)
    if unions.count > _MOST_BOXES:
        raise QueryError("it has too many groups")
    return unions, groups
