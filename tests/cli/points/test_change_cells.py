"""`change --spacing`, against brute force, and its rasters as GDAL reads them."""

import numpy as np
import pytest

ORIGIN = np.array([500_003.3, -4_100_000, 20])
WITH_NO_CODE = (
    'PROJCS["Site",GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],'
    'UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],PARAMETER["latitude_of_origin",0],'
    'PARAMETER["central_meridian",7.25],PARAMETER["scale_factor",1],PARAMETER["false_easting",500000],'
    'PARAMETER["false_northing",0],UNIT["metre",1]]'
)


def surveys(count=3000):
    """A corner has only the earlier one, and a strip has neither. One side rises and the other sinks."""
    random = np.random.default_rng(0)
    after, before = random.uniform(0, [40, 30, 0.1], (2, count, 3))
    after[:, 2] += np.select([after[:, 0] < 8, after[:, 0] > 30], [0.5, -2])
    after = after[after[:, :2].sum(axis=1) > 12]
    return [points[np.abs(points[:, 1] - 20) > 3].round(3) + ORIGIN for points in (after, before)]


def test_cells_and_volumes_are_those_of_brute_force(rankfold, backend):
    after, before = surveys()
    line = ["change", rankfold.save("a.npy", after), rankfold.save("b.npy", before), "--spacing", 2]
    summary = rankfold.json(*line, "-o", "out.csv", "--plot", "map.svg", backend=backend)
    table = np.genfromtxt(rankfold.folder / "out.csv", delimiter=",", names=True)

    both = np.vstack([after, before])
    cells, owner = np.unique(np.floor(both[:, 1::-1] / 2) * [-1, 1], axis=0, return_inverse=True)
    centres = (cells[:, ::-1] * [1, -1] + 0.5) * 2
    np.testing.assert_array_equal(np.column_stack([table["x"], table["y"]]), centres)
    np.testing.assert_allclose(
        table["z"], np.bincount(owner.ravel(), both[:, 2]) / np.bincount(owner.ravel()), rtol=1e-14
    )
    inside = [((centres[:, None] - points[:, :2]) ** 2).sum(axis=2) <= 2 for points in (after, before)]
    np.testing.assert_array_equal([table["count_after"], table["count_before"]], [one.sum(axis=1) for one in inside])
    with np.errstate(invalid="ignore"):
        means = [one @ points[:, 2] / one.sum(axis=1) for one, points in zip(inside, (after, before), strict=True)]
    np.testing.assert_allclose(table["distance"], means[0] - means[1], atol=1e-12)

    volumes = 4 * table["distance"]
    sure = volumes[table["significant"] == 1]
    expected = [sure[sure > 0].sum(), -sure[sure < 0].sum(), sure.sum(), np.nansum(volumes), 4 * summary["measured"]]
    assert [summary["volume"][key] for key in ("gain", "loss", "net", "net_all", "area")] == pytest.approx(expected)
    assert summary["cores"] == len(cells) > summary["measured"]


def test_cells_too_small_for_the_surveys_get_a_notice(rankfold):
    after, before = surveys()
    line = ["change", rankfold.save("a.npy", after), rankfold.save("b.npy", before), "--spacing"]
    assert "too sparse for --spacing 0.25" in rankfold.run(*line, 0.25).stderr
    assert "too sparse" not in rankfold.run(*line, 2).stderr


def test_a_slope_has_the_same_volume_along_its_normals(rankfold):
    x, y = np.mgrid[0.1:20:0.2, 0.1:20:0.2].reshape(2, -1)
    files = [rankfold.save(f"{height}.npy", np.column_stack([x, y, x + height])) for height in (0.5, 0)]
    volume = rankfold.json("change", *files, "--spacing", 1, "--normal-radius", 1)["volume"]
    assert (volume["net_all"], volume["area"]) == pytest.approx((200, 400))


@pytest.mark.parametrize("has_code", [True, False])
def test_gdal_reads_the_raster_in_its_place(rankfold, laspy, has_code):
    gdal, osr = pytest.importorskip("osgeo.gdal"), pytest.importorskip("osgeo.osr")
    system = osr.SpatialReference()
    system.SetFromUserInput("EPSG:32632" if has_code else WITH_NO_CODE)
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets, header.global_encoding.wkt = [0.001] * 3, ORIGIN, True
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", system.ExportToWkt().encode()))
    for name, points in zip("ab", surveys(), strict=True):
        data = laspy.LasData(header.copy())
        data.xyz = points
        data.write(rankfold.folder / f"{name}.las")
    line = ["change", "a.las", "b.las", "--spacing", 0.5, "-o"]
    process = rankfold.start(rankfold.command_line([*line, "out.tif", "--memory", "256K"], ranks=2))
    if "this build lacks" in (message := process.communicate()[1]):
        pytest.skip(message.strip())
    assert process.returncode == 0, message
    rankfold.run(*line, "out.npy")

    raster, table = gdal.Open(str(rankfold.folder / "out.tif")), rankfold.load("out.npy")
    assert raster.GetSpatialRef().ExportToProj4() == system.ExportToProj4()
    bands = [raster.GetRasterBand(band + 1) for band in range(raster.RasterCount)]
    assert [band.GetDescription() for band in bands] == [
        "distance",
        "lod",
        "significant",
        "count_before",
        "count_after",
    ]
    assert np.isnan(bands[0].GetNoDataValue())
    west, side, _, north, _, down = raster.GetGeoTransform()
    expected = np.full((5, raster.RasterYSize, raster.RasterXSize), np.nan)
    places = np.array([(table[:, 1] - north) / down, (table[:, 0] - west) / side])
    assert (places % 1 == 0.5).all()
    expected[(slice(None), *places.astype(int))] = table[:, 3:8].T
    np.testing.assert_array_equal(raster.ReadAsArray(), expected)


def test_every_layout_gives_the_same_bytes(rankfold, layout):
    files = [rankfold.save(f"{name}.npy", points) for name, points in zip("ab", surveys(9000), strict=True)]
    line = ["change", *files, "--spacing", 0.4, "-o", "out.npy", "--plot", "out.svg"]
    rankfold.assert_same_bytes(layout, line, ["out.npy", "out.svg"], "512K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--spacing 0", "is a length"),
        ("--spacing 0.001", "stray points"),
        ("--spacing 1 --cores a.npy", "--cores"),
        ("--spacing 1 --towards 0 0 9", "--normal-radius"),
        ("--spacing 1 -o out.las", "use .ply"),
        ("--normal-radius 1 --radius 1 --depth 1 -o out.tif", "--spacing"),
    ],
)
def test_bad_input(rankfold, line, message):
    assert message in rankfold.error("change", rankfold.save("a.npy", surveys()[0]), "a.npy", *line.split())
