#!/usr/bin/env python3
"""Times whole runs on a GPU, from start to exit, with the files in the page cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from common import Workspace, measure_each, median_seconds, report, verify

GIB = 2**30
READERS = 14

TORCH_HISTOGRAM = """
import numpy, torch
values = torch.from_numpy(numpy.load("data.npy")).cuda()
numpy.save("peer.npy", sum(torch.bincount(part, minlength=256) for part in values.split(2**30)).cpu().numpy())
"""


def report_run(case: str, summary: dict[str, Any], moved_bytes: int) -> None:
    """The whole run, and the part after CUDA has started, whose rate a longer run would keep."""
    report(case, "rankfold", summary["wall"], moved_bytes, phases=summary["seconds"])
    report(case, "rankfold, once started", summary["seconds"]["total"] - summary["seconds"]["start"], moved_bytes)


def read_and_drop(path: Path) -> None:
    """Only the copy out of the page cache, which differs widely from host to host."""
    size = path.stat().st_size

    def read_share(reader: int) -> None:
        slots = [bytearray(2**20), bytearray(2**20)]
        with open(path, "rb") as file:
            for at in range(reader * 2**22, size, READERS * 2**22):
                os.preadv(file.fileno(), slots * 2, at)

    with ThreadPoolExecutor(READERS) as pool:
        list(pool.map(read_share, range(READERS)))


def histogram(space: Workspace) -> None:
    for size in (12, 4):
        case = f"whole run: histogram of {size} GiB of bytes"
        (space.folder / "data.npy").unlink(missing_ok=True)
        space.run(f"generate uniform --dtype uint8 --shape {size * GIB} -o data.npy")
        space.run("histogram data.npy -o expected.npy --backend cpu")
        summary = space.median_run("histogram data.npy -o out.npy --backend cuda")
        verify(np.array_equal(space.load("out.npy"), space.load("expected.npy")), case)
        report_run(case, summary, size * GIB)
        report(case, "pread alone", median_seconds(lambda: read_and_drop(space.folder / "data.npy")), size * GIB)

    __import__("torch")
    seconds = median_seconds(lambda: subprocess.run([sys.executable, "-c", TORCH_HISTOGRAM], cwd=space.folder), 1)
    verify(np.array_equal(space.load("out.npy"), space.load("peer.npy")), case)
    report(case, "PyTorch", seconds, size * GIB)


def writing(space: Workspace) -> None:
    size = 2 * GIB  # all the files together stay under the amount at which Linux slows writers to the disk's pace
    piece = np.random.default_rng(0).bytes(4 * 2**20)
    with open(space.folder / "plain.bin", "wb") as plain:
        seconds = median_seconds(lambda: [os.pwrite(plain.fileno(), piece, at) for at in range(0, size, len(piece))], 1)
    (space.folder / "plain.bin").unlink()
    report("whole run: writing 2 GiB", "pwrite", seconds, size)

    for seed, name in enumerate("ab"):
        space.run(f"generate normal --shape {size // 512},128 --seed {seed} -o {name}.npy")
    sample = slice(None, None, 1009)
    case = "whole run: add, writing 2 GiB"
    summary = space.median_run("add a.npy b.npy -o out.npy --backend cuda")
    verify(
        np.array_equal(space.load("out.npy")[sample], space.load("a.npy")[sample] + space.load("b.npy")[sample]), case
    )
    report_run(case, summary, size)

    case = "whole run: denoise --drop d1,a, writing 2 GiB"
    np.save(space.folder / "sample.npy", space.load("a.npy")[sample])
    space.run("denoise sample.npy --drop d1,a -o expected.npy --backend cpu")
    summary = space.median_run("denoise a.npy --drop d1,a -o out.npy --backend cuda")
    verify(np.array_equal(space.load("out.npy")[sample], space.load("expected.npy")), case)
    report_run(case, summary, size)


if __name__ == "__main__":
    measure_each(__doc__, [histogram, writing])
