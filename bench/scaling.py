#!/usr/bin/env python3
"""Runs each job on more and more ranks, and prints its strong and weak scaling, and the bytes that it moves.

By default a rank takes a GPU, up to all on this machine. Strong scaling keeps the work; weak scaling grows it with the
ranks. The bytes need no GPU: bench/scaling.py --bytes --ranks 1 2 4 8 16 --size 0.01 --backend cpu
"""

import argparse
import json
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import DEFAULT_PROGRAM, REPEATS, Workspace


@dataclass(frozen=True)
class Job:
    line: str
    # What `generate` makes each input of, and its rows at size 1. Weak scaling multiplies those of the first.
    inputs: dict[str, tuple[str, int]]
    # Whether it multiplies the others' too.
    grow_together: bool = False


VALUES = ("normal --shape {}", 2**29)
SURVEY = ("sheet --noise 0.0001 --shape {},3", 10**8)
JOBS = {
    "search --top 10": Job(
        "search a.npy b.npy --top 10 -o out.npy --indices out.ibin",
        {"a": ("clusters --shape {},768", 2**21), "b": ("clusters --shape {},768", 30_000)},
    ),
    "search --pairs": Job("search a.npy --threshold 0.5 --pairs out.npy", {"a": ("normal --shape {},768", 2**19)}),
    "score --top 10": Job(
        "score a.npy b.npy --top 10 -o out.npy --indices out.ibin",
        {
            "a": ("clusters --dtype int8 --shape {},4,1024", 2**20),
            "b": ("clusters --dtype int8 --shape {},4,1024", 8192),
        },
    ),
    "nearest --split queries": Job(
        "nearest a.npy b.npy --split queries -o out.npy", {"a": SURVEY, "b": (SURVEY[0], 10**7)}
    ),
    "nearest --split space": Job("nearest a.npy b.npy --split space -o out.npy", {"a": SURVEY, "b": SURVEY}, True),
    "change": Job(
        "change a.npy b.npy --normal-radius 0.002 --radius 0.001 --depth 0.01 -o out.npy",
        dict.fromkeys("ab", (SURVEY[0], 10**7)),
    ),
    "denoise": Job("denoise a.npy -o out.npy", {"a": ("signals --shape {},4096", 2**17)}),
    "histogram": Job("histogram a.npy -o out.npy", {"a": VALUES}),
    "stats": Job("stats a.npy", {"a": VALUES}),
    "dot": Job("dot a.npy b.npy", {"a": VALUES, "b": VALUES}, True),
    "add": Job("add a.npy b.npy -o out.npy", {"a": VALUES, "b": VALUES}, True),
}


def make_inputs(space: Workspace, job: Job, size: float, growth: int) -> None:
    for seed, (name, (kind, rows)) in enumerate(job.inputs.items()):
        count = max(round(rows * size), 1) * (growth if seed == 0 or job.grow_together else 1)
        space.run(f"generate {kind.format(count)} --seed {seed} -o {name}.npy")


def run_on(space: Workspace, job: Job, ranks: int, options: argparse.Namespace) -> dict[str, Any]:
    """The summary of the run with the median time."""
    launcher = shlex.split(options.launcher.format(ranks=ranks, program=shlex.quote(str(space.program))))
    line = [*launcher, *job.line.split(), "--backend", options.backend, "--json", "--quiet"]
    summaries = []
    for _ in range(1 if options.bytes else REPEATS):
        for output in space.folder.glob("out.*"):
            output.unlink()
        summaries.append(json.loads(subprocess.check_output(line, cwd=space.folder)))
    return sorted(summaries, key=working_seconds)[len(summaries) // 2]


def working_seconds(summary: dict[str, Any]) -> float:
    return summary["seconds"]["total"] - summary["seconds"]["start"]


def volumes(summary: dict[str, Any]) -> str:
    return " / ".join(
        f"{count / 1e6:.3g}" if count < 1e9 else f"{count / 1e6:.0f}" for count in summary["bytes"].values()
    )


def times(summaries: list[dict[str, Any]], weak: bool) -> list[str]:
    """Each with its efficiency against the first."""
    costs = [working_seconds(summary) * (1 if weak else summary["ranks"]) for summary in summaries]
    return [f"{working_seconds(run):.3g} s, {costs[0] / cost:.0%}" for run, cost in zip(summaries, costs, strict=True)]


def print_table(title: str, ranks: list[int], rows: dict[str, list[str]]) -> None:
    lines = [[title, *(f"{count} rank{'s' * (count > 1)}" for count in ranks)], ["---"] * (1 + len(ranks))]
    lines += [[f"`{name}`", *cells] for name, cells in rows.items()]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines))


def ranks_up_to_the_gpus() -> list[int]:
    gpus = subprocess.check_output(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], text=True).split()
    return sorted({2**power for power in range(len(gpus).bit_length())} | {len(gpus)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", help="by default 1, 2, 4 and so on, up to the GPUs here")
    parser.add_argument("--size", type=float, default=1, help="of the inputs: at 1, up to 7 GB for a rank")
    parser.add_argument("--bytes", action="store_true", help="only count the bytes")
    parser.add_argument("--only", default="", help="run the jobs whose names hold this")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--launcher", default="mpirun -n {ranks} {program}", help="such as 'srun -n {ranks} {program}'")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument(
        "--folder", type=Path, help="where the files go for the length of the run; all hosts must see it"
    )
    options = parser.parse_args()
    ranks = options.ranks or ranks_up_to_the_gpus()

    moved, strong, weak = {}, {}, {}
    for name, job in JOBS.items():
        if options.only not in name:
            continue
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            space = Workspace(options.program.resolve(), Path(folder))
            make_inputs(space, job, options.size, 1)
            runs = [run_on(space, job, count, options) for count in ranks]
            moved[name], strong[name] = list(map(volumes, runs)), times(runs, weak=False)
            if options.bytes:
                continue
            for position, count in enumerate(ranks):
                if count > 1:
                    make_inputs(space, job, options.size, count)
                    runs[position] = run_on(space, job, count, options)
            weak[name] = times(runs, weak=True)
    print_table("MB read / written / exchanged", ranks, moved)
    if not options.bytes:
        print_table("Strong: time once started, efficiency", ranks, strong)
        print_table("Weak: time once started, efficiency", ranks, weak)


if __name__ == "__main__":
    main()
