"""LAS, LAZ and PLY as outputs. laspy, with a LAZ decoder of its own, and PDAL read them back."""

import json
import os
import shutil
import signal
import struct
import subprocess

import numpy as np
import pytest
from harness import ROOT
from reading import assert_values, skip_without_library, write
from test_las import UTM, las, point, record
from test_nearest_files import read_ply
from workloads import wait_until

GEO_KEYS = struct.pack("<12H", 1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 26910)


def survey(laspy, count, point_format, seed, noise=False):
    """Rolling ground in UTM zone 10. With `noise`, every byte after the coordinates is random."""
    random = np.random.default_rng(seed)
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.01] * 3, [500_000, 5_000_000, 0]
    header.add_extra_dim(laspy.ExtraBytesParams("echo", "i2"))
    header.global_encoding.wkt = point_format > 5
    header.vlrs.append(
        laspy.VLR("LASF_Projection", *((2112, "", UTM.encode()) if point_format > 5 else (34735, "", GEO_KEYS)))
    )
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(count, header=header))
    if noise:
        data.points.array.view("u1")[:] = random.integers(256, size=data.points.array.nbytes)
    else:
        data.classification = random.choice([2, 5, 6], count)
        data.return_number = data.number_of_returns = random.integers(1, 4, count)
    data.X, data.Y = np.sort(random.integers(20_000, size=count)), random.integers(20_000, size=count)
    data.Z = (300 * np.sin(data.X / 900) + random.normal(0, 20, count)).astype(int)
    return data


def save_tiles(rankfold, folder, data, cuts):
    (rankfold.folder / folder).mkdir()
    for i, rows in enumerate(np.split(np.arange(len(data)), cuts)):
        type(data)(data.header.copy(), data.points[rows]).write(rankfold.folder / folder / f"{i}.laz")


def assert_copies(found, original):
    """Every byte of every record."""
    records = [data.points.array.view("u1").reshape(len(data), data.point_format.size) for data in (found, original)]
    np.testing.assert_array_equal(records[0][:, :-16], records[1])
    assert found.point_format.id == original.point_format.id
    np.testing.assert_array_equal(found.xyz, original.xyz)


def test_tiles_give_the_distances_of_the_merged_survey(rankfold, laspy, backend):
    after, before = survey(laspy, 120_000, 6, 0), survey(laspy, 9000, 3, 1)
    after.write(rankfold.folder / "after.las")
    before.write(rankfold.folder / "before.las")
    cuts = [5000, 5000, 9000]
    save_tiles(rankfold, "after", after, cuts)
    save_tiles(rankfold, "before", before, [300, 700, 4000])
    options = ["--classes", "2,6", "--max-distance", 2]
    rankfold.run("nearest", "after.las", "before.las", "-o", "d.npy", "--offsets", "o.npy", *options)
    distances = np.nan_to_num(rankfold.load("d.npy"), nan=np.nan, posinf=np.nan)
    assert 0 < np.isinf(rankfold.load("d.npy")).sum() < np.isfinite(distances).sum()

    tiles = ["nearest", "after/*.laz", "before/*.laz", *options]
    rankfold.run(*tiles, "-o", "out/{stem}.laz", ranks=2, backend=backend)
    for i, rows in enumerate(np.split(np.arange(len(after)), cuts)):
        found = laspy.read(rankfold.folder / f"out/{i}.laz")
        assert_copies(found, laspy.read(rankfold.folder / f"after/{i}.laz"))
        np.testing.assert_array_equal(found["distance"], distances[rows])
        np.testing.assert_array_equal(found["dz"], rankfold.load("o.npy")[rows, 2])
        assert found.header.vlrs.get("WktCoordinateSystemVlr")[0].string == UTM
    assert_values(rankfold, "out/*.laz:distance", distances)

    for name in ("all.laz", "all.las"):
        rankfold.run(*tiles, "-o", name, ranks=3, backend=backend)
        merged = laspy.read(rankfold.folder / name)
        assert_copies(merged, after)
        np.testing.assert_array_equal(merged["distance"], distances)
        np.testing.assert_array_equal([merged.header.mins, merged.header.maxs], [after.xyz.min(0), after.xyz.max(0)])
        assert list(merged.header.number_of_points_by_return[:3]) == np.bincount(after.return_number)[1:].tolist()
        rankfold.run(*tiles, "-o", f"alone-{name}", "--threads", 1, "--split", "space", "--memory", "4M")
        assert (rankfold.folder / f"alone-{name}").read_bytes() == (rankfold.folder / name).read_bytes()


@pytest.mark.parametrize(("point_format", "output"), [(1, "out.las"), (3, "out.laz"), (7, "out.laz"), (3, "out.ply")])
def test_pdal_reads_classes_distances_and_the_coordinate_system(rankfold, laspy, point_format, output):
    pdal = os.environ.get("RANKFOLD_PDAL") or shutil.which("pdal") or pytest.skip("no pdal")
    data = survey(laspy, 50, point_format, 0)
    if point_format > 5:  # PDAL needs a whole definition
        data.header.vlrs[-1].record_data = WHOLE_UTM.encode()
    data.write(rankfold.folder / "a.las")
    rankfold.save("b.npy", data.xyz + [0, 0, 0.25])
    rankfold.run("nearest", "a.las", "b.npy", "-o", output, "--classes", 2)
    line = [pdal, "info", output, "--metadata", "--point", "0-49"]
    environment = os.environ | {"PROJ_DATA": os.path.dirname(os.path.realpath(pdal)) + "/../share/proj"}
    found = json.loads(
        subprocess.run(line, cwd=rankfold.folder, env=environment, capture_output=True, check=True).stdout
    )
    points, ground = found["points"]["point"], np.asarray(data.classification) == 2
    if output != "out.ply":
        assert [each["Classification"] for each in points] == list(data.classification)
        assert "UTM zone 10N" in found["metadata"]["srs"]["horizontal"]
        points = np.array(points)[ground]
    assert [each["distance"] for each in points] == pytest.approx([0.25] * ground.sum())


WHOLE_UTM = (
    'PROJCS["NAD83 / UTM zone 10N",GEOGCS["NAD83",DATUM["North_American_Datum_1983",SPHEROID["GRS 1980",6378137,'
    '298.257222101]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    'PARAMETER["central_meridian",-123],PARAMETER["scale_factor",0.9996],PARAMETER["false_easting",500000],'
    'UNIT["metre",1],AUTHORITY["EPSG","26910"]]'
)


@pytest.mark.parametrize("point_format", range(11))
def test_every_byte_of_each_point_format_is_copied(rankfold, laspy, point_format):
    data = survey(laspy, 300, point_format, point_format, noise=True)
    data.write(rankfold.folder / "a.las")
    rankfold.run("nearest", "a.las", "a.las", "-o", "a.laz", "--stored")
    assert_copies(laspy.read(rankfold.folder / "a.laz"), data)
    notices = rankfold.json("nearest", "a.laz", "a.las", "-o", "again.las", "--stored")["notices"]
    assert "a.laz: already has the field distance, which is kept as distance_1" in notices
    again = laspy.read(rankfold.folder / "again.las")
    assert_copies(again, laspy.read(rankfold.folder / "a.laz"))
    assert list(again.point_format.extra_dimension_names) == ["echo", "distance_1", "dz_1", "distance", "dz"]


def test_undescribed_bytes_and_records_after_the_points_are_kept(rankfold):
    after = [record(b"LASF_Projection", 2112, UTM.encode(), "Q"), record(b"mine", 7, b"notes", "Q")]
    points = [point() + bytes(range(256)) + b"end"] * 3
    write(rankfold, "a.las", las(points, before=[record(b"copc", 1, b"index")], after=after))
    rankfold.run("nearest", "a.las", rankfold.save("b.npy", [[1, 2, 7]]), "-o", "out.las")
    assert_values(rankfold, "out.las:z,distance,dz", np.array([[3.0, 4, -4]] * 3))
    written = (rankfold.folder / "out.las").read_bytes()
    assert written.endswith((points[0] + struct.pack("<2d", 4, -4)) * 3 + b"".join(after))
    assert struct.unpack_from("<QI", written, 235) == (len(written) - len(b"".join(after)), 2)
    assert b"copc" not in written


def test_tiles_that_differ_need_a_file_each(rankfold):
    plain = las([point()])
    write(rankfold, "0.las", plain)
    for other, cause in [
        (las([point(28)], 1), "point format"),
        (plain[:131] + struct.pack("<d", 2) + plain[139:], "scale"),
        (plain[:155] + struct.pack("<d", 9) + plain[163:], "offset"),
    ]:
        write(rankfold, "1.las", other)
        message = rankfold.error("nearest", "?.las", "0.las", "-o", "all.las", ranks=2)
        assert f"0.las and 1.las differ in their {cause}; write a file for each" in message
        rankfold.run("nearest", "?.las", "0.las", "-o", "out/{stem}.las")
    assert_values(rankfold, "out/*.las:x,distance", np.array([[1.0, 0], [10, 9]]))
    assert "b.npy is not one" in rankfold.error(
        "nearest", rankfold.save("b.npy", [[1.0, 2, 3]]), "0.las", "-o", "x.las"
    )
    assert "which this output is not" in rankfold.error("nearest", "0.las", "0.las", "--offsets", "x.las")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("share", [0, 0.0001, 0.7, 1])
def test_ply_leaves_out_points_that_are_not_finite(rankfold, backend, dtype, share):
    random = np.random.default_rng(0)
    points = random.random((60_001, 3)).astype(dtype)
    spoilt = random.random(len(points)) < share
    points[spoilt, random.integers(3, size=spoilt.sum())] = random.choice([np.nan, np.inf, -np.inf], spoilt.sum())
    job = ["nearest", rankfold.save("a.npy", points), rankfold.save("b.npy", np.zeros((1, 3), dtype))]
    rankfold.run(*job, "--max-distance", 1, "-o", "out.ply", "--memory", "1M", ranks=3, backend=backend)
    rankfold.run(*job, "--max-distance", 1, "-o", "d.npy")
    table, distances = read_ply(rankfold.folder / "out.ply"), rankfold.load("d.npy")[~spoilt]
    assert f"element vertex {len(distances)}\n".encode() in (rankfold.folder / "out.ply").read_bytes()[:99]
    np.testing.assert_array_equal(np.stack([table[axis] for axis in "xyz"], 1), points[~spoilt])
    for name in ("distance", "scalar_distance", "quality"):
        np.testing.assert_array_equal(table[name], np.where(np.isinf(distances), np.nan, distances))


def kill_in_the_pass(rankfold, job):
    process = rankfold.start(rankfold.command_line([*job, "--checkpoint-every", 0, "--memory", "16K"]))
    assert wait_until(lambda: any(rankfold.folder.glob("saved/*rank0")), process)
    process.kill()
    rankfold.finish(process, status=-signal.SIGKILL)


@pytest.mark.parametrize("output", ["out.ply", "out.las", "out.laz"])
def test_a_killed_run_resumes_to_the_same_bytes(rankfold, output):
    if output == "out.laz":
        skip_without_library(rankfold, ROOT / "tests" / "io" / "ramp.laz", "laszip")
    write(rankfold, "a.las", las([point(flags=0x80), *[point(), point(flags=2)] * 40_000]))
    job = ["nearest", "a.las", rankfold.save("b.npy", [[0.0, 0, 0]]), "-o", output]
    expected = rankfold.outcome(job, [output])[1]
    kill_in_the_pass(rankfold, [*job, "--checkpoint", "saved"])
    assert rankfold.json(*job, "--checkpoint", "saved", ranks=2)["resumed_rows"] > 0
    assert (rankfold.folder / output).read_bytes() == expected[output]
