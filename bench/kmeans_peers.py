#!/usr/bin/env python3
"""Times an iteration of `kmeans` from Python: beside FlashLib on the GPU, and FAISS and scikit-learn on the CPU.

It is the difference between a run of seven iterations and one of two, from the same first centroids, over five. Seeding
is what choosing those adds to a run of none.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from common import Workspace, measure_each, report
from library import WHO, module_of, seconds_of
from search_peers import embeddings, sound_faiss


def an_iteration(run: Callable[[int], object]) -> float:
    return (seconds_of(partial(run, 7), 5) - seconds_of(partial(run, 2), 5)) / 5


def ours(rf: Any, data: Any, clusters: int, backend: str, case: str) -> None:
    def run(iterations: int) -> None:
        rf.kmeans(data, init=data[:clusters], iterations=iterations, backend=backend)

    report(case, WHO, an_iteration(run))
    seeded = seconds_of(partial(rf.kmeans, data, clusters, iterations=0, backend=backend), 3)
    report(case, WHO + ", seeding", seeded - seconds_of(partial(run, 0), 3))


def on_the_gpu(space: Workspace) -> None:
    import torch
    from flashlib import flash_kmeans

    def flash(data: Any, clusters: int, iterations: int) -> None:
        flash_kmeans(data[None], clusters, max_iters=iterations, init_centroids=data[None, :clusters].clone())
        torch.cuda.synchronize()

    for rows, dims, clusters in (2**20, 128, 1024), (2**20, 768, 4096), (2**22, 768, 16384):
        data, case = embeddings(rows, dims, 1), f"Python: kmeans {rows} x {dims}, {clusters} clusters"
        ours(module_of(space), data, clusters, "cuda", case)
        report(case, "FlashLib, float16", an_iteration(partial(flash, data.half(), clusters)))


def on_the_cpu(space: Workspace) -> None:
    import numpy as np
    from sklearn.cluster import KMeans

    faiss, _ = sound_faiss()

    def of_faiss(data: np.ndarray, clusters: int, iterations: int) -> None:
        peer = faiss.Kmeans(data.shape[1], clusters, niter=iterations, max_points_per_centroid=len(data))
        peer.train(data, init_centroids=data[:clusters])

    def of_scikit_learn(data: np.ndarray, clusters: int, iterations: int) -> None:
        KMeans(clusters, init=data[:clusters], n_init=1, max_iter=iterations, tol=0).fit(data)

    warnings.simplefilter("ignore")
    for rows, dims, clusters in (2**16, 128, 1024), (2**15, 768, 512), (2**18, 32, 64), (2**19, 8, 256):
        data = np.random.default_rng(0).standard_normal((rows, dims), np.float32)
        case = f"CPU, {len(os.sched_getaffinity(0))} threads: kmeans {rows} x {dims}, {clusters} clusters"
        ours(module_of(space), data, clusters, "cpu", case)
        for name, peer in ("FAISS", of_faiss), ("scikit-learn", of_scikit_learn):
            report(case, name, an_iteration(partial(peer, data, clusters)))


if __name__ == "__main__":
    measure_each(__doc__, [on_the_gpu, on_the_cpu])
