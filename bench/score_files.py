#!/usr/bin/env python3
"""Runs `rankfold score --top` from files, checks a sample of its answers against a serial reference, and prints times.

The full job needs 26 GB in --folder. The gallery was just written, so it is in the page cache if memory allows.
"""

import argparse
import math
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
from common import DEFAULT_PROGRAM, Workspace, report, verify

STEP = 16
CHECKED_PROBES = 4
CHECKED_RIVALS = 256


def segment_sums(products: np.ndarray) -> np.ndarray:
    """Each member's running sums at the segments' ends, members outermost."""
    dims = products.shape[-1]
    return np.cumsum(products, axis=-1)[:, [*range(STEP - 1, dims - 1, STEP), dims - 1]].ravel()


def factors(item: np.ndarray, probe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two factors of each term of a score."""
    g, p = item.astype(np.int64), probe.astype(np.int64)
    gallery_weights, probe_weights = (1 / np.sqrt(np.maximum(segment_sums(x * x), 1)) for x in (g, p))
    return segment_sums(g * p) * gallery_weights, probe_weights


def serial_score(item: np.ndarray, probe: np.ndarray) -> float:
    """The score to the bit: fractions stand in for the fused multiply-add."""
    total = 0.0
    for weighted, weight in zip(*factors(item, probe), strict=True):
        total = float(Fraction(weighted) * Fraction(weight) + Fraction(total))
    return total


def check(space: Workspace) -> None:
    """Holds some probes' lists to the reference: their scores to the bit, and a sample of other rows below them."""
    gallery, probes, scores, indices = (space.load(f"{name}.npy") for name in ("gallery", "probes", "out", "indices"))
    random = np.random.default_rng(0)
    for probe in np.linspace(0, len(probes) - 1, CHECKED_PROBES, dtype=int):
        serial = [serial_score(gallery[row], probes[probe]) for row in indices[probe]]
        verify(scores[probe].tolist() == serial, f"probe {probe} against the serial reference")
        for row in np.setdiff1d(random.integers(len(gallery), size=CHECKED_RIVALS), indices[probe]):
            rival = math.fsum(np.multiply(*factors(gallery[row], probes[probe])))
            verify(rival <= scores[probe, -1] + 1e-9, f"probe {probe}'s list against gallery row {row}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--folder", type=Path, help="where the files go for the length of the run")
    parser.add_argument("--backend", default="cuda")
    for name, value in {"rows": 2**20, "probes": 8192, "members": 12, "dims": 2048, "top": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=value)
    parser.add_argument("--json", action="store_true", help="print one JSON object a run")
    return parser.parse_args()


def measure(space: Workspace, options: argparse.Namespace) -> None:
    for seed, (side, rows) in enumerate({"gallery": options.rows, "probes": options.probes}.items()):
        shape = f"{rows},{options.members},{options.dims}"
        space.run(f"generate uniform --dtype int8 --shape {shape} --seed {seed} -o {side}.npy")

    job = (
        f"score gallery.npy probes.npy --top {options.top} -o out.npy --indices indices.npy --backend {options.backend}"
    )
    runs, outputs = {}, set()
    for bound, run in {"off": space.run, "auto": space.median_run}.items():
        runs[bound] = run(f"{job} --bound {bound}")
        outputs.add(space.load("out.npy").tobytes() + space.load("indices.npy").tobytes())
    verify(len(outputs) == 1, "score with and without the bound")
    check(space)

    for bound, summary in runs.items():
        case = f"score {options.rows} x {options.probes} from files, --bound {bound}"
        if options.json:
            report(case, "rankfold", summary["wall"], phases=summary["seconds"])
        else:
            print(f"{case}: {summary['wall']:.2f} s, of which {summary['seconds']}")


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        measure(Workspace(options.program.resolve(), Path(folder)), options)


if __name__ == "__main__":
    main()
