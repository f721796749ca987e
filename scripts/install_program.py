"""Installs one of conda-forge's programs into a folder, with no need for conda itself."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

PACKAGES = {
    "llama": "llama.cpp ==9222 cpu*",
    "valkey": "valkey-server ==9.1.0",
    "minio": "minio-server ==2025.01.20.14.49.07",
    "vault": "vault ==2.0.1",
    "helm": "kubernetes-helm ==4.2.0",
    "compose": "docker-compose ==5.5.1",
}


async def install_package(package: str, prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # A cache beside the prefix is hard-linked into it, and leaves nothing in the home folder.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as folder:
        cache = Path(folder)
        records = await solve(
            ["conda-forge"],
            [package],
            gateway=Gateway(cache_dir=cache / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        print(f"downloading {len(records)} packages", flush=True)
        await install(records, prefix, cache_dir=cache / "packages", show_progress=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PACKAGES)
    parser.add_argument("prefix", type=Path)
    options = parser.parse_args()
    asyncio.run(install_package(PACKAGES[options.program], options.prefix.resolve()))


if __name__ == "__main__":
    main()
