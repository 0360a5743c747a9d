import json
import os
import shutil

import numpy as np
import pytest
from harness import PROGRAM
from slurm import PROGRAMS, eventually, running_cluster
from workloads import WORKLOADS

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)), reason="needs root, and `scripts/setup slurm`"
)

TWO_BY_TWO = ["--gpus-per-node=2", "--ntasks-per-node=2"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("slurm")) as running:
        yield running


def summaries(rankfold):
    logs = sorted(rankfold.folder.glob("log-*.txt"))
    return [json.loads(line) for log in logs for line in log.read_text().splitlines()]


def finish(cluster, rankfold, job):
    assert cluster.wait(job) == {"COMPLETED"}, (rankfold.folder / "errors.txt").read_text()
    return summaries(rankfold)


def test_one_gpu(cluster, rankfold):
    job = cluster.submit(rankfold.folder, "one-gpu.sbatch", "histogram", rankfold.save("a b.npy", [1, 2]), "--json")
    (summary,) = finish(cluster, rankfold, job)
    assert (summary["ranks"], summary["count"]) == (1, 2)


def test_two_nodes_are_two_hosts(cluster, rankfold):
    (summary,) = finish(cluster, rankfold, cluster.submit(rankfold.folder, "many-nodes.sbatch", "doctor", "--json"))
    assert (summary["ranks"], summary["writes"]) == (8, "mpi-io")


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
