import shutil
import subprocess

import numpy as np
import pytest
from harness import PROGRAM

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
