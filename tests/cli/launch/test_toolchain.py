"""Which CUDA compiler and architectures cmake/Toolchain.cmake chooses. Nothing is built."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, TIME_LIMIT

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
EVERY_CARD = "75-real;80-real;90"

pytestmark = pytest.mark.skipif(not (NVCC and shutil.which("cmake")), reason="needs nvcc and CMake")


class Project:
    """A project of the toolchain alone, on a machine whose nvidia-smi is a script."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        (folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\n"
            "project(toolchain LANGUAGES CXX)\n"
            "set(RANKFOLD_CUDA ON)\n"
            f'include("{ROOT}/cmake/Toolchain.cmake")\n'
        )

    def script(self, name, body):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def configure(self, *options, nvidia_smi="exit 9", **variables):
        self.script("nvidia-smi", nvidia_smi)
        environment = {name: value for name, value in os.environ.items() if name not in ("CUDAARCHS", "CUDACXX")}
        environment |= variables | {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        line = ["cmake", "-S", self.folder, "-B", self.folder / "build", *options]
        return subprocess.run(line, env=environment, capture_output=True, text=True, timeout=TIME_LIMIT)

    def cached(self, name):
        return re.search(rf"^{name}:\w+=(.*)$", (self.folder / "build/CMakeCache.txt").read_text(), re.MULTILINE)[1]

    def architectures(self, *options, **machine):
        result = self.configure("-UCMAKE_CUDA_ARCHITECTURES", *options, **machine)
        assert result.returncode == 0, result.stderr
        return self.cached("CMAKE_CUDA_ARCHITECTURES")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Shared, because CMake takes seconds to identify the compilers."""
    return Project(tmp_path_factory.mktemp("toolchain"))


@pytest.mark.parametrize(
    ("nvidia_smi", "expected"),
    [
        ("echo 7.5", "75"),
        ("echo 8.6; echo 9.0; echo 8.6", "86;90"),
        ("echo 6.1; echo 8.0", "80"),
        ("echo 9.9", "90"),
        ("echo 7.0", EVERY_CARD),
        ("echo '[N/A]'", EVERY_CARD),
        ("echo 'NVML library version: 580.6'; exit 18", EVERY_CARD),
    ],
)
def test_the_default_follows_the_cards(project, nvidia_smi, expected):
    assert project.architectures(nvidia_smi=nvidia_smi) == expected


def test_cudaarchs_outranks_the_cards_and_the_option_outranks_both(project):
    machine = {"nvidia_smi": "echo 7.5", "CUDAARCHS": "80-real;89"}
    assert project.architectures(**machine) == "80-real;89"
    assert project.architectures("-DCMAKE_CUDA_ARCHITECTURES=90", **machine) == "90"


def test_cudacxx_names_the_compiler(tmp_path):
    project = Project(tmp_path)
    missing = project.configure(CUDACXX=str(tmp_path / "missing"))
    assert missing.returncode != 0
    assert "CUDACXX" in missing.stderr

    old = project.configure(CUDACXX=str(project.script("old-nvcc", "echo 'Cuda compilation tools, release 11.8'")))
    assert "Building without CUDA" in old.stdout

    wrapper = project.script("site-nvcc", f'exec "{Path(NVCC).resolve()}" "$@"')
    assert project.architectures(CUDACXX=f"{wrapper} -lineinfo") == EVERY_CARD
    assert project.cached("CMAKE_CUDA_COMPILER") == str(wrapper)
