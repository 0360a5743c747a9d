"""nearest on point files, real surveys among them."""

import numpy as np
import pytest


@pytest.fixture
def points(public_data):
    return public_data / "points"


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    assert b"format binary_little_endian" in header
    properties = [line.split()[1:] for line in header.decode().splitlines() if line.startswith("property")]
    return np.frombuffer(body, [(name, {"float": "<f4", "double": "<f8"}[kind]) for kind, name in properties])


@pytest.mark.parametrize("split", ["queries", "reference"])
def test_two_surveys(rankfold, backend, points, split):
    surveys = [points / "autzen-bmx-2023.las", points / "autzen-bmx-2010.las"]
    summary = rankfold.json("nearest", *surveys, "--symmetric", "--z-scale", 1, "--split", split, backend=backend)
    for figures, known in (
        (summary, [687, 1.563547434, 5.912275366]),
        (summary["reverse"], [829, 1.55733561, 6.73885005]),
    ):
        assert [figures["count"], figures["mean"], figures["max"]] == pytest.approx(known, abs=1e-9)


def test_two_scans_with_many_copies_of_the_origin(rankfold, backend, points):
    scans = [points / "lidar_source.ply", points / "lidar_target.ply"]
    summary = rankfold.json("nearest", *scans, "-o", "d.ply", "--indices", "i.npy", backend=backend)
    assert summary["count"] == 69_792
    assert [summary["mean"], summary["rms"]] == pytest.approx([0.1578664, 0.3076070], abs=5e-8)
    assert summary["max"] == pytest.approx(5.838223, abs=5e-7)
    queries = read_ply(rankfold.folder / "d.ply")
    at_origin = (queries["x"] == 0) & (queries["y"] == 0) & (queries["z"] == 0)
    assert at_origin.sum() > 5000
    assert set(rankfold.load("i.npy")[at_origin]) == {39}


def test_classes_leave_other_points_out_of_both_inputs(rankfold, points):
    survey = (points / "simple.las").read_bytes()
    start, record_bytes = int.from_bytes(survey[96:100], "little"), int.from_bytes(survey[105:107], "little")
    ground = np.frombuffer(survey, np.uint8)[start + 15 :: record_bytes] & 31 == 2
    summary = rankfold.json(
        "nearest", *[points / "simple.las"] * 2, "--classes", 2, "--indices", "i.npy", "--symmetric"
    )
    assert 0 < summary["invalid"] == summary["reverse"]["invalid"] == (~ground).sum()
    np.testing.assert_array_equal(rankfold.load("i.npy"), np.where(ground, np.arange(len(ground)), -1))


@pytest.mark.parametrize("name", ["no-points.las", "ply_empty_bin.ply"])
def test_files_with_no_points(rankfold, points, name):
    assert rankfold.json("nearest", points / name, points / "simple.las", "-o", "d.npy")["count"] == 0
    assert rankfold.load("d.npy").shape == (0,)
    assert f"{name} has no usable point" in rankfold.error("nearest", points / "simple.las", points / name)


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
def test_ply_holds_the_stored_queries_with_their_distances(rankfold, backend, dtype):
    rankfold.save("q.npy", np.array([[3, 0, -1], [9, 9, 9], [np.nan, 1, 2]], "<f4"))
    rankfold.save("r.npy", np.array([[0, 0, 1]], dtype))
    rankfold.run("nearest", "q.npy", "r.npy", "-o", "D.PLY", "--z-scale", 2, "--max-distance", 6, backend=backend)
    table = read_ply(rankfold.folder / "D.PLY")
    names = ["x", "y", "z", "distance", "dz"]
    assert [table.dtype[name] for name in names] == [dtype] * 5
    expected = [[3, 0, -1, 5, -4], [9, 9, 9, np.nan, np.nan]]
    np.testing.assert_array_equal(table[names].tolist(), expected)


def test_map_coordinates_keep_every_digit_as_text(rankfold, backend):
    (rankfold.folder / "q.xyz").write_text("500000 5000000.01 10\n")
    (rankfold.folder / "r.xyz").write_text("500000 5000000.02 10\n")
    rankfold.run("nearest", "q.xyz", "r.xyz", "-o", "d.txt", backend=backend)
    distance = float((rankfold.folder / "d.txt").read_text())
    assert distance == 5000000.02 - 5000000.01
    assert distance == pytest.approx(0.01, abs=1e-9)


def test_arrays_that_may_not_be_one_cloud_are_refused(rankfold):
    batch = rankfold.save("batch.npy", np.arange(24.0).reshape(2, 4, 3))
    assert "--grid" in rankfold.error("nearest", batch, batch)
    assert rankfold.json("nearest", batch, batch, "--grid")["count"] == 8
    for width, is_doubtful in (4, False), (5, True), (12, True):
        wide = rankfold.save("wide.npy", np.eye(width))
        assert bool(rankfold.json("nearest", wide, wide)["notices"]) == is_doubtful
    assert "FILE:0-2" in rankfold.error("nearest", rankfold.save("wide.npy", np.eye(16)), "wide.npy")
    assert rankfold.json("nearest", "wide.npy:0-2", "wide.npy:0-2")["count"] == 16


def test_a_stray_line_in_a_plys_header_is_passed_over(rankfold):
    fields = "".join(f"property float {axis}\n" for axis in "xyz")
    (rankfold.folder / "a.ply").write_text(
        f"ply\nformat ascii 1.0\nBy an exporter\nelement vertex 1\n{fields}end_header\n1 2 3\n"
    )
    assert rankfold.json("stats", "a.ply")["sum"] == 6
