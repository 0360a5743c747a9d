#!/usr/bin/env python3
"""Times `search` from Python: beside PyTorch and FlashLib on the GPU, FAISS and NumPy on the CPU, and on a file.

The vectors have a shared mean and a falling spectrum, as embeddings do. Each peer's recall is given.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify
from library import WHO, module_of, seconds_of

ROWS, PROBES = 2**20, 10_000


def embeddings(rows: int, dims: int, seed: int) -> Any:
    """On the GPU if there is one."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    directions = torch.linalg.qr(torch.randn(dims, dims))[0] * torch.arange(1, dims + 1)[:, None] ** -0.5
    mean = torch.randn(dims) * 2 / dims**0.5
    torch.manual_seed(seed)
    return torch.randn(rows, dims, device=device) @ directions.to(device) + mean.to(device)


def share_found(found: Any, true: Any) -> float:
    return float((found[:, :, None] == true[:, None, :]).any(2).sum()) / (true.shape[0] * true.shape[1])


def brute_force(gallery: Any, probes: Any, metric: str, top: int, dtype: Any) -> Any:
    """Matrix products and topk, 2^30 pairs at a time."""
    import torch

    gallery, probes = gallery.to(dtype), probes.to(dtype)
    if metric == "cosine":
        gallery, probes = (torch.nn.functional.normalize(side) for side in (gallery, probes))
    offsets = (gallery * gallery).sum(1) / -2 if metric == "l2" else None
    blocks = probes.split(max(2**30 // len(gallery), 1))
    parts = (part @ gallery.T if offsets is None else torch.addmm(offsets, part, gallery.T) for part in blocks)
    indices = torch.cat([scores.topk(top).indices for scores in parts])
    torch.cuda.synchronize()
    return indices


def of_flashlib(gallery: Any, probes: Any, top: int) -> Any:
    import torch
    from flashlib import flash_knn

    indices = flash_knn(probes, gallery, top, return_distances=False)
    torch.cuda.synchronize()
    return indices


def beside_peers(rf: Any, data: str, gallery: Any, probes: Any, metric: str, top: int, dtypes: list[str]) -> None:
    import torch

    case = f"Python: search {len(gallery)} x {len(probes)} x {gallery.shape[1]}, top {top}, {metric}, {data}"
    true = rf.search(gallery, probes, top=top, metric=metric).indices
    on_cpu = rf.search(gallery[:10_000].cpu(), probes[:8].cpu(), top=top, metric=metric, backend="cpu")
    verify(
        torch.equal(rf.search(gallery[:10_000], probes, top=top, metric=metric).scores[:8].cpu(), on_cpu.scores), case
    )
    report(case, WHO, seconds_of(lambda: rf.search(gallery, probes, top=top, metric=metric), 5))
    peers = {
        f"PyTorch {name}": partial(brute_force, gallery, probes, metric, top, getattr(torch, name)) for name in dtypes
    }
    if metric == "l2" and find_spec("flashlib") and len(probes) <= 2**20:  # more would overflow its grid
        peers["FlashLib bfloat16"] = partial(of_flashlib, gallery.bfloat16(), probes.bfloat16(), top)
    for name, peer in peers.items():
        report(case, f"{name}, finding {share_found(peer(), true):.2%}", median_seconds(peer, 1))


def gpu_embeddings(space: Workspace) -> None:
    rf = module_of(space)
    for dims, cases in (768, [("cosine", 10), ("ip", 10), ("l2", 10), ("cosine", 100)]), (128, [("cosine", 10)]):
        gallery, probes = embeddings(ROWS, dims, 1), embeddings(PROBES, dims, 2)
        for metric, top in cases:
            beside_peers(rf, "embeddings", gallery, probes, metric, top, ["float32", "float16"])
        kept = rf.Gallery(gallery)
        for count in 1, PROBES:
            seconds = seconds_of(partial(rf.search, kept, probes[:count], top=10), 5)
            report(f"Python: search {ROWS} x {count} x {dims}, top 10, cosine", WHO + ", kept gallery", seconds)


def falling(noise: Any) -> Any:
    import torch

    return noise * torch.arange(1, noise.shape[1] + 1, device="cuda") ** -0.5 + 0.05


def clustered(noise: Any, centres: int, deviation: float) -> Any:
    import torch

    return torch.randn_like(noise[:centres])[torch.randint(centres, noise.shape[:1])] + deviation * noise


def gpu_hard_data(space: Workspace) -> None:
    import torch

    rf = module_of(space)
    kinds: dict[str, Callable[[Any], Any]] = {
        "not rotated": falling,
        "3 large dimensions": lambda noise: noise * torch.where(torch.arange(768, device="cuda") < 3, 100, 1),
        "64 centres": partial(clustered, centres=64, deviation=0.1),
        "near duplicates": partial(clustered, centres=1000, deviation=0.003),
        "two tight clusters": lambda noise: 1000 * noise[:, :1].sign() + noise / 100,
        "far from the origin": lambda noise: 1000 + noise / 100,
        "sparse": lambda noise: noise * (torch.rand_like(noise) < 0.02),
        "all rows equal": lambda noise: noise[:1].expand_as(noise).contiguous(),
    }
    for data, shape in kinds.items():
        gallery, probes = shape(torch.randn(ROWS + PROBES, 768, device="cuda")).split(ROWS)
        for count in PROBES, 64:
            beside_peers(rf, data, gallery, probes[:count], "cosine", 10, [])
            beside_peers(rf, data, gallery, probes[:count], "l2", 10, ["float32"])
    rows = kinds["64 centres"](torch.randn(2**18, 768, device="cuda"))
    groups = partial(rf.search, rows, threshold=0.99, groups=True, pairs=False, out=False)
    report("Python: search, groups of 2^18 rows about 64 centres", WHO, seconds_of(groups, 1))


def gpu_shapes(space: Workspace) -> None:
    import torch

    shapes = (
        (10**7, 1, 128, 10),
        (10**4, 10**4, 128, 10),
        (1024, 2**20, 128, 1),
        (4096, 2**20, 768, 1),
        (256, 10**7, 16, 1),
    )
    for rows, count, dims, top in shapes:
        gallery, probes = falling(torch.randn(rows + count, dims, device="cuda")).split([rows, count])
        beside_peers(module_of(space), "not rotated", gallery, probes, "l2", top, ["float32"])


def gpu_labels(space: Workspace) -> None:
    import torch

    rows = embeddings(ROWS, 768, 1)
    rows[::100] = rows[1::100] * 1.01
    labels = torch.randint(1000, (ROWS,), device="cuda")
    labels[::100] = labels[1::100]
    for name, wanted in ("duplicates", {"threshold": 0.99, "duplicates": True}), ("top 10", {"top": 10}):
        for among, options in ("all", {}), ("1000 labels", {"labels": labels, "same_label": True}):
            search = partial(module_of(space).search, rows, **wanted, **options)
            report(f"Python: search {ROWS} x 768 against itself, {name}, {among}", WHO, seconds_of(search, 1))


def whole_runs(space: Workspace) -> None:
    gallery = embeddings(ROWS, 768, 1)
    gallery[::100] = gallery[1::100] * 1.01 + gallery[2::100] * 0.1
    np.save(space.folder / "gallery.npy", gallery.cpu().numpy())
    del gallery
    for name, options in ("top 10", "--top 10 --indices out.ibin"), ("pairs", "--threshold 0.9 --pairs out.ibin"):
        run = space.median_run(f"search gallery.npy -o out.npy {options}")
        verify(run.get("pairs", ROWS) >= ROWS // 100, name)
        report(
            f"search {ROWS} x 768 against itself, from a file: {name}", "rankfold", run["wall"], phases=run["seconds"]
        )


def kernels_of_blas() -> dict[str, str]:
    """Which kernels each OpenBLAS that is loaded has chosen."""
    from threadpoolctl import threadpool_info

    return {pool["filepath"]: pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}


def bare_product(gallery: np.ndarray, probes: np.ndarray, scores: np.ndarray) -> None:
    """Every score, and no choice among them: what any search through float32 products must do at least."""
    rows = scores.shape[1]
    for first in range(0, len(gallery), rows):
        np.matmul(probes, gallery[first : first + rows].T, out=scores)


def after_a_rest(call: Callable[[], object], repeats: int = 5) -> float:
    time.sleep(0.2)  # the last contender's idle threads may still spin
    return seconds_of(call, repeats)


def sound_faiss() -> tuple[Any, set[str]]:
    """The module, and its BLAS's kernels."""
    # FAISS's wheel has an OpenBLAS of its own, so old that on a newer CPU it falls back to the kernels of 2004.
    # NumPy's has chosen by now, and FAISS's is told to do likewise.
    of_numpy = kernels_of_blas()
    for name in of_numpy.values():
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if name in ("Cooperlake", "SapphireRapids") else name)
    import faiss

    of_faiss = {name for path, name in kernels_of_blas().items() if path not in of_numpy} or set(of_numpy.values())
    if "Prescott" in of_faiss:
        raise SystemExit("FAISS's OpenBLAS runs its slowest kernels; set OPENBLAS_CORETYPE to SkylakeX or Haswell")
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text() and os.environ.get("RANKFOLD_ISA", "avx512") == "avx512"
    if has_avx512 and of_faiss & {"Haswell", "Zen"}:
        raise SystemExit(
            "FAISS's OpenBLAS runs AVX2, and rankfold AVX-512; set OPENBLAS_CORETYPE=SkylakeX, or RANKFOLD_ISA=avx2"
        )
    faiss.omp_set_num_threads(len(os.sched_getaffinity(0)))
    return faiss, of_faiss


def faiss_on_the_cpu(space: Workspace) -> None:
    of_numpy = kernels_of_blas()
    faiss, of_faiss = sound_faiss()
    rf = module_of(space)
    threads = len(os.sched_getaffinity(0))
    vectors = space.run("doctor --backend cpu")["members"][0]["vectors"]
    for dims, count, top in (768, 2000, 10), (128, 2000, 10), (768, 2000, 100), (768, 1, 10):
        gallery, probes = (embeddings(rows, dims, seed).cpu().numpy() for rows, seed in ((2**17, 1), (count, 2)))
        case = f"CPU, {threads} threads: search {len(gallery)} x {count} x {dims}, top {top}, l2"
        index = faiss.IndexFlatL2(dims)
        index.add(gallery)
        # One probe is what an index is kept for.
        ours = rf.Gallery(gallery, metric="l2", backend="cpu") if count == 1 else gallery
        search = partial(rf.search, ours, probes, top=top, metric="l2", backend="cpu", threads=threads)
        peer = partial(index.search, probes, top)
        verify(share_found(peer()[1], search().indices) > 0.999, case)
        report(case, WHO + (", kept gallery" if count == 1 else ""), after_a_rest(search), vectors=vectors)
        report(case, "FAISS", after_a_rest(peer), blas=sorted(of_faiss))
        if top > 10:
            continue  # the product is the first case's
        blocks = (np.empty((count, rows), np.float32) for rows in (2**13, len(gallery)))
        seconds = min(after_a_rest(partial(bare_product, gallery, probes, scores)) for scores in blocks)
        report(case, "NumPy, the bare product", seconds, blas=sorted(of_numpy.values()))


if __name__ == "__main__":
    measure_each(__doc__, [gpu_embeddings, gpu_hard_data, gpu_shapes, gpu_labels, whole_runs, faiss_on_the_cpu])
