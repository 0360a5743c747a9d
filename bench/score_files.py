#!/usr/bin/env python3
"""Runs `rankfold score --top` from files, checks a sample of its answers against a serial reference, and prints times.

The full job needs 26 GB in --folder. The gallery was just written, so it is in the page cache if memory allows.
"""

import argparse
import json
import math
import subprocess
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np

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


def check(folder: Path) -> int:
    """Holds some lists to the reference, and returns the number of scores compared to the bit."""
    gallery, probes, scores, indices = (
        np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("gallery", "probes", "scores", "indices")
    )
    random = np.random.default_rng(0)
    compared = 0
    for probe in np.linspace(0, len(probes) - 1, CHECKED_PROBES, dtype=int):
        if scores[probe].tolist() != [serial_score(gallery[row], probes[probe]) for row in indices[probe]]:
            raise SystemExit(f"probe {probe}: a score differs from the serial reference")
        compared += scores.shape[1]
        for row in np.setdiff1d(random.integers(len(gallery), size=CHECKED_RIVALS), indices[probe]):
            if math.fsum(np.multiply(*factors(gallery[row], probes[probe]))) > scores[probe, -1] + 1e-9:
                raise SystemExit(f"probe {probe}: gallery row {row} is missing from its list")
    return compared


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "rankfold")
    parser.add_argument("--folder", type=Path, help="where the files go for the length of the run")
    parser.add_argument("--backend", default="cuda")
    for name, value in {"rows": 2**20, "probes": 8192, "members": 12, "dims": 2048, "top": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=value)
    parser.add_argument("--json", action="store_true", help="print one JSON object a run")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)

        def run(line: str) -> tuple[float, dict]:
            start = time.perf_counter()
            command = [options.program.resolve(), *line.split(), "--backend", options.backend, "--json", "--quiet"]
            summary = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
            return time.perf_counter() - start, json.loads(summary)

        for seed, (side, rows) in enumerate({"gallery": options.rows, "probes": options.probes}.items()):
            shape = f"{rows},{options.members},{options.dims}"
            run(f"generate uniform --dtype int8 --shape {shape} --seed {seed} -o {side}.npy")

        job = f"score gallery.npy probes.npy --top {options.top} -o scores.npy --indices indices.npy"
        outputs = set()
        for bound in ("off", "auto", "auto"):
            seconds, summary = run(f"{job} --bound {bound}")
            outputs.add((folder / "scores.npy").read_bytes() + (folder / "indices.npy").read_bytes())
            case = f"score {options.rows} x {options.probes} from files, --bound {bound}"
            record = {"case": case, "who": "rankfold", "seconds": seconds, "phases": summary["seconds"]}
            print(json.dumps(record) if options.json else f"{case}: {seconds:.2f} s, of which {summary['seconds']}")
        if len(outputs) != 1:
            raise SystemExit("the runs' outputs differ")
        compared = check(folder)
        if not options.json:
            print(f"all runs wrote the same bytes, and {compared} scores equal the serial reference")


if __name__ == "__main__":
    main()
