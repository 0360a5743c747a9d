import os
import shlex
import shutil
import signal

import numpy as np
import pytest
from harness import PROGRAM, ROOT
from slurm import write_script
from workloads import wait_until

AS_ROOT = " --allow-run-as-root" if os.geteuid() == 0 else ""
SRUN = "srun --mpi=pmix --kill-on-bad-exit=1 --disable-status"
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "4", "SLURM_JOB_CPUS_PER_NODE": "64(x3),48"}


def start(rankfold, *arguments, env=None, **options):
    environment = {"RANKFOLD": str(PROGRAM), "CUDA_VISIBLE_DEVICES": "", "SLURM_JOB_ID": ""} | (env or {})
    return rankfold.start([ROOT / "jobs/launch", *map(str, arguments)], environment, **options)


def launch(rankfold, *arguments, env=None, status=0):
    return rankfold.finish(start(rankfold, *arguments, env=env), status)


@pytest.fixture(autouse=True)
def stand_in(tmp_path_factory, monkeypatch):
    """Replaces a program with a shell script. Slurm's are always replaced, so that no real cluster is asked."""
    folder = tmp_path_factory.mktemp("programs")
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def replace(name, body):
        write_script(folder / name, body)

    replace("scontrol", "exit 1")
    replace("srun", "exit 0")
    return replace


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


@pytest.mark.parametrize(
    "gres, per_node, ranks",
    [
        ("gpu:h100:2(IDX:0,3)", "gres:gpu:h100:2", 2),
        ("nic:8(CNT:8),gpu:a100:2(IDX:0-1),gpu:2080:1(IDX:2)", "gres:nic:8", 3),
        ("gpu:1g.10gb:7(IDX:0-6)", "gres/gpu:1g.10gb:7", 7),
        ("gpu:8(IDX:0-7)", "gres/gpu=2,gres/gpumem=40", 2),
    ],
)
def test_gpus_are_counted_in_this_jobs_record_alone(rankfold, stand_in, gres, per_node, ranks):
    record = "JobId={} JobName=a\n     Nodes=n1 CPU_IDs=0-47 Mem=1 GRES={}\n   TresPerNode={}\n\n"
    (rankfold.folder / "jobs").write_text(record.format(7, gres, per_node) + record.format(70, "gpu:1", "gres:gpu:1"))
    stand_in("scontrol", 'if [ "$2" = hostnames ]; then echo n1; else cat jobs; fi')
    env = {"SLURM_JOB_ID": "7", "SLURM_JOB_CPUS_PER_NODE": "48"}
    assert f" --ntasks={ranks} " in launcher_of(rankfold, "doctor", env=env)


def test_a_list_of_nodes_for_each_rank_comes_without_their_count(rankfold, stand_in):
    """Slurm 23.11 and later refuse both together."""
    record = "JobId=7\n Nodes=n1 GRES=gpu:2\n Nodes=n2 GRES=gpu:1"
    stand_in("scontrol", f'if [ "$2" = hostnames ]; then printf "%s\\n" ${{3:-n1 n2}}; else echo "{record}"; fi')
    line = launcher_of(rankfold, "doctor", env={"SLURM_JOB_ID": "7", "SLURM_JOB_CPUS_PER_NODE": "8(x2)"})
    assert line == f"{SRUN} --ntasks=3 --distribution=arbitrary --nodelist=n1,n1,n2 --cpus-per-task=4"


def test_a_slurm_that_cannot_load_pmix(rankfold, stand_in):
    stand_in("srun", "echo \"srun: error: Invalid MPI type 'pmix', --mpi=list for acceptable types\" >&2; exit 1")
    stand_in("mpirun", "echo 'mpirun (Open MPI) 4.1.4'")
    assert " mpirun " in launcher_of(rankfold, "doctor", env=ALLOCATION)
    stand_in("mpirun", "echo 'HYDRA build details:'")
    assert "set SLURM_MPI_TYPE" in launch(rankfold, "doctor", env=ALLOCATION, status=2).stderr
    assert launcher_of(rankfold, "doctor", env=ALLOCATION | {"SLURM_MPI_TYPE": "pmi2"}).startswith("srun --mpi=pmi2 ")
    assert launcher_of(rankfold, "--ranks", 1, "doctor", env=ALLOCATION).startswith("srun --mpi=none ")


def start_slow_job(rankfold):
    rankfold.save("a.npy", np.arange(1_000_000.0))
    saving = ["--checkpoint", "saved", "--checkpoint-every", 0, "--memory", "1K"]
    process = start(rankfold, "--ranks", 2, "add", "a.npy", "a.npy", "-o", "out.npy", *saving, start_new_session=True)
    assert wait_until(lambda: len(list(rankfold.folder.glob("saved/*-rank?"))) == 2, process)
    return process


@pytest.mark.parametrize(
    "send, number", [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)], ids=["kill", "Ctrl-C"]
)
def test_ranks_under_mpirun_save_on_a_signal(rankfold, send, number):
    process = start_slow_job(rankfold)
    send(process.pid, number)
    assert "stopped, with progress saved" in rankfold.finish(process, status=75).stderr


@pytest.mark.parametrize(
    "first, second, interrupts", [("TERM", "TERM", 1), ("TERM", "INT", 1), ("INT", "TERM", 1), ("INT", "INT", 2)]
)
def test_a_signal_that_comes_while_another_is_passed_on(rankfold, stand_in, first, second, interrupts):
    """A second interrupt has srun kill the ranks, so only a second SIGINT may cause one."""
    stand_in("srun", "trap 'sleep 0.3; exit 75' INT; : > started; while :; do sleep 0.05; done")
    (rankfold.folder / "kill.sh").write_text(f"""
        kill() {{
          builtin kill "$@" || return
          [[ $1 == -INT ]] || return 0
          echo INT >> passed_on
          [[ -e sent ]] || {{ : > sent; builtin kill -{second} $$; }}
        }}""")
    process = start(rankfold, "--ranks", 1, "doctor", env=ALLOCATION | {"BASH_ENV": "kill.sh"})
    assert wait_until((rankfold.folder / "started").exists, process)
    process.send_signal(signal.Signals["SIG" + first])
    rankfold.finish(process, status=75)
    assert (rankfold.folder / "passed_on").read_text() == "INT\n" * interrupts


def test_ranks_do_not_outlive_a_killed_launcher(rankfold):
    process = start_slow_job(rankfold)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)  # which waits for all who hold its pipes
    assert not (rankfold.folder / "out.npy").exists()


def test_standard_input_reaches_the_first_rank(rankfold):
    (rankfold.folder / "input").write_text("text")
    with open(rankfold.folder / "input") as text:
        assert rankfold.finish(start(rankfold, "--ranks", 2, "-", env={"RANKFOLD": "cat"}, stdin=text)).stdout == "text"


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


@pytest.fixture
def mpich(stand_in):
    """Its mpirun, for programs that need no MPI. tests/cli/launch/test_clusters.py has rankfold itself."""
    stand_in("mpirun", f'exec {shutil.which("mpirun.mpich") or pytest.skip("needs `scripts/setup mpich`")} "$@"')


@pytest.mark.parametrize(
    "options, hosts, ranks",
    [
        ([], None, 2),
        (["--ranks", 3], None, 3),
        ([], "localhost\n127.0.0.1 # not :1\n", 4),
        ([], "localhost:2\n127.0.0.1:1\n", 3),
        (["--ranks", 5], "localhost:2\n", 5),
    ],
)
def test_mpich_starts_a_rank_for_each_gpu(rankfold, mpich, options, hosts, ranks):
    if hosts:
        (rankfold.folder / "the hosts").write_text(hosts)
        options = [*options, "--hostfile", "the hosts"]
    env = {"RANKFOLD": "printenv", "CUDA_VISIBLE_DEVICES": "0,1", "NCCL_DEBUG": "WARN"}
    words = launch(rankfold, *options, "PMI_SIZE", "NCCL_DEBUG", env=env).stdout.split()
    assert sorted(words) == [str(ranks)] * ranks + ["WARN"] * ranks


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1"])
@pytest.mark.parametrize("saves", [True, False])
def test_ranks_under_mpich_that_a_signal_stops_have_not_succeeded(rankfold, mpich, name, saves):
    script = f"trap '{'exit 75' if saves else '-'}' USR1; : > started-$PMI_RANK; while :; do sleep 0.05; done"
    # The launcher knows ranks by this name. Others stand for those on other hosts, which only mpirun can reach.
    env = {"RANKFOLD": str(write_script(rankfold.folder / ("rankfold" if saves else "far"), script))}
    process = start(rankfold, "--ranks", 2, "add", *["--checkpoint=saved"] * saves, env=env)
    assert wait_until(lambda: len(list(rankfold.folder.glob("started-*"))) == 2, process)
    number = signal.Signals["SIG" + name]
    process.send_signal(number)
    rankfold.finish(process, status=75 if saves else 128 + number)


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


def test_each_mig_instance_gets_a_rank(rankfold, stand_in, monkeypatch):
    listing = ["GPU 0: A100 (UUID: GPU-0)", *(f"  MIG 2g.10gb Device {i}: (UUID: MIG-{i})" for i in range(3))]
    stand_in("nvidia-smi", shlex.join(["printf", r"%s\n", *listing]))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    write_script(rankfold.folder / "show", 'echo "$CUDA_VISIBLE_DEVICES"')
    process = rankfold.start([ROOT / "jobs/launch", "doctor"], {"RANKFOLD": "./show", "SLURM_JOB_ID": ""})
    assert rankfold.finish(process).stdout == "MIG-0,MIG-1,MIG-2\n" * 3
