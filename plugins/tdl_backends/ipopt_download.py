"""A program that installs a conda-forge package: `python -P ipopt_download.py SPEC DATE PREFIX`.

It prints the download's size in bytes before it begins. It is a process of its own because only
that can be stopped at once, with nothing still writing to the folder.
"""

import asyncio
import sys
import tempfile
from datetime import datetime
from pathlib import Path


async def install(spec: str, newest: datetime, prefix: Path) -> None:
    """Install `spec` and what it needs, from the packages that were published by `newest`."""
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
            exclude_newer=newest,
        )
        print(sum(record.size or 0 for record in records), flush=True)
        await rattler.install(
            records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], datetime.fromisoformat(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        sys.exit(str(error))
