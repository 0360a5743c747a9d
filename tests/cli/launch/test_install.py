import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import PROGRAM, ROOT, mpirun

BUILD = PROGRAM.parent

pytestmark = pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(), reason="the program has no build folder")


def assert_scores(rankfold, prefix):
    rankfold.save("vectors.npy", np.array([[3, 4], [4, 3]], np.int8))
    line = [prefix / "bin/rankfold-launch", "--ranks", "2", "score", "vectors.npy", "vectors.npy", "-o", "scores.npy"]
    assert str(prefix / "bin/rankfold") in rankfold.finish(rankfold.start([line[0], "--dry-run", *line[1:]])).stdout
    rankfold.finish(rankfold.start(line))
    np.testing.assert_allclose(rankfold.load("scores.npy"), [[1, 0.96], [0.96, 1]], 1e-15)
    assert (prefix / "share/rankfold/jobs/preemptible.sbatch").exists()


def test_cmake_install(rankfold):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", rankfold.folder / "prefix"], check=True)
    assert_scores(rankfold, rankfold.folder / "prefix")


@pytest.mark.parametrize("generator", ["TGZ", "DEB"])
def test_packages(rankfold, generator):
    if generator == "DEB" and not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        pytest.skip("a .deb needs dpkg-dev and file")
    subprocess.run(["cpack", "-G", generator, "-B", rankfold.folder / "packages"], cwd=BUILD, check=True)
    (package,) = rankfold.folder.glob("packages/rankfold*")
    if generator == "DEB":
        assert "libopenmpi" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
        subprocess.run(["dpkg-deb", "--extract", package, rankfold.folder / "unpacked"], check=True)
    else:
        shutil.unpack_archive(package, rankfold.folder / "unpacked")
    (prefix,) = (rankfold.folder / "unpacked").iterdir()
    assert_scores(rankfold, prefix)


def test_the_simulation_builds_against_the_installed_package(rankfold):
    prefix = rankfold.folder / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    headers = "".join(path.read_text() for path in prefix.glob("include/rankfold/*"))
    assert set(re.findall(r"#include <([^>]*[./][^>]*)>", headers)) == {"mpi.h"}
    for step in (
        ["-S", ROOT / "examples/particles", "-B", "example", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", "example"],
    ):
        subprocess.run(["cmake", *step], cwd=rankfold.folder, check=True)
    alone, shared = (rankfold.finish(rankfold.start([*mpirun(ranks), "example/particles"])).stdout for ranks in (1, 3))
    assert alone == shared
    # The particles start from 0.5 to 1.49 above the surface.
    assert float(re.search(r"distance ([\d.]+),", alone)[1]) == pytest.approx(0.995, abs=1e-3)
    assert alone.endswith("100.0% stuck\n")
