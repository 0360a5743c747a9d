#!/usr/bin/env python3
"""Times `stats` along an axis and the joint histogram from Python: beside PyTorch on the GPU, and NumPy on the CPU."""

from functools import partial
from typing import Any

import numpy as np
from common import Workspace, measure_each, report, verify
from library import WHO, module_of, seconds_of


def along_each_axis(rf: Any, data: Any, backend: str, peer: str, moments: Any, median: Any) -> None:
    for axis in (0, 1):
        case = f"Python, {backend}: stats {data.shape[0]} x {data.shape[1]}, axis {axis}"
        cells = rf.stats(data, axis=axis, quantiles=[0.5], backend=backend)
        last = rf.stats(data[-1] if axis else data[:, -1], quantiles=[0.5], backend=backend)
        verify((float(cells.std[-1]), float(cells.quantiles[0][-1])) == (last.std, last.quantiles[0]), case)
        for name, shares, theirs in ("moments", [], moments), ("median", [0.5], median):
            ours = partial(rf.stats, data, axis=axis, quantiles=shares, backend=backend)
            report(f"{case}, {name}", WHO, seconds_of(ours, 3))
            report(f"{case}, {name}", peer, seconds_of(partial(theirs, data, axis), 3))


def on_the_gpu(space: Workspace) -> None:
    import torch

    def moments(data: Any, axis: int) -> None:
        torch.var_mean(data, axis)
        torch.cuda.synchronize()

    def median(data: Any, axis: int) -> None:
        torch.median(data, axis)
        torch.cuda.synchronize()

    rf = module_of(space)
    x, y = torch.randn(2, 2**28, device="cuda")
    for rows in 8192, 2**20, 256:
        along_each_axis(rf, x.view(rows, -1), "cuda", "PyTorch", moments, median)
    joint = partial(rf.histogram, x, y, bins=256, y_bins=256, range=(-4, 4), y_range=(-4, 4))
    report("Python, cuda: joint histogram, 2^28 pairs", WHO, seconds_of(joint, 5))
    decades, signals = (6 * x).exp(), x[: 2**26].view(16, -1)
    for name, call in {
        "moments of exp(6 x)": partial(rf.stats, decades, quantiles=[]),
        "999 quantiles": partial(rf.stats, x, quantiles=np.arange(1, 1000) / 1000),
        "256 logarithmic bins": partial(rf.histogram, decades, bins=256, range=(1e-9, 1e9), log=True),
        **{
            f"16 x 2^22, {n} stationary levels": partial(rf.denoise, signals, stationary=True, levels=n)
            for n in (7, 10, 12)
        },
    }.items():
        report(f"Python, cuda: {name}", WHO, seconds_of(call, 5))


def on_the_cpu(space: Workspace) -> None:
    import boost_histogram as bh

    rf = module_of(space)
    x, y = np.random.default_rng(0).standard_normal((2, 2**25), np.float32)
    for rows in 4096, 2**17, 256:
        along_each_axis(rf, x.reshape(rows, -1), "cpu", "NumPy", np.var, np.median)
    case, axis = "Python, cpu: joint histogram, 2^25 pairs", bh.axis.Regular(256, -4, 4)
    joint = partial(rf.histogram, x, y, bins=256, y_bins=256, range=(-4, 4), y_range=(-4, 4), backend="cpu")
    report(case, WHO, seconds_of(joint, 3))
    report(case, "boost-histogram", seconds_of(lambda: bh.Histogram(axis, axis).fill(x, y, threads=0), 3))


if __name__ == "__main__":
    measure_each(__doc__, [on_the_gpu, on_the_cpu])
