"""Times CPU runs of `rankfold denoise` beside PyWavelets, with the same threads, and checks that they agree.

Each side reads a .npy file and writes one, and is timed with and without that. PyWavelets takes blocks of rows that fit
in the cache, in a pool of threads.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pywt

WAVELET = "db3"
BLOCK_SAMPLES = 1 << 18
REPEATS = 3

Filter = Callable[[np.ndarray], np.ndarray]


def drop_bands(rows: np.ndarray) -> np.ndarray:
    _, *details, _ = pywt.wavedec(rows, WAVELET, "periodization", 4)
    return pywt.waverec([None, *details, None], WAVELET, "periodization")


def bayes_shrink(rows: np.ndarray) -> np.ndarray:
    levels = max(pywt.dwt_max_level(rows.shape[1], WAVELET) - 3, 1)
    bands = pywt.wavedec(rows, WAVELET, "symmetric", levels)
    variance = (np.median(np.abs(bands[-1]), axis=1, keepdims=True) / 0.6744897501960817) ** 2
    for band in bands[1:]:
        cutoff = variance / np.sqrt(np.maximum(np.mean(band * band, axis=1, keepdims=True) - variance, 1e-30))
        band -= np.clip(band, -cutoff, cutoff)
    return pywt.waverec(bands, WAVELET, "symmetric")


def run_pywavelets(folder: Path, threads: int, edit: Filter) -> float:
    signals = np.load(folder / "signals.npy")
    step = max(BLOCK_SAMPLES // signals.shape[1], 1)

    def edit_block(first: int) -> None:
        signals[first : first + step] = edit(signals[first : first + step])

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(edit_block, range(0, len(signals), step)))
    computing = time.perf_counter() - start
    np.save(folder / "peer.npy", signals)
    return computing


def run_rankfold(folder: Path, threads: int, program: Path, options: str) -> float:
    line = f"denoise signals.npy -o rankfold.npy --backend cpu --json --threads {threads} {options}".split()
    return float(json.loads(subprocess.check_output([program, *line], cwd=folder))["seconds"]["compute"])


def least_seconds(work: Callable[[], float], output: Path) -> np.ndarray:
    """For the computing, which `work` returns, and for the whole of it."""
    times = []
    for _ in range(REPEATS):
        output.unlink(missing_ok=True)
        start = time.perf_counter()
        times.append((work(), time.perf_counter() - start))
    return np.array(times).min(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "rankfold")
    parser.add_argument("--samples", type=int, default=20_480_000, help="in all, in each case")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    settings = parser.parse_args()
    cases: list[tuple[int, str, Filter]] = [(128, "--drop d1,a --levels 4 --boundary periodization", drop_bands)]
    cases += [(length, "--threshold bayes", bayes_shrink) for length in (128, 4096, 1_000_000)]
    values = np.random.default_rng(0).standard_normal(settings.samples, np.float32)
    values += 5 * np.sin(np.arange(settings.samples) / 20)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        results = folder / "rankfold.npy", folder / "peer.npy"
        for length, options, edit in cases:
            rows = settings.samples // length
            np.save(folder / "signals.npy", values[: rows * length].reshape(rows, length))
            run = partial(run_rankfold, folder, settings.threads, settings.program.resolve(), options)
            ours = least_seconds(run, results[0])
            theirs = least_seconds(partial(run_pywavelets, folder, settings.threads, edit), results[1])
            # On average, since rankfold alone leaves a detail that is zero to rounding out of its signal's median.
            error = np.abs(np.load(results[0]) - np.load(results[1])).mean()
            assert error < 1e-4, f"{options}: the results differ by {error}"
            for part, our, their in zip(("computing", "whole run"), ours, theirs, strict=True):
                print(
                    f"denoise {rows} x {length} float32 {options}, {settings.threads} threads, {part}: "
                    f"rankfold {our:.3f} s, PyWavelets {their:.3f} s, {their / our:.1f} times as fast",
                    flush=True,
                )


if __name__ == "__main__":
    main()
