"""Copies the licence of each library that an unpacked wheel holds into it. One that has none is an error.

Usage: licences.py WHEEL_FOLDER BUILD_FOLDER
"""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Those that are compiled or linked into the module itself.
DEBIAN_PACKAGES = ["libboost-dev", "libfmt-dev", "nlohmann-json3-dev"]


def of_debian(package: str) -> tuple[str, Path]:
    return package, Path("/usr/share/doc", package, "copyright")


def of_library(library: Path) -> Iterator[tuple[str, Path]]:
    for record in library.parents[1].glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if f"lib/{library.name}" in package["files"]:
            texts = [
                text for text in Path(package["extracted_package_dir"], "info/licenses").rglob("*") if text.is_file()
            ]
            yield from ((package["name"], text) for text in texts or sys.exit(f"{library} has no licence"))
            return
    owner = subprocess.check_output(["dpkg-query", "--search", f"*/{library.name}"], text=True)
    yield of_debian(owner.partition(":")[0])


def licences(wheel: Path, build: Path) -> Iterator[tuple[str, Path]]:
    yield from map(of_debian, DEBIAN_PACKAGES)
    for library in (build / "bundled.txt").read_text().splitlines():
        yield from of_library(Path(library))
    for grafted in wheel.glob("rankfold.libs/*"):
        yield from of_library(Path("/usr/lib", re.sub(r"-[0-9a-f]{8}(?=\.)", "", grafted.name, count=1)))
    yield from (
        ("nanobind", Path(str(file.locate())))
        for file in importlib.metadata.files("nanobind") or []
        if "LICENSE" in file.name
    )
    nvcc = re.findall(r"^CMAKE_CUDA_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[0]
    toolkit = Path(nvcc).resolve().parents[1]
    yield "cuda", next(toolkit.glob("**/nvidia_cuda_runtime*/licenses/*"), toolkit / "EULA.txt")


def main(wheel: Path, build: Path) -> None:
    folder = next(wheel.glob("*.dist-info")) / "licenses"
    for name, text in licences(wheel, build):
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(text, folder / name / text.name)
    # Debian's notices point to these.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
