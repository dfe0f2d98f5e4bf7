"""Installs packages from conda-forge with py-rattler. Arguments: CACHE PREFIX SPEC..."""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(cache: Path, prefix: Path, specs: list[str]) -> None:
    gateway = Gateway(cache_dir=cache / "repodata")
    system = VirtualPackage.detect()
    packages = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=system)
    print(f"Fetching {len(packages)} packages", flush=True)
    await install(packages, prefix, cache_dir=cache / "pkgs", show_progress=False)


asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
