"""Every way that a command can fail ends in a short message and an exit status."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from tdl.cli.streams import tell
from tdl.errors import TdlError, TdlWarning

# After Ctrl-C, native code that does not return to Python within this long is abandoned.
GRACE_SECONDS = 2.0


class GuardedGroup(click.Group):
    """A group whose commands show no traceback, unless TDL_DEBUG is set."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand "parts/*.csv", which tdl must get as it was typed.
        return super().main(*args, **{"windows_expand_args": False, **options})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # --help and --version write their output here.
        with _reported(threading.Event()):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _interruptible() as interrupted, _reported(interrupted), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", TdlWarning)
            if sys.stdout is None:
                raise TdlError("standard output is closed")
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result


@contextmanager
def _reported(interrupted: threading.Event) -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        if os.environ.get("TDL_DEBUG"):
            tell("".join(traceback.format_exception(error)))
        # Libraries turn Ctrl-C into errors of their own.
        cause = KeyboardInterrupt() if interrupted.is_set() else error
        tell(f"error: {_message(cause)}")
        _abandon_output()
        raise SystemExit(cause.exit_status if isinstance(cause, TdlError) else 1) from None


def _message(error: BaseException) -> str:
    match error:
        case TdlError():
            return str(error)
        case KeyboardInterrupt():
            return "interrupted"
        case MemoryError():
            return "out of memory\n  hint: use fewer rows, columns, functions or components"
        case BrokenPipeError():
            return "the output pipe was closed before everything was written"
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}" if error.filename else reason
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return (
        f"unexpected {type(error).__name__} in {frame.f_globals.get('__name__')}: {error!s:.500}\n"
        "  hint: this is a fault in tdl or a plugin; set TDL_DEBUG=1 to see where"
    )


def _abandon_output() -> None:
    """Python flushes again as it exits, and would complain of the same full disk or pipe."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
    tell(f"{'note' if issubclass(category, TdlWarning) else 'warning'}: {message}")


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """Notice Ctrl-C on a second thread, since a solver may keep the main one for minutes."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)

    def watch() -> None:
        with signals:
            while received := signals.recv(16):
                if signal.SIGINT in received:
                    interrupted.set()
                    time.sleep(GRACE_SECONDS)
                    with suppress(OSError):
                        # The progress bar may have hidden the cursor.
                        if os.isatty(2):
                            os.write(2, b"\x1b[?25h\n")
                        if wakeup.fileno() >= 0:
                            os.write(2, b"error: interrupted\n")
                    os._exit(1)

    previous = signal.set_wakeup_fd(wakeup.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield interrupted
    finally:
        signal.set_wakeup_fd(previous)
        wakeup.close()
