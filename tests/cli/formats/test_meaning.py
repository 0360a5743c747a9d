"""Names, units and coordinates are matched or compared wherever files are joined or paired."""

import numpy as np
import pytest
from reading import assert_values, notices_of, skip_without_library, write
from test_hdf5_meaning import h5py
from test_netcdf import add_variable, netcdf

CUBES = np.random.default_rng(1).normal(size=(2, 16, 3, 3))
SAME = ["--drop", "none"]


@pytest.fixture
def save(rankfold):
    skip_without_library(rankfold, "probe.nc", "libnetcdf-dev")

    def save(path, values, axes, name="v", units=None, **coordinates):
        with netcdf.Dataset(rankfold.folder / path, "w") as file:
            for axis, extent in zip(axes, values.shape, strict=True):
                file.createDimension(axis, extent)
            for axis, (places, unit) in coordinates.items():
                add_variable(file, axis, np.array(places, float), {"units": unit}, [axis])
            add_variable(file, name, values, {"units": units} if units else {}, axes)
        return path

    return save


@pytest.mark.parametrize("ranks", [1, 3])
def test_columns_are_matched_by_name(rankfold, ranks):
    write(rankfold, "day1.csv", "t,temp,pressure\n0,20,1000\n1,21,1001\n")
    write(rankfold, "day2.csv", "t,Pressure,temp\n2,1002,22\n3,1003,23\n")
    line = ["denoise", "day*.csv", "--columns", "--keep-columns", 0, "--header", *SAME, "-o", "out.csv"]
    rankfold.run(*line, ranks=ranks)
    found = np.genfromtxt(rankfold.folder / "out.csv", delimiter=",", names=True)
    np.testing.assert_allclose([found["temp"], found["pressure"]], [range(20, 24), range(1000, 1004)])
    as_they_lie = np.array([[0, 20, 1000], [1, 21, 1001], [2, 1002, 22], [3, 1003, 23]])
    assert_values(rankfold, "day*.csv", as_they_lie, "--ignore-metadata")
    rankfold.run("add", "day1.csv", "day2.csv", "-o", "sum.npy", ranks=ranks)
    assert rankfold.load("sum.npy").tolist() == [[2, 42, 2002], [4, 44, 2004]]
    write(rankfold, "day3.csv", "t,temp,humidity\n4,24,50\n")
    assert "humidity" in rankfold.error("stats", "day*.csv", ranks=ranks)


@pytest.mark.parametrize("ranks", [1, 2])
def test_axes_are_matched_by_name(rankfold, save, ranks):
    save("a1.nc", CUBES[0], ["time", "y", "x"])
    save("a2.nc", CUBES[1].transpose(0, 2, 1), ["time", "x", "y"])
    assert_values(rankfold, "a*.nc", np.concatenate(CUBES), ranks=ranks)
    rankfold.run("add", "a1.nc", "a2.nc", "-o", "sum.npy", "--memory", "2K", ranks=ranks)
    np.testing.assert_array_equal(rankfold.load("sum.npy"), CUBES.sum(axis=0))


@pytest.mark.parametrize(
    ("other", "said"),
    [({"units": "degC"}, "degC"), ({"name": "w"}, "variable"), ({"x": ([3, 2, 1], "m")}, "coordinates along")],
)
def test_files_that_mean_other_things_are_not_joined(rankfold, save, other, said):
    usual = {"units": "K", "x": ([1, 2, 3], "m")}
    save("a1.nc", CUBES[0], ["time", "y", "x"], **usual)
    save("a2.nc", CUBES[1], ["time", "y", "x"], **usual | other)
    message = rankfold.error("denoise", "a*.nc", "-o", "o.npy")
    assert said in message and "--ignore-metadata" in message
    assert_values(rankfold, "a*.nc", np.concatenate(CUBES), "--ignore-metadata")


@pytest.mark.parametrize("line", ["add a.nc b.nc -o o.npy", "dot a.nc b.nc", "histogram a.nc --weights b.nc"])
def test_paired_arrays_have_the_same_coordinates(rankfold, save, line):
    save("a.nc", np.ones(3), ["lat"], lat=([10, 20, 30], "degrees_north"))
    save("b.nc", np.ones(3), ["lat"], lat=([30, 20, 10], "degrees_north"))
    assert "coordinates along 'lat'" in rankfold.error(*line.split())
    rankfold.run(*line.split(), "--ignore-metadata")


def test_times_are_brought_to_one_epoch(rankfold, save):
    save("y1.nc", np.zeros(2), ["time"], time=([0, 1], "days since 2000-01-01"))
    save("y2.nc", np.zeros(2), ["time"], time=([0, 12], "hours since 2001-01-01 00:00:00"))
    assert_values(rankfold, "y*.nc:time", np.array([0, 1, 366, 366.5]))


def test_the_files_of_a_table_with_a_log_are_refused(rankfold):
    (rankfold.folder / "table/_delta_log").mkdir(parents=True)
    (rankfold.folder / "table/day=1").mkdir()
    (rankfold.folder / "table/day=1/a.parquet").touch()
    (rankfold.folder / "table/a.parquet").touch()
    for operand in "table", "table/*.parquet", "table/*/*.parquet":
        assert "_delta_log" in rankfold.error("stats", operand)
    assert "_delta_log" not in rankfold.error("stats", "table/*.parquet", "--ignore-metadata")
    assert "_delta_log" not in rankfold.error("stats", "@" + write(rankfold, "list.txt", "table/a.parquet\n"))


def test_an_order_that_is_not_the_alphabets_gets_a_notice(rankfold):
    for number in 1, 2:
        rankfold.save(f"part{number}.npy", [number])
    assert notices_of(rankfold, "stats", "part*.npy") == ""
    rankfold.save("part10.npy", [10])
    assert "alphabet" in notices_of(rankfold, "stats", "part*.npy")


def denoised(rankfold, name, *options, **how):
    rankfold.run("denoise", name, *options, "-o", "clean.npy", **how)
    return rankfold.load("clean.npy")


@pytest.mark.parametrize("axes", [["time", "y", "x"], ["y", "valid_time", "x"]], ids="-".join)
def test_signals_run_along_time(rankfold, save, axes):
    axis = axes.index("y") ^ 1
    values = np.moveaxis(CUBES[0], 0, axis)
    save("a.nc", values, axes)
    plain = rankfold.save("a.npy", values)
    np.testing.assert_array_equal(denoised(rankfold, "a.nc"), denoised(rankfold, plain, "--axis", axis))
    np.testing.assert_array_equal(denoised(rankfold, "a.nc", "--axis", -1), denoised(rankfold, plain))


@pytest.mark.parametrize("ranks", [1, 3])
def test_files_join_along_time_and_are_cut_there_again(rankfold, create, ranks):
    signals = np.random.default_rng(2).normal(size=(2, 2048)).cumsum(axis=1)
    for number, piece in enumerate(np.split(signals, [1000], axis=1)):
        with create(f"part{number}.h5") as file:
            file["raw"] = piece
            file["raw"].dims[0].label, file["raw"].dims[1].label = "channel", "time"
    summary = rankfold.json("denoise", "part*.h5:/raw", "-o", "out/{stem}.h5", ranks=ranks)
    assert (summary["signals"], summary["samples"]) == (2, 2048)
    pieces = [h5py.File(rankfold.folder / f"out/part{number}.h5")["data"][:] for number in (0, 1)]
    np.testing.assert_array_equal(np.hstack(pieces), denoised(rankfold, rankfold.save("a.npy", signals)))


def test_files_that_are_not_one_recording_are_refused(rankfold, save):
    for station in "ab":
        save(f"{station}.nc", CUBES[0, :, 0, 0], ["time"], time=(range(16), "days since 2000-01-01"))
    assert "not one recording" in rankfold.error("denoise", "?.nc", "-o", "o.npy")
    for time in "0.5", "0.25":
        rankfold.save(f"t{time}.npy", CUBES[0, :, 0, 0])
    assert "@list.txt" in rankfold.error("denoise", "t*.npy", "-o", "o.npy")
    assert denoised(rankfold, "@" + write(rankfold, "list.txt", "t0.25.npy\nt0.5.npy\n")).shape == (32,)
