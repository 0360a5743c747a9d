import os
import random
import shutil
import signal
import struct
import time
import zlib

import numpy as np
import pytest
from harness import TIME_LIMIT
from workloads import WORKLOADS, ranks_of, rows_saved_in, send, wait_until

SAVING = ["--checkpoint", "saved", "--checkpoint-every", 0, "--memory", "64K"]
# Thousands of tiles, each followed by a sync, so that a signal surely comes before the end.
LONG_JOB = ["add", "a.npy", "a.npy", "-o", "out.npy"]
SLOWLY = [*SAVING[:-1], "8K"]


def records(rankfold):
    """The ranks' records, each with a value that changes when it is saved again."""
    found = {}
    for path in rankfold.folder.glob("saved/*-rank?"):
        try:
            found[path.name] = path.stat().st_mtime_ns
        except FileNotFoundError:
            continue
    return found


def files(rankfold):
    return sorted(str(path.relative_to(rankfold.folder)) for path in rankfold.folder.rglob("*"))


def stop_part_way(rankfold, arguments=LONG_JOB, ranks=1, number=signal.SIGUSR1, target=lambda process: process.pid):
    process = rankfold.start(rankfold.command_line([*arguments, *SLOWLY], ranks))
    assert wait_until(lambda: len(records(rankfold)) == ranks, process)
    os.kill(target(process), number)
    return rankfold.finish(process, status=75)


def mpirun_forwards_sigusr1(rankfold):
    process = rankfold.start(
        ["mpirun", "-n", "1", "sh", "-c", "trap 'echo signalled; exit' USR1; echo; sleep 3 & wait"]
    )
    process.stdout.readline()
    process.send_signal(signal.SIGUSR1)
    return "signalled" in process.communicate()[0]


@pytest.fixture
def values(rankfold):
    array = np.arange(1_000_000, dtype=np.float64)
    rankfold.save("a.npy", array)
    return array


@pytest.fixture
def stopped(rankfold, values):
    stop_part_way(rankfold)


@pytest.mark.parametrize("name", WORKLOADS)
def test_killed_runs_resume_to_the_same_bytes(rankfold, backend, name):
    workload = WORKLOADS[name]
    workload.save_inputs(rankfold)
    expected = rankfold.outcome(workload.arguments, workload.outputs)
    before = files(rankfold)
    chance = random.Random(name)

    # Kills go on, at random points, until one has left a checkpoint for the last run to use. The first is of the CPU,
    # so a GPU both takes over from it and hands back.
    rank_counts = chance.sample([1, 2, 3], 3)
    for attempt in range(10):
        earlier = records(rankfold)
        ranks = rank_counts[attempt % 2]
        line = rankfold.command_line([*workload.arguments, *SAVING], ranks, backend if attempt else "cpu")
        process = rankfold.start(line)
        if wait_until(lambda earlier=earlier: records(rankfold).items() - earlier.items(), process):
            time.sleep(chance.uniform(0, 0.02) / (1 + attempt))
            send(ranks_of(process))
        process.communicate(timeout=TIME_LIMIT)
        assert process.returncode in (0, -signal.SIGKILL, 128 + signal.SIGKILL)
        for output in workload.outputs:
            if (rankfold.folder / output).exists():
                assert (rankfold.folder / output).read_bytes() == expected[1][output]
        # One that came while the outputs were being renamed has spent it.
        left = {path.name for path in rankfold.folder.glob("saved/*")}
        if attempt > 0 and "rankfold-manifest" in left and "rankfold-publishing" not in left:
            break

    # With another rank count, memory limit and, after a GPU, back end.
    saved = sum(rows_saved_in(rankfold.folder / "saved"))
    summary = rankfold.json(*workload.arguments, "--checkpoint", "saved", ranks=rank_counts[2])
    assert summary["resumed_rows"] == saved > 0
    assert {key: summary[key] for key in expected[0]} == expected[0]
    assert {output: (rankfold.folder / output).read_bytes() for output in workload.outputs} == expected[1]
    assert files(rankfold) == sorted([*before, *workload.outputs, "saved"])


def test_a_distributed_index_is_killed_and_resumes_on_other_ranks(rankfold):
    rankfold.save("a.npy", np.random.default_rng(0).random((150_000, 3), np.float32))
    line = ["nearest", "a.npy", "a.npy", "--top", 32, "--indices", "out.npy"]
    expected = rankfold.outcome(line, ["out.npy"])[1]["out.npy"]
    process = rankfold.start(rankfold.command_line([*line, *SAVING[:-1], "24M"], 3))
    assert wait_until(lambda: len(records(rankfold)) == 3, process)
    send(ranks_of(process))
    process.communicate(timeout=TIME_LIMIT)
    summary = rankfold.json(*line, "--checkpoint", "saved", ranks=4)
    assert summary["split"] == "space" and 0 < summary["resumed_rows"] < 150_000
    assert (rankfold.folder / "out.npy").read_bytes() == expected


@pytest.mark.parametrize(
    "ranks, number, target",
    [
        (1, signal.SIGTERM, lambda process: process.pid),
        (3, signal.SIGUSR1, lambda process: process.pid),
        (3, signal.SIGUSR1, lambda process: ranks_of(process)[-1]),
    ],
    ids=["SIGTERM", "SIGUSR1 to mpirun", "SIGUSR1 to one rank"],
)
def test_a_signal_stops_every_rank_with_its_progress_saved(rankfold, values, ranks, number, target, request):
    if "to mpirun" in request.node.name and not mpirun_forwards_sigusr1(rankfold):
        pytest.skip("this mpirun does not pass SIGUSR1 on to any program")
    (rankfold.folder / "out.npy").write_text("earlier")
    result = stop_part_way(rankfold, ranks=ranks, number=number, target=target)
    assert result.stdout == "" and result.stderr.count("run the same command to resume") == 1
    assert (rankfold.folder / "out.npy").read_text() == "earlier"
    assert 0 < rankfold.json(*LONG_JOB, "--checkpoint", "saved", ranks=2)["resumed_rows"] < values.size
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * values)


def test_a_signal_saves_even_before_the_timer_does(rankfold):
    rankfold.save_zeros("zeros.bin", 2**30)
    arguments = ["histogram", "zeros.bin", "--dtype", "uint8", "-o", "out.npy", "--checkpoint", "saved"]
    process = rankfold.start(rankfold.command_line([*arguments, "--memory", "8K"]))
    assert wait_until((rankfold.folder / "saved/rankfold-manifest").exists, process)
    time.sleep(0.3)
    assert not records(rankfold)
    process.send_signal(signal.SIGUSR1)
    rankfold.finish(process, status=75)
    assert rankfold.json(*arguments)["resumed_rows"] > 0
    assert rankfold.load("out.npy")[0] == 2**30


def test_success_removes_only_the_checkpoints_own_files(rankfold, stopped):
    others = ["saved/notes.txt", "saved/rankfold-manifest.bak", "saved/rankfold-step0-done.old"]
    for name in others:
        (rankfold.folder / name).write_text("mine")
    rankfold.run(*LONG_JOB, "--checkpoint", "saved")
    assert files(rankfold) == ["a.npy", "out.npy", "saved", *others]


def test_a_plain_run_in_between_leaves_the_checkpoint_usable(rankfold, values, stopped):
    rankfold.run("generate", "ramp", "--shape", 3, "-o", "out.npy")
    assert rankfold.json(*LONG_JOB, "--checkpoint", "saved")["resumed_rows"] > 0
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * values)


def test_changed_options_are_refused_and_cost_nothing(rankfold, values):
    job = ["histogram", "a.npy", "-o", "out.npy", "--bins"]
    stop_part_way(rankfold, [*job, 10])
    assert "--bins has changed from '10' to '11'" in rankfold.error(*job, 11, *SAVING, ranks=2)
    assert "command has changed" in rankfold.error(*LONG_JOB, *SAVING)
    assert rankfold.json(*job, 10, "--checkpoint", "saved")["resumed_rows"] > 0


def test_early_bad_input_leaves_nothing_to_refuse_its_remedy(rankfold):
    job = ["histogram", rankfold.save("a.npy", [1e17, 1e17]), "-o", "out.npy", "--checkpoint", "saved"]
    assert "--range" in rankfold.run(*job, status=2, ranks=2).stderr
    assert files(rankfold) == ["a.npy", "saved"]
    assert rankfold.json(*job, "--range", 0, 1)["above"] == 2


def test_spelling_out_a_default_is_no_change(rankfold):
    job = ["generate", "ramp", "--shape", 2_000_000, "-o", "out.npy"]
    stop_part_way(rankfold, job)
    assert rankfold.json(*job, "--seed", 0, "--checkpoint", "saved")["resumed_rows"] > 0


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_changed_input_is_refused(rankfold, values, stopped, keep_time):
    before = (rankfold.folder / "a.npy").stat()
    values[0 if keep_time else 77_777] = -1
    rankfold.save("a.npy", values)
    if keep_time:
        os.utime(rankfold.folder / "a.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "input a.npy has changed" in rankfold.error(*LONG_JOB, *SAVING)


def test_damage_is_refused(rankfold, stopped):
    shutil.copytree(rankfold.folder / "saved", rankfold.folder / "whole")
    for path in (rankfold.folder / "whole").iterdir():
        whole = path.read_bytes()
        for damaged in (b"", whole[:-9], whole + b"x", whole[:20] + bytes([whole[20] ^ 1]) + whole[21:]):
            shutil.copytree(rankfold.folder / "whole", rankfold.folder / "saved", dirs_exist_ok=True)
            (rankfold.folder / "saved" / path.name).write_bytes(damaged)
            message = rankfold.error(*LONG_JOB, *SAVING)
            assert "damaged" in message and path.name in message


def test_a_lost_unfinished_output_is_refused(rankfold, stopped):
    (rankfold.folder / ".out.npy.resumable").unlink()
    assert "unfinished output" in rankfold.error(*LONG_JOB, *SAVING)


def record(*fields, version=1):
    """A record as docs/checkpoints.md describes it."""
    body = b"RANKFOLD" + struct.pack("<q", version)
    for field in fields:
        body += struct.pack("<q", field) if isinstance(field, int) else struct.pack("<q", len(field)) + field
    return body + struct.pack("<q", zlib.crc32(body))


def test_format_version_1_is_read_and_later_ones_are_refused(rankfold):
    rankfold.save("a.npy", np.array([0.5, 0.5, 1.5, 1.5, 1.5]))
    os.utime(rankfold.folder / "a.npy", ns=(0, 10**9))
    identity = {
        b"command": b"histogram",
        b"operand 1": b"a.npy",
        b"option --bins": b"2",
        b"option --range": b"0 2",
        b"shape of the input a.npy": b"float64 (5,)",
        b"size of the input a.npy": b"168",
        b"sum of the input a.npy": b"0b39ba63a4a4e39a",
        b"time of change of the input a.npy": b"1.000000000",
    }
    facts = [text for fact in identity.items() for text in fact]
    saved = rankfold.folder / "saved"
    saved.mkdir()
    # Rows 0 and 1 are done. They are recorded as NaNs, which shows that they are not counted again.
    (saved / "rankfold-step0-run1-rank0").write_bytes(record(7, 5, 1, 0, 2, struct.pack("<5q", 0, 0, 0, 0, 2)))
    job = ["histogram", "a.npy", "--bins", 2, "--range", 0, 2, "--checkpoint", "saved"]

    (saved / "rankfold-manifest").write_bytes(record(7, 1, len(identity), *facts, version=3))
    assert "format version 3" in rankfold.error(*job)
    (saved / "rankfold-manifest").write_bytes(record(7, 1, len(identity), *facts))
    summary = rankfold.json(*job)
    assert (summary["resumed_rows"], summary["nan"]) == (2, 2)
