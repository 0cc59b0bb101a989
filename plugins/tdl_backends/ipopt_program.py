"""Finding the Ipopt program, which no Python package ships, and installing it if need be."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from tdl.api import SolverError
from tdl_backends.extras import lacking

VERSION = "3.14.19"
# The libraries that it needs are pinned too, as the newest that were published by this time.
NEWEST = "2026-10-31T00:00:00+00:00"
SWITCH = "TDL_NO_DOWNLOAD"
PROGRAM = Path("Library/bin/ipopt.exe" if sys.platform == "win32" else "bin/ipopt")
# Written last, so a folder without it is another process's work in hand, or was interrupted.
COMPLETE = "complete"
_DOWNLOADER = Path(__file__).with_name("ipopt_download.py")


def why_no_ipopt() -> str | None:
    """Why the program is neither here nor installable, or None."""
    if _existing():
        return None
    if os.environ.get(SWITCH, "") not in ("", "0"):
        return f"there is no ipopt on PATH, and {SWITCH} forbids installing it"
    reason = lacking("rattler", "ipopt")
    return reason and f"there is no ipopt on PATH, and {reason}"


def find_ipopt() -> str:
    """The path of the program: on PATH, or else in the user's cache."""
    return _existing() or _install()


def _home() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("tdl") / "ipopt"


def _existing() -> str | None:
    cached = (mark.parent / PROGRAM for mark in sorted(_home().glob(f"*/{COMPLETE}")))
    return shutil.which("ipopt") or next((str(path) for path in cached if path.exists()), None)


def _install() -> str:
    """Install into a new folder of its own, so that processes which race share no files."""
    if reason := why_no_ipopt():
        raise SolverError(reason)
    home = _home()
    _say(f"installing Ipopt {VERSION} from conda-forge into {home}; {SWITCH}=1 forbids this")
    try:
        home.mkdir(parents=True, exist_ok=True)
        prefix = Path(tempfile.mkdtemp(prefix="environment-", dir=home))
        try:
            _download(prefix)
            (prefix / COMPLETE).touch()
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
    except OSError as error:
        raise SolverError(
            f"Ipopt could not be installed from conda-forge: {error}",
            hint="put an ipopt program on PATH, or use another backend",
        ) from error
    return str(prefix / PROGRAM)


def _download(prefix: Path) -> None:
    command = [sys.executable, "-P", str(_DOWNLOADER), f"ipopt=={VERSION}", NEWEST, str(prefix)]
    with Popen(command, stdout=PIPE, stderr=STDOUT, text=True, errors="replace") as process:
        assert process.stdout is not None
        complaints = []
        try:
            for line in process.stdout:
                if line.strip().isdigit():
                    _say(f"downloading {int(line) / 1e6:.0f} MB")
                else:
                    complaints.append(line)
            process.wait()
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        raise OSError("".join(complaints).strip() or f"exit status {process.returncode}")


def _say(text: str) -> None:
    print(f"tdl: {text}", file=sys.stderr, flush=True)
