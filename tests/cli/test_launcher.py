import os
import shlex

import numpy as np
import pytest
from harness import PROGRAM, ROOT

AS_ROOT = " --allow-run-as-root" if os.geteuid() == 0 else ""
SRUN = "srun --mpi=pmix --kill-on-bad-exit=1"
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "4", "SLURM_JOB_CPUS_PER_NODE": "64(x3),48"}


def launch(rankfold, *arguments, env=None, status=0):
    environment = {"RANKFOLD": str(PROGRAM), "CUDA_VISIBLE_DEVICES": "", "SLURM_JOB_ID": ""} | (env or {})
    return rankfold.finish(rankfold.start([ROOT / "jobs/launch", *map(str, arguments)], environment), status)


def launcher_of(rankfold, *arguments, env=None):
    words = shlex.split(launch(rankfold, "--dry-run", *arguments, env=env).stdout)
    return " ".join(words[: words.index(str(PROGRAM))])


@pytest.mark.parametrize(
    "env, expected",
    [
        ({}, ""),
        ({"CUDA_VISIBLE_DEVICES": "3"}, ""),
        ({"CUDA_VISIBLE_DEVICES": "0,2,5"}, f"mpirun --bind-to none{AS_ROOT} --oversubscribe -n 3"),
        (ALLOCATION, f"{SRUN} --nodes=4 --ntasks=4 --ntasks-per-node=1 --cpus-per-task=48"),
        (
            ALLOCATION | {"SLURM_GPUS_PER_NODE": "h100:8"},
            f"{SRUN} --nodes=4 --ntasks=32 --ntasks-per-node=8 --cpus-per-task=6",
        ),
        (
            ALLOCATION | {"SLURM_GPUS_ON_NODE": "2", "SLURM_CPUS_PER_TASK": "10"},
            f"{SRUN} --nodes=4 --ntasks=8 --ntasks-per-node=2 --cpus-per-task=10",
        ),
    ],
)
def test_one_rank_for_each_gpu(rankfold, env, expected):
    assert launcher_of(rankfold, "doctor", env=env) == expected


def test_the_cpu_back_end_needs_no_rank_for_each_gpu(rankfold):
    assert launcher_of(rankfold, "doctor", "--backend", "cpu", env={"CUDA_VISIBLE_DEVICES": "0,1"}) == ""


def test_host_files(rankfold):
    two_gpus = {"CUDA_VISIBLE_DEVICES": "0,1", "NCCL_DEBUG": "WARN"}
    (rankfold.folder / "hosts").write_text("first\nsecond\n")
    line = launcher_of(rankfold, "--hostfile", "hosts", "doctor", env=two_gpus)
    assert "--hostfile hosts --map-by ppr:2:node" in line and "-x NCCL_DEBUG" in line
    (rankfold.folder / "hosts").write_text("first slots=4\nsecond slots=8\n")
    assert "--map-by" not in launcher_of(rankfold, "--hostfile", "hosts", "doctor", env=two_gpus)
    (rankfold.folder / "hosts").write_text("localhost slots=3\n")
    assert launch(rankfold, "--hostfile", "hosts", "doctor", "--json").json["ranks"] == 3


@pytest.mark.parametrize("ranks", [1, 2])
def test_arguments_and_the_status_pass_through(rankfold, ranks):
    name = rankfold.save("it's $HOME; *.npy", np.arange(5))
    arguments = ["histogram", name, "--range", "-1", "2", "--json"]
    assert shlex.split(launch(rankfold, "--dry-run", "--ranks", ranks, *arguments).stdout)[-6:] == arguments
    summary = launch(rankfold, "--ranks", ranks, *arguments).json
    assert (summary["ranks"], summary["above"]) == (ranks, 2)
    assert "has no option --dry-run" in launch(rankfold, "--ranks", ranks, *arguments, "--dry-run", status=2).stderr


@pytest.mark.parametrize("arguments", [[], ["--ranks", "0", "doctor"], ["--ranks"], ["--hostfile", "absent", "doctor"]])
def test_mistakes(rankfold, arguments):
    assert launch(rankfold, *arguments, status=2).stderr.startswith("launch: error: ")
