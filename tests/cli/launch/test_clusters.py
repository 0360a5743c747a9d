"""What sites set, and how launchers, file systems and fabrics differ."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from harness import AS_SEPARATE_HOSTS, PROGRAM, ROOT, mpirun, need_gpu
from shims import NO_LOCKS, NO_THREADS_IN_MPI, SEPARATE_HOSTS, preloading
from workloads import WORKLOADS, wait_until


@pytest.fixture
def data(rankfold):
    return rankfold.save("a.npy", np.arange(9))


@pytest.mark.parametrize(
    "binding", ["OMP_PROC_BIND=true", "OMP_PROC_BIND=master", "OMP_PLACES=cores", "GOMP_CPU_AFFINITY=0"]
)
def test_openmp_binding_leaves_a_rank_all_its_cores(rankfold, binding):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one core")
    env = dict([binding.split("=")])
    assert rankfold.json("doctor", env=env)["threads"] == rankfold.json("doctor")["threads"]

    rankfold.save_zeros("vast.bin", 2**40)
    process = rankfold.start(rankfold.command_line(["histogram", "vast.bin", "--dtype", "uint8", "--threads", 2]), env)
    assert wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) >= 4, process)
    allowed = [os.sched_getaffinity(int(thread)) for thread in os.listdir(f"/proc/{process.pid}/task")]
    process.kill()
    process.communicate()
    assert allowed == [os.sched_getaffinity(0)] * len(allowed)


@pytest.mark.parametrize(
    "env",
    [
        {"PMI_SIZE": "4", "SLURM_STEP_NUM_TASKS": "1"},
        {"PMI_SIZE": "4", "PMI_RANK": "0"},
        {"MV2_COMM_WORLD_SIZE": "4"},
        {"OMPI_COMM_WORLD_SIZE": "4"},
    ],
    ids=str,
)
def test_a_launcher_that_started_more_than_mpi_joins_is_refused(rankfold, data, env):
    assert "one of 4, but MPI sees this one alone" in rankfold.error("histogram", data, env=env)


def test_a_world_smaller_than_its_launch_is_refused(rankfold, data):
    line = rankfold.command_line(["histogram", data], ranks=2)
    line[3:3] = ["env", "-u", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE=4"]
    assert "one of 4, but MPI sees only 2 together" in rankfold.finish(rankfold.start(line), status=2).stderr


def test_crays_launcher_gets_to_start_mpi(rankfold):
    """This MPI cannot join its tasks, so the sign is that it was asked."""
    env = preloading(rankfold, NO_THREADS_IN_MPI) | {"SLURM_STEP_NUM_TASKS": "2", "PALS_RANKID": "0"}
    assert "MPI_THREAD_FUNNELED" in rankfold.error("doctor", env=env)


@pytest.mark.parametrize("locks", ["", NO_LOCKS], ids=["locks", "no locks"])
@pytest.mark.parametrize(
    "name", ["a:b.npy", "ufs:b.npy", "d" * 200 + "/" + "n" * 100 + ".npy"], ids=["colon", "prefix", "long"]
)
def test_ranks_on_several_hosts_write_to_any_path(rankfold, name, locks):
    workload = WORKLOADS["score"]
    workload.save_inputs(rankfold)
    (rankfold.folder / name).parent.mkdir(exist_ok=True)
    rankfold.run(*workload.arguments)
    env = preloading(rankfold, SEPARATE_HOSTS, locks)
    assert rankfold.json("doctor", ranks=3, env=env)["writes"] == "locked"
    rankfold.run(*workload.arguments, "-o", name, "--memory", "64K", ranks=3, env=env)
    np.testing.assert_array_equal(rankfold.load(name), rankfold.load("out.npy"))


def with_broken_nccl(rankfold, arguments, comm):
    need_gpu()
    line = rankfold.command_line(arguments, 2, "cuda", comm)
    if comm != "nccl":
        line[3:3] = AS_SEPARATE_HOSTS
    return rankfold.start(line, {"NCCL_NET": "absent"})


def test_a_bad_fabric_shows_before_the_work(rankfold):
    rankfold.save_zeros("vast.bin", 2**44 - 2**12)
    process = with_broken_nccl(rankfold, ["histogram", "vast.bin", "--dtype", "uint8"], "nccl")
    assert "NCCL failed" in rankfold.finish(process, status=1).stderr


def test_auto_falls_back_to_mpi_and_says_so(rankfold, data):
    result = rankfold.finish(with_broken_nccl(rankfold, ["dot", data, data, "--json"], "auto"))
    assert (result.json["value"], result.json["comm"]) == ("204", "mpi")
    assert result.stderr.count("merging through MPI: NCCL failed") == 1


def test_a_job_that_merges_nothing_never_starts_nccl(rankfold, data):
    rankfold.finish(with_broken_nccl(rankfold, ["add", data, data, "-o", "out.npy"], "nccl"))
    assert rankfold.load("out.npy").sum() == 72


@pytest.mark.skipif(not shutil.which("mpiexec.mpich"), reason="no MPICH: run scripts/setup mpich")
def test_the_same_program_runs_under_mpich(rankfold, data):
    mpich = ["mpiexec.mpich", "-n", "3", PROGRAM]
    in_one_task_step = {"SLURM_STEP_NUM_TASKS": "1"}

    for workload in WORKLOADS.values():
        workload.save_inputs(rankfold)
        _, expected = rankfold.outcome(workload.arguments, workload.outputs)
        summary = rankfold.finish(rankfold.start([*mpich, *workload.arguments, "--json"], in_one_task_step)).json
        assert summary["ranks"] == 3
        assert {name: (rankfold.folder / name).read_bytes() for name in workload.outputs} == expected
    assert rankfold.finish(rankfold.start([*mpich, "dot", "a.npy", "absent.npy"]), status=2).stderr.count("error") == 1

    for name, program in ("mpirun", "mpirun.mpich"), ("hydra_pmi_proxy", "hydra_pmi_proxy"):
        (rankfold.folder / name).symlink_to(shutil.which(program))
    env = {"PATH": f"{rankfold.folder}:{os.environ['PATH']}", "RANKFOLD": str(mpich[-1]), "SLURM_JOB_ID": ""}
    launch = [ROOT / "jobs/launch", "--ranks", "2"]
    assert rankfold.finish(rankfold.start([*launch, "doctor", "--json"], env)).json["ranks"] == 2
    rankfold.save_zeros("vast.bin", 2**40)
    saving = ["--checkpoint", "saved", "--checkpoint-every", "0"]
    process = rankfold.start([*launch, "histogram", "vast.bin", "--dtype", "uint8", *saving], env)
    assert wait_until(lambda: len(list(rankfold.folder.glob("saved/*-rank?"))) >= 2, process)
    process.terminate()
    assert "stopped, with progress saved" in rankfold.finish(process, status=75).stderr

    for line, name, other in (mpich, "MPICH", "libmpi.so.40"), ([*mpirun(3), PROGRAM], "Open MPI", "libmpich.so.12"):
        assert rankfold.finish(rankfold.start([*line, "doctor", "--json"])).json["mpi"].startswith(name)
        mismatched = rankfold.start([*line, "doctor"], in_one_task_step | {"RANKFOLD_MPI": other})
        assert "one of 3" in rankfold.finish(mismatched, status=2).stderr


def test_only_ranks_load_mpi(rankfold):
    assert "libmpi" not in subprocess.check_output(["ldd", PROGRAM], text=True)
    absent = {"RANKFOLD_MPI": "libabsent.so"}
    assert rankfold.finish(rankfold.start([PROGRAM, "doctor", "--json"], absent)).json["mpi"] == "none"
    refusal = rankfold.finish(rankfold.start([*mpirun(2), PROGRAM, "doctor"], absent), status=2).stderr
    assert "several ranks need MPI, but libabsent.so" in refusal
