"""Checkpoints that earlier releases wrote still resume. Run this file to store the program's own, as a new archive:

PYTHONPATH=tests/cli/support python3 tests/cli/resilience/test_stored_checkpoints.py ARCHIVE JOB...
"""

import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from harness import Rankfold
from workloads import Workload, ranks_of, rows_saved_in, send, wait_until

ARCHIVES = sorted((Path(__file__).parent / "checkpoints").glob("*.tar.gz"))
OUTDATED = Path(__file__).parent / "checkpoints/version-1-corrected.tar.gz"

VECTORS = {"a.npy": (3001, "float16"), "b.npy": (3001, "int8")}
GALLERY = {"gallery.npy": ((501, 5), "int8"), "probes.npy": ((3, 5), "int8")}
CLOUDS = {"a.npy": ((601, 3), "float32"), "b.npy": ((9, 3), "float32")}
PLANAR = {"a.npy": ((3001, 2), "float16")}
MESH = {"a.npy": ((601, 3), "float32"), "v.npy": ((256, 3), "float32"), "f.npy": ((9, 3), "uint8")}
SURVEY = {"a.npy": ((3001, 3), "int8")}

# Never change a line: it is part of the stored checkpoint.
JOBS = {
    "generate": Workload("generate ramp --shape 3001 -o out.npy", {}),
    "histogram": Workload("histogram a.npy --bins 7 -o out.npy", VECTORS),
    "dot": Workload("dot a.npy b.npy", VECTORS),
    "add": Workload("add a.npy b.npy -o out.npy", VECTORS),
    "recur-chains": Workload("recur --chains 1001 --steps 5 -o out.npy", {}),
    "recur-history": Workload("recur --steps 3001 -o out.npy --history out-history.npy --every 3", {}),
    "score": Workload("score gallery.npy probes.npy -o out.npy", GALLERY),
    "score-top": Workload("score gallery.npy probes.npy --top 4 -o out.npy --indices out-indices.npy", GALLERY),
    "nearest": Workload("nearest a.npy b.npy --split queries -o out.npy --indices out-indices.npy", CLOUDS),
    "nearest-split": Workload("nearest b.npy a.npy --split reference -o out.npy --offsets out-offsets.npy", CLOUDS),
    "nearest-space": Workload("nearest a.npy a.npy --split space --top 2 --within 1,2 -o out.npy", PLANAR),
    "nearest-pairs": Workload("nearest a.npy a.npy --max-distance 2 --quantiles 0.5 --pairs out.npy", CLOUDS),
    "change": Workload("change a.npy a.npy --normal-radius 9 --radius 5 --depth 4 --towards 0 0 0", SURVEY),
    "denoise": Workload("denoise a.npy -o out.npy", {"a.npy": ((201, 16), "int8")}),
    "denoise-columns": Workload("denoise a.npy --columns -o out.npy", {"a.npy": ((16, 201), "int8")}),
    "denoise-axis": Workload("denoise a.npy --axis 1 --stationary -o out.npy", {"a.npy": ((401, 16, 2), "int8")}),
    "denoise-long": Workload("denoise a.npy --levels 2 --gaps bridge -o out.npy", {"a.npy": (9001, "float16")}),
    "search": Workload("search gallery.npy probes.npy --top 4 -o out.npy --indices out-indices.npy", GALLERY),
    "search-pairs": Workload(
        "search a.npy --threshold 0.99 --pairs out.npy --groups out-groups.npy", {"a.npy": ((2049, 4), "int8")}
    ),
    "search-copies": Workload("search a.npy --threshold 0.99 --groups out.npy", {"a.npy": ((2049, 1), "int8")}),
    "search-probes": Workload("search probes.npy gallery.npy --top 2 -o out.npy", GALLERY),
    "nearest-pairs-space": Workload("nearest a.npy a.npy --max-distance 0.1 --split space --pairs out.npy", PLANAR),
    "search-duplicates": Workload("search a.npy --threshold 0.99 --duplicates out.npy", {"a.npy": ((1201, 4), "int8")}),
    "kmeans": Workload("kmeans a.npy --clusters 3 --iterations 2 --assignments out.npy", PLANAR),
    "align": Workload("align a.npy a.npy --max-distance 9 --normal-radius 40 --iterations 1 -o out.npy", SURVEY),
    "change-cells": Workload("change a.npy a.npy --spacing 16 -o out.npy", SURVEY),
    "nearest-groups": Workload("nearest a.npy --max-distance 0.02 --box 9 --groups out.npy", PLANAR),
    "nearest-batch": Workload("nearest a.npy a.npy --batch -o out.npy", {"a.npy": ((401, 5, 3), "int8")}),
    "stats-cells": Workload("stats a.npy --axis 1 -o out.npy", {"a.npy": ((401, 9), "int8")}),
    "stats-stretches": Workload("stats a.npy --axis 0 -o out.npy", {"a.npy": ((40001, 2), "int8")}),
    "histogram-joint": Workload("histogram a.npy b.npy --bins 7 -o out.npy", VECTORS),
    "stats": Workload("stats a.npy", {"a.npy": (1001, "float64")}),
    "histogram-weights": Workload("histogram a.npy --weights b.npy --log --bins 7 -o out.npy", VECTORS),
    "denoise-drop": Workload("denoise a.npy --drop d1 -o out.npy", {"a.npy": ((201, 16), "int8")}),
    "denoise-highpass": Workload("denoise a.npy --rate 8 --highpass 1 -o out.npy", {"a.npy": ((201, 16), "int8")}),
    "denoise-bayes": Workload(
        "denoise a.npy --stationary --threshold bayes -o out.npy", {"a.npy": ((201, 16), "int8")}
    ),
    "nearest-mesh": Workload("nearest a.npy v.npy --faces f.npy --surface --signed --split queries -o out.npy", MESH),
    "change-two": Workload(
        "change a.npy b.npy --normal-radius 9 --radius 5 --depth 4 --towards 0 0 0",
        SURVEY | {"b.npy": ((99, 3), "int8")},
    ),
}

# Their results have changed since format version 1. These options keep the earlier ones.
CORRECTED = {
    "denoise-drop": "--boundary circular",
    "denoise-highpass": "--decimated",
    "denoise-bayes": "--shrink hard",
    "nearest-mesh": "--sign side",
    "change-two": "",
}


def jobs_in(archive):
    with tarfile.open(archive) as stored:
        return [
            pytest.param(archive, name, id=f"{archive.name}-{name}") for name in stored.getnames() if "/" not in name
        ]


def resume(folder, backend, archive, name, options=""):
    """It must give a new run's results. Returns the rows that it kept, and those that were saved."""
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", folder, name], check=True)
    rankfold, job = Rankfold(folder / name), JOBS[name]
    arguments = [*job.arguments, *options.split()]
    expected_summary, expected_bytes = rankfold.outcome(arguments, job.outputs)
    whole_passes, within_a_pass = rows_saved_in(rankfold.folder / "saved")
    summary = rankfold.json(*arguments, "--checkpoint", "saved", backend=backend)
    assert {key: summary[key] for key in expected_summary} == expected_summary
    assert {output: (rankfold.folder / output).read_bytes() for output in job.outputs} == expected_bytes
    assert within_a_pass > 0 and not [*(rankfold.folder / "saved").iterdir(), *rankfold.folder.glob(".*")]
    return summary["resumed_rows"], whole_passes + within_a_pass


@pytest.mark.parametrize(("archive", "name"), [job for archive in ARCHIVES for job in jobs_in(archive)])
def test_a_stored_checkpoint_resumes_to_the_same_bytes(tmp_path, backend, archive, name):
    kept, saved = resume(tmp_path, backend, archive, name)
    lacks_mean_dz = (archive.name, name) == ("version-1.tar.gz", "nearest")
    assert kept == (0 if archive == OUTDATED or lacks_mean_dz else saved)


@pytest.mark.parametrize("name", [name for name, options in CORRECTED.items() if options])
def test_an_option_that_keeps_the_earlier_result_keeps_its_rows(tmp_path, backend, name):
    kept, saved = resume(tmp_path, backend, OUTDATED, name, CORRECTED[name])
    assert kept == saved


def test_a_default_that_another_option_changes_is_not_taken_for_its_absence(tmp_path):
    archive = next(path for path in ARCHIVES if "signals" in path.name)
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", tmp_path, "denoise-axis"], check=True)
    arguments = [*JOBS["denoise-axis"].arguments, "--wavelet", "db3", "--checkpoint", "saved"]
    assert "--wavelet" in Rankfold(tmp_path / "denoise-axis").error(*arguments)


def unfinished_steps(folder):
    names = os.listdir(folder / "saved") if (folder / "saved").exists() else []
    return {int(match[1]) for name in names if (match := re.fullmatch(r"rankfold-step(\d+)-run\d+-rank0", name))}


def stop_in_the_last_pass(rankfold, job):
    """So that the checkpoint holds the merged states of the earlier passes, and a rank's own of that one."""
    memory = (
        "48K"
        if re.search("--gaps|--axis", job.line)
        else "40K"
        if re.search("--pairs|kmeans", job.line)
        else "8K"
        if re.search("recur|--duplicates", job.line)
        else "2K"
    )
    saving = ["--checkpoint", "saved", "--checkpoint-every", 0, "--memory", memory]
    line = rankfold.command_line([*job.arguments, *saving], 2 if job.line.startswith("search probes") else 1)
    process, steps = rankfold.start(line), set()
    wait_until(lambda: steps.update(unfinished_steps(rankfold.folder)), process)
    rankfold.finish(process)
    for output in job.outputs:
        (rankfold.folder / output).unlink()
    process = rankfold.start(line)
    ends_in_short_passes = re.search("search.*--(groups|duplicates)", job.line)
    step = sorted(steps)[len(steps) // 2 if "--duplicates" in job.line else 1] if ends_in_short_passes else max(steps)
    assert wait_until(lambda: step in unfinished_steps(rankfold.folder), process)
    send(ranks_of(process), signal.SIGUSR1)
    rankfold.finish(process, status=75)


def store(path, *names):
    with tempfile.TemporaryDirectory() as root, tarfile.open(path, "x:gz") as archive:
        for name in names:
            job = JOBS[name]
            rankfold = Rankfold(Path(root) / name)
            rankfold.folder.mkdir()
            job.save_inputs(rankfold)
            for source in job.inputs:
                os.utime(rankfold.folder / source, (1, 1))  # whole seconds, which any tar restores
            stop_in_the_last_pass(rankfold, job)
            archive.add(rankfold.folder, name)


if __name__ == "__main__":
    store(*sys.argv[1:])
