#!/usr/bin/env python3
"""Times PyTorch and CuPy on the kernel benchmarks' headline cases, with the data on the GPU.

Each peer's result is first held to rankfold's.
"""

import math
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
    space.run("denoise identity.npy --drop d1,a --boundary circular -o matrix.npy")
    space.run("denoise signals.npy --drop d1,a --boundary circular -o out.npy")
    signals, matrix = (torch.from_numpy(np.array(space.load(f"{name}.npy"))).cuda() for name in ("signals", "matrix"))
    case = "denoise: 160000 x 128 float32, --drop d1,a --boundary circular"
    verify(np.allclose((signals @ matrix).cpu().numpy(), space.load("out.npy"), atol=1e-4), case)
    report(case, "PyTorch, one product", gpu_seconds(lambda: signals @ matrix, torch.cuda.synchronize, 100))


def stationary(space: Workspace) -> None:
    """As dilated convolutions. The peer is given the cutoffs, which rankfold's time includes finding."""
    import pywt
    import torch
    from torch.nn.functional import conv1d, conv_transpose1d

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    space.run("generate signals --shape 16384,4096 -o signals.npy")
    levels = space.run("denoise signals.npy --stationary --sigmas sigmas.npy -o out.npy")["levels"]
    signals, sigmas = (torch.from_numpy(np.array(space.load(f"{name}.npy"))).cuda() for name in ("signals", "sigmas"))
    samples = signals.shape[1]
    cutoffs = (sigmas * math.sqrt(2 * math.log(samples))).float()[:, None]
    filters = torch.tensor(pywt.Wavelet("sym4").filter_bank[2:]).cuda()[:, None]
    margin = (filters.shape[2] - 1) * (2**levels - 1)

    def cleaned() -> "torch.Tensor":
        rest = torch.cat([signals[:, :margin].flip(1), signals, signals[:, -margin:].flip(1)], 1)[:, None]
        bands = []
        for level in range(levels):
            bands.append(conv1d(rest, filters, dilation=2**level))
            rest, details = bands[-1][:, :1], bands[-1][:, 1]
            details *= details.abs() >= cutoffs
        for level in reversed(range(levels)):
            bands[level][:, :1] = rest
            rest = conv_transpose1d(bands[level], filters / 2, dilation=2**level)
        return rest[:, 0, margin:-margin]

    case = "denoise: 16384 x 4096 float32, sym4, --stationary"
    # A mean, since rounding puts a few details on the other side of their cutoff.
    verify(np.abs(cleaned().cpu().numpy() - space.load("out.npy")).mean() < 1e-4, case)
    report(case, "PyTorch, given the cutoffs", gpu_seconds(cleaned, torch.cuda.synchronize))


def stats(space: Workspace) -> None:
    import cupy
    import torch

    shares = [0.05, 0.25, 0.5, 0.75, 0.95]
    space.run(f"generate normal --shape {2**28} -o values.npy")
    ours = space.run("stats values.npy --quantiles " + ",".join(map(str, shares)))
    values = cupy.asarray(space.load("values.npy"))
    case, wait = "stats: 1 GiB of float32, normal", cupy.cuda.Device().synchronize
    verify(np.allclose(cupy.quantile(values, shares).get(), ours["quantiles"], atol=1e-5), case)
    report(f"{case}, five quantiles", "CuPy", gpu_seconds(lambda: cupy.quantile(values, shares), wait))

    tensor = torch.from_dlpack(values)
    moments = [float(moment) for moment in torch.var_mean(tensor, correction=0)]
    verify(np.allclose(moments, [ours["variance"], ours["mean"]], atol=1e-4), case)
    report(f"{case}, moments", "PyTorch, inexact", gpu_seconds(lambda: torch.var_mean(tensor, correction=0), wait, 20))


def weights(space: Workspace) -> None:
    import cupy

    space.run(f"generate uniform --shape {2**28} -o values.npy")
    space.run(f"generate normal --shape {2**28} --seed 1 -o weights.npy")
    space.run("histogram values.npy --weights weights.npy --range 0 1 -o out.npy")
    values, weighing = (cupy.asarray(space.load(f"{name}.npy")) for name in ("values", "weights"))

    def sums() -> "cupy.ndarray":
        return cupy.histogram(values, 256, (0, 1), weights=weighing)[0]

    case = "histogram: 1 GiB of float32 with weights, 256 bins, uniform"
    verify(np.allclose(sums().get(), space.load("out.npy"), atol=1), case)  # the sums are about 1000 in size
    report(case, "CuPy, inexact", gpu_seconds(sums, cupy.cuda.Device().synchronize))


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
    measure_each(__doc__, [denoise, stationary, stats, weights, nearest])
