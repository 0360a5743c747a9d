"""Labelled arrays mean what their files would, and no destination is an input's storage."""

import os
import signal
import threading

import numpy as np
import pytest
from libraries import need, to_library

import rankfold as rf

SIGNALS = np.random.default_rng(1).normal(size=(64, 4)).cumsum(axis=0)
pytestmark = pytest.mark.filterwarnings("ignore::rankfold.Notice")


@pytest.fixture
def packed(tmp_path):
    """10, missing, 20 and out of range."""
    with need("netCDF4").Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 4)
        variable = file.createVariable("v", "i2", ["x"], fill_value=-1)
        variable[:] = [0, -1, 20, 900]
        variable.setncatts({"scale_factor": 0.5, "add_offset": 10.0, "valid_range": np.int16([-5, 100])})
    return tmp_path / "a.nc"


OPENERS = {
    "path": lambda path: path,
    "h5py": lambda path: need("h5py").File(path)["v"],
    "netCDF4": lambda path: need("netCDF4").Dataset(path)["v"],
    "xarray": lambda path: need("xarray").open_dataset(path)["v"],
    "xarray undecoded": lambda path: need("xarray").open_dataset(path, mask_and_scale=False)["v"],
    "xarray over dask": lambda path: need("dask") and need("xarray").open_dataset(path, chunks=2)["v"],
    "dask over netCDF4": lambda path: need("dask.array").from_array(need("netCDF4").Dataset(path)["v"], 2),
    "dask over h5py": lambda path: need("dask.array").from_array(need("h5py").File(path)["v"], 2),
}


@pytest.mark.parametrize("opener", OPENERS)
def test_fill_values_and_packing_apply(packed, opener):
    found = rf.stats(OPENERS[opener](packed))
    assert (found.nan, found.mean) == (2, 15)


@pytest.mark.parametrize("opener", ["path", "h5py", "netCDF4"])
def test_stored_turns_them_off(packed, opener):
    assert rf.stats(OPENERS[opener](packed), stored=True).sum == 919


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("form", ["array", "rows", "dask"])
def test_masked_values_are_nan(form, dtype):
    masked = np.ma.masked_equal(np.array([[10, 99], [99, 20]], dtype), 99)
    found = rf.stats(
        masked if form == "array" else [*masked] if form == "rows" else need("dask.array").from_array(masked, 1)
    )
    assert (found.nan, found.mean) == (2, 15)


def test_signals_run_along_time():
    labelled = need("xarray").DataArray(SIGNALS, dims=["time", "channel"])
    np.testing.assert_array_equal(rf.denoise(labelled), rf.denoise(SIGNALS, axis=0))
    np.testing.assert_array_equal(rf.denoise(labelled, axis=-1), rf.denoise(SIGNALS))


def test_paired_arrays_are_matched_by_name_and_coordinates():
    grid = need("xarray").DataArray(SIGNALS[:4], {"y": [1, 2, 3, 4], "x": [*"abcd"]}, ["y", "x"])
    np.testing.assert_array_equal(rf.add(grid, grid.T), 2 * SIGNALS[:4])
    for turned in grid[::-1], grid[:, ::-1]:
        with pytest.raises(ValueError, match="coordinates"):
            rf.dot(grid, turned)
        assert rf.dot(grid, turned, ignore_metadata=True) == rf.dot(grid.values, turned.values)


@pytest.mark.parametrize("library", ["torch", "torch-cuda"])
def test_bfloat16_is_read(library):
    values = to_library(library, SIGNALS).bfloat16()
    assert rf.stats(values).mean == rf.stats(values.float()).mean


def test_a_handle_and_a_path_can_be_one_data_set(tmp_path):
    h5py, path = need("h5py"), tmp_path / "f.h5"
    with h5py.File(path, "w") as file:
        file["raw"], file["latest"] = SIGNALS, h5py.SoftLink("/raw")
        with pytest.raises(ValueError, match="an input|would replace"):
            rf.denoise(file["latest"], out=file["raw"])
        rf.denoise(file["raw"], out=file.create_dataset("clean", SIGNALS.shape, float))
    with h5py.File(path) as file, pytest.raises(ValueError, match="would replace"):
        rf.denoise(file["latest"], out=f"{path}:/raw")
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["raw"], SIGNALS)


def test_maps_of_one_file_are_one_array(tmp_path):
    np.save(path := tmp_path / "a.npy", SIGNALS)
    reading, writing = np.load(path, "r"), np.load(path, "r+")
    for source, destination in (reading, writing), (path, writing), (reading, path):
        with pytest.raises(ValueError, match="an input|would replace"):
            rf.denoise(source, out=destination)
    rf.add(reading[:32], reading[:32], out=writing[32:])
    np.testing.assert_array_equal(np.load(path), np.concatenate([SIGNALS[:32], 2 * SIGNALS[:32]]))


def test_zarr_arrays_are_one_only_in_one_store(tmp_path):
    zarr = need("zarr")
    first, second = zarr.zeros(8, dtype=float), zarr.zeros(8, dtype=float)
    rf.add(first, np.ones(8), out=second)
    assert second[:].tolist() == [1] * 8
    zarr.save(path := str(tmp_path / "a.zarr"), SIGNALS)
    with pytest.raises(ValueError, match="an input|would replace"):
        rf.denoise(zarr.open(path, mode="r"), out=zarr.open(path, mode="r+"))


def test_a_memoryview_is_written():
    memory = memoryview(bytearray(16)).cast("d")
    rf.add([1.0, 2], [3.0, 4], out=memory)
    assert memory.tolist() == [4, 6]


@pytest.mark.parametrize("library", ["torch", "torch-cuda"])
def test_autograd_sees_that_a_destination_was_written(library):
    weights, saved = to_library(library, SIGNALS).requires_grad_(), to_library(library, SIGNALS)
    loss = (weights * saved).sum()
    rf.add(weights.detach(), weights.detach(), out=saved)
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()


def test_what_is_no_array_or_no_number_gets_a_short_message():
    table = need("pandas").DataFrame({"x": range(5000), "name": "a"})
    for call in lambda: rf.stats(table), lambda: rf.nearest(SIGNALS, SIGNALS, max_distance=np.ones(5000)):
        with pytest.raises((TypeError, ValueError)) as raised:
            call()
        assert len(str(raised.value)) < 300


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_read_hdf5_while_a_thread_of_its_parent_does(packed):
    path, done = packed.rename(packed.with_suffix(".h5")), threading.Event()

    def read():
        while not done.is_set():
            rf.stats(f"{path}:/v", backend="cpu")

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int(rf.stats(f"{path}:/v", backend="cpu").mean))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 15
    finally:
        done.set()
        reader.join()
