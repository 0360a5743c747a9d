"""NetCDF, against the netCDF4 module."""

import warnings

import numpy as np
import pytest
from reading import skip_without_library
from test_files import assert_reads
from test_hdf5_meaning import save_virtual

netcdf = pytest.importorskip("netCDF4")

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture(autouse=True)
def library(rankfold):
    skip_without_library(rankfold, "probe.nc", "libnetcdf-dev")


def add_variable(group, name, values, attributes=(), axes=None, **options):
    if axes is None:
        axes = [group.createDimension(f"{name}{axis}", extent).name for axis, extent in enumerate(values.shape)]
    variable = group.createVariable(name, values.dtype, axes, **options)
    variable.set_auto_maskandscale(False)
    variable.setncatts(dict(attributes))
    variable[...] = values


def as_the_module_reads(path, name):
    with netcdf.Dataset(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.ma.filled(file[name][...].astype("f8"), np.nan)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT_DATA", "NETCDF4"])
def test_values_mean_what_they_do_to_the_module(rankfold, form):
    small = np.array([-127, -100, -2, -1, 0, 1, 5, 100, 127])
    cases = {
        "packed": ("i2", {"scale_factor": 0.01, "add_offset": 273.15}, {"fill_value": -100}),
        "offset": ("f8", {"add_offset": 0.1, "missing_value": [5.0, -1.0]}, {}),
        "range": ("i4", {"valid_range": np.array([-2, 5], "i4"), "valid_min": np.int32(1)}, {}),
        "bounds": ("f4", {"valid_min": np.float32(-1), "valid_max": np.float32(5)}, {"fill_value": np.nan}),
        "unfit": ("i2", {"missing_value": 0.5, "valid_max": 1e9}, {}),
        "unsigned": ("i1", {"_Unsigned": "true", "valid_max": np.int8(-2), "scale_factor": 0.5}, {"fill_value": -100}),
        "unfilled": ("i1", {}, {"fill_value": False}),
        **{dtype: (dtype, {}, {}) for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]},
    }
    path = rankfold.folder / "a.nc"
    with netcdf.Dataset(path, "w", format=form) as file:
        for name, (dtype, attributes, options) in cases.items():
            values = np.append(small.astype(dtype), np.array(netcdf.default_fillvals[dtype], dtype))
            add_variable(file, name, values, attributes, **options)
    for name in cases:
        rankfold.run("add", f"a.nc:{name}", f"a.nc:/{name}", "-o", "twice.csv")
        ours = np.loadtxt(rankfold.folder / "twice.csv")
        expected = as_the_module_reads(path, name)
        if name in ("unfilled", "i1", "u1"):  # the conventions give bytes no default fill value, but the module does
            expected = np.append(small, netcdf.default_fillvals[cases[name][0]]).astype(cases[name][0])
        np.testing.assert_array_equal(ours, expected + expected, err_msg=name)
    assert_reads(rankfold, "a.nc:packed", np.append(small, -32767).astype("i2"), "--stored")
    assert rankfold.json("histogram", "a.nc:f4")["notices"] == []
    assert "default fill value -32767" in rankfold.json("histogram", "a.nc:i2")["notices"][0]


@pytest.mark.parametrize("form", [*CLASSIC, "NETCDF4_CLASSIC", "NETCDF4"])
def test_ranks_share_the_only_variable_beside_the_coordinates(rankfold, form):
    grid = np.random.default_rng(0).normal(size=(600, 7, 11)).astype("f4")
    storage = {} if form in CLASSIC else {"zlib": True, "chunksizes": (1, 4, 5)}
    with netcdf.Dataset(rankfold.folder / "a.nc", "w", format=form) as file:
        for axis, extent in ("time", None), ("y", 7), ("x", 11):
            file.createDimension(axis, extent)
        add_variable(file, "time", np.arange(600.0), axes=["time"])
        add_variable(file, "wind", grid, axes=["time", "y", "x"], **storage)
    assert_reads(rankfold, "a.nc", grid, "--threads", 2, ranks=2)


def test_a_wrong_variable_gets_the_list_of_right_ones(rankfold):
    with netcdf.Dataset(rankfold.folder / "a.nc4", "w") as file:
        add_variable(file.createGroup("forecast"), "wind", np.ones((2, 3), ">f8"), endian="big")
        add_variable(file, "height", np.array(2.5))
        add_variable(file, "title", np.array([b"a", b"b"]))
    assert_reads(rankfold, "a.nc4:forecast/wind", np.ones((2, 3)))
    assert_reads(rankfold, "a.nc4:height", np.array(2.5))
    assert "/forecast/wind  (2, 3)" in rankfold.error("histogram", "a.nc4")
    assert "did you mean /height?" in rankfold.error("histogram", "a.nc4:/hieght")
    assert "text" in rankfold.error("histogram", "a.nc4:title")


@pytest.mark.parametrize("form", CLASSIC)
@pytest.mark.parametrize("record_variables", [0, 1, 2])
def test_a_classic_file_is_known_by_its_signature_and_must_be_whole(rankfold, form, record_variables):
    path = rankfold.folder / "a.grd"
    with netcdf.Dataset(path, "w", format=form) as file:
        file.title = "five."
        file.createDimension("time", None)
        add_variable(file, "v", np.arange(3.0), {"units": "m"})
        for number in range(record_variables):
            add_variable(file, f"r{number}", np.arange(5, dtype="i2"), axes=["time"])
    assert_reads(rankfold, "a.grd:v", np.arange(3.0))
    path.write_bytes(path.read_bytes()[:-3])
    assert "cut short" in rankfold.error("histogram", "a.grd:v")


def test_a_virtual_variable_needs_every_source(rankfold, create):
    save_virtual(create, "all.h5", np.ones((2, 3)), range(2))
    (rankfold.folder / "all.h5").rename(rankfold.folder / "all.nc")
    assert_reads(rankfold, "all.nc", np.ones((2, 3)))
    (rankfold.folder / "1.h5").unlink()
    assert "cannot be opened" in rankfold.error("histogram", "all.nc")


@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (np.uint8([1, 5, 255]), {}, np.uint8([1, 5, 255])),
        (
            np.int16([0, 1500, 3000, 3001]),
            {"scale_factor": 0.01, "add_offset": 270.0, "valid_range": [270.0, 300.0]},
            np.array([270, 285, 300, np.nan]),
        ),
        (np.int16([1, -2, -32767]), {"_Unsigned": "true"}, np.array([1, 65534, np.nan])),
    ],
    ids=["bytes have no default fill", "a range in unpacked units", "unsigned with the default fill"],
)
def test_conventions_as_writers_mean_them(rankfold, values, attributes, expected):
    skip_without_library(rankfold, "probe.nc", "libnetcdf-dev")
    with netcdf.Dataset(rankfold.folder / "a.nc", "w") as file:
        add_variable(file, "v", values, attributes)
    assert_reads(rankfold, "a.nc", expected)


def test_a_missing_compressor_is_named(rankfold, public_data):
    skip_without_library(rankfold, "probe.nc", "libnetcdf-dev")
    assert "HDF5_PLUGIN_PATH" in rankfold.error(
        "stats", public_data / "inputs/zstd.nc", env={"HDF5_PLUGIN_PATH": "/none"}
    )
