"""Each failure ends every rank, with one message, no partial output, and an earlier output as it was."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import TIME_LIMIT, need_gpu
from workloads import ranks_of, send, wait_until

EARLIER = b"an earlier result"
# Far longer than the tests' time limit, unless it is cut short.
ENDLESS = ["histogram", "vast.bin", "--dtype", "uint8", "-o", "out.npy", "--memory", "8K"]


@pytest.fixture(autouse=True)
def earlier_output(rankfold):
    (rankfold.folder / "out.npy").write_bytes(EARLIER)
    yield
    assert (rankfold.folder / "out.npy").read_bytes() == EARLIER
    assert not list(rankfold.folder.rglob(".*"))


def start_endless(rankfold, ranks, backend="cpu", **options):
    rankfold.save_zeros("vast.bin", 2**40)
    process = rankfold.start(rankfold.command_line(ENDLESS, ranks, backend), **options)

    def all_have_the_output_open():
        pids = ranks_of(process)
        try:
            opened = [any(".partial" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()) for pid in pids]
        except FileNotFoundError:  # a file has just been closed
            return False
        return opened == [True] * ranks

    assert wait_until(lambda: (rankfold.folder / ".out.npy.partial").exists() and all_have_the_output_open(), process)
    return process


def only_message(result):
    messages = [line for line in result.stderr.splitlines() if line.startswith("rankfold: error: ")]
    assert len(messages) == 1 and result.stdout == "", result.stderr
    return messages[0]


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank(rankfold, backend, victim):
    # With mpirun's usual second between SIGTERM and SIGKILL, in which the other ranks clear up.
    process = start_endless(rankfold, 3, backend, env={"OMPI_MCA_odls_base_sigkill_timeout": "1"})
    send([ranks_of(process)[victim]])
    assert "signal 9" in "".join(vars(rankfold.finish(process, status=128 + signal.SIGKILL)).values())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_terminated_process(rankfold, number):
    process = start_endless(rankfold, 1, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.send_signal(number)
    rankfold.finish(process, status=-number)


def test_sigusr1_without_a_checkpoint_does_not_end_the_run(rankfold):
    process = start_endless(rankfold, 1)
    process.send_signal(signal.SIGUSR1)
    assert "without --checkpoint" in process.stderr.readline()
    process.terminate()
    rankfold.finish(process, status=-signal.SIGTERM)


def test_what_sigkill_leaves_is_cleared_by_the_next_run(rankfold):
    process = start_endless(rankfold, 1)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)
    rankfold.run("generate", "ramp", "--shape", 3, "-o", "out.npy")
    (rankfold.folder / "out.npy").write_bytes(EARLIER)


def test_an_input_that_shrinks_under_one_rank_stops_the_busy_ones(rankfold, backend):
    process = start_endless(rankfold, 5, backend)
    os.truncate(rankfold.folder / "vast.bin", 2**40 * 4 // 5)
    result = rankfold.finish(process, status=1)
    assert "vast.bin: the file shrank" in only_message(result) and "MPI_ABORT" not in result.stderr


def test_a_failed_rank_does_not_wait_for_ever_for_a_stuck_one(rankfold):
    settings = {"RANKFOLD_TIMEOUT": "0.5", "OMPI_MCA_odls_base_sigkill_timeout": "1"}
    process = start_endless(rankfold, 2, env=settings)
    send([ranks_of(process)[1]], signal.SIGSTOP)
    os.truncate(rankfold.folder / "vast.bin", 0)
    assert "vast.bin: the file shrank" in only_message(rankfold.finish(process, status=1))


def on_rank_1(shell_command, mpirun_line):
    wrapper = ["sh", "-c", f'[ $OMPI_COMM_WORLD_RANK = 1 ] && {shell_command}; exec "$@"', "sh"]
    return [*mpirun_line[:3], *wrapper, *mpirun_line[3:]]


def run_in_two_folders(rankfold, arguments, status):
    """Two ranks that see different files under the same names, as on hosts with their own disks."""
    process = rankfold.start(on_rank_1("cd b", rankfold.command_line(arguments, ranks=2)))
    return only_message(rankfold.finish(process, status))


def test_files_that_differ_between_hosts(rankfold):
    (rankfold.folder / "b").mkdir()
    job = ["histogram", rankfold.save("a.npy", np.arange(9)), "-o", "out.npy"]
    assert "a.npy: cannot open" in run_in_two_folders(rankfold, job, status=2)
    rankfold.save("b/a.npy", np.arange(8))
    assert "give every host the same file" in run_in_two_folders(rankfold, job, status=2)
    rankfold.save("b/a.npy", np.arange(9) // 8 * 8)
    assert "its contents here are not those that rank 0 sees" in run_in_two_folders(rankfold, job, status=2)
    rankfold.save("b/a.npy", np.arange(9))
    assert "a folder that all hosts share" in run_in_two_folders(rankfold, job, status=1)


@pytest.mark.parametrize("name", ["out.npy", "out.txt"], ids=["at the start", "while converting"])
def test_a_full_disk(rankfold, name):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", rankfold.folder], check=False).returncode:
        pytest.skip("this user cannot mount a small disk")
    (rankfold.folder / "disk").mkdir()
    size = 600_000 if name == "out.npy" else 200_000
    line = rankfold.command_line(["generate", "normal", "--shape", size, "-o", f"disk/{name}"], ranks=2)
    script = (
        f'mount -t tmpfs -o size=1m none disk; echo earlier >disk/{name}; "$@"; echo $? $(ls -A disk) $(cat disk/*)'
    )
    result = rankfold.finish(rankfold.start(["unshare", "-rm", "sh", "-c", script, "sh", *line]))
    assert result.stdout == f"1 {name} earlier\n"
    assert result.stderr.count(f"{name}: cannot write: No space left on device") == 1


def test_a_limit_on_file_size(rankfold):
    line = rankfold.command_line(["generate", "normal", "--shape", 10**6, "-o", "out.npy"])
    process = rankfold.start(["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *line])
    assert "out.npy: cannot write: File too large" in only_message(rankfold.finish(process, status=1))


def test_a_job_too_large_for_the_memory(rankfold, backend):
    job = ["histogram", rankfold.save("a.npy", np.arange(9)), "-o", "out.npy", "--bins", 2**24, "--memory", "1M"]
    assert "raise --memory" in rankfold.error(*job, ranks=2, backend=backend)


def test_a_job_too_large_for_the_gpu(rankfold):
    need_gpu()
    rankfold.save_zeros("vast.bin", 2**42)
    job = ["score", "vast.bin", "vast.bin", "--dtype", "int8", "--shape", "2,-1,65536", "-o", "out.npy"]
    assert "all of the GPU's free memory" in rankfold.error(*job, ranks=2, backend="cuda")


# Preloaded into one rank, which then falls silent where it would make the call.
LOST_PEER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
static void fall_silent(void) { for (;;) pause(); }
void* dlsym(void* library, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  return strcmp(name, "CALL") == 0 ? (void*)fall_silent : real(library, name);
}
"""


# The same for one that is killed as it posts its first message, with its receives already posted.
KILLED_SENDER = """
#include <signal.h>
int MPI_Isend(void) { return raise(SIGKILL); }
"""
EXCHANGING = ["nearest", "a.npy", "a.npy", "--split", "space", "-o", "out.npy"]


@pytest.mark.parametrize(
    ("call", "job"), [("ncclAllReduce", ["histogram", "a.npy", "-o", "out.npy"]), ("ncclSend", EXCHANGING)]
)
def test_a_peer_lost_inside_nccl(rankfold, call, job):
    need_gpu()
    shim = rankfold.compile_library(LOST_PEER.replace("CALL", call))
    rankfold.save("a.npy", np.random.default_rng(0).random((5000, 3)))
    line = rankfold.command_line(job, 2, "cuda", "nccl")
    process = rankfold.start(on_rank_1(f"export LD_PRELOAD={shim}", line), env={"RANKFOLD_TIMEOUT": "2"})
    assert "NCCL failed: no answer from another rank" in only_message(rankfold.finish(process, status=1))


def test_a_rank_killed_within_an_exchange_ends_them_all(rankfold):
    shim = rankfold.compile_library(KILLED_SENDER)
    rankfold.save("a.npy", np.random.default_rng(0).random((5000, 3)))
    process = rankfold.start(on_rank_1(f"export LD_PRELOAD={shim}", rankfold.command_line(EXCHANGING, 3)))
    process.communicate(timeout=TIME_LIMIT)
    assert process.returncode == 128 + signal.SIGKILL
    for left in rankfold.folder.glob(".*"):
        left.unlink()
