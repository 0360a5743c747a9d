"""Times whole CPU runs of `rankfold nearest` beside SciPy's cKDTree, with the same threads, and checks that they agree.

Each side reads two .npy files and writes the distances. SciPy gets whichever of its two ways to build is faster.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree


def point_sets(count: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Queries and reference. Far queries are fewer, since each takes SciPy so long."""
    random = np.random.default_rng(0)
    cubes = random.random((2, count, 3))
    spheres = random.normal(size=(2, count, 3))
    spheres /= np.linalg.norm(spheres, axis=2, keepdims=True)
    x, y, _ = cubes[1].T
    return {
        "cube": (cubes[0], cubes[1]),
        "sphere": (spheres[0] + random.normal(0, 0.001, (count, 3)), spheres[1]),
        "cube to sheet": (cubes[0, : count // 1000], np.c_[x, y, 0.5 + 0.05 * np.sin(12 * x) * np.cos(9 * y)]),
    }


def run_scipy(folder: Path, threads: int, balanced: bool) -> None:
    tree = cKDTree(np.load(folder / "reference.npy"), balanced_tree=balanced)
    np.save(folder / "scipy.npy", tree.query(np.load(folder / "queries.npy"), workers=threads)[0])


def run_rankfold(folder: Path, threads: int, program: Path) -> None:
    line = ["nearest", "queries.npy", "reference.npy", "-o", "rankfold.npy", "--backend", "cpu", "--quiet"]
    subprocess.run([program, *line, "--threads", str(threads)], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def seconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "rankfold")
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (queries, reference) in point_sets(options.points).items():
            np.save(folder / "queries.npy", queries)
            np.save(folder / "reference.npy", reference)
            ours = seconds(partial(run_rankfold, folder, options.threads, options.program.resolve()))
            theirs = min(seconds(partial(run_scipy, folder, options.threads, balanced)) for balanced in (True, False))
            np.testing.assert_allclose(np.load(folder / "rankfold.npy"), np.load(folder / "scipy.npy"), rtol=1e-15)
            print(
                f"nearest {name} {len(queries)} x {len(reference)} float64, {options.threads} threads: "
                f"rankfold {ours:.3f} s, cKDTree {theirs:.3f} s, {theirs / ours:.1f} times as fast",
                flush=True,
            )


if __name__ == "__main__":
    main()
