"""Labelled arrays in, and labelled results out: as NetCDF files, and as xarray's own."""

import warnings

import numpy as np
import pytest
from libraries import need
from reading import skip_without_library

import rankfold as rf

xr, pandas = need("xarray"), need("pandas")
need("netCDF4")


@pytest.fixture
def netcdf(rankfold):
    skip_without_library(rankfold, "probe.nc", "libnetcdf-dev")


@pytest.fixture
def archive(rankfold):
    """Three years, each with its own epoch and chunks. It returns them as one."""
    random = np.random.default_rng(0)
    coordinates = {
        "lat": ("lat", np.float32([-30, 0, 30, 60]), {"units": "degrees_north", "bounds": "lat_bounds"}),
        "lon": np.arange(5) * 72,
        "depth": (("lat", "lon"), random.random((4, 5))),
        "basin": ("lon", ["Atlantic", "Indian", "Pacific", "Pacific", "Atlantic"]),
        "height": 2.0,
    }
    (rankfold.folder / "years").mkdir()
    years = []
    for year in range(2001, 2004):
        time = pandas.date_range(str(year), periods=120, freq="3D")
        values = random.normal(280, 9, (120, 4, 5)).astype("f4")
        values[:, 0, 0] = values[::7, 1] = np.nan
        array = xr.DataArray(
            values, coordinates | {"time": time}, ("time", "lat", "lon"), "air", {"units": "K", "long_name": "Air"}
        )
        bounds = (("lat", "side"), array.lat.values[:, None] + [-15, 15])
        encoding = {"air": {"zlib": True, "chunksizes": (1, 4, 5)}}
        xr.Dataset({"air": array, "lat_bounds": bounds}, attrs={"title": "Test"}).to_netcdf(
            rankfold.folder / f"years/{year}.nc", encoding=encoding
        )
        years.append(array)
    return xr.concat(years, "time")


def assert_agrees(found, expected):
    xr.testing.assert_allclose(found, expected.transpose(*found.dims), rtol=1e-13)


def test_xarray_opens_a_climatology(rankfold, netcdf, backend, archive):
    line = ["stats", "years/*.nc:air", "--axis", "time", "--quantiles", "0.5,0.95", "-o", "out.nc"]
    rankfold.run(*line, backend=backend)
    result, wide = xr.load_dataset(rankfold.folder / "out.nc"), archive.astype(float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_agrees(
            result["quantiles"].reset_coords(drop=True), wide.quantile([0.5, 0.95], "time").reset_coords(drop=True)
        )
        for key, method in {"mean": "mean", "variance": "var", "min": "min", "sum": "sum"}.items():
            assert_agrees(result[key], getattr(wide, method)("time"))
    assert result["nan"].dtype == np.int64 and (result["count"] - result["nan"]).equals(archive.count("time"))
    assert result["mean"].attrs == {"units": "K", "long_name": "Air", "cell_methods": "time: mean"}
    assert (result["variance"].units, result.lat.units, result.title) == ("(K)^2", "degrees_north", "Test")
    assert result[result.lat.bounds].shape == (4, 2) and "units" not in result["count"].attrs

    first = (rankfold.folder / "out.nc").read_bytes()
    rankfold.run(*line, "--memory", "16K", ranks=3, backend=backend)
    assert (rankfold.folder / "out.nc").read_bytes() == first


def test_weights_go_by_name_and_times_join(rankfold, netcdf, archive):
    weights = np.cos(np.radians(archive.lat.astype(float))).rename("area")
    weights.to_netcdf(rankfold.folder / "area.nc")
    line = ["stats", "years/*.nc:air", "--axis", "lat,lon", "--weights", "area.nc:area", "-o", "out.nc"]
    rankfold.run(*line)
    assert_agrees(xr.load_dataset(rankfold.folder / "out.nc")["mean"], archive.weighted(weights).mean(["lat", "lon"]))
    weights[::-1].to_netcdf(rankfold.folder / "area.nc")
    assert "coordinates" in rankfold.error(*line)


def test_files_of_other_places_are_not_pooled(rankfold, netcdf, archive):
    archive[:3].assign_coords(lon=archive.lon - 180).to_netcdf(rankfold.folder / "years/2000.nc")
    assert "coordinates" in rankfold.error("stats", "years/*.nc:air", "--axis", "time", "-o", "out.nc")


def test_labels_in_a_file_and_in_hdf5(rankfold, netcdf, archive):
    rankfold.save("months.npy", archive.time.dt.month.values)
    for name in "out.nc", "out.h5:/monthly":
        rankfold.run("stats", "years/*.nc:air", "--axis", "time", "--by", "months.npy", "-o", name)
    result = xr.load_dataset(rankfold.folder / "out.nc")
    assert result["quantiles"].dims == ("quantile", "label", "lat", "lon")
    assert_agrees(result["mean"], archive.astype(float).groupby("time.month").mean().rename(month="label"))
    with need("h5py").File(rankfold.folder / "out.h5") as file:
        np.testing.assert_array_equal(file["monthly/quantiles"], result["quantiles"])
        assert file["monthly/mean"].attrs["label"].tolist() == list(range(1, 13))


@pytest.mark.parametrize("line", ["denoise years/*.nc:air --axis time", "add years/*.nc:air years/*.nc:air"])
def test_an_array_keeps_its_name_and_its_coordinates(rankfold, netcdf, archive, line):
    for name in "out.nc", "out.npy", "each/{stem}.nc":
        rankfold.run(*line.split(), "-o", name, ranks=2)
    expected = archive.copy(data=rankfold.load("out.npy"))
    found = xr.load_dataset(rankfold.folder / "out.nc")["air"]
    xr.testing.assert_equal(found, expected)
    xr.testing.assert_equal(xr.load_dataset(rankfold.folder / "each/2002.nc")["air"], expected.sel(time="2002"))
    assert found.units == "K"
    assert "years/2001.nc" in rankfold.error(*line.split(), "-o", "years/2001.nc")


def test_any_array_can_be_netcdf(rankfold, netcdf):
    values = np.arange(6, dtype="i2").reshape(2, 3)
    rankfold.run("add", rankfold.save("a.npy", values), "a.npy", "-o", "out.nc")
    np.testing.assert_array_equal(xr.load_dataarray(rankfold.folder / "out.nc"), 2 * values)
    rankfold.run("stats", "a.npy", "-o", "out.nc")
    assert xr.load_dataset(rankfold.folder / "out.nc")["mean"] == 2.5
    assert "float16" in rankfold.error("add", rankfold.save("a.npy", values.astype("f2")), "a.npy", "-o", "half.nc")


def test_xarray_in_gives_xarray_out(archive, backend):
    found = rf.stats(archive, axis="time", by=archive.time.dt.month, quantiles=0.5, backend=backend)
    months = archive.astype(float).groupby("time.month")
    assert_agrees(found.max, months.max().rename(month="label"))
    assert found.quantiles.dims == ("quantile", "label", "lat", "lon") and found.labels == list(range(1, 13))
    assert (found.std.units, found.count.dtype) == ("K", np.int64)
    for result in rf.denoise(archive, backend=backend), rf.add(archive, archive, backend=backend):
        assert result.coords.to_dataset().identical(archive.coords.to_dataset()) and result.units == "K"


@pytest.mark.parametrize("chunks", [(600, 8, 8), (1, 40, 40), (100, 20, 20)])
@pytest.mark.parametrize(
    "call",
    [
        lambda data: rf.stats(data, quantiles=[], memory="1M").variance,
        lambda data: rf.histogram(data, range=(0, 1), memory="1M").counts,
        lambda data: rf.stats(data, axis=0, memory="1M").quantiles,
        lambda data: rf.stats(data, axis=(1, 2), quantiles=[], memory="1M").mean,
        lambda data: rf.denoise(data, axis=0, memory="4M"),
        lambda data: rf.add(data, np.ones(data.shape, "f4"), memory="1M"),
    ],
)
def test_each_chunk_is_decoded_once(chunks, call):
    class Store(dict):
        def __getitem__(self, key):
            reads.append(key)
            return super().__getitem__(key)

    zarr, reads, values = need("zarr"), [], np.random.default_rng(0).random((600, 40, 40), "f4")
    if not zarr.__version__.startswith("2."):
        pytest.skip("a later Zarr takes no such store")
    stored = zarr.array(values, chunks=chunks, store=Store(), compressor=None)
    reads.clear()
    np.testing.assert_array_equal(call(stored), call(values))
    assert len([key for key in reads if key[0] != "."]) == stored.nchunks
