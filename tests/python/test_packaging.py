"""The examples, and the module as pip installs it."""

import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from harness import MPI_ENVIRONMENT, ROOT, mpirun

CHECK = """
import importlib.metadata, pathlib, sys, rankfold as rf
package = pathlib.Path(rf.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists() and (package / "_native.pyi").exists()
assert rf.__version__ == importlib.metadata.version("rankfold")
print(rf.nearest([[0, 0]], [[3, 4]]).distances[0])
"""


def run_example(rankfold, *surveys):
    line = [sys.executable, ROOT / "examples/lidar.py", *surveys, "--plot", "moved.svg"]
    text = rankfold.finish(rankfold.start(line)).stdout
    assert (rankfold.folder / "moved.svg").exists()
    return [float(figure) for figure in re.findall(r"(?:mean|Moved by) ([-\d.]+)", text)], text


def test_the_lidar_example_finds_a_known_shift(rankfold):
    before = np.random.default_rng(0).random((5000, 3)) * 20
    before[:, 2] = np.sin(before[:, 0]) + np.sin(before[:, 1])
    (first, *_, last), text = run_example(
        rankfold, rankfold.save("a.npy", before + [0.05, 0, 0]), rankfold.save("b.npy", before)
    )
    assert first == pytest.approx(0.05, abs=1e-3) and last < 1e-6
    assert "Moved by -0.0500" in text


def test_the_lidar_example_on_the_public_scans(rankfold, public_data):
    figures, _ = run_example(rankfold, public_data / "points/lidar_source.ply", public_data / "points/lidar_target.ply")
    assert figures[0] == pytest.approx(0.1578664, abs=1e-6) and figures[-1] < figures[0]


@pytest.mark.skipif("RANKFOLD_TEST_PIP" not in os.environ, reason="it builds again: set RANKFOLD_TEST_PIP")
def test_pip_installs_the_module_and_the_program(rankfold, monkeypatch):
    folder = rankfold.folder
    monkeypatch.setenv("PYTHONPATH", "")  # which names the tests' own module
    environment = os.environ | {"TMPDIR": str(folder), "CCACHE_BASEDIR": str(folder)}
    # As the tests' own build, whose objects a compiler cache can then give.
    environment |= {"SKBUILD_BUILD_DIR": "build", "CUDAARCHS": "90-real", "CMAKE_ARGS": "-DRANKFOLD_WERROR=ON"}
    environment.setdefault("CXX", "c++")

    def run(*line):
        subprocess.run(line, cwd=folder, env=environment, check=True)

    run(sys.executable, "-m", "venv", "venv")
    # pip removes its clone and its build, so the wheel must stand alone.
    run("venv/bin/pip", "wheel", "--quiet", "--no-deps", f"git+{ROOT.as_uri()}")
    run("venv/bin/pip", "install", "--quiet", *folder.glob("*.whl"))

    assert rankfold.finish(rankfold.start(["venv/bin/python", "-I", "-c", CHECK])).stdout == "5.0\n"
    rankfold.save("a.npy", np.arange(4))
    for launcher in ([*mpirun(2), "venv/bin/rankfold"], ["venv/bin/rankfold-launch"]):
        assert rankfold.finish(rankfold.start([*launcher, "dot", "a.npy", "a.npy"])).stdout == "14\n"


@pytest.mark.skipif("RANKFOLD_WHEEL" not in os.environ, reason="RANKFOLD_WHEEL does not name a wheel of scripts/wheel")
def test_the_wheel_and_its_extras(rankfold):
    wheel, programs = Path(os.environ["RANKFOLD_WHEEL"]).resolve(), rankfold.folder / "venv/bin"
    assert "manylinux" in wheel.name and wheel.stat().st_size <= 60e6
    assert any(name.endswith("licenses/laszip/COPYING") or "liblaszip8" in name for name in ZipFile(wheel).namelist())
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RANKFOLD_", "PYTHON"))}

    def run(*line, status=0, **more):
        done = subprocess.run(line, cwd=rankfold.folder, env=environment | more, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "install", "--no-compile", wheel)
    assert run(programs / "python", "-c", CHECK) == "5.0\n"
    rankfold.save("a.npy", np.arange(4))
    for extension, extra in ("parquet", "parquet"), ("nc", "netcdf"):
        assert f"rankfold[{extra}]" in run(
            programs / "rankfold", "add", "a.npy", "a.npy", "-o", f"b.{extension}", status=2
        )
    assert "Open MPI" in run(*mpirun(2), programs / "rankfold", "doctor", **MPI_ENVIRONMENT)

    run(programs / "pip", "install", "--no-compile", f"{wheel}[all,mpi]", "pytest", "scipy", "h5py", "laspy[lazrs]")
    two = [programs / "rankfold-launch", "--ranks", "2"]
    assert f"from {programs.parent}/lib/libmpi" in run(*two, "doctor", PATH=f"{programs}:{os.environ['PATH']}")
    (programs / "mpirun").unlink()  # the tests start their ranks as Open MPI wants
    files = [
        ROOT / f"tests/cli/{name}.py"
        for name in ("formats/test_parquet", "formats/test_id_tables", "launch/test_guides")
    ]
    run(programs / "pytest", "-q", "-p", "no:cacheprovider", *files, RANKFOLD_PROGRAM=str(programs / "rankfold"))
