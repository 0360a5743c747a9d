"""Each format through the program, against files that other software wrote or reads."""

import io
import resource
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from arrays import DTYPES
from harness import ROOT
from reading import skip_without_library

# Written by laspy: LAS 1.4, point format 6, three chunks, and class 2 up to point 70,000, then 40.
RAMP = ROOT / "tests" / "io" / "ramp.laz"


def random_array(shape, dtype):
    """Any bits but NaN and -0, which adding zero would change."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape).copy()
    array[(array != array) | (array == 0)] = 1
    return array


def assert_reads(rankfold, name, expected, *options, output="out.npy", ranks=1):
    zeros = np.zeros(expected.shape, expected.dtype.newbyteorder("="))
    rankfold.run("add", name, rankfold.save("zeros.npy", zeros), "-o", output, *options, ranks=ranks)
    if output.endswith(".npy"):
        np.testing.assert_array_equal(rankfold.load(output), expected.astype(zeros.dtype), strict=True)


def points_of(rankfold, name, *options, ranks=1):
    origin = rankfold.save("origin.npy", np.zeros((1, 3), np.float32))
    rankfold.run("nearest", name, origin, "--offsets", "offsets.npy", *options, ranks=ranks)
    return rankfold.load("offsets.npy")


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_in_any_order_comes_out_as_numpy_saves_it(rankfold, dtype):
    array = random_array((5, 4, 3), dtype)
    saved = io.BytesIO()
    np.save(saved, array)
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    for version, stored in [((1, 0), np.asfortranarray(big_endian)), ((2, 0), big_endian), ((3, 0), array)]:
        with open(rankfold.folder / "a.npy", "wb") as file:
            np.lib.format.write_array(file, stored, version)
        assert_reads(rankfold, "a.npy", array)
        assert (rankfold.folder / "out.npy").read_bytes() == saved.getvalue()


def test_npy_that_holds_no_plain_numbers_or_is_cut_short_is_refused(rankfold):
    for array, cause in [([None], "objects"), (np.zeros(1, "f4,f4"), "records"), ([1j], "complex")]:
        assert cause in rankfold.error("histogram", rankfold.save("a.npy", array))
    with open(rankfold.folder / "a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    assert "cut short" in rankfold.error("histogram", "a.npy")


@pytest.mark.parametrize("dtype", ["i8", "u8", "f2", "f4", "f8"])
def test_text_output_reads_back_to_the_same_bits(rankfold, dtype):
    array = random_array((300, 3), dtype)
    for name, delimiter in [("out.csv", ","), ("out.txt", " ")]:
        assert_reads(rankfold, rankfold.save("a.npy", array), array, output=name)
        assert np.loadtxt(rankfold.folder / name, dtype, delimiter=delimiter).tobytes() == array.tobytes()
        assert_reads(rankfold, name, array.astype("f8") if dtype[0] == "f" else array)


def test_ranks_share_a_large_table(rankfold):
    table = np.random.default_rng(1).normal(size=(20000, 5))
    np.savetxt(rankfold.folder / "a.csv", table, delimiter=";", newline="\r\n", header="a;b;c;d;e", comments="")
    assert_reads(rankfold, "a.csv", table, "--memory", "256K", ranks=3)

    rankfold.run("denoise", rankfold.save("a.npy", table), "--columns", "-o", "expected.npy")
    rankfold.run("denoise", "a.csv", "--columns", "-o", "clean.csv", ranks=2)
    np.testing.assert_array_equal(
        np.loadtxt(rankfold.folder / "clean.csv", delimiter=","), rankfold.load("expected.npy")
    )


def test_rows_of_many_thousand_cells_are_read_and_checked_to_their_ends(rankfold):
    table = np.arange(3 * 70001).reshape(3, -1)
    names = [f"c{column}" for column in range(70001)]
    names[68500], names[32768], names[5] = "xyz"
    np.savetxt(rankfold.folder / "a.txt", table, "%d", header=" (m) ".join(names))
    assert_reads(rankfold, "a.txt", table)
    np.testing.assert_array_equal(points_of(rankfold, "a.txt"), table[:, [68500, 32768, 5]])
    with open(rankfold.folder / "a.txt", "a") as file:
        file.write("1 " * 70000 + "one")
    assert "line 5, column 70001: 'one'" in rankfold.error("histogram", "a.txt")


def test_a_faulty_table_is_reported_once_with_its_place(rankfold):
    (rankfold.folder / "a.csv").write_text("x,y,z\n1,2,3\n4,five,6\n")
    assert "a.csv: line 3, column 2: 'five'" in rankfold.error("histogram", "a.csv", ranks=2)


def test_a_doubtful_table_gets_a_notice(rankfold):
    (rankfold.folder / "a.csv").write_text(",volts\n0,1.5\n1,2.5\n")
    assert "row labels" in rankfold.run("histogram", "a.csv").stderr


def test_memory_does_not_grow_with_a_table(rankfold):
    peaks = []
    for rows in (200_000, 2_000_000):
        (rankfold.folder / "a.csv").write_text("1.5,2,3\n" * rows)
        peaks.append(rankfold.peak_memory("histogram", "a.csv", "--range", 0, 4, "--memory", "1M", "--threads", 2))
    assert peaks[1] - peaks[0] < 4 * 2**20


def test_columns_named_in_another_order_give_the_same_points(rankfold):
    (rankfold.folder / "a.csv").write_text("\ufeffSurvey\n\nid;Z;Y;X\nA;3;5000000,01;1,5\n", encoding="utf-8")
    assert points_of(rankfold, "a.csv").tolist() == [[1.5, 5000000.01, 3]]


def test_ply_output_holds_the_queries_and_their_scalar_fields(rankfold):
    queries = rankfold.save("queries.npy", np.array([[3, 0, 4], [0, 0, -2]], np.float32))
    rankfold.run("nearest", queries, rankfold.save("origin.npy", np.zeros((1, 3), np.float32)), "-o", "out.ply")
    header, data = (rankfold.folder / "out.ply").read_bytes().split(b"end_header\n")
    names = [line.removeprefix("property float ") for line in header.decode().splitlines()[3:]]
    assert names == ["x", "y", "z", "distance", "dz", "scalar_distance", "scalar_dz", "quality"]
    assert np.frombuffer(data, "<f4").tolist() == [3, 0, 4, 5, 4, 5, 4, 5, 0, 0, -2, 2, -2, 2, -2, 2]
    assert points_of(rankfold, "out.ply").tolist() == [[3, 0, 4], [0, 0, -2]]


def test_laz_is_shared_out_across_its_chunks(rankfold):
    skip_without_library(rankfold, RAMP, "laszip")
    expected = np.arange(120000)[:, None] * [0.25, 0.5, -0.25] + [1000, 2000, 0]
    np.testing.assert_array_equal(points_of(rankfold, RAMP, "--memory", "4M", ranks=3), expected)
    expected[:70000] = np.nan
    np.testing.assert_array_equal(points_of(rankfold, RAMP, "--classes", 40), expected)


def allow_core_files():
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


def test_damaged_laz_is_refused(rankfold):
    whole = RAMP.read_bytes()
    skip_without_library(rankfold, RAMP, "laszip")
    # Left to itself, LASzip divides by zero on the second, and touches memory that is not its own on the third.
    # The fourth counts billions of points, each of which it would try to reach.
    changed = [whole[:at] + bytes([byte]) + whole[at + 1 :] for at, byte in [(2431, 0x64), (2707, 0xFC), (250, 0xC9)]]
    for data in whole[:-200], *changed:
        (rankfold.folder / "a.laz").write_bytes(data)
        process = rankfold.start(rankfold.command_line(["histogram", "a.laz"]), preexec_fn=allow_core_files)
        (message,) = rankfold.finish(process, status=2).stderr.splitlines()
        assert "damaged" in message
        assert [path.name for path in rankfold.folder.iterdir()] == ["a.laz"]


@pytest.mark.parametrize("character", "\ufffe\uffff\x1b\x7f\x9b", ids=ascii)
def test_a_plot_leaves_out_unprintable_characters(rankfold, character):
    rankfold.run("histogram", rankfold.save(f"a{character}\xe9\U0001f30d.npy", np.arange(9.0)), "--plot", "plot.svg")
    assert "a \xe9\U0001f30d.npy" in ElementTree.parse(rankfold.folder / "plot.svg").findtext("{*}title")


def test_a_plot_is_well_formed_whatever_the_file_is_called(rankfold):
    rankfold.run("histogram", rankfold.save("<a&b>.npy", np.arange(9.0)), "--plot", "plot.svg")
    assert "<a&b>.npy" in ElementTree.parse(rankfold.folder / "plot.svg").findtext("{*}title")


@pytest.fixture
def h5_file(rankfold):
    skip_without_library(rankfold, "probe.h5", "libhdf5-dev")
    with pytest.importorskip("h5py").File(rankfold.folder / "a.h5", "w", userblock_size=512) as file:
        yield file


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip", "shuffle": True, "chunks": (2, 3, 4)}], ids=str)
def test_hdf5_of_each_type(rankfold, h5_file, storage):
    arrays = {dtype: random_array((5, 4, 7), dtype) for dtype in [*DTYPES, ">i4", ">f2", ">f8"]}
    for dtype, array in arrays.items():
        h5_file.create_dataset(f"group/{dtype}", data=array, **storage)
    h5_file.close()
    for dtype, array in arrays.items():
        assert_reads(rankfold, f"a.h5:/group/{dtype}", array)


def test_ranks_and_threads_share_a_compressed_data_set(rankfold, h5_file):
    cube = random_array((37, 101, 59), "i4") % 100
    h5_file.create_dataset("cube", data=cube, compression="gzip", chunks=(5, 40, 7))
    table = h5_file.create_dataset("table", data=cube.reshape(-1, 37), compression="gzip", chunks=(500, 4))[:]
    h5_file.close()
    assert_reads(rankfold, "a.h5:cube", cube, "--memory", "256K", "--threads", 2, ranks=3)
    rankfold.run("denoise", rankfold.save("a.npy", table), "--columns", "-o", "expected.npy")
    rankfold.run("denoise", "a.h5:/table", "--columns", "-o", "clean.npy", ranks=2)
    np.testing.assert_array_equal(rankfold.load("clean.npy"), rankfold.load("expected.npy"))


def test_a_read_may_span_thousands_of_chunks(rankfold, h5_file):
    cube = random_array((7, 61, 67), "i2")
    h5_file.create_dataset("cube", data=cube, chunks=(2, 3, 2))
    h5_file.create_dataset("unwritten_scalar", (), "i8", fillvalue=7)
    h5_file.close()
    assert_reads(rankfold, "a.h5:cube", cube, ranks=3)
    assert_reads(rankfold, "a.h5:unwritten_scalar", np.array(7))


def test_the_only_data_set_needs_no_name_and_may_use_lzf(rankfold, h5_file):
    array = np.arange(5000) // 100
    h5_file.create_dataset("only", data=array, compression="lzf")
    h5_file.close()
    skip_without_library(rankfold, "a.h5", "liblzf-dev")
    assert_reads(rankfold, "a.h5", array)


def test_a_wrong_data_set_gets_the_list_of_right_ones(rankfold, h5_file):
    h5_file["scan/train"] = np.zeros((4, 2))
    h5_file["title"] = "text"
    h5_file.close()
    message = rankfold.error("histogram", "a.h5:/scan/trian")
    assert "did you mean /scan/train?" in message and "/scan/train  (4, 2)" in message
    assert "/title" in rankfold.error("histogram", "a.h5")
    assert "strings" in rankfold.error("histogram", "a.h5:/title")
    (rankfold.folder / "cut.h5").write_bytes((rankfold.folder / "a.h5").read_bytes()[:1000])
    assert "truncated" in rankfold.error("histogram", "cut.h5:/scan/train")


def las_points(path):
    data = path.read_bytes()
    offset, size, count = struct.unpack_from("<I5xHI", data, 96)
    if data[25] == 4:
        (count,) = struct.unpack_from("<Q", data, 247)
    scale, shift = np.frombuffer(data, "<f8", 6, 131).reshape(2, 3)
    return np.ndarray((count, 3), "<i4", data, offset, (size, 4)) * scale + shift


def records_after(path, last_line, dtype, record_size, count):
    data = path.read_bytes().split(last_line, 1)[1]
    return np.ndarray((count, 3), dtype, data, 0, (record_size, np.dtype(dtype).itemsize))


def test_public_point_files(rankfold, public_data):
    folder = public_data / "points"
    half_cube = np.loadtxt(folder / "half_cube_with_normals_ascii.ply", skiprows=12, max_rows=7)
    expected = {
        **{f"half_cube_with_normals_{form}.ply": half_cube for form in ("ascii", "ble", "bbe")},
        **{name: las_points(folder / name) for name in ("autzen-bmx-2010.las", "autzen-bmx-2023.las", "simple.las")},
        "extrabytes.las": las_points(folder / "simple.las"),
        "autzen-utm.pcd": records_after(folder / "autzen-utm.pcd", b"DATA binary\n", "<f8", 52, 1065),
        "autzen.pts": np.loadtxt(folder / "autzen.pts", skiprows=1)[:, :3],
        "lidar_source.ply": records_after(folder / "lidar_source.ply", b"end_header\n", "<f4", 16, 69792),
        "lidar_target.ply": records_after(folder / "lidar_target.ply", b"end_header\n", "<f4", 16, 69088),
        "points_ascii_with_lists.ply": np.loadtxt(
            folder / "points_ascii_with_lists.ply", "f4", skiprows=11, max_rows=5
        ),
        "points_cloudcompare.xyz": np.loadtxt(folder / "points_cloudcompare.xyz")[:, :3],
        "utm17_1.txt": np.loadtxt(folder / "utm17_1.txt", delimiter=",", skiprows=1),
        "voxelgrid.ply": np.repeat(np.array([[0], [0.1], [0.2], [0.5], [0.9], [1]], "f4"), 3, axis=1),
    }
    for name, points in expected.items():
        np.testing.assert_array_equal(
            points_of(rankfold, folder / name, "--z-scale", 1), points, err_msg=name, strict=True
        )


def test_public_laz_matches_its_las(rankfold, public_data):
    path = public_data / "points" / "simple.laz"
    skip_without_library(rankfold, path, "laszip")
    np.testing.assert_array_equal(points_of(rankfold, path), las_points(path.with_suffix(".las")))


@pytest.mark.parametrize("name", ["no-points.las", "ply_empty_bin.ply"])
def test_public_files_without_points(rankfold, public_data, name):
    path = public_data / "points" / name
    assert points_of(rankfold, path).shape == (0, 3)
    assert name in rankfold.error("nearest", "origin.npy", path)


def test_public_arrays(rankfold, public_data):
    for path in public_data.glob("*/*.npy"):
        if (array := np.load(path)).dtype.kind in "iuf":
            assert_reads(rankfold, path, array)
    path = public_data / "vectors" / "siftsmall_query.fvecs"
    assert_reads(rankfold, path, np.fromfile(path, "<f4").reshape(100, 129)[:, 1:])
    path = public_data / "vectors" / "siftsmall_learn_256pts.fbin"
    assert_reads(rankfold, path, np.fromfile(path, "<f4", offset=8).reshape(256, 128))
