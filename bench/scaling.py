#!/usr/bin/env python3
"""Runs each job on more and more ranks, and prints what the busiest rank does, and a model of the efficiency.

The counts are exact and need no GPU: bench/scaling.py --backend cpu --size 0.003 --ranks 1 8 27 64
With --time it measures instead, with a rank for each GPU.
"""

import argparse
import json
import math
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import DEFAULT_PROGRAM, REPEATS, Workspace
from scaling_jobs import JOBS, Job, scanned, spatial_jobs

Summary = dict[str, Any]

# The model's machine: hosts of 8 GPUs on NVLink 4, and a 400 Gb/s port for each GPU. A wait is a barrier.
GPUS_PER_HOST, HOST_LINK, NETWORK_LINK, SECONDS_PER_HOP = 8, 450e9, 50e9, 5e-6
MODELLED_GPUS = [8, 64, 1024]


def make_inputs(space: Workspace, job: Job, size: float, ranks: int, growth: float) -> None:
    for seed, (name, (make, rows)) in enumerate(job.inputs.items()):
        grows = seed == 0 or name in job.growing
        factor = (math.sqrt(growth) if job.is_quadratic else growth) if grows else 1
        make(space, space.folder / f"{name}.npy", round(max(rows * size, 1) * factor), ranks, seed)


def run_on(space: Workspace, job: Job, ranks: int, options: argparse.Namespace) -> Summary:
    """The run with the median time."""
    launcher = shlex.split(options.launcher.format(ranks=ranks, program=shlex.quote(str(space.program))))
    line = [*launcher, *job.line.split(), "--backend", options.backend, "--json", "--quiet"]
    summaries = []
    for _ in range(REPEATS if options.time else 1):
        for output in space.folder.glob("out.*"):
            output.unlink()
        summaries.append(json.loads(subprocess.check_output(line, cwd=space.folder)))
    return sorted(summaries, key=working_seconds)[len(summaries) // 2]


def working_seconds(summary: Summary) -> float:
    return summary["seconds"]["total"] - summary["seconds"]["start"]


def times(runs: list[Summary], is_weak: bool) -> list[str]:
    """Each with its efficiency against the first."""
    costs = [working_seconds(run) * (1 if is_weak else run["ranks"]) for run in runs]
    return [f"{working_seconds(run):.3g} s, {costs[0] / cost:.0%}" for run, cost in zip(runs, costs, strict=True)]


def costs(runs: list[Summary]) -> list[str]:
    busiest = [run["busiest"] for run in runs]
    return [f"{one['received'] / 1e6:.3g} / {one['held'] / 1e6:.3g} / {one['waits']}" for one in busiest]


def work_shares(runs: list[Summary]) -> list[str]:
    work = [run["busiest"]["work"] * run["ranks"] for run in runs]
    return [f"{one / work[0]:.2f}" for one in work]


def modelled(job: Job, runs: list[Summary], size: float) -> list[str]:
    """From a fixed load, scaled to size 1. Each count goes on as from the last two runs, with the log of the ranks."""
    logarithms = [math.log2(run["ranks"]) for run in runs]

    def count(name: str, gpus: int) -> float:
        counts = [run["busiest"][name] for run in runs]
        slope = max(counts[-1] - counts[-2], 0) / (logarithms[-1] - logarithms[-2])
        return float(np.interp(math.log2(gpus), logarithms, counts)) + slope * max(math.log2(gpus) - logarithms[-1], 0)

    is_product = len({rows for _, rows in job.inputs.values()}) > 1 or job.is_quadratic
    seconds_per_unit = 1 / size ** (2 if is_product else 1) / job.rate
    cells = []
    for gpus in MODELLED_GPUS:
        alone = count("work", 1) * seconds_per_unit
        losses = {
            "work": max(count("work", gpus) * seconds_per_unit - alone, 0),
            "links": count("received", gpus) / size / (HOST_LINK if gpus <= GPUS_PER_HOST else NETWORK_LINK),
            "waits": count("waits", gpus) * SECONDS_PER_HOP * math.log2(gpus),
        }
        efficiency = alone / (alone + sum(losses.values()))
        cells.append(f"{efficiency:.0%}" + f", {max(losses, key=losses.__getitem__)}" * (efficiency < 0.9))
    return cells


def print_table(title: str, columns: list[str], rows: dict[str, list[str]]) -> None:
    lines = [[title, *columns], ["---"] * (1 + len(columns)), *([name, *cells] for name, cells in rows.items())]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines), flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 8, 27, 64], help="starting with 1")
    parser.add_argument("--size", type=float, default=1, help="of the inputs: at 1, up to 4 GB for a rank")
    parser.add_argument("--time", action="store_true", help="measure the times, and not the counts")
    parser.add_argument("--only", default="", help="run the jobs whose names hold this")
    parser.add_argument("--scan", type=Path, help="a .npy file of LiDAR points in metres, for further jobs")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--launcher", default="mpirun -n {ranks} {program}", help="such as 'srun -n {ranks} {program}'")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--folder", type=Path, help="for the files, while it runs; all hosts must see it")
    options = parser.parse_args()
    if options.ranks[0] != 1 or len(options.ranks) < 2:
        parser.error("--ranks needs 1, and then some more")
    return options


def main() -> None:
    options = parse_options()
    jobs = JOBS | (spatial_jobs("scan", scanned(np.load(options.scan)), 0.05) if options.scan else {})
    jobs = {name: job for name, job in jobs.items() if options.only in name}
    weak: dict[str, list[Summary]] = {name: [] for name in jobs}
    strong: dict[str, list[Summary]] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        space = Workspace(options.program.resolve(), Path(folder))
        most = options.ranks[-1]
        for name, job in jobs.items():
            for ranks in options.ranks:
                make_inputs(space, job, options.size, ranks, ranks)
                weak[name].append(run_on(space, job, ranks, options))
            # The largest of those problems is the fixed one.
            strong[name] = [run_on(space, job, ranks, options) for ranks in options.ranks if ranks < most]
            strong[name].append(weak[name][-1])

    columns = [f"{count} rank{'s' * (count > 1)}" for count in options.ranks]
    if options.time:
        print_table("fixed load", columns, {name: times(runs, True) for name, runs in weak.items()})
        print_table("fixed problem", columns, {name: times(runs, False) for name, runs in strong.items()})
        return
    print_table("MB received / MB held / waits", columns[1:], {name: costs(runs[1:]) for name, runs in weak.items()})
    print_table("work, in even shares", columns[1:], {name: work_shares(runs)[1:] for name, runs in strong.items()})
    model = {name: modelled(jobs[name], runs, options.size) for name, runs in weak.items()}
    print_table("modelled efficiency", [f"{gpus} GPUs" for gpus in MODELLED_GPUS], model)


if __name__ == "__main__":
    main()
