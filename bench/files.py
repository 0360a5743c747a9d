#!/usr/bin/env python3
"""Times reading each format at two sizes, ten times apart, with the peak memory, beside numpy.loadtxt for text.

Each file holds the same points, and is read by `rankfold histogram`, whose counts are checked first.
Then comes a set of many small files, as an input and as outputs.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SCALE = 1 / 64  # exact in float32, in LAS and with six decimals
LIMIT = 1024

# A child starts with its parent's peak memory, so a small process must stand between this one and the program.
MEASURE = (
    "import resource, subprocess, sys; status = subprocess.run(sys.argv[1:]).returncode;"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


def text_of(points: np.ndarray, separator: str) -> bytes:
    return ((separator.join(["%.6f"] * 3) + "\n") * len(points) % tuple(points.ravel().tolist())).encode()


def ply_header(form: str, count: int) -> bytes:
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat {form} 1.0\nelement vertex {count}\n{properties}end_header\n".encode()


def write_las(path: Path, points: np.ndarray) -> None:
    import laspy

    survey = laspy.create(point_format=6, file_version="1.4")
    survey.header.scales = [SCALE] * 3
    survey.x, survey.y, survey.z = points.T
    survey.write(path)


def write_hdf5(path: Path, points: np.ndarray) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset("points", data=points, compression="gzip", compression_opts=1)


def write_fvecs(path: Path, points: np.ndarray) -> None:
    np.insert(points.view(np.int32), 0, 3, axis=1).tofile(path)


# The file's name, the modules that writing it needs, and how.
WRITERS: list[tuple[str, list[str], Callable[[Path, np.ndarray], object]]] = [
    ("plain.npy", [], np.save),
    ("table.csv", [], lambda path, points: path.write_bytes(text_of(points, ","))),
    ("text.ply", [], lambda path, points: path.write_bytes(ply_header("ascii", len(points)) + text_of(points, " "))),
    (
        "binary.ply",
        [],
        lambda path, points: path.write_bytes(ply_header("binary_little_endian", len(points)) + points.tobytes()),
    ),
    ("vectors.fvecs", [], write_fvecs),
    ("gzip.h5", ["h5py"], write_hdf5),
    ("survey.las", ["laspy"], write_las),
    ("survey.laz", ["laspy", "lazrs"], write_las),
]


def measure(program: Path, path: Path, points: np.ndarray, threads: int) -> str:
    counts = path.with_name("counts.npy")
    command = [program, "histogram", path, "-o", counts, "--range", 0, LIMIT, "--json"]
    command += ["--backend", "cpu", "--memory", "16M", "--threads", threads]
    line = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if "this build lacks" in result.stderr:
        return "not in this build"
    if result.returncode or not np.array_equal(np.load(counts), np.histogram(points, 256, (0, LIMIT))[0]):
        sys.exit(f"{path.name} was not read correctly\n{result.stderr}")
    summary, peak = result.stdout.splitlines()
    seconds = json.loads(summary)["seconds"]["total"]
    megabytes = path.stat().st_size / 1e6
    return f"{megabytes:8.1f} MB {seconds:7.3f} s {megabytes / seconds:7.0f} MB/s {int(peak) / 1024:6.1f} MiB at peak"


def measure_many(program: Path, files: int, threads: int) -> None:
    """What small files cost beyond one that holds the same rows, with only 256 descriptors."""
    rows = np.arange(files * 4.0).reshape(files, 1, 4)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "one.npy"), rows[:, 0])
        Path(folder, "set").mkdir()
        for number, row in enumerate(rows):
            np.save(Path(folder, "set", f"{number}.npy"), row)
        for operand, output in ("one.npy", "expected.npy"), ("set", "out.npy"), ("set", "out/{stem}.npy"):
            command = ["prlimit", "--nofile=256", program, "add", operand, "one.npy", "-o", output, "--json"]
            command += ["--backend", "cpu", "--memory", "16M", "--threads", threads]
            line = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
            summary, peak = subprocess.check_output(line, cwd=folder, text=True).splitlines()
            written = np.load(Path(folder, output.format(stem=files - 1)))
            if not np.array_equal(written, 2 * rows[-len(written) :, 0]):
                sys.exit(f"{output} is wrong")
            seconds = json.loads(summary)["seconds"]["total"]
            print(f"{operand} to {output}, {files} rows: {seconds:.2f} s, {int(peak) / 1024:.1f} MiB at peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "rankfold")
    parser.add_argument("--points", type=int, default=300_000, help="in the smaller files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--files", type=int, default=100_000, help="in the set of small files")
    arguments = parser.parse_args()

    larger = (
        np.random.default_rng(0).integers(0, int(LIMIT / SCALE), (10 * arguments.points, 3)).astype(np.float32) * SCALE
    )
    for name, modules, write in WRITERS:
        if not all(map(importlib.util.find_spec, modules)):
            print(f"{name:14} needs {' and '.join(modules)} to be written")
            continue
        for points in (larger[: arguments.points], larger):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                write(path, points)
                print(f"{name:14}{len(points):10} points {measure(arguments.program, path, points, arguments.threads)}")
                if path.suffix == ".csv":
                    start = time.perf_counter()
                    np.loadtxt(path, delimiter=",")
                    print(f"{'numpy.loadtxt':14}{len(points):10} points {time.perf_counter() - start:19.3f} s")
    measure_many(arguments.program.resolve(), arguments.files, arguments.threads)


if __name__ == "__main__":
    main()
