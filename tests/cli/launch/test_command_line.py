"""What every command has in common."""

import json
import os
import pty
import shlex
import signal

import numpy as np
import pytest
from harness import need_gpu, why_no_gpu
from workloads import WORKLOADS

COMMANDS = sorted({workload.arguments[0] for workload in WORKLOADS.values()} | {"batch", "doctor"})


@pytest.fixture
def data(rankfold):
    return rankfold.save("data.npy", np.arange(10.0))


def test_version_and_help(rankfold):
    assert rankfold.run("--version", backend=None).stdout.startswith("rankfold 0.")
    overview = rankfold.run("--help", backend=None, ranks=2).stdout
    assert [overview.count(f"\n  {command} ") for command in COMMANDS] == [1] * len(COMMANDS)
    assert "name a command" in rankfold.error(backend=None)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(rankfold, command):
    example = shlex.split(rankfold.run(command, "--help").stdout.split("Example:\n")[1])
    words = example[example.index("rankfold") + 1 :]
    assert words[0] == command
    if command not in ("batch", "doctor"):
        # A batch parses the commands of every shard, and this shard has none to run.
        (rankfold.folder / "example.batch").write_text(shlex.join(words))
        rankfold.run("batch", "example.batch", "--shard", "1/2")


@pytest.mark.parametrize(
    "words, expected",
    [
        ("histgoram data.npy", "did you mean histogram?"),
        ("histogram data.npy --bnis=3", "did you mean --bins?"),
        ("histogram data.npy --comm ncl", "did you mean nccl?"),
        ("histogram data.npy --dtype flaot32", "did you mean float32?"),
        ("histogram", "DATA is missing"),
        ("stats data.npy more.npy", "'more.npy' is one operand too many"),
        ("histogram data.npy --checkpoint --json", "--checkpoint is missing a value"),
        ("histogram data.npy --bins 3.5", "--bins: '3.5' is not a whole number"),
        ("histogram data.npy --threads 0", "--threads"),
        ("histogram data.npy --memory lots", "such as 512M"),
        ("histogram data.npy --memory 512", "give a unit"),
        ("histogram data.npy --shape 10", "--shape needs --dtype"),
        ("histogram data.npy --dtype int64 --shape -1,7", "check --dtype and --shape"),
        ("histogram data.npy --comm nccl", "needs GPUs"),
        ("histogram absent.npy", "absent.npy: cannot open"),
        ("histogram data.npy -o absent/out.npy", "its folder does not exist"),
        ("histogram data.npy -o ./data.npy", "would replace the input"),
        ("histogram data.npy -o out.npy --edges ./out.npy", "two outputs"),
        ("histogram data.npy --checkpoint data.npy", "cannot make the folder"),
        ("--json histogram data.npy", "the command comes first"),
    ],
)
def test_mistakes_are_explained(rankfold, data, words, expected):
    assert expected in rankfold.error(*words.split())


def test_an_error_is_printed_once_by_many_ranks(rankfold):
    assert "absent.npy" in rankfold.error("histogram", "absent.npy", ranks=3)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_an_input_by_another_name_is_refused(rankfold, data, link):
    link(rankfold.folder / data, rankfold.folder / "alias.npy")
    assert "would replace the input" in rankfold.error("histogram", data, "-o", "alias.npy")


def test_an_output_goes_through_a_link_and_keeps_the_earlier_files_permissions(rankfold, data):
    (rankfold.folder / "real.npy").touch(0o600)
    (rankfold.folder / "link.npy").symlink_to("real.npy")
    rankfold.run("histogram", data, "-o", "link.npy")
    assert (rankfold.folder / "link.npy").is_symlink() and rankfold.load("real.npy").sum() == 10
    assert (rankfold.folder / "real.npy").stat().st_mode & 0o777 == 0o600


def test_pipes_are_refused_without_waiting(rankfold, data):
    os.mkfifo(rankfold.folder / "pipe.npy")
    assert "pipe" in rankfold.error("histogram", "pipe.npy")
    assert "pipe" in rankfold.error("histogram", data, "-o", "pipe.npy")


def test_dtype_is_for_the_raw_operand_of_two(rankfold, data):
    np.arange(10.0).tofile(rankfold.folder / "data.bin")
    assert rankfold.json("dot", "data.bin", data, "--dtype", "float64")["value"] == 285


@pytest.mark.parametrize("ranks, comm", [(1, "none"), (2, "mpi")])
def test_summary_keys(rankfold, data, backend, ranks, comm):
    summary = rankfold.json("histogram", data, ranks=ranks, backend=backend, comm="mpi")
    assert [summary[key] for key in ("command", "ranks", "backend", "comm")] == ["histogram", ranks, backend, comm]
    total = summary["seconds"].pop("total")
    assert 0 < sum(summary["seconds"].values()) <= total


@pytest.mark.parametrize("value, text", [(1e23, "1e+23"), (3.0, "3.0"), (5e-324, "5e-324"), (-np.inf, '"-inf"')])
def test_json_floats_are_the_shortest_that_read_back(rankfold, value, text):
    result = rankfold.run("dot", rankfold.save("a.npy", [value]), rankfold.save("one.npy", [1.0]), "--json")
    assert f'"value":{text},' in result.stdout


def test_a_summary_that_cannot_be_written_is_a_failure(rankfold, data):
    with open("/dev/full", "w") as full:
        process = rankfold.start(rankfold.command_line(["histogram", data]), stdout=full)
    assert "standard output" in rankfold.finish(process, status=1).stderr


def test_without_a_gpu_auto_says_why_and_cuda_fails(rankfold, data):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    result = rankfold.run("histogram", data, "--json", backend="auto", env=hidden, ranks=2)
    assert result.json["backend"] == "cpu" and result.stderr.count("using the CPU: ") == 1
    assert rankfold.run("histogram", data, "--quiet", backend="auto", env=hidden).stderr == ""
    assert "--backend cuda: " in rankfold.error("histogram", data, backend="cuda", env=hidden)


def test_ranks_that_share_a_gpu_merge_through_mpi_and_say_so(rankfold, data):
    need_gpu()
    one_card = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    result = rankfold.run("histogram", data, "--json", backend="auto", ranks=2, env=one_card)
    assert (result.json["backend"], result.json["comm"]) == ("cuda", "mpi")
    assert result.stderr.count("ranks share a GPU") == 1
    assert "ranks share a GPU" in rankfold.error(
        "histogram", data, "--comm", "nccl", backend="cuda", ranks=2, env=one_card
    )


def test_a_lone_process_does_not_start_mpi(rankfold, data):
    assert rankfold.json("histogram", data, env={"OMPI_MCA_pml": "no_such_component"})["comm"] == "none"


def test_separate_worlds_from_srun_are_refused(rankfold, data):
    assert "--mpi=pmix" in rankfold.error("histogram", data, "-o", "out.npy", env={"SLURM_STEP_NUM_TASKS": "4"})
    assert rankfold.json("histogram", data, ranks=2, env={"SLURM_STEP_NUM_TASKS": "4"})["ranks"] == 2


def test_separate_worlds_from_another_mpis_launcher_are_refused(rankfold, data):
    assert "one of 4" in rankfold.error("histogram", data, env={"PMI_SIZE": "4"})


def test_a_rank_bound_to_one_core_warns(rankfold, data):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one core")
    line = ["mpirun", "-n", "1", "--bind-to", "hwthread", *rankfold.command_line(["histogram", data])]
    assert "bound to one core" in rankfold.finish(rankfold.start(line)).stderr


def test_doctor_lists_the_ranks(rankfold, layout):
    summary = rankfold.json("doctor", ranks=layout.ranks, backend=layout.backend, comm=layout.comm)
    assert summary["comm"] == (layout.comm if layout.ranks > 1 else "none")
    assert [member["host"] for member in summary["members"]] == [os.uname().nodename] * layout.ranks
    assert all((member["gpu"] == "none") == (layout.backend == "cpu") for member in summary["members"])


def test_doctor_says_why_there_is_no_gpu(rankfold):
    text = rankfold.run("doctor", backend="auto").stdout
    assert ("using the CPU" in text) == bool(why_no_gpu())


def test_a_terminal_gets_a_progress_bar(rankfold):
    rankfold.save_zeros("vast.bin", 2**40)
    screen, terminal = pty.openpty()
    process = rankfold.start(rankfold.command_line(["histogram", "vast.bin", "--dtype", "uint8"]), stderr=terminal)
    os.close(terminal)
    shown = os.read(screen, 1000)
    process.terminate()
    rankfold.finish(process, status=-signal.SIGTERM)
    assert b"\r" in shown and b"counting [" in shown


def test_peak_memory_does_not_grow_with_the_input(rankfold, backend):
    def peak(megabytes):
        rankfold.save_zeros("zeros.bin", megabytes << 20)
        job = ["add", "zeros.bin", "zeros.bin", "--dtype", "float32", "-o", "sum.bin", "--memory", "8M"]
        return rankfold.peak_memory(*job, backend=backend)

    assert peak(200) - peak(0) < 16 << 20


@pytest.mark.parametrize("name", WORKLOADS)
def test_json_is_all_that_standard_output_holds(rankfold, name):
    WORKLOADS[name].save_inputs(rankfold)
    result = rankfold.run(*WORKLOADS[name].arguments, "--json", "--quiet")
    assert {"command", "ranks", "backend", "comm", "seconds"} <= json.loads(result.stdout).keys()
    assert result.stderr == ""
