import json
import signal

import numpy as np
import pytest
from harness import ROOT
from workloads import wait_until


def write(rankfold, *lines):
    (rankfold.folder / "jobs.batch").write_text("\n".join(lines) + "\n")
    return "jobs.batch"


def ramp(name, size=3):
    return f"generate ramp --shape {size} -o {name}"


def outputs(rankfold):
    return sorted(path.name for path in rankfold.folder.glob("*.npy"))


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_lines_run_in_order_with_the_common_options(rankfold, layout):
    name = write(
        rankfold, "# sums", ramp("a.npy", 1000), "", "rankfold add a.npy a.npy -o b.npy", "dot a.npy b.npy # !"
    )
    options = {"ranks": layout.ranks, "backend": layout.backend, "comm": layout.comm}
    summaries = objects(rankfold.run("batch", name, "--json", "--threads", 3, **options))
    assert [(each["line"], each["status"], each["threads"]) for each in summaries] == [(2, 0, 3), (4, 0, 3), (5, 0, 3)]
    assert summaries[2]["value"] == (np.arange(1000) ** 2).sum() / 2


def test_a_lines_own_options_win(rankfold):
    name = write(rankfold, ramp("a.npy") + " --threads 2", ramp("b.npy"))
    assert [each["threads"] for each in objects(rankfold.run("batch", name, "--json", "--threads", 3))] == [2, 3]


def test_quotes_work_as_in_a_shell_and_nothing_is_expanded(rankfold):
    words = ["'a b.npy'", '"it\'s \\"#1\\".npy"', r"c\ d#.npy", "$(id)*;$HOME.npy", r"'e\f'.npy"]
    text = "\ufeff" + "".join(f"\t{ramp(word)}\r\n" for word in words)
    (rankfold.folder / "jobs.batch").write_bytes(text.encode())
    rankfold.run("batch", "jobs.batch")
    assert outputs(rankfold) == sorted(["a b.npy", 'it\'s "#1".npy', "c d#.npy", "$(id)*;$HOME.npy", "e\\f.npy"])


@pytest.mark.parametrize(
    "line", ["histogram a.npy --bins 0", "dto a.npy a.npy", "dot 'a.npy a.npy", "dot a.npy \\", "batch jobs.batch"]
)
def test_every_line_is_parsed_before_the_first_runs(rankfold, line):
    assert "jobs.batch, line 2: " in rankfold.error("batch", write(rankfold, ramp("a.npy"), line), "--keep-going")


def test_a_failure_stops_the_batch_and_names_the_line(rankfold):
    result = rankfold.run("batch", write(rankfold, ramp("a.npy"), "dot a.npy no.npy", ramp("b.npy")), status=2)
    assert result.stderr.count("error") == 1 and "line 2: no.npy" in result.stderr
    assert outputs(rankfold) == ["a.npy"]


def test_keep_going_outlives_a_failure_on_one_rank(rankfold):
    vectors = np.ones((9, 4))
    rankfold.save("good.npy", vectors)
    vectors[8, 0] = np.nan
    rankfold.save("bad.npy", vectors)
    name = write(rankfold, *["score bad.npy good.npy -o x.npy", "dot good.npy good.npy"] * 3)
    result = rankfold.run("batch", name, "--keep-going", "--json", ranks=3, status=2)
    summaries = objects(result)
    assert [(each["status"], each.get("value")) for each in summaries] == [(2, None), (0, 36)] * 3
    assert summaries[0]["command"] == "score" and "bad.npy" in summaries[0]["error"]
    assert "3 of 6 commands failed" in result.stderr and outputs(rankfold) == ["bad.npy", "good.npy"]


def test_shards_count_commands_and_not_lines(rankfold):
    name = write(rankfold, *[line for i in range(5) for line in ("# comment", ramp(f"{i}.npy"))])
    rankfold.run("batch", name, "--shard", "1/3")
    assert outputs(rankfold) == ["1.npy", "4.npy"]
    for shard in ("3/3", "1", "0/0"):
        assert "--shard" in rankfold.error("batch", name, "--shard", shard)


def test_a_stopped_batch_resumes_line_by_line(rankfold):
    name = write(rankfold, ramp("a.npy", 2_000_000), "dot a.npy a.npy", "add a.npy a.npy -o b.npy", ramp("c.npy"))
    line = ["batch", name, "--checkpoint", "saved", "--json"]
    (rankfold.folder / name).write_text((rankfold.folder / name).read_text().replace("b.npy", "b.npy --memory 8K"))
    process = rankfold.start(rankfold.command_line([*line, "--checkpoint-every", 0, "--keep-going"]))
    assert wait_until(lambda: any(rankfold.folder.glob("saved/*3/*-rank0")), process)
    process.send_signal(signal.SIGUSR1)
    first = objects(rankfold.finish(process, status=75))
    assert [each["status"] for each in first] == [0, 0, 75]
    written = (rankfold.folder / "a.npy").stat().st_mtime_ns

    text = (rankfold.folder / name).read_text()
    (rankfold.folder / name).write_text(text.replace("2000000", "5"))
    assert "line 1: " in rankfold.error(*line)
    (rankfold.folder / name).write_text(text.replace(" --memory 8K", ""))
    second = objects(rankfold.run(*line, ranks=2))
    assert [each.get("skipped", False) for each in second] == [True, True, False, False]
    assert second[1]["value"] == first[1]["value"] and second[2]["resumed_rows"] > 0
    assert (rankfold.folder / "a.npy").stat().st_mtime_ns == written
    np.testing.assert_array_equal(rankfold.load("b.npy"), np.arange(2_000_000))
    assert not list((rankfold.folder / "saved").iterdir())


def test_the_example_runs(rankfold):
    assert [each["status"] for each in objects(rankfold.run("batch", ROOT / "jobs/example.batch", "--json"))] == [0] * 4
