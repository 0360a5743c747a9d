"""The fields of LAS and LAZ points, withheld points, and declared coordinate systems."""

import struct

import numpy as np
import pytest
from harness import ROOT
from reading import assert_values, notices_of, points_and_notices, skip_without_library, write

# laspy wrote these values into fields-3.laz and fields-8.laz, of those point formats. The second point is withheld.
FIELDS = {
    "x": [0.25, 1, -2],
    "z": [3, 4, 5.5],
    "intensity": [1, 2, 60000],
    "return_number": [1, 2, 5],
    "number_of_returns": [3, 4, 7],
    "scan_direction_flag": [1, 0, 0],
    "edge_of_flight_line": [0, 0, 1],
    "classification": [2, 6, 31],
    "synthetic": [1, 0, 0],
    "key_point": [0, 0, 1],
    "withheld": [0, 1, 0],
    "user_data": [7, 8, 255],
    "point_source_id": [9, 10, 40000],
    "gps_time": [0.5, 1e9, 2.25],
    "red": [11, 12, 13],
    "blue": [14, 15, 65535],
    "depth": [10.5, 9, 12],  # extra bytes: int16, times 0.5, plus 10
}
FIELDS_OF_FORMAT = {
    3: {"scan_angle": [-30, 0, 15]},
    8: {"scan_angle": [-30, 0, 15], "overlap": [0, 0, 1], "scanner_channel": [3, 0, 2], "nir": [16, 17, 18]},
}


def record(user, number, contents, length="H"):
    return struct.pack(f"<2x16sH{length}32x", user, number, len(contents)) + contents


def las(points, point_format=0, before=(), after=()):
    """Version 1.4, with scale 1."""
    start = 375 + sum(map(len, before))
    end = start + sum(map(len, points))
    layout = "<4s20xBB68xHIIBH24x6d56xQIQ120x"
    sizes = (375, start, len(before), point_format, len(points[0]))
    header = struct.pack(layout, b"LASF", 1, 4, *sizes, 1, 1, 1, 0, 0, 0, end, len(after), len(points))
    return b"".join([header, *before, *points, *after])


def point(size=20, flags=0, at=(1, 2, 3)):
    return struct.pack("<3iHxB", *at, 500, flags).ljust(size, b"\0")


@pytest.mark.parametrize(("point_format", "size", "withheld", "others"), [(0, 20, 0x80, 0x7F), (6, 30, 0x04, 0xFB)])
def test_withheld_points_are_nan_unless_stored(rankfold, point_format, size, withheld, others):
    write(rankfold, "a.las", las([point(size, others), point(size, withheld)], point_format))
    assert_values(rankfold, "a.las", np.array([[1, 2, 3], [np.nan] * 3]))
    assert_values(rankfold, "a.las:intensity", np.array([500, np.nan]))
    assert_values(rankfold, "a.las:0-3", np.array([[1.0, 2, 3, 500]] * 2), "--stored")
    assert "did you mean intensity?" in rankfold.error("histogram", "a.las:intensty")


@pytest.mark.parametrize("point_format", FIELDS_OF_FORMAT)
def test_fields_of_laz(rankfold, point_format):
    path = ROOT / "tests" / "io" / f"fields-{point_format}.laz"
    skip_without_library(rankfold, path, "laszip")
    fields = FIELDS | FIELDS_OF_FORMAT[point_format]
    name, values = f"{path}:{','.join(fields)}", np.array(list(fields.values()), float).T
    packed = values.copy()
    packed[:, list(fields).index("depth")] = [1, -2, 4]
    assert_values(rankfold, name, packed, "--stored")
    values[1] = np.nan
    assert_values(rankfold, name, values)
    assert_values(rankfold, f"{path}:x,z", values[:, :2])


def test_extra_bytes_are_unpacked_and_may_be_missing(rankfold):
    unknown = struct.pack("<2xBB188x", 0, 3)
    depth = struct.pack("<2xBB32s4xq64xd16xd48x", 4, 0x19, b"depth", -1, 0.5, 10)
    points = [point(23) + struct.pack("<h", value) for value in (4, -1)]
    write(rankfold, "a.las", las(points, before=[record(b"LASF_Spec", 4, unknown + depth)]))
    assert_values(rankfold, "a.las:depth", np.array([12, np.nan]))
    assert_values(rankfold, "a.las:depth", np.array([4.0, -1]), "--stored")


def keys(values):
    entries = b"".join(struct.pack("<4H", key, 0, 1, value) for key, value in values.items())
    return las(
        [point()], before=[record(b"LASF_Projection", 34735, struct.pack("<4H", 1, 1, 0, len(values)) + entries)]
    )


def wkt(text):
    return las([point()], after=[record(b"LASF_Projection", 2112, text.encode() + b"\0", "Q")])


GEOGRAPHIC = 'GEOGCS["NAD83",UNIT["degree",0.01745],AUTHORITY["EPSG","4269"]]'
UTM = f'PROJCS["UTM [10]",{GEOGRAPHIC},UNIT["metre",1],AUTHORITY["EPSG","26910"]]'
UTM_2 = 'PROJCRS["UTM",BASEGEOGCRS["N",ID["EPSG",4269]],AXIS["E",east,LENGTHUNIT["m",1]],ID["EPSG",26910]]'
FEET = 'VERT_CS["h",UNIT["foot",0.3048],AUTHORITY["EPSG","8228"]]'
FEET_2 = 'VERTCRS["h",AXIS["up",up,LENGTHUNIT["foot",0.3048]]]'
SYSTEMS = {
    "degrees in keys": (keys({1024: 2, 2048: 4326}), "degrees"),
    "degrees in text": (wkt(GEOGRAPHIC), "degrees"),
    "feet in keys": (keys({1024: 1, 3072: 26910, 3076: 9001, 4099: 9002}), "feet"),
    "feet in text": (wkt(f'COMPD_CS["both",{UTM},{FEET}]'), "feet"),
    "feet in version 2": (wkt(f'COMPOUNDCRS["both",{UTM_2},{FEET_2}]'), "feet"),
    "two kinds of foot": (keys({1024: 1, 3072: 2994, 3076: 9002, 4099: 9003}), None),
    "projected": (wkt(UTM), None),
    "nonsense": (wkt("A[" * 9999), None),
}


@pytest.mark.parametrize("case", SYSTEMS)
def test_degrees_are_refused_and_heights_are_scaled(rankfold, case):
    contents, unit = SYSTEMS[case]
    assert not notices_of(rankfold, "histogram", write(rankfold, "a.las", contents))
    line = ["nearest", "a.las", write(rankfold, "b.las", contents.replace(point(), point(at=(1, 2, 13))))]
    if unit == "degrees":
        assert "degrees" in rankfold.error(*line)
    else:
        summary = rankfold.json(*line)
        assert summary["max"] == pytest.approx(3.048 if unit else 10) and bool(summary["notices"]) == bool(unit)
    assert rankfold.json(*line, "--ignore-metadata")["max"] == 10


def test_each_file_has_its_own_unit_of_height(rankfold):
    write(rankfold, "tile1.las", SYSTEMS["feet in keys"][0])
    write(rankfold, "tile2.las", keys({1024: 1, 3072: 26910, 3076: 9001, 4099: 9001}))
    rankfold.run("nearest", "tile*.las", "tile2.las", "-o", "d.npy")
    assert rankfold.load("d.npy") == pytest.approx([3 - 3 * 0.3048, 0])
    line = ["nearest", "tile1.las", rankfold.save("origin.npy", [[1.0, 2, 0]])]
    assert "--z-scale" in rankfold.error(*line)
    assert rankfold.json(*line, "--z-scale", 2)["max"] == 6


@pytest.mark.parametrize("other", [{3072: 26911, 3076: 9001}, {3076: 9002}], ids=["code", "unit"])
def test_clouds_in_different_systems_are_refused(rankfold, other):
    write(rankfold, "a.las", keys({1024: 1, 3072: 26910, 3076: 9001}))
    write(rankfold, "b.las", keys({1024: 1} | other))
    for operands in ["a.las", "b.las"], ["?.las", "a.las"]:
        assert "coordinate systems" in rankfold.error("nearest", *operands)
        assert rankfold.json("nearest", *operands, "--ignore-metadata")["max"] == 0


def test_noise_is_left_out(rankfold):
    write(rankfold, "a.las", las([point(flags=kind) for kind in (2, 7, 18)]))
    summary = rankfold.json("nearest", "a.las", "a.las")
    assert summary["invalid"] == 2 and "noise" in summary["notices"][0]
    assert rankfold.json("nearest", "a.las", "a.las", "--classes", "0-255")["invalid"] == 0
    assert rankfold.json("stats", "a.las:z")["nan"] == 0


def test_classes_need_a_las_file(rankfold):
    (rankfold.folder / "tiles").mkdir()
    for name in "tiles/a.npy", "tiles/b.npy":
        rankfold.save(name, np.eye(3))
    assert "neither input" in rankfold.error("nearest", "tiles", "tiles/a.npy", "--classes", 2)


def described(name):
    return record(b"LASF_Spec", 4, struct.pack("<2xBB32s156x", 1, 0, name))


def written(rankfold, reader, contents):
    rankfold.run("nearest", write(rankfold, "a.las", contents), rankfold.save("r.npy", [[1.0, 2, 1]]), "-o", "out.las")
    return reader.read(rankfold.folder / "out.las")


def test_extra_bytes_in_several_records(rankfold, laspy):
    contents = las([point() + bytes([232, 7])], before=[described(b"deviation"), described(b"confidence")])
    output = written(rankfold, laspy, contents)
    assert (output.deviation[0], output.confidence[0], output.distance[0]) == (232, 7, 2)
    assert_values(rankfold, "a.las:confidence", np.array([7.0]))


@pytest.mark.parametrize("count", [7, 8, 30])
def test_extra_bytes_that_nothing_describes(rankfold, laspy, count):
    assert written(rankfold, laspy, las([point(20 + count)])).distance[0] == 2


def test_more_extra_bytes_than_a_record_can_describe(rankfold):
    write(rankfold, "a.las", las([point(60000)]))
    assert "use .ply" in rankfold.error("nearest", "a.las", "a.las", "-o", "out.las")


def test_a_high_class_of_the_first_version_is_kept(rankfold, laspy):
    header = struct.pack("<4s20xBB68xHIIBHI20x6d48x", b"LASF", 1, 0, 227, 227, 0, 0, 20, 1, 1, 1, 1, 0, 0, 0)
    output = written(rankfold, laspy, header + point(flags=130))
    assert (output.classification[0], output.withheld[0], output.intensity[0], output.distance[0]) == (130, 0, 500, 2)


def test_version_1_5(rankfold):
    contents = bytearray(las([point(30)], 6, before=[bytes(18)]))
    contents[25] = 5
    struct.pack_into("<HII", contents, 94, 393, 393, 0)
    assert points_and_notices(rankfold, write(rankfold, "a.las", bytes(contents)))[0].tolist() == [[1, 2, 3]]


def test_no_output_is_named_as_copc(rankfold):
    path = ROOT / "tests/io/fields-8.laz"
    skip_without_library(rankfold, path, "laszip")
    write(rankfold, "a.copc.laz", path.read_bytes())
    rankfold.run("nearest", "a.copc.laz", path, "-o", "out/{stem}.laz")
    assert [output.name for output in (rankfold.folder / "out").iterdir()] == ["a.laz"]
    assert "not COPC" in rankfold.error("nearest", "a.copc.laz", path, "-o", "b.copc.laz")
