"""Install one conda-forge package: conda_install.py SPEC PREFIX CACHE."""

import asyncio
import os
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found]


async def install(spec: str, prefix: Path, cache: Path) -> None:
    """Solve `spec` for this machine and link it into `prefix`."""
    records = await rattler.solve(
        ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(
        records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty()
    )


asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
# rattler's threads can crash an interpreter that is shutting down.
os._exit(0)
