"""Columns of .npy arrays, and fields of .npy records, PLY and PCD."""

import struct

import numpy as np
import pytest
from reading import POINTS, assert_values, points_and_notices, skip_without_library, write

XYZ = "".join(f"property float {axis}\n" for axis in "xyz")
RGB = "".join(f"property uchar {colour}\n" for colour in ("red", "green", "blue"))


def ply(form, count, properties):
    return f"ply\nformat {form} 1.0\nelement vertex {count}\n{properties}end_header\n"


@pytest.mark.parametrize("order", "CF")
def test_columns_of_an_array(rankfold, order):
    array = np.arange(30000 * 7, dtype=">i4").reshape(-1, 7).copy(order)
    rankfold.save("a.npy", array)
    assert_values(rankfold, "a.npy:5,1-3", array[:, [5, 1, 2, 3]], "--memory", "256K", ranks=2)
    assert_values(rankfold, "a.npy:6", array[:, 6])
    assert "give positions" in rankfold.error("histogram", "a.npy:x")
    assert "two axes" in rankfold.error("histogram", rankfold.save("b.npy", array[0]) + ":0")


@pytest.mark.parametrize("order", "CF")
def test_a_grid_of_points_is_read_row_by_row(rankfold, order):
    rankfold.save("a.npy", POINTS.reshape(2, 2, 3).copy(order))
    np.testing.assert_array_equal(points_and_notices(rankfold, "a.npy")[0], POINTS)


@pytest.mark.parametrize("align", [False, True])
def test_fields_of_records(rankfold, align):
    others = [("name", "U3"), ("when", "M8[s]"), ("ok", "?"), ("id", "<i8"), ("n", "u1"), ("emb", "<f2", (2, 2))]
    records = np.zeros(4, np.dtype([(("height", "Z"), ">f4"), *others, ("x", "<f4"), ("y", "<f4")], align=align))
    records["x"], records["y"], records["Z"] = POINTS.T
    records["id"], records["n"], records["emb"] = 2**60 + np.arange(4), 200, np.arange(16).reshape(4, 2, 2)
    rankfold.save("a.npy", records)
    np.testing.assert_array_equal(points_and_notices(rankfold, "a.npy")[0], POINTS.astype("f4"), strict=True)
    assert_values(rankfold, "a.npy:emb", records["emb"].reshape(4, 4))
    assert_values(rankfold, "a.npy:n,id", np.stack([records["n"], records["id"]], 1))
    assert_values(rankfold, "a.npy:n,z", np.stack([records["n"], POINTS[:, 2]], 1))
    # The padding of aligned records has no position.
    assert_values(rankfold, "a.npy:5", records["n"])
    assert "'name' holds no integers or floats" in rankfold.error("histogram", "a.npy:name")


def test_records_that_cannot_be_read_are_refused(rankfold):
    for dtype, cause in [("f4,f4", "0 (f0), 1 (f1)"), ([("x", "O")], "objects"), ([("x", "f4,f4")], "within records")]:
        assert cause in rankfold.error("histogram", rankfold.save("a.npy", np.zeros(2, dtype)))


def test_fields_of_ply(rankfold):
    properties = XYZ + "property list uchar int views\nproperty ushort intensity\n"
    records = b"".join(struct.pack(">3fBiH", *point, 1, 9, 300 + i) for i, point in enumerate(POINTS))
    write(rankfold, "a.ply", ply("binary_big_endian", 4, properties).encode() + records)
    write(rankfold, "b.ply", ply("ascii", 2, properties) + "1 2 3 2 9 9 300\n4 5 6 0 301\n")
    assert_values(rankfold, "a.ply:intensity", np.arange(300, 304, dtype="u2"))
    assert_values(rankfold, "a.ply:2,0", POINTS[:, [2, 0]].astype("f4"))
    assert_values(rankfold, "b.ply:intensity", np.array([300, 301]))
    assert "is a list" in rankfold.error("histogram", "a.ply:views")


def test_ply_with_each_vertex_on_two_lines(rankfold):
    points = np.arange(9000, dtype="f4").reshape(-1, 3)
    text = ply("ascii", len(points), XYZ + RGB) + "".join(f"{x} {y} {z} \r\n10 20 30 \r\n" for x, y, z in points)
    write(rankfold, "a.ply", text + "3 0 1 2\n")
    np.testing.assert_array_equal(points_and_notices(rankfold, "a.ply", ranks=2)[0], points)
    assert_values(rankfold, "a.ply:blue", np.full(len(points), 30))
    assert "line 12, column 2: 'a'" in rankfold.error(
        "histogram", write(rankfold, "a.ply", text.replace(" 20 ", " a ")) + ":green"
    )
    assert "cut short" in rankfold.error("histogram", write(rankfold, "a.ply", text[:-11]))


def test_ply_with_an_invalid_point_as_windows_prints_it(rankfold):
    write(rankfold, "a.ply", ply("ascii", 2, XYZ) + "1 2 3\n1.#QNAN 1.#QNAN 1.#QNAN\n")
    assert rankfold.json("nearest", "a.ply", "a.ply")["invalid"] == 1


@pytest.mark.parametrize("storage", ["ascii", "binary", "binary_compressed"])
def test_fields_of_pcd_whose_types_are_in_lower_case(rankfold, storage):
    records = np.array([(1, 2, 3, [4, 5]), (6, 7, 8, [9, 10])], "<f4,<f4,<f4,(2,)<f8")
    by_field = b"".join(records[name].tobytes() for name in records.dtype.names)
    # LZF holds up to 32 literal bytes after their count, less one.
    packed = b"\x1b" + by_field[:28] + b"\x1b" + by_field[28:]
    data = {
        "ascii": b"1 2 3 4 5 \n6 7 8 9 10 \n",
        "binary": records.tobytes(),
        "binary_compressed": struct.pack("<II", len(packed), len(by_field)) + packed,
    }
    header = f"FIELDS x y z pair\nSIZE 4 4 4 8\nTYPE f f f f\nCOUNT 1 1 1 2\nPOINTS 2\nDATA {storage}\n"
    skip_without_library(rankfold, write(rankfold, "a.pcd", header.encode() + data[storage]), "liblzf-dev")
    assert points_and_notices(rankfold, "a.pcd")[0].tolist() == [[1, 2, 3], [6, 7, 8]]
    assert_values(rankfold, "a.pcd:pair,y", np.array([[4.0, 5, 2], [9, 10, 7]]))
