import json
import os
import re
import shutil
import signal
from collections import Counter

import numpy as np
import pytest
from harness import PROGRAM, ROOT
from slurm import PROGRAMS, eventually, running_cluster, write_script
from test_checkpoints import mpirun_forwards_sigusr1
from workloads import WORKLOADS

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)), reason="needs root, and `scripts/setup slurm`"
)

TWO_BY_TWO = ["--gpus-per-node=2", "--ntasks-per-node=2"]
LAUNCH = ROOT / "jobs/launch"
# Thousands of tiles, each followed by a sync, so that a signal surely comes before the end.
ADDITION = ["add", "a.npy", "a.npy", "-o", "out.npy"]
SLOWLY = ["--memory", "1K", "--checkpoint-every", "0"]

# An allocation, the launcher's options, and for each node with ranks: how many, and how many GPUs they see in all.
ALLOCATIONS = [
    ("sbatch -N1 --gres=gpu:4", "", [(4, 4)]),
    ("sbatch -N2 --ntasks=5 --gpus-per-task=1 -c8", "", [(4, 4), (1, 1)]),
    ("sbatch -N1 --ntasks=2 --gpus-per-task=2 -c8", "", [(2, 4)]),
    ("sbatch --gpus=4 --ntasks-per-gpu=1", "", [(4, 4)]),
    ("sbatch -N2 --gpus=5 --cpus-per-gpu=8", "", [(4, 4), (1, 1)]),
    ("salloc -N2 --gres=gpu:4", "", [(4, 4), (4, 4)]),
    ("salloc --gpus=8", "", [(4, 4), (4, 4)]),
    ("salloc -N2 --gpus=5", "", [(4, 4), (1, 1)]),
    ("salloc -N2 --gpus=5 --ntasks=5 --cpus-per-gpu=8", "", [(4, 4), (1, 1)]),
    ("salloc -N2 --gres=gpu:2 --ntasks=4", "", [(2, 2), (2, 2)]),
    ("salloc -N2 --gres=gpu:4 --ntasks-per-node=1", "", [(1, 4), (1, 4)]),
    ("salloc -N1 --gres=gpu:2 --ntasks=1 -c8", "", [(2, 2)]),
    ("salloc --gpus=1 --ntasks-per-gpu=2", "", [(2, 1)]),
    ("salloc -N2 --gpus-per-node=1 --exclusive", "", [(1, 1), (1, 1)]),
    ("salloc -N2 --ntasks=3", "", [(2, 0), (1, 0)]),
    ("salloc -N2 --gpus=5 --cpus-per-gpu=8", "--ranks 1", [(1, 4)]),
    ("salloc -N2 --ntasks=5 --gpus-per-task=1", "--ranks 3", [(2, 4), (1, 1)]),
    ("salloc -N1 --ntasks=2 --gpus-per-task=2", "--ranks gpus", [(4, 4)]),
    ("srun --ntasks=1 --gpus-per-task=2 -c8", "", [(2, 2)]),
    ("salloc -N2 --ntasks=5 --gpus-per-task=1 srun -N1 --ntasks=1", "", [(4, 4), (1, 1)]),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("slurm")) as running:
        yield running


# It calls a null pointer, so its backtrace has one frame. docs/cluster.md has the cause.
CRASH_IN_MPI_INIT = re.compile(r"Failing at address: \(nil\)\n.*\[ 0\].*\n.*End of error message")


def summaries(rankfold):
    logs = sorted(rankfold.folder.glob("log-*.txt"))
    return [json.loads(line) for log in logs for line in log.read_text().splitlines()]


def finish(cluster, rankfold, job):
    assert cluster.wait(job) == {"COMPLETED"}, (rankfold.folder / "errors.txt").read_text()
    return summaries(rankfold)


def layout_in(cluster, rankfold, *request):
    """Runs `doctor` there, and returns what ALLOCATIONS lists. Open MPI's own crash in MPI_Init earns one more try."""
    try:
        return try_layout(cluster, rankfold, *request)
    except AssertionError as failure:
        if not CRASH_IN_MPI_INIT.search(str(failure)):
            raise
    for path in rankfold.folder.glob("place-*"):
        path.unlink()
    return try_layout(cluster, rankfold, *request)


def try_layout(cluster, rankfold, allocation, options, env):
    note = 'echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES" > place-$$'
    env = cluster.environment | env | {"RANKFOLD": str(write_script(rankfold.folder / "rank", f'{note}; exec "$@"'))}
    job = write_script(rankfold.folder / "job", f'"$RANKFOLD_LAUNCH" {options} "$1" doctor --json > log-0.txt')
    command, *request = allocation.split()
    if command == "sbatch":
        finish(cluster, rankfold, cluster.submit(rankfold.folder, job, PROGRAM, options=request, env=env))
    else:
        rankfold.finish(rankfold.start([command, *request, job, PROGRAM], env))

    places = [path.read_text().replace(",", " ").split() for path in rankfold.folder.glob("place-*")]
    assert [summary["ranks"] for summary in summaries(rankfold)] == [len(places)]
    ranks = Counter(node for node, *_ in places)
    gpus = Counter(node for node, _ in {(node, gpu) for node, *seen in places for gpu in seen})
    return sorted(((ranks[node], gpus[node]) for node in ranks), reverse=True)


@pytest.mark.parametrize("allocation, options, expected", ALLOCATIONS, ids=[" ".join(row[:2]) for row in ALLOCATIONS])
def test_the_ranks_fit_the_allocation(cluster, rankfold, allocation, options, expected):
    assert layout_in(cluster, rankfold, allocation, options, {}) == expected


@pytest.mark.parametrize(
    "allocation, expected",
    [
        ("sbatch -N2 --ntasks=5 --gpus-per-task=1 -c8", [(4, 4), (1, 1)]),
        ("salloc --gpus=2 --ntasks-per-gpu=1", [(2, 2)]),
        ("srun -N1 --gres=gpu:2", [(2, 2)]),
    ],
)
def test_several_ranks_without_the_pmix_plugin(cluster, rankfold, allocation, expected):
    assert layout_in(cluster, rankfold, allocation, "", cluster.without_pmix()) == expected


@pytest.mark.parametrize("pmix", [True, False])
def test_one_gpu(cluster, rankfold, pmix):
    arguments = ["histogram", rankfold.save("a b.npy", [1, 2]), "--json"]
    job = cluster.submit(rankfold.folder, "one-gpu.sbatch", *arguments, env={} if pmix else cluster.without_pmix())
    (summary,) = finish(cluster, rankfold, job)
    assert (summary["ranks"], summary["count"]) == (1, 2)


@pytest.mark.parametrize("script", ["many-nodes.sbatch", "preemptible.sbatch"])
@pytest.mark.parametrize("option", ["--gpus-per-node=1", "--ntasks-per-node=1"])
def test_the_scripts_ranks_follow_the_option_given_to_sbatch(cluster, rankfold, script, option):
    arguments = ["generate", "ramp", "--shape", "3", "-o", "out.npy", "--json"]
    (summary,) = finish(cluster, rankfold, cluster.submit(rankfold.folder, script, *arguments, options=[option]))
    assert summary["ranks"] == 2


def test_two_nodes_are_two_hosts(cluster, rankfold):
    (summary,) = finish(cluster, rankfold, cluster.submit(rankfold.folder, "many-nodes.sbatch", "doctor", "--json"))
    assert (summary["ranks"], summary["writes"]) == (8, "locked")


def test_every_command_writes_the_same_bytes_from_two_nodes(cluster, rankfold):
    lines, expected = [], {}
    for number, workload in enumerate(WORKLOADS.values()):
        workload.save_inputs(rankfold)
        for name, contents in rankfold.outcome(workload.arguments, workload.outputs)[1].items():
            expected[f"{number}-{name}"] = contents
        for name in workload.inputs:
            (rankfold.folder / name).rename(rankfold.folder / f"{number}-{name}")
        names = [*workload.inputs, *workload.outputs]
        lines.append(" ".join(f"{number}-{word}" if word in names else word for word in workload.arguments))
    (rankfold.folder / "all.batch").write_text("\n".join(lines))

    arguments = ["batch", "all.batch", "--json", "--memory", "512K"]
    job = cluster.submit(rankfold.folder, "many-nodes.sbatch", *arguments, options=TWO_BY_TWO)
    assert [summary["ranks"] for summary in finish(cluster, rankfold, job)] == [4] * len(lines)
    assert [name for name in expected if (rankfold.folder / name).read_bytes() != expected[name]] == []


def test_a_job_array_runs_each_command_once(cluster, rankfold):
    (rankfold.folder / "all.batch").write_text("".join(f"generate ramp --shape 3 -o {i}.npy\n" for i in range(7)))
    job = cluster.submit(rankfold.folder, "array.sbatch", "all.batch", "--json", options=["--array=1-3"])
    assert sorted(summary["line"] for summary in finish(cluster, rankfold, job)) == list(range(1, 8))


def test_a_signalled_job_requeues_itself_and_resumes(cluster, rankfold):
    values = np.arange(1_000_000.0)
    arguments = ["add", rankfold.save("a.npy", values), "a.npy", "-o", "out.npy", "--json"]
    # The batch file can be edited while the job waits, so that only the first run is slow.
    (rankfold.folder / "job.batch").write_text(" ".join([*arguments, "--memory 1K --checkpoint-every 0"]))
    job = cluster.submit(rankfold.folder, "preemptible.sbatch", "batch", "job.batch", options=TWO_BY_TWO)
    eventually(lambda: len(list(rankfold.folder.glob("*.checkpoint/*/*-rank?"))) == 4)
    cluster.ask("scancel", "--signal=USR1", job)
    eventually(lambda: cluster.field(job, "State") != ["RUNNING"] and cluster.field(job, "State") != ["COMPLETING"])
    assert cluster.field(job, "RestartCnt") == ["1"], (rankfold.folder / "errors.txt").read_text()
    assert not (rankfold.folder / "out.npy").exists()

    (rankfold.folder / "job.batch").write_text(" ".join(arguments))
    # Slurm would wait two minutes. Sooner than this, the nodes still refuse the job as the one that ended.
    cluster.ask("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    stopped, resumed = finish(cluster, rankfold, job)
    assert stopped["status"] == 75 and 0 < resumed["resumed_rows"] < values.size
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * values)
    assert not list(rankfold.folder.glob("*.checkpoint"))


def assert_resumes(rankfold, values):
    assert not (rankfold.folder / "out.npy").exists()
    assert 0 < rankfold.json(*ADDITION, "--checkpoint", "saved")["resumed_rows"] < values.size
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * values)


@pytest.mark.parametrize(
    "script, scancel, pmix",
    [
        ("many-nodes.sbatch", "--batch --signal=TERM", True),
        ("many-nodes.sbatch", "--batch --signal=INT", True),
        ("many-nodes.sbatch", "--batch --signal=USR1", True),
        ("many-nodes.sbatch", "--batch --signal=TERM", False),
        ("many-nodes.sbatch", "--signal=USR1", False),
        ("preemptible.sbatch", "--batch --signal=TERM", True),
        ("preemptible.sbatch", "--batch --signal=INT", True),
        ("preemptible.sbatch", "--full --signal=TERM", True),
        ("preemptible.sbatch", "", True),
    ],
)
def test_a_signalled_job_saves_and_ends(cluster, rankfold, script, scancel, pmix):
    if not pmix and not mpirun_forwards_sigusr1(rankfold):
        pytest.skip("this mpirun does not pass SIGUSR1 on to any program")
    values = np.arange(1_000_000.0)
    rankfold.save("a.npy", values)
    env = {"RANKFOLD_CHECKPOINT": "saved"} | ({} if pmix else cluster.without_pmix())
    checkpoint = [] if script == "preemptible.sbatch" else ["--checkpoint", "saved"]
    job = cluster.submit(
        rankfold.folder, script, *ADDITION, *SLOWLY, *checkpoint, options=["--gpus-per-node=1"], env=env
    )
    eventually(lambda: len(list(rankfold.folder.glob("saved/*-rank?"))) == 2)
    cluster.ask("scancel", *scancel.split(), job)
    eventually(lambda: cluster.field(job, "State") not in (["RUNNING"], ["COMPLETING"]))

    errors = (rankfold.folder / "errors.txt").read_text()
    assert "stopped, with progress saved" in errors
    assert cluster.field(job, "State") == ["FAILED" if scancel else "CANCELLED"], errors
    if scancel:
        assert "ExitCode=75:0" in cluster.ask("scontrol", "show", "job", job), errors
    assert_resumes(rankfold, values)


def test_sigusr1_to_the_preemptible_shell_requeues_the_job(cluster, rankfold):
    rankfold.save("a.npy", np.arange(1_000_000.0))
    job = cluster.submit(rankfold.folder, "preemptible.sbatch", *ADDITION, *SLOWLY, options=["--gpus-per-node=1"])
    eventually(lambda: len(list(rankfold.folder.glob("*.checkpoint/*-rank?"))) == 2)
    cluster.ask("scancel", "--batch", "--signal=USR1", job)
    eventually(lambda: cluster.field(job, "State") not in (["RUNNING"], ["COMPLETING"]))
    assert cluster.field(job, "RestartCnt") == ["1"], (rankfold.folder / "errors.txt").read_text()
    cluster.ask("scancel", job)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "timeout"])
def test_a_signal_to_the_launchers_whole_group_saves(cluster, rankfold, number):
    values = np.arange(1_000_000.0)
    rankfold.save("a.npy", values)
    leader = ["setsid", "--wait", "sh", "-c", 'echo $$ > group; exec "$@"', "sh"]
    line = ["salloc", "-N2", *leader, LAUNCH, *ADDITION, *SLOWLY, "--checkpoint", "saved"]
    process = rankfold.start(line, cluster.environment)
    eventually(lambda: len(list(rankfold.folder.glob("saved/*-rank?"))) == 2)
    os.killpg(int((rankfold.folder / "group").read_text()), number)
    rankfold.finish(process, status=75)
    assert_resumes(rankfold, values)


def test_a_signal_that_the_ranks_miss_is_repeated(cluster, rankfold):
    """srun drops a signal while its step is starting. Ranks that ignore the first one make that certain."""
    values = np.arange(1_000_000.0)
    rankfold.save("a.npy", values)
    deaf = write_script(rankfold.folder / "deaf", f"trap '' INT; exec {PROGRAM} \"$@\"")
    arguments = [*ADDITION, *SLOWLY, "--checkpoint", "saved"]
    job = cluster.submit(rankfold.folder, "one-gpu.sbatch", *arguments, env={"RANKFOLD": str(deaf)})
    eventually(lambda: list(rankfold.folder.glob("saved/*-rank?")))
    cluster.ask("scancel", "--batch", "--signal=TERM", job)
    assert cluster.wait(job) == {"FAILED"}
    assert_resumes(rankfold, values)


def test_sigterm_without_a_checkpoint_leaves_no_unfinished_output(cluster, rankfold):
    arguments = ["generate", "ramp", "--shape", "100000000", "--dtype", "uint8", "-o", "out.npy", "--memory", "1K"]
    job = cluster.submit(rankfold.folder, "one-gpu.sbatch", *arguments)
    eventually(lambda: any(path.stat().st_size for path in rankfold.folder.glob(".out.npy*")))
    cluster.ask("scancel", "--batch", "--signal=TERM", job)
    assert cluster.wait(job) == {"FAILED"}
    assert "ExitCode=143:0" in cluster.ask("scontrol", "show", "job", job)
    assert not list(rankfold.folder.glob("*out.npy*"))


def test_a_rank_that_is_slow_to_exit_does_not_change_the_status(cluster, rankfold):
    """When the first rank exits with an error, srun sends the rest SIGTERM, and would report that instead."""
    source = "#include <unistd.h>\n__attribute__((destructor)) static void linger(void) { sleep(1); }"
    slow = f'[ $SLURM_PROCID = 1 ] && export LD_PRELOAD={rankfold.compile_library(source)}; exec "$@"'
    srun = ["srun", "--mpi=pmix", "--kill-on-bad-exit=1", "--nodes=2", "sh", "-c", slow, "sh"]
    rankfold.finish(rankfold.start([*srun, PROGRAM, "histogram", "absent.npy"], cluster.environment), status=2)


def test_srun_without_mpi_is_refused(cluster, rankfold):
    line = ["srun", "--mpi=none", "--nodes=2", PROGRAM, "generate", "ramp", "--shape", "3", "-o", "out.npy"]
    assert "--mpi=pmix" in rankfold.finish(rankfold.start(line, cluster.environment), status=2).stderr
    assert not (rankfold.folder / "out.npy").exists()
