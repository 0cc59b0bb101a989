"""One table or view of a SQLite or DuckDB file, which is opened read-only."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from tdl.errors import DataError, suggest
from tdl.io.batches import Rows, batch_rows
from tdl.io.streams import open_stream
from tdl.schema.names import matching_names
from tdl.schema.notation import Notation

# A view can name other files and addresses, and a type can ask for an extension to be fetched.
_SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def open_sqlite(source: str, path: Path, name: str | None, notation: Notation) -> Rows:
    with _sqlite(source, path) as database:
        found = database.execute(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
            " AND substr(name, 1, 7) != 'sqlite_' ORDER BY name"
        )
        table = _chosen(source, [own for (own,) in found], name)
        names = _column_names(database, [table])
    source = f"{source}, table {table!r}"
    return open_stream(
        source, names, partial(_read_sqlite, source, path.absolute(), table), notation
    )


def open_duckdb(source: str, path: Path, name: str | None, notation: Notation) -> Rows:
    with _duckdb(source, path) as database:
        found = database.execute(
            "SELECT table_catalog, table_schema, table_name FROM information_schema.tables"
            " WHERE table_catalog = current_database() ORDER BY ALL"
        ).fetchall()
        tables = {own[2] if own[1] == "main" else ".".join(own[1:]): own for own in found}
        table = _chosen(source, list(tables), name)
        names = _column_names(database, tables[table])
    source = f"{source}, table {table!r}"
    read = partial(_read_duckdb, source, path.absolute(), tables[table])
    return open_stream(source, names, read, notation)


def _chosen(source: str, tables: list[str], name: str | None) -> str:
    if not tables:
        raise DataError(f"{source} has no table")
    if name is None:
        if len(tables) > 1:
            listed = ", ".join(map(repr, tables[:12])) + (", ..." if len(tables) > 12 else "")
            hint = f'choose one with name="..." in table(...), or --name: {listed}'
            raise DataError(f"{source} has {len(tables)} tables", hint=hint)
        return tables[0]
    if len(found := matching_names(name, tables)) != 1:
        raise DataError(f"{source} has no table {name!r}", hint=suggest(name, tables))
    return tables[found[0]]


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _column_names(database: Any, table: Sequence[str]) -> list[str]:
    cursor = database.execute(f"SELECT * FROM {_quoted(*table)} LIMIT 0")
    return [column[0] for column in cursor.description]


def _read_sqlite(source: str, path: Path, table: str, names: list[str]) -> Iterator[list[Any]]:
    with _sqlite(source, path) as database:
        # Asked for some columns only, SQLite gives them in the order of an index that has them.
        cursor = database.execute(f"SELECT * FROM {_quoted(table)}")
        stored = [column[0] for column in cursor.description]
        while rows := cursor.fetchmany(batch_rows(len(stored))):
            yield [list(map(itemgetter(stored.index(name)), rows)) for name in names]


def _read_duckdb(
    source: str, path: Path, table: Sequence[str], names: list[str]
) -> Iterator[list[Any]]:
    with _duckdb(source, path) as database:
        select = f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(*table)}"
        for batch in database.sql(select).to_arrow_reader(batch_rows(len(names))):
            yield batch.columns


@contextmanager
def _sqlite(source: str, path: Path) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            yield database
    except sqlite3.Error as error:
        raise DataError(f"{source} cannot be read as SQLite: {error}") from None


@contextmanager
def _duckdb(source: str, path: Path) -> Iterator[Any]:
    try:
        import duckdb
    except ImportError:
        hint = 'install it with: pip install "tdl-density[duckdb]"'
        raise DataError(f"{source} is a DuckDB file, which needs duckdb", hint=hint) from None
    try:
        with duckdb.connect(str(path.absolute()), read_only=True, config=dict(_SEALED)) as database:
            yield database
    except (duckdb.Error, OSError) as error:
        raise DataError(f"{source} cannot be read as DuckDB: {error}") from None
