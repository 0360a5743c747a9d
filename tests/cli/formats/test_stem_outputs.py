"""{stem} gives an output for each file of an input."""

import os
import resource
import signal

import numpy as np
import pytest
from shims import SEPARATE_HOSTS, preloading
from test_array_outputs import h5py  # noqa: F401
from test_file_sets import save_in_pieces
from workloads import WORKLOADS, ranks_of, send, wait_until

# The input for each of whose rows the outputs have a row.
ROWS_OF = {
    "add": "a.npy",
    "score": "probes.npy",
    "score top": "probes.npy",
    "nearest": "a.npy",
    "nearest split": "b.npy",
    "denoise": "a.npy",
    "denoise columns": "a.npy",
}


def stem_of(path):
    return os.path.basename(path).removesuffix(".npy")


@pytest.mark.parametrize("name", ROWS_OF)
def test_each_output_is_its_rows_of_the_whole_across_a_kill(rankfold, backend, name):
    workload, random = WORKLOADS[name], np.random.default_rng(len(name))
    workload.save_inputs(rankfold)
    rankfold.run(*workload.arguments)
    paths = save_in_pieces(rankfold, "set", rankfold.load(ROWS_OF[name]), random)
    changes = {ROWS_OF[name]: "set"} | {output: f"new/{output}/{{stem}}.npy" for output in workload.outputs}
    job = [*(changes.get(word, word) for word in workload.arguments), "--checkpoint", "saved", "--memory", "64K"]

    process = rankfold.start(rankfold.command_line([*job, "--checkpoint-every", 0], ranks=2, backend=backend))
    wait_until(lambda: any(rankfold.folder.glob("saved/*rank1")), process)
    send(ranks_of(process) if process.poll() is None else [])
    process.communicate()
    rankfold.run(*job, ranks=3, backend=backend)

    ends = np.cumsum([len(rankfold.load(path)) for path in paths])
    for output in workload.outputs:
        assert len(os.listdir(rankfold.folder / "new" / output)) == len(paths)
        for path, rows in zip(paths, np.split(rankfold.load(output), ends[:-1]), strict=True):
            np.testing.assert_array_equal(rankfold.load(f"new/{output}/{stem_of(path)}.npy"), rows, strict=True)


@pytest.mark.parametrize("threshold", ["bayes", "sure"])  # the second is written transposed
@pytest.mark.parametrize("output", ["clean/{stem}.h5:/raw", "all.h5:/{stem}"])
def test_signals_run_on_through_the_files_and_each_keeps_its_attributes(rankfold, h5py, output, threshold):  # noqa: F811
    signals = np.random.default_rng(0).normal(size=(300, 7)).astype("f4")
    options = ["--columns", "--threshold", threshold]
    rankfold.run("denoise", rankfold.save("whole.npy", signals), *options, "-o", "expected.npy")
    (rankfold.folder / "day").mkdir()
    for hour, rows in enumerate(np.split(signals, [100, 100, 299])):
        with h5py.File(rankfold.folder / f"day/{hour}.x.h5", "w") as file:
            file.create_dataset("raw", data=rows).attrs["hour"] = hour
    rankfold.run("denoise", "day/*.h5:/raw", *options, "-o", output, ranks=2)
    for hour, rows in enumerate(np.split(rankfold.load("expected.npy"), [100, 100, 299])):
        path, name = output.format(stem=f"{hour}.x").split(":")
        with h5py.File(rankfold.folder / path) as file:
            np.testing.assert_array_equal(file[name], rows, strict=True)
            assert dict(file[name].attrs) == {"hour": hour}


def test_one_file_has_a_stem_too(rankfold):
    rankfold.run("add", rankfold.save("a.npy", 2), "a.npy", "-o", "{stem}-{stem}.txt")
    assert (rankfold.folder / "a-a.txt").read_text() == "4\n"


def test_what_cannot_have_an_output_for_each_file_is_refused(rankfold):
    for folder in "ab":
        (rankfold.folder / folder).mkdir()
        rankfold.save(f"{folder}/x.npy", np.ones((2, 3)))
    (rankfold.folder / "list.txt").write_text("a/x.npy\nb/x.npy\n")
    for arguments, cause in [
        (["denoise", "@list.txt", "-o", "out/{stem}.npy"], "a/x.npy and b/x.npy have the same stem"),
        (["denoise", "a/*.npy", "-o", "a/{stem}-clean.npy"], "would be a file of the input a/*.npy"),
        (["denoise", "[ac]/*.npy", "-o", "c/{stem}.npy"], "would be a file of the input"),
        (["denoise", "a/x.npy", "-o", "a/{stem}.npy"], "would replace the input"),
        (["denoise", "a", "-o", "out/deep/{stem}.ibin"], "holds integers"),
        (["denoise", "a", "-o", "x.npy", "--plot", "{stem}.svg"], "this output is one file"),
        (["histogram", "a", "-o", "{stem}.npy"], "is for an output with a row for each row"),
        (["generate", "normal", "--shape", 3, "-o", "{stem}.npy"], "is for an output with a row for each row"),
    ]:
        assert cause in rankfold.error(*arguments)
    assert os.listdir(rankfold.folder / "a") == ["x.npy"]


def save_many(rankfold, count, values):
    (rankfold.folder / "set").mkdir()
    for i, piece in enumerate(np.split(values, count)):
        rankfold.save(f"set/{i}.npy", piece)


@pytest.mark.parametrize("files", [2, 5], ids=["ranks share a file", "each takes whole files"])
def test_ranks_on_several_hosts_write_and_convert(rankfold, files):
    points = np.random.default_rng(0).random((40_000, 3))
    save_many(rankfold, files, points)
    job = ["nearest", "set", rankfold.save("origin.npy", np.zeros((1, 3))), "--offsets", "out/{stem}.csv"]
    rankfold.run(*job, ranks=3, env=preloading(rankfold, SEPARATE_HOSTS))
    written = [np.loadtxt(rankfold.folder / f"out/{i}.csv", delimiter=",") for i in range(files)]
    np.testing.assert_array_equal(np.concatenate(written), points)


@pytest.mark.parametrize("extension", ["npy", "csv"])
def test_more_outputs_than_may_be_open(rankfold, extension):
    save_many(rankfold, 600, np.arange(600))
    line = rankfold.command_line(["add", "set", "set", "-o", f"out/{{stem}}.{extension}", "--threads", 16])
    rankfold.finish(rankfold.start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))))
    load = np.load if extension == "npy" else np.loadtxt
    assert [load(rankfold.folder / f"out/{i}.{extension}") for i in range(600)] == list(range(0, 1200, 2))
    assert len(os.listdir(rankfold.folder / "out")) == 600


def start_adding(rankfold):
    save_many(rankfold, 4, np.arange(2_000_000.0))
    (rankfold.folder / "out").mkdir()
    (rankfold.folder / "out/0.npy").write_text("earlier")
    job = ["add", "set", "set", "-o", "out/{stem}.npy"]
    process = rankfold.start(rankfold.command_line([*job, "--memory", "2K"]))
    staged = [rankfold.folder / f"out/.{i}.npy.partial" for i in range(4)]
    assert wait_until(lambda: all(path.exists() and path.stat().st_size for path in staged), process)
    process.send_signal(signal.SIGSTOP)
    return job, process


@pytest.mark.parametrize("fault", ["stop", "removed"])
def test_none_is_published_unless_all_are(rankfold, fault):
    job, process = start_adding(rankfold)
    assert "another run is writing" in rankfold.error(*job)
    if fault == "stop":
        process.terminate()
    else:
        (rankfold.folder / "out/.3.npy.partial").unlink()
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert process.returncode != 0
    assert os.listdir(rankfold.folder / "out") == ["0.npy"]
    assert (rankfold.folder / "out/0.npy").read_text() == "earlier"


KILL_AT_THIRD_OUTPUT = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
int rename(const char* from, const char* to) {
  if (strstr(to, "out/2.npy")) raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


@pytest.mark.parametrize("options", [[], ["--checkpoint", "saved"]])
def test_a_rerun_completes_a_set_that_was_being_renamed(rankfold, options):
    save_many(rankfold, 4, np.arange(8))
    job = ["add", "set", "set", "-o", "out/{stem}.npy", *options]
    rankfold.run(*job, env={"LD_PRELOAD": str(rankfold.compile_library(KILL_AT_THIRD_OUTPUT))}, status=-signal.SIGKILL)
    assert [rankfold.load(path).tolist() for path in sorted(rankfold.folder.glob("out/[!.]*"))] == [[0, 2], [4, 6]]
    rankfold.run(*job)
    assert sorted(os.listdir(rankfold.folder / "out")) == [f"{i}.npy" for i in range(4)]
    assert rankfold.load("out/3.npy").tolist() == [12, 14]


def test_partitions_that_repeat_a_name_keep_their_folders(rankfold):
    for day in 1, 2:
        (rankfold.folder / f"in/day={day}").mkdir(parents=True)
        rankfold.save(f"in/day={day}/part.npy", [day])
    rankfold.run("add", "in/*/*.npy", "in/*/*.npy", "-o", "out/{stem}.npy")
    assert [rankfold.load(f"out/day={day}/part.npy").tolist() for day in (1, 2)] == [[2], [4]]


def test_a_stem_does_not_climb_out_of_its_folder(rankfold):
    (rankfold.folder / "list.txt").write_text(rankfold.save("...npy", [1]) + "\n")
    assert "leads elsewhere" in rankfold.error("add", "@list.txt", "@list.txt", "-o", "out/{stem}/sum.npy")
