#!/usr/bin/env python3
"""Times one cloud against itself, batches and `align` from Python, beside PyTorch and small_gicp."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify
from library import WHO, module_of, seconds_of


def one_cloud(space: Workspace) -> None:
    import torch

    rf, count = module_of(space), 10**7
    points, spacing = torch.rand(count, 3, device="cuda"), count ** (-1 / 3)
    for name, options in {
        **{f"top {top}": {"top": top} for top in (1, 16, 30, 64)},
        "top 16 in a box": {"top": 16, "box": 1},
        "8 pairs each": {"max_distance": 1.24 * spacing, "pairs": True},
        **{f"groups at {share}": {"max_distance": share * spacing, "groups": True} for share in (0.2, 0.7)},
    }.items():
        report(f"Python: nearest, {count} points, {name}", WHO, seconds_of(partial(rf.nearest, points, **options), 3))


def batches(space: Workspace) -> None:
    import torch

    def of_torch(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        squares = torch.cdist(x, y).square()
        return (squares.amin(2).mean(1) + squares.amin(1).mean(1)).cpu()

    module_of(space)
    from rankfold.torch import chamfer

    def ours(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return chamfer(x, y).cpu()

    for shape in (32, 2048), (1024, 1024), (16, 16384):
        case, (x, y) = f"Python: Chamfer, {shape[0]} x {shape[1]}", torch.rand(2, *shape, 3, device="cuda")
        verify(torch.allclose(ours(x, y), of_torch(x, y), rtol=0.01), case)
        for who, loss in (WHO, ours), ("PyTorch, cdist", of_torch):
            report(case, who, seconds_of(partial(loss, x, y), 11))


def surveys(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rolling ground with 4 points to a square metre, and another sample of it 0.39 m away."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0, (count / 4) ** 0.5, (2, 2 * count))
    ground = np.column_stack([x, y, 3 * np.sin(x / 9) * np.cos(y / 13) + random.normal(0, 0.02, x.size)])
    return ground[:count] + (0.3, -0.2, 0.15), ground[count:]


def time_align(case: str, align: Callable[..., Any]) -> None:
    """An iteration is timed from the right pose, where no normal is refitted. A wide cutoff needs several."""
    warnings.simplefilter("ignore")
    fitted = align()
    report(f"{case}, all {fitted.summary['iterations']} iterations", WHO, seconds_of(align, 3))
    again = partial(align, init=fitted.matrix, max_distance=1000)
    extra = seconds_of(again, 3) - seconds_of(partial(again, iterations=0), 3)
    report(f"{case}, an iteration", WHO, extra / again().summary["iterations"])


def align_on_the_gpu(space: Workspace) -> None:
    import torch

    moving, reference = (torch.from_numpy(cloud).cuda() for cloud in surveys(10**7))
    time_align("Python: align, 10^7 points", partial(module_of(space).align, moving, reference, max_distance=1))


def align_on_the_cpu(space: Workspace) -> None:
    import small_gicp

    (moving, reference), threads = surveys(10**6), len(os.sched_getaffinity(0))
    case = f"CPU, {threads} threads: align, 10^6 points"
    time_align(case, partial(module_of(space).align, moving, reference, max_distance=1, backend="cpu"))

    def of_small_gicp() -> int:
        target, source = small_gicp.PointCloud(reference), small_gicp.PointCloud(moving)
        tree = small_gicp.KdTree(target, num_threads=threads)
        small_gicp.estimate_normals(target, tree, num_neighbors=24, num_threads=threads)
        return small_gicp.align(target, source, tree, registration_type="PLANE_ICP", num_threads=threads).iterations + 1

    report(f"{case}, all {of_small_gicp()} iterations", "small_gicp", median_seconds(of_small_gicp, 1))


if __name__ == "__main__":
    measure_each(__doc__, [one_cloud, batches, align_on_the_gpu, align_on_the_cpu])
