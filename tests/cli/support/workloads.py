"""A job of each shape, for tests that hold for every command. With `--memory 64K` each takes many tiles."""

import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Workload:
    line: str
    inputs: dict

    @property
    def arguments(self):
        return self.line.split()

    @property
    def outputs(self):
        return [word for word in self.arguments if word.startswith("out")]

    def save_inputs(self, rankfold):
        generator = np.random.default_rng(0)
        for name, (shape, dtype) in self.inputs.items():
            rankfold.save(name, (generator.normal(size=shape) * 30).astype(dtype))


VECTORS = {"a.npy": (300_001, "float32"), "b.npy": (300_001, "float32")}
GALLERY = {"gallery.npy": ((3001, 2, 40), "int8"), "probes.npy": ((20, 2, 40), "int8")}
EMBEDDINGS = {"gallery.npy": ((3001, 12), "float32"), "probes.npy": ((20, 12), "float16")}
CLOUDS = {"a.npy": ((20_001, 3), "float32"), "b.npy": ((1501, 3), "float32")}

WORKLOADS = {
    "generate": Workload("generate normal --shape 300001 -o out.npy", {}),
    "histogram": Workload("histogram a.npy -o out.npy --edges out-edges.txt", VECTORS),
    "histogram weights": Workload("histogram a.npy --weights b.npy --log -o out.npy", VECTORS),
    "stats": Workload("stats a.npy", VECTORS),
    "stats cells": Workload("stats a.npy --axis 0 -o out.npy", {"a.npy": ((40, 3001), "float32")}),
    "stats stretches": Workload("stats a.npy --axis 0 -o out.npy", {"a.npy": ((20_001, 2), "int16")}),
    "histogram joint": Workload("histogram a.npy b.npy --bins 9 -o out.npy", VECTORS),
    "dot": Workload("dot a.npy b.npy", VECTORS),
    "add": Workload("add a.npy b.npy -o out.npy", VECTORS),
    "recur chains": Workload("recur --chains 3001 --steps 50 -o out.npy", {}),
    "recur history": Workload("recur --steps 20001 -o out.npy --history out-history.npy --every 3", {}),
    "search": Workload("search gallery.npy probes.npy --top 7 -o out.npy --indices out-indices.npy", EMBEDDINGS),
    "search pairs": Workload(
        "search gallery.npy --threshold 0.85 -o out.npy --pairs out-pairs.npy --groups out-groups.npy", EMBEDDINGS
    ),
    "search duplicates": Workload("search gallery.npy --threshold 0.85 --duplicates out.npy", EMBEDDINGS),
    "kmeans": Workload("kmeans gallery.npy --clusters 5 --iterations 4 -o out.npy --assignments out-a.npy", EMBEDDINGS),
    "score": Workload("score gallery.npy probes.npy -o out.npy", GALLERY),
    "score top": Workload("score gallery.npy probes.npy --top 70 -o out.npy --indices out-indices.npy", GALLERY),
    "nearest": Workload("nearest a.npy b.npy --split queries -o out.npy --indices out-indices.npy", CLOUDS),
    "nearest split": Workload("nearest b.npy a.npy --split reference -o out.npy --offsets out-offsets.npy", CLOUDS),
    "nearest space": Workload("nearest a.npy b.npy --split space --top 2 -o out.npy --quantiles 0.5", CLOUDS),
    "nearest groups": Workload("nearest b.npy --max-distance 9 --groups out.npy --pair-counts out-bins.npy", CLOUDS),
    "nearest batch": Workload(
        "nearest a.npy --batch --symmetric -o out.npy --each out-each.npy", {"a.npy": ((401, 50, 3), "float32")}
    ),
    "change": Workload("change a.npy b.npy --normal-radius 9 --radius 3 --depth 4 --towards 0 0 0 -o out.npy", CLOUDS),
    "change cells": Workload("change a.npy b.npy --spacing 5 -o out.npy", CLOUDS),
    "align": Workload(
        "align a.npy b.npy --max-distance 9 --iterations 1 -o out.npy", CLOUDS | {"a.npy": ((4001, 3), "float32")}
    ),
    "denoise": Workload("denoise a.npy -o out.npy", {"a.npy": ((2001, 128), "float32")}),
    "denoise long": Workload(
        "denoise a.npy --gaps bridge -o out.npy --sigmas out-sigmas.npy", {"a.npy": (40_001, "float32")}
    ),
    "denoise strides": Workload("denoise a.npy --rate 9999 --highpass 1 -o out.npy", {"a.npy": (20_001, "float32")}),
    "denoise columns": Workload("denoise a.npy --columns -o out.npy", {"a.npy": ((200, 901), "int16")}),
}


def rows_saved_in(checkpoint):
    """Those of finished passes, and those within unfinished ones, read as docs/checkpoints.md describes the records."""

    def finished_rows(path):
        words = np.frombuffer(path.read_bytes(), "<i8", count=path.stat().st_size // 8)[3:-1]
        ranges = words[2 : 2 + 2 * words[1]] if len(words) > 1 else words[:0]
        return int((ranges[1::2] - ranges[::2]).sum())

    whole = sum(map(finished_rows, checkpoint.glob("rankfold-step*-done")))
    runs = {}
    for path in checkpoint.iterdir():
        match = re.fullmatch(r"(rankfold-step\d+)-run(\d+)-rank\d+", path.name)
        if match and not (checkpoint / f"{match[1]}-done").exists():
            runs.setdefault(match[1], {}).setdefault(int(match[2]), []).append(finished_rows(path))
    return whole, sum(sum(by_run[max(by_run)]) for by_run in runs.values())


def wait_until(condition, process):
    """Returns False if the process ends first."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        if process.poll() is not None:
            return False
        time.sleep(0.001)
    return True


def ranks_of(process):
    """The process ids of a launch's ranks, in the order in which they were started."""
    if process.args[0] != "mpirun":
        return [process.pid]
    pids = []
    for children in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
            pids += map(int, children.read_text().split())
    return sorted(pids)


def send(pids, number=signal.SIGKILL):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
