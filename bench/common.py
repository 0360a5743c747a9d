"""What the benchmark scripts share. Each prints one JSON object for each measurement."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_PROGRAM = Path(__file__).resolve().parents[1] / "build" / "rankfold"
REPEATS = 3


class Workspace:
    """The program, and a folder for its files, which stay in the page cache."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def run(self, line: str, summarise: bool = True) -> dict[str, Any]:
        """Runs a command, and returns its summary with `wall`: the seconds from start to exit."""
        command = [str(self.program), *line.split(), "--quiet", *["--json"] * summarise]
        start = time.perf_counter()
        summary = subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE).stdout
        return {"wall": time.perf_counter() - start, **(json.loads(summary) if summarise else {})}

    def median_run(self, line: str) -> dict[str, Any]:
        """The run with the median time. Each writes a new out.*, since replacing a file makes ext4 flush it."""
        runs = []
        for _ in range(REPEATS):
            for output in self.folder.glob("out.*"):
                output.unlink()
            runs.append(self.run(line))
        return sorted(runs, key=lambda run: run["wall"])[REPEATS // 2]

    def load(self, name: str) -> np.ndarray:
        return np.load(self.folder / name, mmap_mode="r")


def median_seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(case: str, who: str, seconds: float, moved_bytes: int = 0, **more: object) -> None:
    rate = f"{moved_bytes / seconds / 1e9:.1f} GB/s" if moved_bytes else ""
    print(json.dumps({"case": case, "who": who, "seconds": seconds, "rate": rate, **more}), flush=True)


def verify(right: object, case: str) -> None:
    if not right:
        raise SystemExit(f"{case}: the results differ")


def measure_each(description: str | None, benchmarks: Sequence[Callable[[Workspace], None]]) -> None:
    """Runs each benchmark in a folder of its own. One whose peer is not installed ends there."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--folder", type=Path, help="where the files go for the length of the run")
    parser.add_argument("--only", default="", help="run the benchmarks whose names hold this")
    options = parser.parse_args()
    for benchmark in benchmarks:
        if options.only not in benchmark.__name__:
            continue
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            try:
                benchmark(Workspace(options.program.resolve(), Path(folder)))
            except ModuleNotFoundError as error:
                print(json.dumps({"case": benchmark.__name__, "skipped": str(error)}), flush=True)
