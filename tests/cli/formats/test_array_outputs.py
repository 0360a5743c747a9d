"""Files of vectors and HDF5 as outputs, read back by NumPy and h5py."""

import resource
import signal

import numpy as np
import pytest
from harness import Layout
from reading import skip_without_library
from workloads import wait_until

VALUES = np.random.default_rng(0).normal(size=(301, 40))


@pytest.fixture
def h5py(rankfold):
    module = pytest.importorskip("h5py")
    with module.File(rankfold.folder / "probe.h5", "w") as file:
        file["v"] = [1]
    skip_without_library(rankfold, "probe.h5", "hdf5")
    return module


def copy(rankfold, values, output, *options, **how):
    rankfold.save("values.npy", values)
    rankfold.save("zeros.npy", np.zeros_like(values))
    run = rankfold.error if how.pop("fails", False) else rankfold.run
    return run("add", "values.npy", "zeros.npy", "-o", output, *options, **how)


def as_vectors(values, extension):
    table = values.reshape(len(values), -1).astype("<f4" if extension[1] == "f" else "<i4")
    if extension.endswith("bin"):
        return np.array(table.shape, "<u4").tobytes() + table.tobytes()
    return np.insert(table.view("<i4"), 0, table.shape[1], axis=1).tobytes()


@pytest.mark.parametrize("extension", [".fbin", ".fvecs", ".ibin", ".ivecs"])
def test_vectors_are_narrowed_to_32_bits(rankfold, extension):
    values = VALUES if extension[1] == "f" else (VALUES * 1e8).astype(np.int64)
    for array, ranks in ((values, 3), (values[:, 0], 1)):
        copy(rankfold, array, f"out{extension}", "--memory", "4K", ranks=ranks)
        assert (rankfold.folder / f"out{extension}").read_bytes() == as_vectors(array, extension)


def test_ranks_write_their_columns_of_vectors(rankfold):
    rankfold.save("a.npy", VALUES)
    for output in ("out.npy", "out.fvecs"):
        rankfold.run("score", "a.npy", "a.npy", "-o", output, ranks=2)
    assert (rankfold.folder / "out.fvecs").read_bytes() == as_vectors(rankfold.load("out.npy"), ".fvecs")


@pytest.mark.parametrize(
    ("values", "output", "cause"),
    [
        ([[1], [2**31]], "a.ibin", "row 1 has the value 2147483648, which int32 cannot hold"),
        ([2**24 + 1], "a.fvecs", "16777217, which float32 cannot hold"),
        ([1e39], "a.fbin", "which float32 cannot hold"),
        ([1.0], "a.ivecs", "holds integers, and this output is float64; use .fvecs"),
        ([[[1]]], "a.ibin", "cannot have the shape (1, 1, 1)"),
    ],
)
def test_what_vectors_cannot_hold_is_refused(rankfold, values, output, cause):
    assert cause in copy(rankfold, np.array(values), output, fails=True)


@pytest.mark.parametrize("values", [VALUES.astype("f2"), np.arange(24, dtype="u1").reshape(2, 3, 4), VALUES[:0], 7.0])
def test_a_data_set_has_the_type_and_shape_of_the_output(rankfold, h5py, values):
    copy(rankfold, values, "out.npy")
    copy(rankfold, values, "out.h5:group/v", ranks=2)
    with h5py.File(rankfold.folder / "out.h5") as file:
        np.testing.assert_array_equal(file["/group/v"][()], rankfold.load("out.npy"), strict=True)
        assert file["/group/v"].chunks is None
        assert h5py.h5g.get_objinfo(file.id, b"/group/v").mtime == 0


NEAREST = ["nearest", "a.npy", "b.npy", "-o", "out.h5:/distances", "--indices", "out.h5:/found/neighbors"]


def test_outputs_share_a_file_with_the_same_bytes_on_any_layout_and_over_an_earlier_run(rankfold, h5py, backend):
    rankfold.save("a.npy", VALUES.reshape(-1, 2))
    rankfold.save("b.npy", VALUES[:50, :2] + 1)
    rankfold.assert_same_bytes(Layout(3, backend, small_memory=True), NEAREST, ["out.h5"], "64K")
    rankfold.run(*NEAREST)
    first = (rankfold.folder / "out.h5").read_bytes()
    rankfold.run(*NEAREST, "--offsets", "offsets.h5")
    assert (rankfold.folder / "out.h5").read_bytes() == first
    rankfold.run("nearest", "a.npy", "b.npy", "-o", "d.npy", "--indices", "i.npy")
    with h5py.File(rankfold.folder / "out.h5") as file, h5py.File(rankfold.folder / "offsets.h5") as other:
        np.testing.assert_array_equal(file["distances"], rankfold.load("d.npy"))
        np.testing.assert_array_equal(file["found/neighbors"], rankfold.load("i.npy"))
        assert list(other) == ["offsets"]
    assert "two outputs have this name" in rankfold.error(*NEAREST, "--offsets", "./out.h5:distances")


@pytest.mark.parametrize("options", [[], ["--columns"]])
def test_a_file_is_extended_and_the_attributes_that_still_hold_are_kept(rankfold, h5py, options):
    kept = {"units": "strain", "rate": np.float32(500), "tag": np.bytes_("x"), "on": True, "at": np.eye(2, dtype=">i2")}
    with h5py.File(rankfold.folder / "day.h5", "w", userblock_size=512) as file:
        raw = file.create_dataset("g/raw", data=(VALUES * 100).astype("i2"), compression="gzip")
        raw.attrs.update(kept | {"scale_factor": 0.01, "_FillValue": np.int16(-999), "actual_range": [-4, 4]})
        raw.dims[0].label = "time"
        file["g/clean"] = "an earlier result"
        file.attrs["site"] = "north"
    rankfold.run("denoise", "day.h5:/g/raw", "-o", "expected.npy", *options)
    for output in ("new.h5", "day.h5"):
        rankfold.run("denoise", "day.h5:/g/raw", "-o", f"{output}:/g/clean", *options, ranks=2)
        with h5py.File(rankfold.folder / output) as file:
            clean = file["g/clean"]
            np.testing.assert_array_equal(clean, rankfold.load("expected.npy"))
            assert set(clean.attrs) == {*kept, "DIMENSION_LABELS"}
            for key, value in kept.items():
                np.testing.assert_array_equal(clean.attrs[key], value, strict=True)
            assert [axis.label for axis in clean.dims] == ["time", ""]
            assert dict(file.attrs) == {"site": "north"}
    with h5py.File(rankfold.folder / "day.h5") as file:
        np.testing.assert_array_equal(file["g/raw"], (VALUES * 100).astype("i2"))


def test_attributes_come_from_netcdf_and_only_where_the_files_agree(rankfold, h5py):
    netcdf = pytest.importorskip("netCDF4")
    for day in range(2):
        with netcdf.Dataset(rankfold.folder / f"{day}.nc", "w") as file:
            file.createDimension("station", 3)
            file.createDimension("time", 40)
            variable = file.createVariable("t", "f4", ("station", "time"), fill_value=-1)
            variable[:] = VALUES[:3]
            variable.setncatts({"units": "K", "day": day, "levels": np.int16([1, 2]), "coordinates": "lat lon"})
    skip_without_library(rankfold, "0.nc", "netcdf")
    rankfold.run("denoise", "*.nc", "-o", "out.h5")
    with h5py.File(rankfold.folder / "out.h5") as file:
        found = {key: np.asarray(value).tolist() for key, value in file["data"].attrs.items()}
    assert found == {"units": "K", "levels": [1, 2], "DIMENSION_LABELS": ["station", "time"]}


def test_what_would_lose_data_is_refused(rankfold, h5py):
    with h5py.File(rankfold.folder / "a.h5", "w") as file:
        file["g/v"] = VALUES
        file["far"] = h5py.ExternalLink("probe.h5", "/")
    (rankfold.folder / "text.h5").write_text("notes")
    before = {name: (rankfold.folder / name).read_bytes() for name in ("a.h5", "probe.h5", "text.h5")}
    for output, cause in {
        "a.h5:g//v": "would replace the input",
        "a.h5:/g": "already has /g, which is not a data set",
        "a.h5:/g/v/w": "already has /g/v, which is not a group",
        "a.h5:/far/v": "already has /far, which is not a group",
        "a.h5:/": "name a data set",
        "text.h5:/v": "cannot be read as HDF5",
    }.items():
        assert cause in rankfold.error("denoise", "a.h5:/g/v", "-o", output, ranks=2)
    assert "would replace the input" in rankfold.error("histogram", "probe.h5", "-o", "probe.h5:/v")
    with h5py.File(rankfold.folder / "open.h5", "w") as file:
        file["v"] = [1]
        file.flush()
        assert "open for writing" in rankfold.error("denoise", "a.h5:/g/v", "-o", "open.h5:/w")
    assert {name: (rankfold.folder / name).read_bytes() for name in before} == before


def test_a_data_set_without_room_is_a_plain_failure(rankfold, h5py):
    line = rankfold.command_line(["generate", "normal", "--shape", 10**6, "-o", "out.h5"])
    process = rankfold.start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)))
    assert "make room" in rankfold.finish(process, status=1).stderr
    assert not list(rankfold.folder.glob("*out*"))


@pytest.mark.parametrize("changed", [False, True])
def test_a_killed_run_resumes_unless_the_file_that_it_extends_has_changed(rankfold, h5py, changed):
    values = np.arange(400_000.0)
    job = ["add", rankfold.save("a.npy", values), "a.npy", "-o", "probe.h5:/sum", "--checkpoint", "saved"]
    process = rankfold.start(rankfold.command_line([*job, "--checkpoint-every", 0, "--memory", "2K"]))
    assert wait_until(lambda: any(rankfold.folder.glob("saved/*rank0")), process)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)
    if changed:
        with h5py.File(rankfold.folder / "probe.h5", "a") as file:
            file["later"] = [2]
        assert "probe.h5 has changed" in rankfold.error(*job)
        return
    assert rankfold.json(*job, ranks=2)["resumed_rows"] > 0
    with h5py.File(rankfold.folder / "probe.h5") as file:
        assert list(file) == ["sum", "v"]
        np.testing.assert_array_equal(file["sum"], 2 * values)
