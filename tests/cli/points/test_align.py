"""`align`, against motions that are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

MAP_ORIGIN = np.array([512_000, 4_100_000, 300])


def hills(count, seed, noise=0.02, slide=0):
    """100 m square. The slide has that volume, on 4% of the ground."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, 100, (2, count))
    z = 3 * np.sin(x / 9) * np.cos(y / 13) + np.sin(x / 4 + y / 5) + random.normal(0, noise, count)
    z -= slide / (64 * np.pi) * np.maximum(1 - ((x - 60) ** 2 + (y - 40) ** 2) / 128, 0)
    return np.column_stack([x, y, z])


def motion(degrees, shift, about=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(np.radians(degrees)).as_matrix()
    matrix[:3, 3] = np.add(shift, about) - matrix[:3, :3] @ about
    return matrix


def moved(matrix, points):
    return points @ np.asarray(matrix)[:3, :3].T + np.asarray(matrix)[:3, 3]


def align(rankfold, moving, reference, *options, **how):
    files = rankfold.save("a.npy", moving), rankfold.save("b.npy", reference)
    return rankfold.json("align", *files, "-o", "out.npy", *options, **how), rankfold.load("out.npy")


def test_a_slide_does_not_drag_two_surveys_in_map_coordinates(rankfold, backend):
    before, after = hills(20_000, 0) + MAP_ORIGIN, hills(20_000, 1, slide=100) + MAP_ORIGIN
    given = moved(motion([0.02, -0.02, 0.04], [0.3, -0.2, 0.15], MAP_ORIGIN + 50), after)
    given[5] = np.nan
    summary, found = align(rankfold, given, before, "--max-distance", 1, "--matrix", "m.npy", backend=backend)
    assert np.nanmax(np.abs(found - after)) < 0.01 and np.isnan(found[5]).all()
    assert summary["converged"] and not summary["notices"] and summary["rms"] < summary["rms_before"]
    assert rankfold.load("m.npy").tolist() == summary["matrix"]
    np.testing.assert_allclose(found, moved(summary["matrix"], given), rtol=0, atol=4 * np.spacing(MAP_ORIGIN[1]))

    line = ["change", "out.npy", "b.npy", "--spacing", 1.5, "--registration-error", 0.01]
    assert rankfold.json(*line, backend=backend)["volume"]["net_all"] == pytest.approx(-100, rel=0.15)


def test_the_same_points_come_back_exactly(rankfold, backend):
    points = hills(3000, 0) * [1, 1, 0.5]
    given = moved(motion([0, 0, 1], [0.5, 0.4, 0.3]), points * [1, 1, 2]) * [1, 1, 0.5]
    summary, found = align(rankfold, given, points, "--max-distance", 3, "--z-scale", 2, backend=backend)
    assert np.abs(found - points).max() < 1e-9 and summary["converged"]


@pytest.mark.parametrize("truth", [motion([2, -1, 3], [0.03, 0.02, -0.04]), motion([0, 0, 0], [0.05, 0, 0])])
def test_a_scan_aligns_to_its_mesh(rankfold, backend, truth):
    random = np.random.default_rng(0)
    scan = random.random((3000, 3))
    scan[np.arange(3000), random.integers(3, size=3000)] = random.integers(2, size=3000)
    faces = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    options = ["--faces", rankfold.save("f.npy", faces), "--max-distance", 0.2]
    summary, found = align(rankfold, moved(truth, scan), np.argwhere(np.ones((2, 2, 2))), *options, backend=backend)
    assert np.abs(found - scan).max() < 1e-6 and summary["converged"] and not summary["notices"]


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_plane_fixes_only_three_directions(rankfold, noise):
    first, second = (
        np.random.default_rng(seed).normal(0, noise, (5000, 3)) + hills(5000, seed) * [1, 1, 0] for seed in (0, 1)
    )
    summary, found = align(rankfold, first + [0.3, 0.2, 0.4], second, "--max-distance", 2)
    np.testing.assert_allclose(found - first, np.broadcast_to([0.3, 0.2, 0], first.shape), atol=0.01)
    assert "only 3 of the 6" in summary["notices"][0] and summary["converged"]


def test_it_starts_from_a_matrix(rankfold):
    points, far = hills(3000, 0), motion([0, 0, 90], [500, 0, 0])
    np.savetxt(rankfold.folder / "init.txt", motion([0, 0, 90.2], [500.3, 0, 0]))
    options = ["--max-distance", 2, "--init", "init.txt"]
    summary, _ = align(rankfold, points, moved(far, points), *options)
    np.testing.assert_allclose(summary["matrix"], far, atol=1e-8)
    summary, _ = align(rankfold, points, moved(far, points), *options, "--iterations", 0)
    assert summary["matrix"] == np.loadtxt(rankfold.folder / "init.txt").tolist() and summary["iterations"] == 0


@pytest.mark.parametrize("extension", ["las", "laz", "ply"])
def test_every_record_moves_and_keeps_its_fields(rankfold, laspy, extension):
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.001] * 3, [0, 0, 0]
    survey, points = laspy.LasData(header), hills(4000, 0)
    survey.xyz = points
    survey.classification = np.random.default_rng(0).choice([2, 2, 5, 7], 4000)
    survey.intensity = np.arange(4000)
    (rankfold.folder / "tiles").mkdir()
    for i, rows in enumerate([slice(1500), slice(1500, None)]):
        laspy.LasData(header.copy(), survey.points[rows]).write(rankfold.folder / f"tiles/{i}.las")
    rankfold.save("init.npy", motion([0, 0, 0], MAP_ORIGIN + 0.3))
    line = ["tiles/*.las", rankfold.save("b.npy", survey.xyz + MAP_ORIGIN), "--classes", 2, "--init", "init.npy"]
    rankfold.run("align", *line, "--max-distance", 1, "-o", "out/{stem}." + extension, ranks=2)
    if extension == "ply":
        assert rankfold.json("nearest", "out/*.ply", "b.npy", "--symmetric")["hausdorff"] < 1e-6
        return
    found = laspy.read(rankfold.folder / f"out/1.{extension}")
    np.testing.assert_allclose(found.xyz, survey.xyz[1500:] + MAP_ORIGIN, atol=1e-6, rtol=0)
    np.testing.assert_array_equal([found.header.mins, found.header.maxs], [found.xyz.min(0), found.xyz.max(0)])
    rest = [data.array.view("u1").reshape(2500, -1)[:, 12:] for data in (found.points, survey.points[1500:])]
    np.testing.assert_array_equal(*rest)


def test_every_layout_gives_the_same_bytes(rankfold, layout):
    rankfold.save("a.npy", hills(5000, 0) + 0.2)
    rankfold.save("b.npy", hills(5000, 1).astype("f4"))
    line = ["align", "a.npy", "b.npy", "--max-distance", 2, "--iterations", 2, "-o", "out.npy"]
    rankfold.assert_same_bytes(layout, line, ["out.npy"], "512K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy b.npy", "--max-distance is required"),
        ("a.npy b.npy --max-distance 1", "if the two overlap"),
        ("a.npy flat.npy --max-distance 1", "needs z"),
        ("a.npy a.npy --max-distance 1 --init a.npy", "4 x 4"),
        ("a.npy a.npy --max-distance 1 --init scaled.npy", "no rigid motion"),
        ("a.npy a.npy --max-distance 1 -o out.las", "use .ply"),
    ],
)
def test_bad_input(rankfold, line, message):
    points = hills(500, 0)
    for name, array in {"a": points, "b": points + 500, "flat": points[:, :2], "scaled": np.diag([2, 2, 2, 1])}.items():
        rankfold.save(f"{name}.npy", array)
    assert message in rankfold.error("align", *line.split())
