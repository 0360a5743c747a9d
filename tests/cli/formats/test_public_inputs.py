"""Public inputs, each of which stands for a kind of file that is easily misread."""

import csv

import numpy as np
import pytest
from reading import notices_of, points_and_notices, skip_without_library
from test_files import assert_reads, points_of
from test_nearest_files import read_ply


@pytest.fixture
def inputs(rankfold, public_data):
    for path in (public_data / "inputs").iterdir():
        (rankfold.folder / path.name).symlink_to(path)


@pytest.mark.parametrize(
    ("queries", "reference", "figures"),
    [
        ("enh_after.csv", "enh_before.csv", {"mean": 0.5}),
        ("paraview.csv", "origin.csv", {"mean": 5}),
        ("labels.tsv", "origin.csv", {"mean": 5}),
        ("h_de.csv", "six_map.npy", {"max": 0}),
        ("withheld.las", "six_map.npy", {"max": 0, "invalid": 1}),
        ("qnan.ply", "six_local.npy", {"max": 0, "invalid": 1}),
    ],
)
def test_distances(rankfold, inputs, queries, reference, figures):
    summary = rankfold.json("nearest", queries, reference)
    assert {key: summary[key] for key in figures} == pytest.approx(figures, abs=1e-6)


@pytest.mark.parametrize(
    ("queries", "reference", "said"),
    [
        ("id_xyz_after.csv", "id_xyz_before.csv", "id_xyz_after.csv:1-3"),
        ("latlon.csv", "origin.csv", "degrees"),
        ("batch_a.npy", "batch_b.npy", "--grid"),
        ("deg_b.las", "deg_a.las", "degrees"),
        ("ft.las", "m.las", "differ in their coordinate systems"),
    ],
)
def test_refusals(rankfold, inputs, queries, reference, said):
    assert said in rankfold.error("nearest", queries, reference)


@pytest.mark.parametrize(
    ("same", "names"),
    [
        ("six_map.npy", ["cc.asc", "name_xyz.csv", "pandas_pts_i.csv"]),
        ("six_local.npy", ["lower.pcd", "realsense.ply", "rec.npy", "hw3.npy", "points3D.txt:1,2,3"]),
    ],
)
def test_the_same_points_as_people_save_them(rankfold, inputs, same, names):
    for name in names:
        np.testing.assert_allclose(points_and_notices(rankfold, name)[0], rankfold.load(same), 0, 1e-6, err_msg=name)


def test_ply_of_one_class(rankfold, inputs):
    summary = rankfold.json("nearest", "after.las", "before.las", "--classes", 2, "-o", "out.ply")
    assert summary["invalid"] == 1
    assert read_ply(rankfold.folder / "out.ply")["distance"] == pytest.approx([0.2] * 2)


def test_a_header_of_numbers(rankfold, inputs):
    job = ["score", "pandas_emb.csv", "pandas_emb.csv", "-o", "out.npy"]
    assert "taken for the header" in notices_of(rankfold, *job)
    assert len(rankfold.load("out.npy")) == len(np.loadtxt(rankfold.folder / "pandas_emb.csv", delimiter=",")) - 1


def test_time_stamps_are_copied(rankfold, inputs):
    rankfold.run("denoise", "log.csv", "--columns", "--keep-columns", 0, "-o", "out.csv")
    with open(rankfold.folder / "log.csv") as given, open(rankfold.folder / "out.csv") as written:
        assert [row[0] for row in csv.reader(written)] == [row[0] for row in csv.reader(given)][1:]


def test_channels_of_an_oscilloscope(rankfold, inputs):
    expected = np.loadtxt(rankfold.folder / "rigol.csv", delimiter=",", skiprows=2, usecols=(1, 2))
    assert expected.shape == (32, 2)
    assert_reads(rankfold, "rigol.csv:1,2", expected)


def test_a_matlab_matrix_of_points(rankfold, public_data):
    path = public_data / "inputs" / "m73.mat"
    skip_without_library(rankfold, path, "libhdf5-dev")
    assert points_of(rankfold, f"{path}:/pts").shape == (50, 3)


def test_packed_values_under_either_name(rankfold, public_data):
    for name, remedy in ("packed.h5", "libhdf5-dev"), ("packed.nc", "libnetcdf-dev"):
        (rankfold.folder / name).symlink_to(public_data / "inputs" / "packed.nc")
        skip_without_library(rankfold, name, remedy)
        rankfold.run("add", f"{name}:/v", rankfold.save("zeros.npy", np.zeros(8)), "-o", "out.npy")
        values = rankfold.load("out.npy")
        assert np.isnan(values).sum() == 2
        np.testing.assert_allclose([np.nanmin(values), np.nanmax(values)], [0.010, 0.015])


def test_embeddings_as_bfloat16(rankfold, public_data):
    expected = np.load(public_data / "inputs" / "x.npy")
    zeros = rankfold.save("zeros.npy", np.zeros_like(expected))
    rankfold.run("add", public_data / "inputs" / "bf16.safetensors", zeros, "-o", "out.npy")
    np.testing.assert_allclose(rankfold.load("out.npy"), expected, rtol=2**-7)


def test_embeddings_as_parquet(rankfold, public_data):
    path = public_data / "inputs" / "x.parquet"
    skip_without_library(rankfold, path, "pyarrow")
    assert_reads(rankfold, f"{path}:emb", np.load(path.with_suffix(".npy")))
