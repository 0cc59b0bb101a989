"""Finding the Ipopt program, which no Python package ships, and installing it if need be."""

import shutil
import sys
import tempfile
from pathlib import Path

from tdl.api import SolverError
from tdl_backends.extras import lacking

PROGRAM = Path("Library/bin/ipopt.exe" if sys.platform == "win32" else "bin/ipopt")
# Written last, so a folder without it is another process's work in hand, or was interrupted.
COMPLETE = "complete"


def why_no_ipopt() -> str | None:
    """Why the program is neither here nor installable, or None."""
    if _existing() or not (reason := lacking("rattler", "ipopt")):
        return None
    return f"there is no ipopt on PATH, and {reason}"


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
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if reason := why_no_ipopt():
        raise SolverError(reason)
    home = _home()
    print(f"tdl: installing Ipopt from conda-forge into {home}", file=sys.stderr, flush=True)
    home.mkdir(parents=True, exist_ok=True)
    prefix = Path(tempfile.mkdtemp(prefix="environment-", dir=home))
    try:
        # In a thread of its own, since a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _fetch(prefix)).result()
    except Exception as error:
        shutil.rmtree(prefix, ignore_errors=True)
        raise SolverError(
            f"Ipopt could not be installed from conda-forge: {error}",
            hint="put an ipopt program on PATH, or use another backend",
        ) from error
    (prefix / COMPLETE).touch()
    return str(prefix / PROGRAM)


async def _fetch(prefix: Path) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            ["ipopt>=3.14"],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )
