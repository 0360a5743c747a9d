#!/usr/bin/env python3
"""Times the CPU back end beside NumPy, PyWavelets and SciPy, from files in the page cache to a file.

Both sides run on the same cores: one, unless the case says otherwise. They take turns, so that a busy spell slows both.
rankfold's time includes starting the process, and the peer's leaves out starting Python.
"""

import logging
import os
import statistics
import warnings
from collections.abc import Callable

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify

ALL_CORES = os.sched_getaffinity(0)
ROUNDS = 7


def compare(
    space: Workspace,
    case: str,
    line: str,
    who: str,
    peer: Callable[..., np.ndarray],
    tolerance: float = 0,
    cores: int = 1,
) -> None:
    """`peer` takes the arrays that `line` names. `tolerance` is a share of the largest value."""
    case = f"CPU, {cores} core{'s' * (cores > 1)}: {case}"
    inputs = [space.folder / word for word in line.split() if word.endswith(".npy")]
    os.sched_setaffinity(0, sorted(ALL_CORES)[-cores:])
    summaries, peer_seconds = [], []
    for _ in range(ROUNDS):
        for name in "out.npy", "peer.npy":  # replacing a file would make ext4 flush it
            (space.folder / name).unlink(missing_ok=True)
        # Only dot needs its summary. That of denoise costs a sweep, which the peer does not make.
        is_dot = line.startswith("dot")
        summaries.append(space.run(f"{line} --backend cpu" + ("" if is_dot else " -o out.npy"), summarise=is_dot))
        peer_seconds.append(median_seconds(lambda: np.save(space.folder / "peer.npy", peer(*map(np.load, inputs))), 1))
    os.sched_setaffinity(0, ALL_CORES)

    ours = summaries[0]["value"] if line.startswith("dot") else space.load("out.npy")
    if line.startswith("change"):
        ours = ours[:, 0]
    verify(np.abs(ours - space.load("peer.npy")).max() <= tolerance * np.abs(ours).max(), case)
    report(case, "rankfold", statistics.median(summary["wall"] for summary in summaries))
    report(case, who, statistics.median(peer_seconds))


def generate_pair(space: Workspace, recipe: str) -> None:
    for seed, name in enumerate("ab"):
        space.run(f"generate {recipe} --seed {seed} -o {name}.npy --backend cpu")


def streaming(space: Workspace) -> None:
    generate_pair(space, f"uniform --shape {2**26}")
    compare(space, "add, 2^26 float32", "add a.npy b.npy", "NumPy", np.add)
    compare(space, "dot, 2^26 float32", "dot a.npy b.npy", "NumPy, inexact", np.dot, 1e-2)
    compare(
        space, "histogram, 2^26 float32", "histogram a.npy", "NumPy", lambda a: np.histogram(a.astype(float), 256)[0]
    )


def score(space: Workspace) -> None:
    def peer(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
        g, p = gallery.astype(np.float32), probes.astype(np.float32)  # exact for dot products below 2^24
        gallery_weights, probe_weights = (np.cumsum(x * x, axis=1)[:, 15::16].astype(float) ** -0.5 for x in (g, p))
        dots, total = np.zeros((len(p), len(g)), np.float32), np.zeros((len(p), len(g)))
        for segment, first in enumerate(range(0, g.shape[1], 16)):
            dots += p[:, first : first + 16] @ g[:, first : first + 16].T
            total += dots * gallery_weights[:, segment] * probe_weights[:, segment, None]
        return total

    generate_pair(space, "uniform --dtype int8 --shape 2048,1024")
    compare(space, "score, 2048 x 2048 x 1024, every score", "score a.npy b.npy", "NumPy", peer, 1e-12)


def denoise(space: Workspace) -> None:
    import pywt

    def band_filter(signals: np.ndarray) -> np.ndarray:
        bands = pywt.wavedec(signals, "db3", "periodization", 6)
        bands[0][:], bands[-1][:] = 0, 0
        return pywt.waverec(bands, "db3", "periodization")

    def bayes_shrink(signals: np.ndarray) -> np.ndarray:
        approximation, *details = pywt.wavedec(signals, "db3", "symmetric", 6)
        variance = (np.median(np.abs(details[-1]), axis=1, keepdims=True) / 0.6744897501960817) ** 2
        excess = [np.maximum((detail**2).mean(axis=1, keepdims=True) - variance, 1e-30) for detail in details]
        shrunk = [d - np.clip(d, -variance / e**0.5, variance / e**0.5) for d, e in zip(details, excess, strict=True)]
        return pywt.waverec([approximation, *shrunk], "db3", "symmetric")

    def stationary(signals: np.ndarray) -> np.ndarray:
        samples, margin = signals.shape[1], 7 << 7
        sigma = np.median(np.abs(pywt.dwt(signals, "sym4")[1]), axis=1, keepdims=True) / 0.6744897501960817
        padded = np.pad(signals, ((0, 0), (margin, margin)), "symmetric")
        approximation, *details = pywt.swt(padded, "sym4", 7, trim_approx=True)
        kept = [detail * (np.abs(detail) >= sigma * np.sqrt(2 * np.log(samples))) for detail in details]
        return pywt.iswt([approximation, *kept], "sym4")[:, margin:-margin]

    warnings.filterwarnings("ignore", "Level value")
    space.run("generate signals --dtype float64 --shape 1024,4096 -o a.npy --backend cpu")
    compare(
        space,
        "denoise, 1024 x 4096 float64, --stationary",
        "denoise a.npy --stationary",
        "PyWavelets",
        stationary,
        1e-9,
    )
    space.run("generate signals --shape 160000,128 -o a.npy --backend cpu")
    line = "denoise a.npy --drop d1,a --boundary periodization"
    compare(space, "denoise, 160000 x 128, --drop d1,a", line, "PyWavelets", band_filter, 1e-5)
    # In float32 a few rows have a detail that is zero to rounding, which only rankfold leaves out of the median.
    for rows, samples in (4096, 4096), (16, 10**6):
        space.run(f"generate signals --dtype float64 --shape {rows},{samples} -o a.npy --backend cpu")
        case = f"denoise, {rows} x {samples} float64, bayes"
        compare(space, case, "denoise a.npy --levels 6", "PyWavelets", bayes_shrink, 1e-9)


def nearest(space: Workspace) -> None:
    from scipy.spatial import cKDTree

    def peer(queries: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return cKDTree(reference, balanced_tree=False).query(queries, workers=len(os.sched_getaffinity(0)))[0]

    for name, recipe in {"cube": "uniform", "sphere": "sphere --noise 0.001"}.items():
        generate_pair(space, f"{recipe} --dtype float64 --shape 1000000,3")
        for cores in sorted({1, len(ALL_CORES)}):
            compare(space, f"nearest, 10^6 x 10^6, {name}", "nearest a.npy b.npy", "SciPy", peer, 1e-12, cores)


def neighbours(space: Workspace) -> None:
    from scipy.spatial import cKDTree

    def peer(queries: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return cKDTree(reference, balanced_tree=False).query(queries, 16, workers=len(os.sched_getaffinity(0)))[0]

    generate_pair(space, "uniform --dtype float64 --shape 1000000,3")
    for cores in sorted({1, len(ALL_CORES)}):
        compare(space, "nearest --top 16, 10^6 x 10^6", "nearest a.npy b.npy --top 16", "SciPy", peer, 1e-12, cores)


def on_torus(around: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The bumpy torus of nearest.cu. The angles are in turns."""
    around, across = 2 * np.pi * around, 2 * np.pi * across
    tube = 0.4 + 0.04 * np.sin(7 * around) * np.cos(5 * across)
    radius = 1 + tube * np.cos(across)
    return np.c_[radius * np.cos(around), radius * np.sin(around), tube * np.sin(across)].astype(np.float32)


def surface(space: Workspace) -> None:
    import open3d

    def peer(queries: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        threads = len(os.sched_getaffinity(0))
        scene = open3d.t.geometry.RaycastingScene(threads)
        scene.add_triangles(vertices, faces)
        return scene.compute_distance(queries, threads).numpy()

    around, across = np.divmod(np.arange(1000 * 500), 500)
    np.save(space.folder / "b.npy", on_torus(around / 1000, across / 500))
    steps = [(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)]
    corners = np.stack([(around + i) % 1000 * 500 + (across + j) % 500 for i, j in steps], axis=1)
    np.save(space.folder / "faces.npy", corners.reshape(-1, 3).astype(np.uint32))
    generator = np.random.default_rng(0)
    near = on_torus(*generator.random((2, 10**6))) + generator.normal(0, 0.002, (10**6, 3))
    far = generator.uniform(-1, 1, (10**5, 3)) * [1.44, 1.44, 0.44]
    for name, queries in {"10^6 near": near, "10^5 filling its box": far}.items():
        np.save(space.folder / "a.npy", queries.astype(np.float32))
        for cores in sorted({1, len(ALL_CORES)}):
            line = "nearest a.npy b.npy --faces faces.npy --surface"
            compare(space, f"nearest --surface, 10^6 triangles, {name}", line, "Open3D", peer, 1e-3, cores)


def change(space: Workspace) -> None:
    import py4dgeo

    count, normal_radius, radius = 10**6, (100 / np.pi) ** 0.5, (30 / np.pi) ** 0.5

    def peer(after: np.ndarray, before: np.ndarray) -> np.ndarray:
        py4dgeo.set_num_threads(len(os.sched_getaffinity(0)))
        epochs = py4dgeo.Epoch(before), py4dgeo.Epoch(after)
        m3c2 = py4dgeo.M3C2([normal_radius], epochs=epochs, corepoints=after, cyl_radius=radius, max_distance=9)
        return m3c2.run()[0]

    logging.disable()  # it would go to standard output
    for seed, name in enumerate("ab"):
        generator = np.random.default_rng(seed)
        x, y = generator.random((2, count)) * count**0.5
        z = 10 * np.sin(x / 40) * np.cos(y / 50) + generator.normal(0.2 * (name == "a"), 0.05, count)
        np.save(space.folder / f"{name}.npy", np.c_[x, y, z])
    line = f"change a.npy b.npy --normal-radius {normal_radius} --radius {radius} --depth 9"
    for cores in sorted({1, len(ALL_CORES)}):
        compare(space, "change, 10^6 cores", line, "py4dgeo", peer, 1e-8, cores)


if __name__ == "__main__":
    measure_each(__doc__, [streaming, score, denoise, nearest, neighbours, surface, change])
