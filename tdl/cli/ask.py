"""`tdl ask`."""

import json
import sys
from codecs import getincrementaldecoder
from collections.abc import Iterator, Sequence
from io import IncrementalNewlineDecoder
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

import tdl
from tdl.cli.answers import as_record, for_people, in_full
from tdl.cli.reading import PATH
from tdl.cli.streams import json_flag, say, say_json, tell
from tdl.errors import QueryError
from tdl.printing import plain

if TYPE_CHECKING:
    from tdl.density import Density

_READ_BYTES = 2**20


class _Batch(NamedTuple):
    texts: Sequence[str]
    source: str
    lines: Sequence[int] = ()

    @staticmethod
    def of(numbered: Sequence[tuple[int, str]], source: str) -> "_Batch":
        return _Batch([text for _, text in numbered], source, [line for line, _ in numbered])


@click.command()
@click.argument("model", type=PATH)
@click.argument("queries", nargs=-1, metavar="[QUERY]...")
@click.option("--file", metavar="FILE", help="More queries, one a line; - is standard input.")
@click.option("--interval", is_flag=True, help="Add the two ends of each 95% interval.")
@json_flag
@click.option("--json-lines", is_flag=True, help="Print a line of JSON for each query.")
def ask(
    model: Path,
    queries: tuple[str, ...],
    file: str | None,
    interval: bool,
    as_json: bool,
    json_lines: bool,
) -> None:
    """Answer queries, one a line, in order. A terminal also shows how wrong each may be.

    \b
      tdl ask m.tdlm 'P(price > 5000 | cut = "Ideal")' 'quantile(price, 0.99)'

    Each line of standard input is answered as it arrives, and a wrong one does not end the run.
    """
    from tdl.language.files import read_lines

    if not queries and file is None:
        raise QueryError("there is no query", hint="give one, such as 'P(x > 1)', or use --file")
    density, batches = tdl.load(model), [_Batch(queries, "<query>")]
    arriving = _arriving() if file == "-" else ()
    if file not in (None, "-"):
        batches.append(_Batch.of(read_lines(str(file)), str(file)))
    if as_json:
        found = (density.answers(q, source=s, lines=n) for q, s, n in (*batches, *arriving))
        say_json([as_record(answer) for answers in found for answer in answers])
        return
    style = "json" if json_lines else "people" if sys.stdout.isatty() else "ends" * interval
    _say([line for batch in batches for line in _lines(density, batch, style)])
    if sum(_serve(density, batch, style) for batch in arriving):
        raise click.exceptions.Exit(QueryError.exit_status)


def _lines(density: "Density", batch: _Batch, style: str) -> list[str]:
    texts, source, lines = batch
    if not texts:
        return []
    if not style:
        return list(map(in_full, density.ask(texts, source=source, lines=lines).tolist()))
    answers = density.answers(texts, source=source, lines=lines)
    if style == "json":
        return [json.dumps(plain(as_record(answer))) for answer in answers]
    if style == "people":
        return list(map(for_people, answers))
    return ["\t".join(map(in_full, (own.value, own.low, own.high))) for own in answers]


def _say(lines: Sequence[str]) -> None:
    if lines:
        say("\n".join(lines))


def _serve(density: "Density", batch: _Batch, style: str) -> int:
    """Writes a line for each query, and counts the wrong ones, which it finds by halving."""
    try:
        _say(_lines(density, batch, style))
    except QueryError as error:
        texts, source, lines = batch
        if half := len(texts) // 2:
            parts = (_Batch(texts[x], source, lines[x]) for x in (slice(half), slice(half, None)))
            return sum(_serve(density, part, style) for part in parts)
        tell(f"error: {error}")
        failed = {"query": texts[0], "value": None, "reason": error.message}
        if style != "people":
            say(json.dumps(failed) if style == "json" else "nan\tnan\tnan" if style else "nan")
        return 1
    return 0


def _arriving() -> Iterator[_Batch]:
    """All the whole lines that standard input has ready, each time that it has any."""
    from tdl.language.files import numbered_lines
    from tdl.language.limits import MOST_CHARACTERS

    # A byte that is not UTF-8 spoils only its own query.
    decoder = IncrementalNewlineDecoder(getincrementaldecoder("utf-8-sig")("replace"), True)
    pending, before, ended = "", 0, False
    while not ended:
        ended = not (data := sys.stdin.buffer.read1(_READ_BYTES))  # type: ignore[union-attr]
        pending += decoder.decode(data, ended) + "\n" * ended
        whole, end, pending = pending.rpartition("\n")
        if len(pending) > MOST_CHARACTERS:
            raise QueryError(f"<stdin> has a line of over {MOST_CHARACTERS:,} characters")
        yield _Batch.of([(before + line, text) for line, text in numbered_lines(whole)], "<stdin>")
        before += whole.count("\n") + len(end)
