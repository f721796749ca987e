"""Prints a CycloneDX bill of materials for a built kvseal, from what the loader links it with.

Shared libraries are given as the Debian packages that this machine has installed.
"""

import argparse
import hashlib
import json
import platform
import re
import subprocess
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote

ROOT = Path(__file__).resolve().parent.parent
FIELDS = "${Package} ${Version} ${Architecture}"

Component = dict[str, Any]


def output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def loaded_by(binary: Path) -> dict[str, Path]:
    """Every library that is loaded, directly or not, by its name."""
    listing = output("ldd", binary)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"{binary} needs {', '.join(missing)}, which this machine lacks")
    return {Path(path).name: Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def needed_by(file: Path) -> list[str]:
    return re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", file))


def owners_of(paths: list[Path]) -> dict[Path, str]:
    """dpkg knows a file under /lib or under /usr/lib, though they are one folder."""
    files = [str(path.resolve()) for path in paths]
    search = ["dpkg-query", "--search", *files, *(file.removeprefix("/usr") for file in files)]
    lines = subprocess.run(search, capture_output=True, text=True, check=False).stdout.splitlines()
    found = (line.split(": ") for line in lines if not line.startswith("diversion"))
    known = {Path(path).resolve(): owner for owner, path in found}
    if strays := [file for file in files if Path(file) not in known]:
        raise SystemExit(f"no Debian package holds {', '.join(strays)}, so its version is unknown")
    return {path: known[path.resolve()] for path in paths}


def component_for(fields: str, linkage: str) -> Component:
    name, version, architecture = fields.split()
    system = platform.freedesktop_os_release()
    distro = f"{system['ID']}-{system.get('VERSION_ID', 'unstable')}"
    where = f"arch={architecture}&distro={distro}"
    return {
        "type": "library",
        "bom-ref": name,
        "name": name,
        "version": version,
        "purl": f"pkg:deb/{system['ID']}/{quote(name)}@{quote(version, safe=':')}?{where}",
        "properties": [{"name": "kvseal:linkage", "value": linkage}],
    }


def compiled_in(libraries: dict[str, Path]) -> list[Component]:
    """llhttp, where the distribution has only its sources; see cmake/llhttp.cmake."""
    if any(name.startswith("libllhttp") for name in libraries):
        return []
    (package,) = (ROOT / ".deps/llhttp").glob("node-llhttp_*.deb")
    return [component_for(output("dpkg-deb", f"--showformat={FIELDS}", "-W", package), "static")]


def describe(binary: Path) -> dict[str, Any]:
    libraries = loaded_by(binary)
    owners = owners_of(list(libraries.values()))
    listing = output("dpkg-query", f"--showformat={FIELDS}\n", "-W", *sorted(set(owners.values())))
    static = compiled_in(libraries)
    components = [component_for(line, "dynamic") for line in listing.splitlines()] + static

    def package_of(path: Path) -> str:
        return owners[path].partition(":")[0]

    uses: dict[str, set[str]] = {each["name"]: set() for each in components}
    uses["kvseal"] = {each["name"] for each in static}
    for user, file in [("kvseal", binary), *((package_of(path), path) for path in owners)]:
        uses[user] |= {package_of(libraries[name]) for name in needed_by(file)} - {user}

    program = {
        "type": "application",
        "bom-ref": "kvseal",
        "name": "kvseal",
        "version": output(binary.absolute(), "--version").split()[1],
        "licenses": [{"license": {"id": "Apache-2.0"}}],
        "hashes": [{"alg": "SHA-256", "content": hashlib.sha256(binary.read_bytes()).hexdigest()}],
    }
    # The same contents get the same serial number.
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([program, components]))
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {"component": program},
        "components": components,
        "dependencies": [{"ref": name, "dependsOn": sorted(uses[name])} for name in sorted(uses)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    print(json.dumps(describe(parser.parse_args().binary), indent=2))


if __name__ == "__main__":
    main()
