#!/usr/bin/env python3
"""Runs the benchmarks, each beside the peers that are installed, prints a table, and writes the figures as JSON.

Build them first: RANKFOLD_TARGET=all scripts/build -DRANKFOLD_BENCHMARKS=ON
Every group but `cpu` needs a GPU. The groups `runs` and `score-files` need 26 GB in --folder, and as much page cache.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import DEFAULT_PROGRAM

SCRIPTS = {
    "gpu-peers": ["gpu_peers.py"],
    "python": ["library.py"],
    "search": ["search_peers.py"],
    "runs": ["whole_runs.py"],
    "score-files": ["score_files.py", "--json"],
    "search-sweep": ["search_sweep.py"],
    "kmeans": ["kmeans_peers.py"],
    "arrays": ["array_peers.py"],
    "clouds": ["cloud_peers.py"],
    "cpu": ["cpu_peers.py"],
}
GROUPS = ["kernels", *SCRIPTS]


def command_lines(group: str, program: Path, folder: Path | None) -> list[list[str]]:
    if group == "kernels":
        kernels = [[str(path), "--json"] for path in sorted(program.parent.glob("bench/bench_*"))]
        return kernels or sys.exit(f"No kernel benchmark is built.\n{__doc__}")
    script, *arguments = SCRIPTS[group]
    line = [sys.executable, str(Path(__file__).with_name(script)), *arguments, "--program", str(program)]
    return [line + (["--folder", str(folder)] if folder else [])]


def format_row(row: dict[str, Any]) -> str:
    if "skipped" in row:
        return f"| {row['case']} | skipped: {row['skipped']} | | |"
    seconds = row["seconds"]
    time = f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
    return f"| {row['case']} | {row['who']} | {time} | {row.get('rate', '')} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--folder", type=Path, help="where the files go for the length of the run")
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_PROGRAM.with_name("benchmarks.json"))
    options = parser.parse_args()

    machine = json.loads(subprocess.check_output([options.program, "doctor", "--json"]))["members"][0]
    print(f"GPU {machine['gpu']}; {machine['threads']} threads with {machine['vectors']}\n")
    print("| Case | Who | Time | Rate |\n| --- | --- | --- | --- |", flush=True)
    rows, failed = [], []
    for group in options.groups:
        for line in command_lines(group, options.program, options.folder):
            with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as benchmark:
                for text in benchmark.stdout or []:
                    rows.append(json.loads(text))
                    print(format_row(rows[-1]), flush=True)
                    options.output.write_text(json.dumps({"machine": machine, "results": rows}, indent=1) + "\n")
            failed += [" ".join(line)] if benchmark.returncode else []
    if failed:
        sys.exit("These failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
