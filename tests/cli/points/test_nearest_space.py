"""nearest --split space, held to one tree of the whole reference."""

import os
import signal

import numpy as np
import pytest
from test_nearest import OUTPUTS, cloud, command
from workloads import send, wait_until

FILES = OUTPUTS[1::2]
SMALL = ["--memory", "256K"]


def crowded(count, seed):
    """Most points are equal, most of the rest are close by, and a few are far off."""
    points = cloud(count, seed, np.float32)
    points[20:] = 50 + points[20:] / 1e4
    points[count // 4 :] = 50
    return np.random.default_rng(seed).permutation(points)


def in_strips(points):
    return points[points[:, 0].argsort()]


def with_holes(points):
    points[:3000] = points[::5] = np.nan
    return points


CLOUDS = {
    "shuffled": (cloud(9000, 1, np.float32), cloud(9000, 2, np.float32)),
    "lattice": ((cloud(9000, 1) / 9).round(), (cloud(9000, 2) / 9).round()),
    "barely overlapping": (cloud(5000, 1) + [95, 60, 0], cloud(9000, 2)),
    "far apart": (cloud(3000, 1, np.float32) + np.float32(1e6), cloud(9000, 2, np.float32)),
    "hollow": (cloud(5000, 1), cloud(9000, 2) / 100 + (cloud(9000, 3) / 100).round() * 100),
    "one spot": (crowded(9000, 1), crowded(9000, 2)),
    "tiles": (in_strips(cloud(9000, 1)), in_strips(cloud(9000, 2))),
    "sorted reference": (cloud(9000, 1, columns=2), in_strips(cloud(9000, 2, columns=2))),
    "holes": (with_holes(cloud(9000, 1)), with_holes(cloud(9000, 2))),
}


def hidden_files(folder):
    return [name for _, _, names in os.walk(folder) for name in names if name.startswith(".")]


@pytest.mark.parametrize("options", [[], ["--top", 5, "--exclude-self"], ["--max-distance", 2]], ids=str)
@pytest.mark.parametrize("name", CLOUDS)
def test_is_exact_however_the_clouds_lie(rankfold, backend, name, options):
    line = [*command(rankfold, *CLOUDS[name]), *OUTPUTS, *options]
    expected = rankfold.outcome([*line, "--split", "queries"], FILES)
    assert rankfold.outcome([*line, "--split", "space", *SMALL], FILES, backend=backend) == expected
    assert hidden_files(rankfold.folder) == []


@pytest.mark.parametrize("name", ["hollow", "tiles"])
def test_same_bytes_in_any_layout(rankfold, layout, name):
    """With room, the ranks hold the regions and exchange them. Without, they share a file."""
    line = [
        *command(rankfold, *CLOUDS[name]),
        *OUTPUTS,
        "--top",
        3,
        "--exclude-self",
        "--quantiles",
        0.3,
        "--symmetric",
    ]
    expected = rankfold.outcome([*line, "--split", "queries"], FILES)
    line += ["--split", "space", *(SMALL if layout.small_memory else [])]
    assert rankfold.outcome(line, FILES, ranks=layout.ranks, backend=layout.backend, comm=layout.comm) == expected


def test_more_ranks_than_points(rankfold):
    line = [*command(rankfold, cloud(1, 1), cloud(2, 2)), *OUTPUTS]
    assert rankfold.outcome([*line, "--split", "space"], FILES, ranks=3) == rankfold.outcome(line, FILES)


def test_auto_takes_it_when_neither_cloud_fits(rankfold):
    assert rankfold.json(*command(rankfold, *CLOUDS["shuffled"]), *SMALL)["split"] == "space"


def test_without_a_folder_for_scratch(rankfold):
    line, nowhere = [*command(rankfold, *CLOUDS["shuffled"]), *SMALL], {"TMPDIR": "absent"}
    summary = rankfold.json(*line, env=nowhere)
    assert summary["split"] == "reference" and "--scratch" in summary["notices"][0]
    assert "--scratch" in rankfold.error(*line, "--split", "space", env=nowhere)
    assert "--scratch absent" in rankfold.error(*line, "--scratch", "absent")
    for options in ["--scratch", "."], ["--indices", "i.npy"], ["--checkpoint", "saved"]:
        assert rankfold.json(*line, *options, env=nowhere)["split"] == "space"


def stop_in_pass(rankfold, line, number, backend="cpu", how=signal.SIGUSR1):
    """Starts the job, and signals it once its pass of that number, from 1, has saved some rows."""
    process = rankfold.start(rankfold.command_line([*line, *SMALL, "--checkpoint-every", 0], backend=backend))
    saved = rankfold.folder / "saved"

    def has_come_so_far():
        names = os.listdir(saved) if saved.exists() else []
        return f"rankfold-step{number}-run1-rank0" in names

    assert wait_until(has_come_so_far, process)
    send([process.pid], how)
    rankfold.finish(process, status=75 if how == signal.SIGUSR1 else -how)


# The steps that sort the queries, sort the reference, search, and write.
PASSES = {"queries": 11, "reference": 19, "search": 20, "write": 21}


@pytest.mark.parametrize("name", PASSES)
def test_resumes_on_other_ranks_and_leaves_nothing(rankfold, backend, name):
    line = [*command(rankfold, cloud(60_000, 1), cloud(60_000, 2)), *OUTPUTS]
    summary, contents = rankfold.outcome(line, FILES)
    line += ["--checkpoint", "saved"]
    stop_in_pass(rankfold, line, PASSES[name], backend, signal.SIGKILL if name == "search" else signal.SIGUSR1)
    assert hidden_files(rankfold.folder / "saved")
    resumed = rankfold.json(*line, ranks=2)
    assert resumed["split"] == "space" and resumed["resumed_rows"] > 60_000
    assert {key: resumed[key] for key in summary} == summary
    assert all((rankfold.folder / file).read_bytes() == contents[file] for file in FILES)
    assert hidden_files(rankfold.folder) == []


def test_scratch_that_was_lost_is_an_error(rankfold):
    line = [*command(rankfold, cloud(60_000, 1), cloud(60_000, 2)), "--checkpoint", "saved"]
    stop_in_pass(rankfold, line, PASSES["search"])
    (rankfold.folder / "saved" / hidden_files(rankfold.folder / "saved")[0]).unlink()
    assert "cannot resume" in rankfold.error(*line)
