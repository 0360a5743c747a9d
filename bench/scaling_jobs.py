"""The jobs of scaling.py, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import Workspace

# Writes an input of so many rows, for so many ranks, from a seed.
Maker = Callable[[Workspace, Path, int, int, int], None]


def generated(kind: str) -> Maker:
    def make(space: Workspace, path: Path, rows: int, _ranks: int, seed: int) -> None:
        space.run(f"generate {kind.format(rows)} --seed {seed} -o {path.name}")

    return make


def cloud(points: Callable[[np.random.Generator, int, int], np.ndarray]) -> Maker:
    def make(_space: Workspace, path: Path, rows: int, ranks: int, seed: int) -> None:
        np.save(path, points(np.random.default_rng(seed), rows, ranks).astype(np.float32))

    return make


# All three have about one point in a unit of volume, so that a radius means the same at any size.
def shuffled(random: np.random.Generator, rows: int, _ranks: int) -> np.ndarray:
    return random.random((rows, 3)) * rows ** (1 / 3)


def domains(random: np.random.Generator, rows: int, ranks: int) -> np.ndarray:
    """Each rank's share is a cube of its own, as in a simulation."""
    side = round(ranks ** (1 / 3) + 0.499)
    corners = np.stack(np.unravel_index(np.arange(rows) * ranks // rows, (side,) * 3), axis=1)
    return (corners + random.random((rows, 3))) * (rows / ranks) ** (1 / 3)


def plummer(random: np.random.Generator, rows: int, _ranks: int) -> np.ndarray:
    """The density is that at the centre."""
    directions = random.normal(size=(rows, 3))
    radii = (random.random(rows) ** (-2 / 3) - 1) ** -0.5 * (3 * rows / 4 / np.pi) ** (1 / 3)
    return directions * (radii / np.linalg.norm(directions, axis=1))[:, None]


def scanned(scan: np.ndarray) -> Maker:
    """Copies of a scan, side by side."""

    def points(random: np.random.Generator, rows: int, _ranks: int) -> np.ndarray:
        copies = np.arange(rows) // len(scan)
        places = np.stack([copies % 8, copies // 8, 0 * copies], axis=1) * np.ptp(scan, axis=0)
        return np.resize(scan, (rows, 3)) + places + random.integers(2) * 0.01

    return cloud(points)


@dataclass(frozen=True)
class Job:
    line: str
    # What makes each input, and its rows on one rank at size 1.
    inputs: dict[str, tuple[Maker, int]]
    # One card's measured speed, from Python on its own memory, in the job's unit of work a second.
    rate: float
    # A fixed load multiplies the first input's rows by the ranks, and these too.
    growing: str = ""
    # For work that is the square of the rows.
    is_quadratic: bool = False


def spatial_jobs(name: str, make: Maker, radius: float) -> dict[str, Job]:
    one, two = {"a": (make, 10**7)}, dict.fromkeys("ab", (make, 10**7))
    return {
        f"nearest, {name}": Job("nearest a.npy b.npy -o out.npy", two, 2.8e9, "b"),
        f"nearest --top 8, {name}": Job("nearest a.npy a.npy --top 8 --exclude-self --indices out.npy", one, 8.6e8),
        f"nearest --pairs, {name}": Job(f"nearest a.npy a.npy --max-distance {radius} --pairs out.npy", one, 6.7e8),
        f"change, {name}": Job(
            f"change a.npy b.npy --normal-radius {radius} --radius {radius / 2} --depth {radius / 2} -o out.npy",
            two,
            5.5e8,
            "b",
        ),
    }


VALUES = (generated("normal --shape {}"), 2**29)
VECTORS = generated("clusters --shape {},768")
TEMPLATES = generated("clusters --dtype int8 --shape {},4,1024")
LISTS = "--top 10 -o out.npy --indices out.ibin"
JOBS = {
    **spatial_jobs("domains", cloud(domains), 1.2),
    **spatial_jobs("shuffled", cloud(shuffled), 1.2),
    **spatial_jobs("Plummer", cloud(plummer), 1.2),
    "search, large gallery": Job(
        f"search a.npy b.npy {LISTS}", {"a": (VECTORS, 2**20), "b": (VECTORS, 10_000)}, 5.5e11
    ),
    "search, many probes": Job(f"search b.npy a.npy {LISTS}", {"a": (VECTORS, 2**20), "b": (VECTORS, 10_000)}, 5.5e11),
    "search --groups": Job(
        "search a.npy --threshold 0.5 --pairs out.npy --groups out.ibin",
        {"a": (generated("normal --shape {},768"), 2**19)},
        6.6e11,
        is_quadratic=True,
    ),
    "score": Job(f"score a.npy b.npy {LISTS}", {"a": (TEMPLATES, 2**18), "b": (TEMPLATES, 8192)}, 5e10),
    "denoise": Job("denoise a.npy -o out.npy", {"a": (generated("signals --shape {},4096"), 2**17)}, 1.2e11),
    "denoise, one signal": Job("denoise a.npy -o out.npy", {"a": (generated("signals --shape {}"), 2**29)}, 2.9e10),
    "histogram": Job("histogram a.npy -o out.npy", {"a": VALUES}, 6.6e11),
    "stats": Job("stats a.npy", {"a": VALUES}, 7e11),
    "dot": Job("dot a.npy b.npy", {"a": VALUES, "b": VALUES}, 5e11, "b"),
    "add": Job("add a.npy b.npy -o out.npy", {"a": VALUES, "b": VALUES}, 3.7e11, "b"),
}
