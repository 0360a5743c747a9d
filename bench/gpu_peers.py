#!/usr/bin/env python3
"""Times PyTorch and CuPy on the kernel benchmarks' headline cases, with the data on the GPU.

Each peer's result is first held to rankfold's.
"""

from collections.abc import Callable

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify


def gpu_seconds(launch: Callable[[], object], wait: Callable[[], object], launches: int = 1) -> float:
    """After the check, which is the warm-up."""
    return median_seconds(lambda: ([launch() is None for _ in range(launches)], wait())) / launches


def denoise(space: Workspace) -> None:
    """Dropping bands is linear, so one matrix product can do it."""
    import torch

    np.save(space.folder / "identity.npy", np.eye(128, dtype=np.float32))
    space.run("generate signals --shape 160000,128 -o signals.npy")
    space.run("denoise identity.npy --drop d1,a -o matrix.npy")
    space.run("denoise signals.npy --drop d1,a -o out.npy")
    signals, matrix = (torch.from_numpy(np.array(space.load(f"{name}.npy"))).cuda() for name in ("signals", "matrix"))
    case = "denoise: 160000 x 128 float32, --drop d1,a"
    verify(np.allclose((signals @ matrix).cpu().numpy(), space.load("out.npy"), atol=1e-4), case)
    report(case, "PyTorch, one product", gpu_seconds(lambda: signals @ matrix, torch.cuda.synchronize, 100))


def nearest(space: Workspace) -> None:
    import cupy
    from cupyx.scipy.spatial import KDTree

    for seed, name in enumerate(("queries", "reference")):
        space.run(f"generate uniform --shape 10000000,3 --seed {seed} -o {name}.npy")
    space.run("nearest queries.npy reference.npy -o out.npy")
    queries, reference = (cupy.asarray(space.load(f"{name}.npy")) for name in ("queries", "reference"))

    def distances() -> "cupy.ndarray":
        return KDTree(reference).query(queries)[0]

    case = "nearest cube 10000000 x 10000000 float32"
    verify(np.allclose(distances().get(), space.load("out.npy"), atol=1e-6), case)
    report(case, "CuPy", gpu_seconds(distances, cupy.cuda.Device().synchronize))


if __name__ == "__main__":
    measure_each(__doc__, [denoise, nearest])
