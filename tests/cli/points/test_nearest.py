import math
import signal
import time
import xml.etree.ElementTree as ET
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial import cKDTree

SPLITS = ["queries", "reference", "space"]
OUTPUTS = ["-o", "d.npy", "--indices", "i.npy", "--offsets", "o.npy"]


def cloud(count, seed, dtype=np.float64, columns=3):
    return (np.random.default_rng(seed).random((count, columns)) * 100).astype(dtype)


def command(rankfold, queries, reference):
    return ["nearest", rankfold.save("q.npy", queries), rankfold.save("r.npy", reference)]


def nearest(rankfold, queries, reference, *options, **how):
    """The summary, distances, indices and offsets."""
    summary = rankfold.json(*command(rankfold, queries, reference), *OUTPUTS, *options, **how)
    return summary, *map(rankfold.load, OUTPUTS[1::2])


def exact_sum(values, power=1):
    return sum(Fraction(float(value)) ** power for value in values)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("columns", [2, 3, 5])
def test_matches_scipy(rankfold, backend, split, columns):
    queries, reference = cloud(3000, 1, columns=columns), cloud(5000, 2, columns=columns)
    summary, distances, indices, offsets = nearest(rankfold, queries, reference, "--split", split, backend=backend)
    expected, winners = cKDTree(reference[:, :3]).query(queries[:, :3])
    np.testing.assert_array_equal(indices, winners)
    np.testing.assert_allclose(distances, expected, rtol=4e-16)
    np.testing.assert_array_equal(offsets, (queries - reference[winners])[:, :3])
    assert (summary["count"], summary["unmatched"], summary["invalid"], summary["split"]) == (3000, 0, 0, split)


@pytest.mark.parametrize(
    ("query_type", "reference_type", "working_type"),
    [
        ("f4", "f4", "f4"),
        ("f2", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("f2", "i1", "f8"),
        ("u1", "i2", "f8"),
        ("u2", "i4", "f8"),
        ("u4", "i8", "f8"),
        ("u8", "f4", "f8"),
    ],
)
def test_types(rankfold, backend, query_type, reference_type, working_type):
    sign = 1 if query_type[0] == "u" else -1
    queries, reference = np.array([[sign, 2, 3]], query_type), np.array([[99, 0, 0], [sign - 3, 6, 3]], reference_type)
    _, distances, indices, offsets = nearest(rankfold, queries, reference, backend=backend)
    assert (distances.tolist(), indices.tolist(), offsets.tolist()) == ([5], [1], [[3, -4, 0]])
    assert (distances.dtype, indices.dtype, offsets.dtype) == (working_type, np.int64, working_type)


@pytest.mark.parametrize("split", SPLITS)
def test_same_bytes_in_any_layout(rankfold, layout, split):
    """Coarse coordinates make ties within and between ranks. The other split and back end must agree too."""
    dtype = np.float32 if layout.ranks % 2 else np.float64
    queries, reference = cloud(20_000, 1, dtype).round(), cloud(1000 if split == "queries" else 9000, 2, dtype).round()
    queries[::97, 1] = reference[::89, 2] = np.nan
    outputs = [*OUTPUTS[1::2], "p.svg"]
    line = [*command(rankfold, queries, reference), *OUTPUTS, "--plot", "p.svg", "--max-distance", 9, "--within", 3]
    if split == "reference":
        line.append("--symmetric")
    expected = rankfold.outcome([*line, "--split", "queries", "--threads", 1], outputs)
    memory = ["--memory", "512K"] if layout.small_memory else []
    how = {"ranks": layout.ranks, "backend": layout.backend, "comm": layout.comm}
    assert rankfold.outcome([*line, "--split", split, *memory], outputs, **how) == expected


@pytest.mark.parametrize(("split", "queries", "reference"), [("queries", 200_000, 500), ("reference", 6000, 60_000)])
def test_resumes_on_other_ranks_with_the_first_split(rankfold, backend, split, queries, reference):
    line = [*command(rankfold, cloud(queries, 1).round(), cloud(reference, 2).round()), *OUTPUTS, "--plot", "p.svg"]
    outputs = [*OUTPUTS[1::2], "p.svg"]
    expected = rankfold.outcome(line, outputs)
    line += ["--checkpoint", "saved"]
    slowly = ["--split", split, "--memory", "256K", "--checkpoint-every", 0]
    process = rankfold.start(rankfold.command_line([*line, *slowly], backend=backend))
    while process.poll() is None and not list(rankfold.folder.glob("saved/*-rank0")):
        time.sleep(0.001)
    process.send_signal(signal.SIGUSR1)
    rankfold.finish(process, status=75)

    summary = rankfold.json(*line, ranks=3)
    assert summary["split"] == split
    assert summary["resumed_rows"] > 0
    assert {key: summary[key] for key in expected[0]} == expected[0]
    assert all((rankfold.folder / name).read_bytes() == expected[1][name] for name in outputs)


def test_squares_decide_between_ranks(rankfold, backend):
    reference = np.array([[1, 3.5e-4, 0], [1, 0, 0]], np.float32)
    _, distances, indices, _ = nearest(
        rankfold, np.zeros((1, 3), np.float32), reference, "--split", "reference", ranks=3, backend=backend
    )
    assert np.sqrt((reference[0] ** 2).sum()) == 1
    assert (distances.tolist(), indices.tolist()) == ([1], [1])


def test_statistics_are_exact(rankfold, backend):
    queries, reference = cloud(500, 1, np.float32), cloud(700, 2, np.float32)
    queries[0] = 1e15
    back = nearest(rankfold, reference, queries)[1]
    summary, there, _, _ = nearest(rankfold, queries, reference, "--symmetric", "--within", 6, backend=backend)
    for figures, distances in (summary, there), (summary["reverse"], back):
        assert figures["count"] == len(distances)
        assert figures["mean"] == float(exact_sum(distances) / len(distances))
        assert figures["rms"] == pytest.approx(math.sqrt(exact_sum(distances, 2) / len(distances)), rel=3e-16)
        assert figures["max"] == distances.max()
    assert summary["hausdorff"] == max(there.max(), back.max())
    assert summary["chamfer_mean"] == summary["mean"] + summary["reverse"]["mean"]
    assert summary["chamfer_mean_squares"] == float(exact_sum(there, 2) / 500) + float(exact_sum(back, 2) / 700)
    assert summary["chamfer_sum_squares"] == float(exact_sum(there, 2) + exact_sum(back, 2))
    precision, recall = (there <= 6).mean(), (back <= 6).mean()
    assert (summary["precision"], summary["recall"]) == (precision, recall)
    assert summary["f_score"] == pytest.approx(2 / (1 / precision + 1 / recall), rel=1e-15)


@pytest.mark.parametrize("split", SPLITS)
def test_rows_that_are_not_finite_change_no_other_answer(rankfold, backend, split):
    queries, reference = cloud(100, 1), cloud(200, 2)
    clean, *expected = nearest(rankfold, queries, reference, "--within", 10)
    bad = [[np.nan, 1, 1], [1, -np.inf, 1]]
    summary, distances, indices, offsets = nearest(
        rankfold, np.r_[bad, queries], np.r_[bad, reference], "--within", 10, "--split", split, backend=backend
    )
    for actual, wanted in zip([distances[2:], indices[2:] - 2, offsets[2:]], expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    assert np.r_[distances[:2], offsets[:2].ravel()].view(np.uint64).tolist() == [0x7FF8 << 48] * 8
    assert indices[:2].tolist() == [-1, -1]
    assert (summary["count"], summary["invalid"], summary["unmatched"]) == (102, 2, 0)
    assert all(summary[key] == clean[key] for key in ["mean", "rms", "max", "precision"])


def test_cap_is_rounded_to_the_working_type_and_includes_itself(rankfold, backend):
    queries = np.array([[0.1, 0], [np.nextafter(np.float32(0.1), np.float32(1)), 0]], np.float32)
    options = ["--max-distance", 0.1, "--within", 0.1, "--symmetric"]
    summary, distances, indices, offsets = nearest(
        rankfold, queries, np.zeros((1, 2), np.float32), *options, backend=backend
    )
    assert (distances.tolist(), indices.tolist()) == ([queries[0, 0], np.inf], [0, -1])
    assert np.isnan(offsets[1]).all()
    assert (summary["unmatched"], summary["max"], summary["precision"], summary["recall"]) == (1, queries[0, 0], 0.5, 1)
    assert {summary[key] for key in summary if key.startswith(("hausdorff", "chamfer"))} == {"inf"}


@pytest.mark.parametrize(("shift", "options"), [(1000, ["--max-distance", 5]), (1e30, [])], ids=["cap", "overflow"])
def test_nothing_matches(rankfold, backend, shift, options):
    points = cloud(50, 1, np.float32)
    options = [*options, "--symmetric", "--within", 1, "--plot", "p.svg"]
    summary, distances, indices, _ = nearest(rankfold, points + np.float32(shift), points, *options, backend=backend)
    assert (set(distances), set(indices)) == ({np.inf}, {-1})
    assert [summary[key] for key in ["unmatched", "mean", "rms", "max", "f_score"]] == [50, "nan", "nan", "nan", 0]


@pytest.mark.parametrize("split", SPLITS)
def test_no_queries(rankfold, backend, split):
    summary, *arrays = nearest(rankfold, cloud(0, 1), cloud(5, 2), "--split", split, "--within", 1, backend=backend)
    assert [array.shape for array in arrays] == [(0,), (0,), (0, 3)]
    assert (summary["count"], summary["mean"], summary["precision"]) == (0, "nan", "nan")


def test_z_scale_applies_to_both_inputs(rankfold, backend):
    queries, reference = cloud(300, 1), cloud(400, 2)
    _, *expected = nearest(rankfold, queries * [1, 1, 0.3048], reference * [1, 1, 0.3048])
    _, *actual = nearest(rankfold, queries, reference, "--z-scale", 0.3048, backend=backend)
    assert [array.tobytes() for array in actual] == [array.tobytes() for array in expected]


def test_auto_splits_a_reference_that_is_large(rankfold):
    line = command(rankfold, cloud(100, 1), cloud(500_000, 2))
    assert rankfold.json(*line)["split"] == "queries"
    assert rankfold.json(*line, "--memory", "512K")["split"] == "reference"
    assert rankfold.json(*line, ranks=2)["split"] == "reference"
    message = rankfold.error(*line, "--memory", "512K", "--split", "queries")
    assert "--memory" in message
    assert "--split reference" in message


def test_plot_names_the_inputs_as_text(rankfold):
    name = rankfold.save("<a&b>.npy", cloud(100, 1))
    rankfold.run("nearest", name, name, "--plot", "p.svg")
    assert f"{name} to {name}" in "".join(ET.parse(rankfold.folder / "p.svg").getroot().itertext())


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("queries", "reference"), [(3, 0), (3, 4), (0, 4)])
def test_reference_with_no_usable_point(rankfold, backend, split, queries, reference):
    line = command(rankfold, cloud(queries, 1), np.full((reference, 3), np.nan))
    assert "r.npy has no usable point" in rankfold.error(*line, *OUTPUTS, "--split", split, backend=backend)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 2), [], "two coordinates"),
        ((4, 1), [], "q.npy has shape (4, 1)"),
        ((3,), [], "q.npy has shape (3,)"),
        ((2, 4, 5), [], "q.npy has shape (2, 4, 5)"),
        ((4, 3), ["--max-distance=-1"], "--max-distance"),
        ((4, 3), ["--within", "nan"], "--within"),
        ((4, 3), ["--within", 2, "--max-distance", 1], "--within 2 is beyond --max-distance 1"),
        ((4, 3), ["--z-scale", "inf"], "--z-scale"),
        ((4, 3), ["--z-scale", "1e60"], "--z-scale"),
        ((4, 3), ["--classes", "2,ground"], "--classes"),
        ((4, 3), ["--classes", "2"], "neither input"),
        ((4, 3), ["--split", "refrence"], "did you mean reference"),
        ((4, 3), ["--plot", "p.png"], ".svg"),
    ],
)
def test_bad_usage(rankfold, shape, options, message):
    line = command(rankfold, np.zeros(shape, np.float32), cloud(5, 1, np.float32))
    assert message in rankfold.error(*line, *options)
