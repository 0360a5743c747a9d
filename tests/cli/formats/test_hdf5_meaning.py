"""What an HDF5 file says of itself: its signature, its attributes and its sources."""

import resource
import zlib

import numpy as np
import pytest
from test_files import assert_reads

h5py = pytest.importorskip("h5py")


@pytest.mark.parametrize(("name", "user_block"), [("a.nxs", 0), ("a", 2048), ("a.bin", 512)])
def test_the_signature_is_enough(rankfold, create, name, user_block):
    with create(name, userblock_size=user_block) as file:
        file["v"] = np.arange(6).reshape(2, 3)
    assert_reads(rankfold, name, np.arange(6).reshape(2, 3))
    assert_reads(rankfold, f"{name}:/v", np.arange(6).reshape(2, 3))


def test_matlab_matrices_have_the_shape_that_matlab_shows(rankfold, create):
    cube = np.arange(60.0).reshape(5, 3, 4)
    with create("a.mat", userblock_size=512) as file:
        file.create_dataset("cube", data=cube.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_("double")
        file.create_dataset("title", data=np.ones((4, 1), "u2")).attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset("none", data=np.zeros(2, "u8")).attrs["MATLAB_empty"] = 1
        file["#refs#/a"] = 1
    with open(rankfold.folder / "a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_reads(rankfold, "a.mat:cube", cube)
    listing = rankfold.error("histogram", "a.mat")
    assert "/cube  (5, 3, 4)" in listing and "refs" not in listing
    assert "'char'" in rankfold.error("histogram", "a.mat:/title")
    assert "empty" in rankfold.error("histogram", "a.mat:/none")


@pytest.mark.parametrize("storage", [{}, {"chunks": (3,)}], ids=str)
def test_missing_values_and_packing_apply_unless_stored_values_are_wanted(rankfold, create, storage):
    stored = np.array([-32767, -20000, 7, 8, 0, 101, 100], ">i2")
    with create("a.h5") as file:
        attributes = file.create_dataset("v", data=stored, **storage).attrs
        attributes.update(_FillValue=-32767, missing_value=[7, 8], valid_max=100, scale_factor=2e-6, add_offset=0.05)
    assert_reads(rankfold, "a.h5", np.where([1, 0, 1, 1, 0, 1, 0], np.nan, stored * 2e-6 + 0.05), ranks=2)
    (notice,) = rankfold.json("histogram", "a.h5")["notices"]
    assert "int16 becomes float64" in notice and "--stored" in notice
    assert_reads(rankfold, "a.h5", stored, "--stored")
    assert rankfold.json("histogram", "a.h5", "--stored")["notices"] == []


def test_attributes_are_compared_exactly_and_never_dropped_unsaid(rankfold, create):
    with create("a.h5") as file:
        file.create_dataset("long", data=[2**62, 2**62 + 1]).attrs["_FillValue"] = 2**62 + 1
        file.create_dataset("half", data=np.array([1, -9], "f2")).attrs["_FillValue"] = np.float16(-9)
        file.create_dataset("unsigned", data=np.array([1, -1], "i1")).attrs["_Unsigned"] = "true"
        file.create_dataset("unfit", data=np.array([1, 255], "u1")).attrs.update(_FillValue=-1, valid_min="none")
        file.create_dataset("words", data=[1, 2]).attrs["scale_factor"] = "ten"
    assert_reads(rankfold, "a.h5:long", np.array([2.0**62, np.nan]))
    assert_reads(rankfold, "a.h5:half", np.array([1, np.nan], "f4"))
    assert_reads(rankfold, "a.h5:unsigned", np.array([1, 255], "u1"))
    assert_reads(rankfold, "a.h5:unfit", np.array([1, 255], "u1"))
    assert "valid_min is passed over" in rankfold.run("histogram", "a.h5:unfit").stderr
    assert "--stored" in rankfold.error("histogram", "a.h5:words")


def save_virtual(create, name, table, places):
    """Each of `places`, an index into the table, gets a file of its own beside `name`."""
    layout = h5py.VirtualLayout(table.shape, table.dtype)
    for number, place in enumerate(places):
        with create(name.replace("all", str(number))) as file:
            file["v"] = table[place]
        layout[place] = h5py.VirtualSource(f"{number}.h5", "v", table[place].shape)
    with create(name) as file:
        file.create_virtual_dataset("v", layout)


def run_with_few_files(rankfold, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    rankfold.finish(rankfold.start(rankfold.command_line(arguments), preexec_fn=limit))


def test_a_virtual_data_set_needs_every_source(rankfold, create):
    table = np.arange(1.0, 13).reshape(3, 4)
    (rankfold.folder / "day").mkdir()
    save_virtual(create, "day/all.h5", table, range(3))
    with create("outer.h5") as file:
        layout = h5py.VirtualLayout(table.shape, table.dtype)
        layout[:] = h5py.VirtualSource("day/all.h5", "v", table.shape)
        file.create_virtual_dataset("v", layout)
    assert_reads(rankfold, "outer.h5", table)

    source = (rankfold.folder / "day/1.h5").rename(rankfold.folder / "moved.h5")
    for name in "day/all.h5", "outer.h5":
        assert "1.h5:v cannot be opened: there is no such file" in rankfold.error("histogram", name)
    (rankfold.folder / "day/sub").mkdir()
    source.rename(rankfold.folder / "day/sub/1.h5")
    for prefix in "${ORIGIN}/sub", "nowhere:day/sub":
        rankfold.run("add", "day/all.h5", "day/all.h5", "-o", "sum.npy", env={"HDF5_VDS_PREFIX": prefix})
        np.testing.assert_array_equal(rankfold.load("sum.npy"), 2 * table)
    create("day/1.h5").close()
    assert "no such data set" in rankfold.error("histogram", "day/all.h5")


@pytest.mark.parametrize("place", [lambda i: i, lambda i: np.s_[:, i], lambda i: np.s_[i::100]])
def test_a_virtual_data_set_may_have_more_sources_than_can_be_open(rankfold, create, place):
    table = np.arange(1, 20001).reshape(-1, 100)[: 200 if isinstance(place(0), slice) else 100]
    save_virtual(create, "all.h5", table, map(place, range(100)))
    run_with_few_files(rankfold, "add", "all.h5", "all.h5", "-o", "sum.npy")
    np.testing.assert_array_equal(rankfold.load("sum.npy"), 2 * table)


def test_sources_may_be_numbered_by_a_pattern(rankfold, create):
    table = np.arange(1, 301).reshape(100, 3)
    for number, row in enumerate(table):
        with create(f"{number}.h5") as file:
            file["v"] = row
    space = h5py.h5s.create_simple((0, 3), (h5py.h5s.UNLIMITED, 3))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (1, 1), (1, 3))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"%b.h5", b"v", h5py.h5s.create_simple((3,)))
    with create("all.h5") as file:
        h5py.h5d.create(file.id, b"v", h5py.h5t.NATIVE_INT64, space, creation)
    run_with_few_files(rankfold, "add", "all.h5", "all.h5", "-o", "sum.npy")
    np.testing.assert_array_equal(rankfold.load("sum.npy"), 2 * table)


def test_records_are_a_table_of_their_fields(rankfold, create):
    rows = [(b"a", 1, 2, 3, 7), (b"b", 4, 5, 6, 8)]
    with create("a.h5") as file:
        file["table"] = np.array(rows, [("name", "S4"), ("z", "f8"), ("x", ">f4"), ("y", "f8"), ("n", "i2")])
    assert_reads(rankfold, "a.h5:/table", np.array([[2.0, 3, 1], [5, 6, 4]]))
    assert_reads(rankfold, "a.h5:/table:n", np.array([7, 8], np.int16))


def test_a_fill_value_of_a_wider_type_applies(rankfold, create):
    with create("a.h5") as file:
        file["v"] = np.array([10, 1e20, 20], np.float32)
        file["v"].attrs["_FillValue"] = 1e20
    assert_reads(rankfold, "a.h5", np.array([10, np.nan, 20], np.float32))


@pytest.mark.parametrize("name", ["hdf5_2_gzip.h5:/z", "hdf5_2_gzip.h5", "hdf5_2_mixed.h5"])
def test_a_file_of_a_later_library_is_refused_as_that(rankfold, create, public_data, name):
    assert "later HDF5" in rankfold.error("stats", public_data / "inputs" / name)


def test_chunks_that_are_read_in_part_are_evicted(rankfold, create):
    with create("a.h5") as file:
        values = file.create_dataset("v", (8000, 16000), "f4", chunks=(100, 16000), compression="gzip")
        packed = zlib.compress(bytes(100 * 16000 * 4))
        for row in range(0, len(values), 100):
            values.id.write_direct_chunk((row, 0), packed)
    chunk_cache, constant = 256, 64
    peak = rankfold.peak_memory("stats", "a.h5:/v:0-9", "--quantiles", "none", "--memory", "16M")
    assert peak < (16 + chunk_cache + constant) * 2**20
