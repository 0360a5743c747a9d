#!/usr/bin/env python3
"""Times clouds, meshes, batches and `align` from Python, beside jz-tree, PyTorch and small_gicp."""

import json
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify
from library import WHO, module_of, seconds_of

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would take most of the card


def beside_jz_tree(rf: Any, case: str, points: Any, **options: Any) -> float | None:
    """Returns the ratio of the times, if there is one."""
    ours = seconds_of(partial(rf.nearest, points, **options), 3)
    report(case, WHO, ours)
    if not find_spec("jztree"):
        return None
    import jax
    import jztree

    box = {"boxsize": float(options["box"])} if "box" in options else {}
    function = (
        jztree.knn.knn if "top" in options else jztree.knn.query_ball if "pairs" in options else jztree.fof.fof_labels
    )
    call = partial(function.jit, jax.dlpack.from_dlpack(points), options.get("top") or options["max_distance"], **box)
    try:
        theirs = seconds_of(lambda: jax.block_until_ready(call()), 3)
    except (RuntimeError, ValueError) as error:  # its buffers are of a fixed size
        print(json.dumps({"case": case, "skipped": f"jz-tree: {str(error)[:80]}"}), flush=True)
        return None
    report(case, "jz-tree", theirs)
    return ours / theirs


def one_cloud(space: Workspace) -> None:
    import torch

    rf, count = module_of(space), 10**7
    points, spacing = torch.rand(count, 3, device="cuda"), count ** (-1 / 3)
    for name, options in {
        **{f"top {top}": {"top": top} for top in (1, 16, 30, 64, 128)},
        "top 16 in a box": {"top": 16, "box": 1},
        "8 pairs each": {"max_distance": 1.24 * spacing, "pairs": True},
        **{f"groups at {share}": {"max_distance": share * spacing, "groups": True} for share in (0.2, 0.7)},
    }.items():
        beside_jz_tree(rf, f"Python: nearest, {count} points, {name}", points, **options)


def sweep_of_lists(space: Workspace) -> None:
    """A step is the time for a K over that for the K before it, beyond the ratio of the two."""
    import torch

    rf, steps = module_of(space), []
    tops = sorted(
        {1, 3, 6, 12, 24, 48, 49, 96, 97, 192, 384, 768, 1024}
        | {2**power + more for power in range(1, 10) for more in (0, 1)}
    )
    for count in 10**5, 10**6:
        normal, uniform = torch.randn(count, 3, device="cuda"), torch.rand(count, 3, device="cuda")
        sphere = torch.nn.functional.normalize(normal)
        plummer = sphere / (uniform[:, :1].clamp(1e-9, 0.999) ** (-2 / 3) - 1).sqrt()
        for shape, points in ("cube", uniform), ("sphere", sphere), ("Plummer", plummer):
            times = {top: seconds_of(partial(rf.nearest, points, top=top), 1) for top in tops}
            case = f"Python: nearest, {count} points, {shape}"
            report(f"{case}, top 1024", WHO, times[1024], by_top=times)
            steps += [
                (times[b] / times[a] * a / b, f"{case}, from top {a} to {b}", times[b]) for a, b in pairwise(tops)
            ]
    ratio, case, seconds = max(steps)
    report(f"The worst step: {case}", f"{ratio:.2g} times", seconds)


def meshes(space: Workspace) -> None:
    import torch

    def torus(u: torch.Tensor, v: torch.Tensor, radius: Any) -> torch.Tensor:
        ring = 2 + radius * v.cos()
        return torch.stack([ring * u.cos(), ring * u.sin(), radius * v.sin()], -1).reshape(-1, 3)

    rf, rings = module_of(space), 707
    angles = torch.arange(rings, device="cuda") * (2 * torch.pi / rings)
    a = torch.arange(rings**2, device="cuda").view(rings, rings)
    b, d = a.roll(-1, 0), a.roll(-1, 1)
    faces = torch.stack([a, b, b.roll(-1, 1), a, b.roll(-1, 1), d], -1).view(-1, 3)
    mesh = rf.Mesh(torus(angles[:, None].expand(-1, rings), angles.expand(rings, -1), 1), faces)
    radii = 1 + 0.002 * torch.randn(10**7, device="cuda")
    u, v = torch.rand(2, 10**7, device="cuda") * 2 * torch.pi
    points = torus(u, v, radii)
    verify((rf.nearest(points, mesh, signed=True).distances - (radii - 1)).abs().max() < 1e-4, "the torus")
    for name, options in ("distances", {}), ("signed", {"signed": True}):
        seconds = seconds_of(partial(rf.nearest, points, mesh, surface=True, **options), 3)
        report(f"Python: nearest, 10^7 points to 10^6 triangles, {name}", WHO, seconds)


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
    measure_each(__doc__, [one_cloud, sweep_of_lists, meshes, batches, align_on_the_gpu, align_on_the_cpu])
