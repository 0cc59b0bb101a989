"""Progress on standard error: a bar on a terminal, and elsewhere a few lines if work is long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tdl.cli.streams import tell
from tdl.progress import Listener, listening
from tdl.report.printing import printable

QUIET_SECONDS = 3.0


@contextmanager
def showing_progress() -> Iterator[None]:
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
