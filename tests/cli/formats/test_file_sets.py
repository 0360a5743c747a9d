"""A pattern, a folder or a list stands for its files as one array."""

import csv
import os
import resource
import signal

import numpy as np
import pytest
from workloads import WORKLOADS, wait_until


def save_in_pieces(rankfold, folder, array, random):
    """Cut at random places, some of which coincide. The numbers in the names have one digit or two."""
    (rankfold.folder / folder).mkdir()
    cuts = np.sort(random.integers(len(array) + 1, size=8).repeat(random.integers(1, 4, size=8)))
    return [rankfold.save(f"{folder}/part{i}.npy", piece) for i, piece in enumerate(np.split(array, cuts))]


@pytest.mark.parametrize("name", [name for name, workload in WORKLOADS.items() if workload.inputs])
def test_an_array_cut_into_files_gives_the_bytes_of_the_one(rankfold, backend, name):
    workload, random = WORKLOADS[name], np.random.default_rng(len(name))
    workload.save_inputs(rankfold)

    def outcome(arguments, **options):
        summary, contents = rankfold.outcome(arguments, workload.outputs, **options)
        return summary | {"notices": sum("alphabet" not in text for text in summary["notices"])}, contents

    expected = outcome(workload.arguments)
    operands = {}
    for source in workload.inputs:
        folder = source.removesuffix(".npy")
        paths = save_in_pieces(rankfold, folder, rankfold.load(source), random)
        (rankfold.folder / f"{folder}.txt").write_text("\n".join(paths))
        operands[source] = [folder, f"{folder}/*.npy", f"@{folder}.txt"]
    # Ranks that take turns on one card wait long for each tile.
    for form, options in enumerate([[], ["--memory", "64K" if backend == "cpu" else "256K"], ["--threads", 3]]):
        arguments = [operands[word][form] if word in operands else word for word in workload.arguments]
        assert outcome([*arguments, *options], ranks=form + 1, backend=backend) == expected


def joined(rankfold, operand, *options):
    rankfold.run("add", operand, operand, "-o", "out.npy", *options)
    return rankfold.load("out.npy") / 2


def write(rankfold, **files):
    (rankfold.folder / "set").mkdir(exist_ok=True)
    for name, text in files.items():
        (rankfold.folder / "set" / f"{name}.csv").write_text(text)


def test_numbers_in_names_sort_by_value_and_hidden_files_are_left_out(rankfold):
    write(rankfold, **{"b1": "5", "a10": "3", "a9": "1", "a010x": "4", "a09b": "2", ".a0": "9"})
    for operand in ("set", "set/", "set/*.csv", "s?t/[ab]*"):
        assert joined(rankfold, operand).tolist() == [1, 2, 3, 4, 5]


def test_a_folder_may_have_the_markers_of_spark_and_dask(rankfold):
    write(rankfold, a="1")
    for name in "_SUCCESS", "_metadata", "_common_metadata":
        (rankfold.folder / "set" / name).touch()
    assert joined(rankfold, "set").tolist() == [1]


def test_a_list_keeps_its_order_and_its_paths_are_relative_to_it(rankfold):
    write(rankfold, **{"a": "1", "b c": "2"})
    (rankfold.folder / "set/list").write_bytes(f"\ufeffb c.csv\r\n\r\na.csv\r\n{rankfold.folder}/set/a.csv".encode())
    assert joined(rankfold, "@set/list").tolist() == [2, 1, 1]


def test_text_takes_one_type_and_an_empty_file_agrees_with_any(rankfold):
    write(rankfold, a="1,2\n3,4\n", b="", c="5.5,6\n")
    assert joined(rankfold, "set").tolist() == [[1, 2], [3, 4], [5.5, 6]]


def test_a_part_and_a_raw_layout_apply_to_each_file(rankfold):
    write(rankfold, a="name,v,w\nx,1,2\n", b="w,name,v\n4,y,3\n")
    assert joined(rankfold, "set/*.csv:v,w").tolist() == joined(rankfold, "set:v,w").tolist() == [[1, 2], [3, 4]]
    for i in range(2):
        np.arange(4 * i + 2, dtype="i2").tofile(rankfold.folder / f"{i}.dat")
    assert joined(rankfold, "*.dat", "--dtype", "int16", "--shape", "-1,2").tolist() == [[0, 1], [0, 1], [2, 3], [4, 5]]


def test_a_file_that_really_has_such_a_name_wins(rankfold):
    rankfold.save("a1.npy", [1])
    for name in ("a[1].npy", "@a1.npy"):
        assert joined(rankfold, rankfold.save(name, [7])).tolist() == [7]


def test_a_notice_is_given_once_for_all_the_files(rankfold):
    write(rankfold, **dict.fromkeys("abc", "1,2,3,4\n5,6,7,8\n"))
    rankfold.save("origin.npy", np.zeros((1, 3)))
    alone, together = (
        rankfold.json("nearest", operand, "origin.npy", ranks=2)["notices"] for operand in ("set/a.csv", "set")
    )
    assert (
        [notice for notice in together if notice.startswith("set/")]
        == [notice for notice in alone if "transpose" not in notice]
        != []
    )


def test_sources_say_which_file_a_row_is_from(rankfold):
    names = ['=a,"1".npy', "=b.npy", "=c.npy"]
    for name, rows in zip(names, (2, 0, 3), strict=True):
        rankfold.save(name, np.zeros((rows, 3)))
    rankfold.run("nearest", "=*", rankfold.save("one.npy", np.ones((4, 3))), "--sources", "sources.csv", ranks=2)
    with open(rankfold.folder / "sources.csv") as table:
        assert list(csv.reader(table)) == [
            ["input", "file", "first_row", "count"],
            ["1", "./" + names[0], "0", "2"],
            ["1", "./=b.npy", "2", "0"],
            ["1", "./=c.npy", "2", "3"],
            ["2", "one.npy", "0", "4"],
        ]


def test_what_cannot_be_joined_is_refused(rankfold):
    for folder in ("empty", "store.zarr"):
        (rankfold.folder / folder).mkdir()
    for name, array in {
        "a1": np.zeros((2, 3)),
        "a2": np.zeros((2, 4)),
        "a3": np.zeros((2, 5)),
        "b1": [1.0],
        "b2": [1],
    }.items():
        rankfold.save(f"{name}.npy", array)
    (rankfold.folder / "list").write_text("a1.npy\nabsent.npy\n")
    for operand, message in {
        "a*.npy": "a2.npy: is float64 (2, 4), but a1.npy is float64 (2, 3)",
        "b*.npy": "b2.npy: is int64 (1,), but b1.npy is float64 (1,)",
        "c*.npy": "c*.npy: no file matches",
        "empty": "empty: has no file",
        ".": "holds the folder ",
        "store.zarr": "is a Zarr store",
        "@list": "absent.npy: cannot open",
        "@absent": "absent: cannot open",
    }.items():
        assert message in rankfold.error("histogram", operand, ranks=2)


@pytest.mark.parametrize(
    "operand, output", [("set", "set/x.npy"), ("s*/*.csv", "set/../set/x.csv"), ("@list", "set/a.csv")]
)
def test_an_output_that_would_be_among_the_inputs_is_refused(rankfold, operand, output):
    write(rankfold, a="1")
    (rankfold.folder / "list").write_text("set/a.csv")
    assert f"the input {operand}" in rankfold.error("histogram", operand, "-o", output)
    assert os.listdir(rankfold.folder / "set") == ["a.csv"]


def test_more_files_than_may_be_open(rankfold):
    (rankfold.folder / "set").mkdir()
    for i in range(2000):
        rankfold.save(f"set/{i}.npy", [i])
    line = rankfold.command_line(["add", "set", "set", "-o", "out.npy", "--threads", 16, "--memory", "4K"])
    rankfold.finish(rankfold.start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))))
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * np.arange(2000))


def start_adding(rankfold, *options):
    values = np.arange(400_000.0)
    paths = save_in_pieces(rankfold, "set", values, np.random.default_rng(0))
    job = ["add", "set", "set", "-o", "out.npy", *options]
    process = rankfold.start(rankfold.command_line([*job, "--memory", "2K"]))
    assert wait_until(lambda: any(any(path.read_bytes()[9000:9999]) for path in rankfold.folder.glob(".out*")), process)
    return values, paths, job, process


def test_a_file_that_changes_during_the_run_fails_it(rankfold):
    _, paths, _, process = start_adding(rankfold)
    process.send_signal(signal.SIGSTOP)
    rankfold.save(paths[0], -rankfold.load(paths[0]))
    process.send_signal(signal.SIGCONT)
    assert f"{paths[0]}: the file changed" in rankfold.finish(process, status=1).stderr


def test_a_killed_run_resumes_unless_a_file_has_changed_come_or_gone(rankfold):
    values, paths, job, process = start_adding(rankfold, "--checkpoint", "saved", "--checkpoint-every", 0)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)
    last = rankfold.folder / paths[-1]
    before = last.stat()

    last.rename(rankfold.folder / "aside")
    assert "count of files of the input set has changed" in rankfold.error(*job)
    (rankfold.folder / "aside").rename(last)
    added = rankfold.save("set/z.npy", values[:0])
    assert "count of files of the input set has changed" in rankfold.error(*job)
    (rankfold.folder / added).unlink()
    os.utime(last, (1, 1))
    assert "times of the files of the input set has changed" in rankfold.error(*job)
    os.utime(last, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert rankfold.json(*job, ranks=3)["resumed_rows"] > 0
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * values)


def test_a_resumed_batch_redoes_a_line_whose_set_has_gained_a_file(rankfold):
    write(rankfold, a="1")
    (rankfold.folder / "jobs.batch").write_text("dot set/*.csv set/*.csv\ndot absent.npy absent.npy")
    job = ["batch", "jobs.batch", "--checkpoint", "saved", "--json"]
    rankfold.run(*job, status=2)
    assert rankfold.run(*job, status=2).objects[0]["skipped"]
    write(rankfold, b="2")
    assert rankfold.run(*job, status=2).objects[0]["value"] == "5"
