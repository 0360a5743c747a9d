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


def pwrite_seconds(space: Workspace, size: int) -> float:
    piece = np.random.default_rng(0).bytes(4 * 2**20)
    with open(space.folder / "plain.bin", "wb") as plain:
        seconds = median_seconds(lambda: [os.pwrite(plain.fileno(), piece, at) for at in range(0, size, len(piece))], 1)
    (space.folder / "plain.bin").unlink()
    return seconds


def writing(space: Workspace) -> None:
    size = 2 * GIB  # all the files together stay under the amount at which Linux slows writers to the disk's pace
    report("whole run: writing 2 GiB", "pwrite", pwrite_seconds(space, size), size)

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


def ply_output(space: Workspace) -> None:
    points = 10**8
    case, size = "whole run: nearest, writing 10^8 points as PLY", 32 * points
    space.run(f"generate uniform --shape {points},3 -o a.npy")
    space.run("generate uniform --shape 1000000,3 --seed 1 -o b.npy")
    report(case, "pwrite", pwrite_seconds(space, size), size)
    summary = space.median_run("nearest a.npy b.npy -o out.ply --backend cuda")
    written = space.folder / "out.ply"
    vertices = np.memmap(written, np.float32, "r", written.stat().st_size - size).reshape(points, 8)[::1009]
    np.save(space.folder / "sample.npy", space.load("a.npy")[::1009])
    space.run("nearest sample.npy b.npy -o expected.npy --backend cpu")
    verify(np.array_equal(vertices[:, :4], np.c_[space.load("sample.npy"), space.load("expected.npy")]), case)
    report_run(case, summary, size)


def axes(space: Workspace) -> None:
    for rows, samples in (16, 2**24), (4096, 2**16):
        case = f"whole run: denoise, {rows} x {samples}"
        space.run(f"generate signals --shape {rows},{samples} -o rows.npy")
        report_run(f"{case}, by rows", space.median_run("denoise rows.npy -o out.npy --backend cuda"), GIB)
        expected = np.array(space.load("out.npy")[-1])
        np.save(space.folder / "columns.npy", np.ascontiguousarray(space.load("rows.npy").T))
        for options in "--axis 0", "--axis 0 --memory 1G":
            report_run(
                f"{case}, {options}", space.median_run(f"denoise columns.npy {options} -o out.npy --backend cuda"), GIB
            )
            verify(np.array_equal(space.load("out.npy")[:, -1], expected), case)


def many_files(space: Workspace) -> None:
    files, size = 2000, 2**20
    space.run(f"generate uniform --dtype uint8 --shape {files},{size} -o one.npy")
    (space.folder / "set").mkdir()
    for number, row in enumerate(space.load("one.npy")):
        np.save(space.folder / "set" / f"{number}.npy", row)
    case = "whole run: histogram of 2000 MiB"
    report_run(f"{case} in one file", space.median_run("histogram one.npy -o out.npy --backend cuda"), files * size)
    expected = np.array(space.load("out.npy"))
    report_run(f"{case} in 2000 files", space.median_run("histogram set -o out.npy --backend cuda"), files * size)
    verify(np.array_equal(space.load("out.npy"), expected), case)


def nearest_beyond_memory(space: Workspace) -> None:
    """Ten times the points in the same memory, in random order and as cubic tiles of about 10^5."""
    for tiled in (False, True):
        for count in (10**7, 10**8):
            for seed, name in enumerate(["a.npy", "b.npy"]):
                (space.folder / name).unlink(missing_ok=True)
                space.run(f"generate uniform --shape {count},3 --seed {seed} -o {name} --backend cpu")
                if tiled:
                    side = round((count / 10**5) ** (1 / 3))
                    points = np.load(space.folder / name, mmap_mode="r+")
                    for corner, tile in zip(np.ndindex(side, side, side), np.array_split(points, side**3), strict=True):
                        tile += np.array(corner, np.float32)
            case = f"whole run: nearest in 256M, {count} x {count}, {'in tiles' if tiled else 'shuffled'}"
            space.run("nearest a.npy b.npy -o expected.npy --split queries --backend cuda")
            summary = space.median_run("nearest a.npy b.npy -o out.npy --memory 256M --backend cuda")
            verify(np.array_equal(space.load("out.npy"), space.load("expected.npy")), case)
            (space.folder / "expected.npy").unlink()
            report_run(case, summary, 0)


if __name__ == "__main__":
    measure_each(__doc__, [histogram, writing, axes, ply_output, many_files, nearest_beyond_memory])
