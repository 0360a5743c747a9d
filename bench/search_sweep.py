#!/usr/bin/env python3
"""Times `search` on seeded cases of every shape and kind of data, and gives its worst and median ratio to a peer.

On the GPU that is PyTorch in float32, and on the CPU FAISS. RANKFOLD_CASES sets their number.
"""

import math
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from common import Workspace, measure_each, report
from library import module_of, seconds_of
from numpy.random import Generator
from search_peers import after_a_rest, sound_faiss

# Where most rows tie, a threshold can give more than fit in memory.
MOST_PAIRS = 2**28
REPEATS = 3
TURNS = 3
BRIEF_SECONDS = 0.01


class Source:
    """Seeded float32 values, from NumPy or, for the GPU, from CuPy."""

    def __init__(self, library: Any, seed: int) -> None:
        self.library, self.random = library, library.random.default_rng(seed)

    def normal(self, rows: int, dims: int) -> Any:
        return self.random.standard_normal((rows, dims), "float32")

    def falling(self, rows: int, dims: int) -> Any:
        return self.normal(rows, dims) * self.library.arange(1, dims + 1, dtype="float32") ** -0.5 + 0.05

    def with_large_dims(self, rows: int, dims: int) -> Any:
        values = self.normal(rows, dims)
        values[:, :3] *= 100
        return values

    def clustered(self, rows: int, dims: int, centres: int, noise: float) -> Any:
        return self.normal(centres, dims)[self.random.integers(0, centres, rows)] + noise * self.normal(rows, dims)

    def sparse(self, rows: int, dims: int) -> Any:
        return self.random.random((rows, dims), "float32") * (self.random.random((rows, dims), "float32") < 0.05)


KINDS: dict[str, Callable[[Source, int, int], Any]] = {
    "normal": Source.normal,
    "falling spectrum": Source.falling,
    "3 large dimensions": Source.with_large_dims,
    "64 centres": partial(Source.clustered, centres=64, noise=0.1),
    "near duplicates": partial(Source.clustered, centres=1000, noise=0.003),
    "sparse": Source.sparse,
    "heavy tails": lambda source, rows, dims: source.library.exp(2 * source.normal(rows, dims).clip(max=5.5)),
}


@dataclass(frozen=True)
class Case:
    rows: int
    probes: int
    dims: int
    # With none, a threshold that a probe's tenth best just reaches.
    top: int | None
    metric: str
    dtype: str
    kind: str

    def __str__(self) -> str:
        wanted = f"top {self.top}" if self.top else "threshold"
        return f"{self.rows} x {self.probes} x {self.dims}, {wanted}, {self.metric}, {self.dtype}, {self.kind}"

    def vectors(self, source: Source) -> list[Any]:
        values = KINDS[self.kind](source, self.rows + self.probes, self.dims)
        if "int" in self.dtype:
            values = (values - values.min()) * (127 / (values.max() - values.min()))
        return [part.astype(self.dtype) for part in (values[: self.rows], values[self.rows :])]


def draw_case(random: Generator, most_values: float, products: tuple[float, float]) -> Case:
    def between(least: float, most: float) -> int:
        return round(math.exp(random.uniform(math.log(least), math.log(most))))

    while True:
        rows, probes, dims, top = between(1e2, 1e7), between(1, 1e7), between(2, 4096), between(0.5, 1000)
        fits = (rows + probes) * dims <= most_values and probes * top <= most_values / 8 and 0 < top <= rows
        if fits and products[0] <= rows * (probes + 30) * (dims + 16) <= products[1]:
            metric = random.choice(["cosine", "ip", "l2", "l2sq"])
            dtype = random.choice(["float32"] * 4 + ["float16", "float64", "int8", "uint8"])
            return Case(
                rows, probes, dims, top if random.random() < 0.85 else None, metric, dtype, random.choice([*KINDS])
            )


def sweep(rf: Any, name: str, cases: list[Case], make: Callable[[Case, int], Any], peer: Callable[..., object]) -> None:
    def in_turn(*calls: Callable[[], object]) -> list[float]:
        timed = after_a_rest if name == "FAISS" else seconds_of
        turns = [[timed(call, REPEATS) for call in calls]]
        # Whatever else a shared core runs only adds time, and comes and goes. A long call on a GPU hardly feels it.
        while len(turns) < TURNS and (name == "FAISS" or max(turns[0]) < BRIEF_SECONDS):
            turns.append([timed(call, REPEATS) for call in calls])
        return [min(times) for times in zip(*turns, strict=True)]

    ratios = []
    for seed, case in enumerate(cases):
        gallery, probes = make(case, seed)
        search = partial(rf.search, gallery, metric=case.metric, backend="cpu" if name == "FAISS" else "cuda")
        threshold = None
        if not case.top:
            tenths = sorted(
                search(probes[:64], top=10).scores[:, -1].tolist(), reverse=not case.metric.startswith("l2")
            )
            threshold = tenths[0]
            if search(probes[:64], threshold=threshold).pairs.shape[0] * max(case.probes / 64, 1) > MOST_PAIRS:
                continue
        ours, theirs = in_turn(
            partial(search, probes, top=case.top, threshold=threshold), partial(peer, gallery, probes, case, threshold)
        )
        report(f"search {case}", "rankfold", ours, peer=theirs)
        if theirs > 1e-3:
            ratios.append((ours / theirs, str(case), ours))
    ratio, worst, seconds = max(ratios)
    middle = statistics.median(ratio for ratio, _, _ in ratios)
    report(
        f"search, the worst of {len(ratios)} cases: {worst}", f"{ratio:.2g} times {name}; median {middle:.2g}", seconds
    )


def cases_within(most_values: float, products: tuple[float, float]) -> list[Case]:
    random = np.random.default_rng(0)
    return [draw_case(random, most_values, products) for _ in range(int(os.environ.get("RANKFOLD_CASES", 210)))]


def on_the_gpu(space: Workspace) -> None:
    import cupy
    import torch

    def make(case: Case, seed: int) -> Any:
        cupy.get_default_memory_pool().free_all_blocks()
        return map(torch.from_dlpack, case.vectors(Source(cupy, seed)))

    def peer(gallery: Any, probes: Any, case: Case, threshold: float | None) -> None:
        gallery, probes = gallery.float(), probes.float()
        if case.metric == "cosine":
            gallery, probes = map(torch.nn.functional.normalize, (gallery, probes))
        is_distance = case.metric.startswith("l2")
        offsets = (gallery * gallery).sum(1) if is_distance else None
        found = []
        for part in probes.split(max(2**30 // case.rows, 1)):
            scores = torch.addmm(offsets, part, gallery.T, alpha=-2) if is_distance else part @ gallery.T
            if threshold is None:
                found.append(scores.topk(case.top, largest=not is_distance))
                continue
            limit = threshold ** (1 + (case.metric == "l2")) - (part * part).sum(1, True) if is_distance else threshold
            pairs = (scores <= limit if is_distance else scores >= limit).nonzero()
            found.append((scores[pairs[:, 0], pairs[:, 1]], pairs))
        torch.cuda.synchronize()

    sweep(module_of(space), "PyTorch", cases_within(2**28, (1e9, 2e12)), make, peer)


def on_the_cpu(space: Workspace) -> None:
    faiss, _ = sound_faiss()

    def peer(gallery: np.ndarray, probes: np.ndarray, case: Case, threshold: float | None) -> None:
        gallery, probes = (side.astype(np.float32, copy=case.metric == "cosine") for side in (gallery, probes))
        for side in (gallery, probes) if case.metric == "cosine" else ():
            faiss.normalize_L2(side)
        metric = faiss.METRIC_L2 if case.metric.startswith("l2") else faiss.METRIC_INNER_PRODUCT
        if threshold is None:
            faiss.knn(probes, gallery, case.top, metric)
        else:
            index = faiss.IndexFlat(case.dims, metric)
            index.add(gallery)
            index.range_search(probes, threshold ** (1 + (case.metric == "l2")))

    sweep(
        module_of(space),
        "FAISS",
        cases_within(2**25, (3e8, 6e9)),
        lambda case, seed: case.vectors(Source(np, seed)),
        peer,
    )


if __name__ == "__main__":
    measure_each(__doc__, [on_the_gpu, on_the_cpu])
