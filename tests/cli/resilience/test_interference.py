"""Other runs, changing files, closed streams and odd file systems: none of them gives a wrong result with status 0."""

import itertools
import os
import resource
import signal
import stat
import time

import numpy as np
import pytest
from harness import TIME_LIMIT
from shims import FAILING_RENAME, HIDDEN_UNTIL_LISTED, NO_LOCKS, SIGNAL_AFTER_NAMING, SLOW_MPI_START, TRACE, preloading
from workloads import ranks_of, send, wait_until

SLOWLY = ["--memory", "2K"]
SAVING = ["--checkpoint", "saved"]
VALUES = np.arange(600_000.0).reshape(-1, 4)


@pytest.fixture(autouse=True)
def values(rankfold):
    rankfold.save("a.npy", VALUES)


def hidden_files(rankfold):
    return sorted(path.name for path in rankfold.folder.rglob(".*"))


def start_paused(rankfold, *arguments, staged, **options):
    """A run that has begun writing, and stands still until it gets SIGCONT."""
    process = rankfold.start(rankfold.command_line([*arguments, *SLOWLY]), **options)
    path = rankfold.folder / staged
    assert wait_until(lambda: path.exists() and any(path.read_bytes()[2000:3000]), process)
    process.send_signal(signal.SIGSTOP)
    return process


def resume(rankfold, process, status=0):
    process.send_signal(signal.SIGCONT)
    return rankfold.finish(process, status)


@pytest.mark.parametrize("first, second", [([], []), (SAVING, []), ([], SAVING), (SAVING, ["--checkpoint", "other"])])
def test_a_second_run_with_the_same_output_is_refused(rankfold, first, second):
    job = ["add", "a.npy", "a.npy", "-o", "out.csv"]
    process = start_paused(rankfold, *job, *first, staged=".out.csv.resumable" if first else ".out.csv.partial")
    assert "another run is writing this output" in rankfold.run(*job, *second, status=2).stderr
    resume(rankfold, process)
    np.testing.assert_array_equal(np.loadtxt(rankfold.folder / "out.csv", delimiter=","), 2 * VALUES)
    assert hidden_files(rankfold) == []


def test_a_second_run_in_the_same_checkpoint_folder_is_refused_until_the_first_is_killed(rankfold):
    job = ["add", "a.npy", "a.npy", "-o", "out.npy", *SAVING]
    process = start_paused(rankfold, *job, staged=".out.npy.resumable")
    for other in (job, ["dot", "a.npy", "a.npy", *SAVING]):
        assert "another run is using this folder" in rankfold.error(*other, ranks=2)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)
    rankfold.run(*job)
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * VALUES)


def test_without_locks_a_run_works_and_one_that_is_displaced_publishes_nothing(rankfold):
    env = preloading(rankfold, NO_LOCKS)
    job = ["add", "a.npy", "a.npy", "-o", "out.csv"]
    first = start_paused(rankfold, *job, staged=".out.csv.partial", env=env)
    inode = (rankfold.folder / ".out.csv.partial").stat().st_ino
    second = rankfold.start(rankfold.command_line([*job, *SLOWLY]), env)
    staged = rankfold.folder / ".out.csv.partial"
    assert wait_until(
        lambda: inode not in [path.stat().st_ino for path in [staged] if path.exists()] and staged.exists(), second
    )
    second.send_signal(signal.SIGSTOP)
    assert "another run is writing" in resume(rankfold, first, status=1).stderr
    assert not (rankfold.folder / "out.csv").exists()
    resume(rankfold, second)
    np.testing.assert_array_equal(np.loadtxt(rankfold.folder / "out.csv", delimiter=","), 2 * VALUES)
    rankfold.run(*job, *SAVING, env=env, ranks=2)


def test_an_input_that_is_overwritten_fails_the_run(rankfold):
    process = start_paused(rankfold, "add", "a.npy", "a.npy", "-o", "out.npy", staged=".out.npy.partial")
    rankfold.save("a.npy", -VALUES)
    assert "a.npy: the file changed while it was being read" in resume(rankfold, process, status=1).stderr
    assert sorted(os.listdir(rankfold.folder)) == ["a.npy"]


def test_an_input_that_is_replaced_or_removed_is_still_read_whole(rankfold):
    process = start_paused(rankfold, "add", "a.npy", "a.npy", "-o", "out.npy", staged=".out.npy.partial")
    os.replace(rankfold.folder / rankfold.save("b.npy", -VALUES), rankfold.folder / "a.npy")
    resume(rankfold, process)
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * VALUES)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("closing", ["<&- 2>&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_do_not_send_messages_into_the_output(rankfold, closing, ranks):
    job = ["denoise", rankfold.save("b.npy", VALUES[:99] * np.nan), "-o", "out.npy"]
    line = rankfold.command_line(job, ranks)
    place = 3 if ranks > 1 else 0
    line[place:place] = ["sh", "-c", f'exec "$@" {closing}', "sh"]
    rankfold.finish(rankfold.start(line), status=1 if ">&- 2" in closing else 0)
    assert np.isnan(rankfold.load("out.npy")).all()


def run_batch(rankfold, status):
    result = rankfold.run("batch", "jobs.batch", *SAVING, "--json", status=status)
    return [summary.get("skipped", False) for summary in result.objects]


@pytest.mark.parametrize(
    "change, skipped",
    [
        (lambda rankfold: None, [True, True, True]),
        (lambda rankfold: rankfold.save("a.npy", VALUES + 1), [False, False, True]),
        (lambda rankfold: (rankfold.folder / "c.npy").unlink(), [True, False, True]),
        (lambda rankfold: rankfold.save("b.npy", VALUES), [False, False, True]),
    ],
    ids=["nothing", "an input", "an output is gone", "an output"],
)
def test_a_resumed_batch_redoes_the_lines_whose_files_have_changed(rankfold, change, skipped):
    lines = [
        "add a.npy a.npy -o b.npy",
        "add b.npy b.npy -o c.npy",
        "generate ramp --shape 3 -o d.npy",
        "dot e.npy e.npy",
    ]
    (rankfold.folder / "jobs.batch").write_text("\n".join(lines))
    run_batch(rankfold, status=2)
    change(rankfold)
    rankfold.save("e.npy", [1])
    assert run_batch(rankfold, status=0) == [*skipped, False]
    np.testing.assert_array_equal(rankfold.load("c.npy"), 4 * rankfold.load("a.npy"))


def test_a_batch_may_reuse_a_name(rankfold):
    lines = ["add a.npy a.npy -o t.npy", "add t.npy t.npy -o b.npy", "add b.npy b.npy -o t.npy", "dot e.npy e.npy"]
    (rankfold.folder / "jobs.batch").write_text("\n".join(lines))
    run_batch(rankfold, status=2)
    assert run_batch(rankfold, status=2) == [True, True, True, False]
    (rankfold.folder / "b.npy").unlink()
    assert run_batch(rankfold, status=2) == [False] * 4
    np.testing.assert_array_equal(rankfold.load("b.npy"), 4 * VALUES)


TWO_OUTPUTS = ["histogram", "a.npy", "-o", "out.npy", "--edges", "out-edges.txt", "--plot", "out.svg"]


@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize("refused", ["out-edges.txt", "out.svg"])
def test_if_one_output_cannot_be_renamed_none_is_and_the_checkpoint_stays(rankfold, refused, earlier):
    names = ["out.npy", "out-edges.txt", "out.svg"]
    for name in names if earlier else ():
        (rankfold.folder / name).write_text("earlier")
    env = preloading(rankfold, FAILING_RENAME) | {"REFUSED": refused}
    assert "cannot put the finished file in place" in rankfold.run(*TWO_OUTPUTS, *SAVING, env=env, status=1).stderr
    assert [path.read_text() for path in rankfold.folder.glob("out*")] == ["earlier"] * 3 * earlier
    assert rankfold.json(*TWO_OUTPUTS, *SAVING)["resumed_rows"] == 2 * VALUES.size
    assert rankfold.load("out.npy").sum() == VALUES.size and hidden_files(rankfold) == []


def test_a_kill_between_two_renames_is_mended_by_the_next_run(rankfold):
    env = preloading(rankfold, FAILING_RENAME) | {"REFUSED": "out-edges.txt", "FATAL": "1"}
    rankfold.run(*TWO_OUTPUTS, *SAVING, env=env, status=-signal.SIGKILL)
    rankfold.run(*TWO_OUTPUTS, *SAVING)
    assert rankfold.load("out.npy").sum() == VALUES.size
    assert hidden_files(rankfold) == [] and not os.listdir(rankfold.folder / "saved")


def hung_up_as_a_file_appears(rankfold, nth, *arguments):
    """The exit status. Temporary files go to the working folder."""
    process = rankfold.start(
        rankfold.command_line(arguments),
        preloading(rankfold, SIGNAL_AFTER_NAMING) | {"NTH": str(nth), "TMPDIR": "."},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    process.communicate(timeout=TIME_LIMIT)
    return process.returncode


@pytest.mark.parametrize(
    "line",
    [
        "histogram b.npy -o out.npy --edges out.txt --plot out.svg",
        "nearest b.npy b.npy --split space --memory 64K --scratch . -o out.npy --indices out.txt",
        "histogram long-rows.csv --memory 256K -o out.npy",
    ],
    ids=["documents", "scratch", "temporary copy"],
)
def test_a_signal_just_as_a_file_appears_leaves_all_outputs_or_none_and_nothing_else(rankfold, line):
    rankfold.save("b.npy", VALUES[:2000, :3])
    np.savetxt(rankfold.folder / "long-rows.csv", VALUES[:25_000].reshape(2, -1), "%d", ",")
    outputs = [rankfold.folder / word for word in line.split() if word.startswith("out")]
    before = sorted([*rankfold.folder.rglob("*"), *outputs, rankfold.folder / "preloaded.so"])
    for nth in itertools.count(1):
        for path in outputs:
            path.write_bytes(b"earlier")
        status = hung_up_as_a_file_appears(rankfold, nth, *line.split())
        assert sorted(rankfold.folder.rglob("*")) == before, nth
        assert len({path.read_bytes() == b"earlier" for path in outputs}) == 1, nth
        if status != -signal.SIGHUP:
            break
    assert status == 0 and nth > 3 * len(outputs)


def test_a_signal_just_as_a_checkpoint_is_locked_leaves_no_lock(rankfold):
    assert hung_up_as_a_file_appears(rankfold, 1, *TWO_OUTPUTS, *SAVING) == -signal.SIGHUP
    assert os.listdir(rankfold.folder / "saved") == []


def traced(rankfold, *arguments, **options):
    (rankfold.folder / "trace").unlink(missing_ok=True)
    rankfold.run(*arguments, env=preloading(rankfold, TRACE), **options)
    return (rankfold.folder / "trace").read_text().splitlines()


@pytest.mark.parametrize("name, staged", [("out.npy", "partial"), ("out.csv", "converted")])
def test_a_file_is_synced_before_it_replaces_another(rankfold, name, staged):
    job = ["generate", "ramp", "--shape", 9, "-o", name]
    assert traced(rankfold, *job) == [f"rename {name}"]
    assert traced(rankfold, *job) == [f"sync .{name}.{staged}", f"rename {name}"]


def test_outputs_and_their_names_are_synced_before_the_checkpoint_goes(rankfold):
    calls = traced(rankfold, *TWO_OUTPUTS, *SAVING)
    order = [
        "sync .out-edges.txt.converted",
        "rename out-edges.txt",
        f"sync {rankfold.folder.name}",
        "remove rankfold-manifest",
    ]
    assert [call for call in dict.fromkeys(calls[calls.index(order[0]) :]) if call in order] == order


def test_ranks_that_finish_together_save_no_folds_of_their_own(rankfold):
    calls = traced(rankfold, *TWO_OUTPUTS, *SAVING, ranks=3)
    assert "rename rankfold-step1-done" in calls and not [
        call for call in calls if call.startswith("rename") and "-rank" in call
    ]


def test_a_rank_that_has_finished_its_share_saves_it_when_another_stops(rankfold):
    job = ["histogram", "a.npy", "--range", 0, 1, *SAVING]
    line = rankfold.command_line(job, ranks=2)
    line[3:3] = [
        "sh",
        "-c",
        'slow=$OMPI_COMM_WORLD_RANK; exec "$@" --memory $((slow ? 1 : 99999))K --checkpoint-every $((slow ? 0 : 999))',
        "sh",
    ]
    process = rankfold.start(line)
    assert wait_until(lambda: any(rankfold.folder.glob("saved/*-rank1")), process)
    time.sleep(0.5)
    send(ranks_of(process)[1:], signal.SIGUSR1)
    rankfold.finish(process, status=75)
    assert VALUES.size / 2 < rankfold.json(*job)["resumed_rows"] < VALUES.size


def test_a_private_output_is_private_while_it_is_staged(rankfold):
    (rankfold.folder / "out.npy").touch(0o600)
    process = start_paused(rankfold, "add", "a.npy", "a.npy", "-o", "out.npy", staged=".out.npy.partial", umask=0)
    assert stat.S_IMODE((rankfold.folder / ".out.npy.partial").stat().st_mode) == 0o600
    resume(rankfold, process)
    assert stat.S_IMODE((rankfold.folder / "out.npy").stat().st_mode) == 0o600


@pytest.mark.parametrize("number", [signal.SIGXCPU, signal.SIGQUIT, signal.SIGPIPE, signal.SIGALRM, signal.SIGHUP])
def test_a_signal_that_ends_the_run_leaves_no_staged_file(rankfold, number):
    def prepare():
        signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    process = start_paused(
        rankfold, "add", "a.npy", "a.npy", "-o", "out.npy", staged=".out.npy.partial", preexec_fn=prepare
    )
    process.send_signal(number)
    resume(rankfold, process, status=-number)
    assert hidden_files(rankfold) == []


def test_a_reader_that_goes_away_leaves_no_staged_file(rankfold):
    reading, writing = os.pipe()
    os.close(reading)
    job = ["denoise", rankfold.save("b.npy", np.full((2, 64), np.nan)), "-o", "out.npy"]
    assert rankfold.start(rankfold.command_line(job), stderr=writing).wait() == -signal.SIGPIPE
    os.close(writing)
    assert hidden_files(rankfold) == []


@pytest.mark.parametrize("saving, status", [(SAVING, 75), ([], 128 + signal.SIGTERM)])
def test_a_signal_while_mpi_starts_waits_to_learn_if_there_is_a_checkpoint(rankfold, saving, status):
    line = rankfold.command_line(["add", "a.npy", "a.npy", "-o", "out.npy", *saving], ranks=2)
    line[3:3] = ["env", *(f"{name}={value}" for name, value in preloading(rankfold, SLOW_MPI_START).items())]
    rankfold.finish(rankfold.start(line, {"OMPI_MCA_odls_base_sigkill_timeout": "1"}), status)
    assert not (rankfold.folder / "out.npy").exists()


def test_a_new_file_is_found_although_the_host_remembers_it_as_absent(rankfold):
    env = preloading(rankfold, HIDDEN_UNTIL_LISTED)
    rankfold.run("add", "a.npy", "a.npy", "-o", "out.npy", *SAVING, ranks=2, env=env)
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * VALUES)


def test_control_characters_do_not_reach_the_terminal(rankfold):
    name = rankfold.save("\x1b[2J\x9b\r.npy", VALUES[:99])
    result = rankfold.run("nearest", name, name)
    printed = (
        result.stdout + rankfold.run("denoise", name, "-o", "out.npy").stderr + rankfold.error("dot", name, "a.npy")
    )
    assert printed.count("[2J") >= 4 and all(line.isprintable() for line in printed.split("\n"))


def test_a_plot_of_many_bins_stays_within_the_memory(rankfold):
    job = ["histogram", "a.npy", "--bins", 2**24, "--plot", "out.svg", "--memory", "130M"]
    assert rankfold.peak_memory(*job) < (130 + 64) * 2**20
