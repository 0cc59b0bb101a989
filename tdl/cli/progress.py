"""Progress on standard error: a bar on a terminal, and elsewhere a few lines if work is long.

With `-v`, the log of the steps takes the place of both.
"""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import click

from tdl.cli.streams import tell
from tdl.printing import printable
from tdl.progress import Listener, listening, logger

QUIET_SECONDS = 3.0


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


_LOG = _Log()


def _show_log(context: click.Context, _: click.Parameter, count: int) -> None:
    if count:
        context.call_on_close(partial(logger.setLevel, logger.level))
        context.call_on_close(partial(logger.removeHandler, _LOG))
        logger.setLevel(logging.INFO if count == 1 else logging.DEBUG)
        logger.addHandler(_LOG)


verbose_flag = click.option(
    "-v",
    "--verbose",
    count=True,
    expose_value=False,
    callback=_show_log,
    help="Log each step with its seconds. Twice, also the steps of each tuning fit.",
)


@contextmanager
def showing_progress() -> Iterator[None]:
    if _LOG in logger.handlers:
        yield
        return
    if sys.stderr is None or not sys.stderr.isatty():
        with listening(_lines()):
            yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as bar:
        task = bar.add_task("starting", total=1.0)

        def update(stage: str, done: float | None) -> None:
            # Rich stops the clock of a task that reaches its total.
            bar.update(task, description=printable(stage), completed=min(done or 0.0, 0.999))

        with listening(update):
            yield


def _lines() -> Listener:
    """The pause between lines grows with the time spent, so that a log stays short."""
    began, due = time.monotonic(), QUIET_SECONDS

    def listener(stage: str, done: float | None) -> None:
        nonlocal due
        if (elapsed := time.monotonic() - began) >= due:
            due = max(elapsed + QUIET_SECONDS, 1.5 * elapsed)
            tell(f"[{elapsed:.0f} s] {stage}" + ("" if done is None else f" {abs(done):.0%}"))

    return listener
