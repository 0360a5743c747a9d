import signal
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from reading import write
from test_las import las, point
from test_nearest import exact_sum
from test_nearest_files import read_ply
from test_nearest_space import SMALL, hidden_files, in_strips
from test_point_outputs import save_tiles, survey
from workloads import send, wait_until

SIZES = ["--normal-radius", 3, "--radius", 1.5, "--depth", 4]
NAMES = [
    "distance",
    "lod",
    "significant",
    "count_before",
    "count_after",
    "spread_before",
    "spread_after",
    "nx",
    "ny",
    "nz",
]
GRID = np.array([[x, y, 0.0] for x in range(-3, 4) for y in range(-3, 4)])


def ground(count, seed, lift=0.0):
    """About one point to a unit of area. Only the east is lifted."""
    generator = np.random.default_rng(seed)
    x, y = generator.random((2, count)) * count**0.5
    return np.c_[x, y, 3 * np.sin(x / 4) * np.cos(y / 5) + generator.normal(0, 0.05, count) + lift * (x > x.mean())]


def command(rankfold, after, before, cores=None):
    line = ["change", rankfold.save("a.npy", after), rankfold.save("b.npy", before), "-o", "c.npy"]
    return line if cores is None else [*line, "--cores", rankfold.save("cores.npy", cores)]


def change(rankfold, after, before, *options, cores=None, **how):
    return rankfold.json(*command(rankfold, after, before, cores), *options, **how), rankfold.load("c.npy")


def planes_at(offsets, radii):
    for reach in radii:
        around = offsets[np.linalg.norm(offsets, axis=1) <= reach]
        if len(around) >= 3:
            sizes, axes = np.linalg.eigh(np.cov(around.T))
            yield (sizes[1] - sizes[0]) / sizes[2], axes[:, 0] * np.sign(axes[2, 0])


def by_brute_force(after, before, core, radii, radius, depth, error):
    planes = [*planes_at(before - core, radii)] or [*planes_at(after - core, radii)]
    if not planes:
        return [np.nan, np.nan, 0, 0, 0, *[np.nan] * 5]
    normal = max(planes, key=lambda plane: plane[0])[1]
    heights = []
    for offsets in before - core, after - core:
        along = offsets @ normal
        heights.append(along[(np.linalg.norm(np.cross(offsets, normal), axis=1) <= radius) & (abs(along) <= depth)])
    counts = np.array([len(some) for some in heights])
    spreads = np.array([some.std(ddof=1) if len(some) > 1 else np.nan for some in heights])
    distance = heights[1].mean() - heights[0].mean() if counts.min() > 0 else np.nan
    lod = 1.96 * (np.sqrt((spreads**2 / counts.clip(1)).sum()) + error)
    return [distance, lod, abs(distance) > lod, *counts, *spreads, *normal]


@pytest.mark.parametrize("origin", [0, [5e5, 5e6, 1000]], ids=["local", "map"])
@pytest.mark.parametrize("radii", [[1.1], [1.5, 4, 2.5]], ids=str)
def test_matches_brute_force(rankfold, backend, radii, origin):
    after, before = ground(500, 1, 0.4) + origin, ground(600, 2) + origin
    after[3] = before[5] = np.nan
    sizes = ["--normal-radius", ",".join(map(str, radii)), "--radius", 0.9, "--depth", 5, "--registration-error", 0.01]
    summary, found = change(rankfold, after, before, *sizes, backend=backend)
    expected = np.array([by_brute_force(after, before, core, radii, 0.9, 5, 0.01) for core in after])
    np.testing.assert_allclose(found, expected, atol=1e-10, rtol=0)
    distances = found[np.isfinite(found[:, 0]), 0]
    assert 0 < summary["significant"] == found[:, 2].sum() < summary["measured"] == len(distances) < summary["cores"]
    assert (summary["mean"], summary["median"]) == (float(exact_sum(distances) / len(distances)), np.median(distances))


def test_the_order_of_the_points_changes_no_bit(rankfold, backend):
    after, before, cores = ground(2000, 1), ground(2000, 2), ground(1500, 3)
    expected = change(rankfold, after, before, *SIZES, cores=cores)[1]
    found = change(rankfold, after[::-1], in_strips(before), *SIZES, cores=cores[::-1], backend=backend)[1]
    assert found[::-1].tobytes() == expected.tobytes()


def test_limits_include_themselves_and_z_is_scaled(rankfold, backend):
    sizes = ["--normal-radius", 1, "--radius", 2, "--depth", 4, "--z-scale", 2]
    found = change(rankfold, GRID + [0, 0, 2], GRID, *sizes, cores=[[0, 0, 0]], backend=backend)[1]
    assert found.tolist() == [[4, 0, 1, 13, 13, 0, 0, 0, 0, 1]]


def test_a_wall_needs_a_position_to_face(rankfold, backend):
    wall = GRID[:, ::-1] + [5e5, 5e6, 0]
    line = [*command(rankfold, wall + [0.25, 0, 0], wall), *SIZES]
    assert "this is a cliff" in rankfold.error(*line, backend=backend)
    assert rankfold.json(*line, "--towards", "up", backend=backend)["measured"] == len(wall)
    for x, sign in (6e5, 1), (-3, -1):
        summary, found = change(rankfold, wall + [0.25, 0, 0], wall, *SIZES, "--towards", x, 5e6, 0, backend=backend)
        assert summary["notices"] == []
        assert (found[:, [0, 7, 8, 9]] == [0.25 * sign, sign, 0, 0]).all()


@pytest.mark.parametrize(
    "before",
    [np.linspace(-1, 1, 50)[:, None] * [0.3, 0.7, 0.1], np.zeros((9, 3)), np.eye(3)[:2], GRID + 50],
    ids=["line", "equal", "two", "far"],
)
def test_no_normal(rankfold, backend, before):
    origin = np.array([5e5, 5e6, 0])
    summary, found = change(
        rankfold, before + origin, before + origin, *SIZES, "--plot", "p.svg", cores=GRID + origin, backend=backend
    )
    assert np.isnan(found[:, [0, 1, 5, 6, 7, 8, 9]]).all() and not found[:, 2:5].any()
    assert [summary[key] for key in ["measured", "significant", "mean", "median"]] == [0, 0, "nan", "nan"]
    assert "--normal-radius" in summary["notices"][0]


def test_too_few_points_in_a_cylinder(rankfold, backend):
    found = change(rankfold, [[2.0, 2, 1]], GRID, *SIZES, cores=[[2, 2, 0], [-2, -2, 0]], backend=backend)[1]
    nan = np.nan
    np.testing.assert_array_equal(found, [[1, nan, 0, 9, 1, 0, nan, 0, 0, 1], [nan, nan, 0, 9, 0, 0, nan, 0, 0, 1]])


def test_a_scar_deeper_than_the_normal_radius_is_measured(rankfold, backend):
    before = np.array([[x, y, 0] for x in range(40) for y in range(40)]) / 10
    in_scar = (abs(before[:, :2] - 2) < 1).all(axis=1)
    after = before - np.outer(in_scar, [0, 0, 1.5])
    sizes = ["--normal-radius", 1, "--radius", 0.05]
    found = change(rankfold, after, before, *sizes, "--depth", 2, backend=backend)[1]
    np.testing.assert_allclose(found[:, 0], -1.5 * in_scar, atol=1e-12)
    summary = change(rankfold, after, before, *sizes, "--depth", 1, backend=backend)[0]
    assert f"{in_scar.sum()} cores were not measured" in summary["notices"][0]


def test_classes_do_not_filter_the_cores(rankfold):
    write(rankfold, "ground.las", las([point(flags=2, at=map(int, place)) for place in GRID]))
    write(rankfold, "cores.las", las([point(at=(x, 0, 0)) for x in range(-2, 3)]))
    summary = rankfold.json("change", "ground.las", "ground.las", "--cores", "cores.las", "--classes", 2, *SIZES)
    assert summary["measured"] == 5


def test_no_cores(rankfold, backend):
    summary, found = change(rankfold, GRID, GRID, *SIZES, cores=np.zeros((0, 3)), backend=backend)
    assert (summary["cores"], found.shape) == (0, (0, 10))


SURVEYS = {
    "shuffled": (ground(8000, 1, 0.3), ground(7000, 2)),
    "tiles": (in_strips(ground(8000, 1, 0.3)), in_strips(ground(7000, 2))),
    "wider than a margin": (ground(3000, 1, 0.3) / 9, ground(4000, 2) / 9),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_same_bytes_in_any_layout(rankfold, layout, name):
    line = [*command(rankfold, *SURVEYS[name]), *SIZES, "--plot", "p.svg"]
    rankfold.assert_same_bytes(layout, line, ["c.npy", "p.svg"])


@pytest.mark.parametrize("depth", [4, 900], ids=["with margins", "without"])
def test_regions_that_the_ranks_hold_and_exchange(rankfold, depth):
    after, before = ground(60_000, 1, 0.3), ground(60_000, 2)
    line = [*command(rankfold, after, before, after[:5000]), *SIZES[:4], "--depth", depth]
    assert rankfold.outcome([*line, "--memory", "8M"], ["c.npy"], ranks=3) == rankfold.outcome(line, ["c.npy"])


def test_resumes_on_other_ranks(rankfold, backend):
    line = [*command(rankfold, ground(30_000, 1, 0.3), ground(30_000, 2)), *SIZES, "--plot", "p.svg"]
    expected = rankfold.outcome(line, ["c.npy", "p.svg"])
    line += ["--checkpoint", "saved"]
    process = rankfold.start(rankfold.command_line([*line, *SMALL, "--checkpoint-every", 0], backend=backend))
    # By then all three clouds have their scratch files.
    assert wait_until(lambda: len(hidden_files(rankfold.folder / "saved")) == 9, process)
    send([process.pid], signal.SIGUSR1)
    rankfold.finish(process, status=75)
    assert rankfold.outcome(line, ["c.npy", "p.svg"], ranks=2) == expected
    assert hidden_files(rankfold.folder) == []


def test_ply_and_the_plot(rankfold):
    after, before = ground(3000, 1, 0.5), ground(3000, 2)
    found = change(rankfold, after, before, *SIZES)[1]
    rankfold.run("change", "a.npy", rankfold.save("<b>.npy", before), *SIZES, "-o", "c.ply", "--plot", "p.svg")
    vertices = read_ply(rankfold.folder / "c.ply")
    np.testing.assert_array_equal(np.transpose([vertices[name] for name in [*"xyz", *NAMES]]), np.c_[after, found])

    root = ET.parse(rankfold.folder / "p.svg").getroot()
    assert "<b>.npy to a.npy" in "".join(root.itertext())

    def mean_x(colour):
        (outline,) = (path.get("d") for path in root.iter() if path.get("fill") == colour)
        return np.mean([float(corner.split()[0]) for corner in outline.split("M")[1:]])

    grey, blue = "#b0b7bf", "#80b7d8"
    assert mean_x(grey) < 400 < mean_x(blue)


def test_tiles_give_the_bytes_of_the_merged_surveys(rankfold, laspy, backend):
    for name, seed in ("after", 0), ("before", 1):
        data = survey(laspy, 30_000, 6, seed)
        data.write(rankfold.folder / f"{name}.las")
        save_tiles(rankfold, name, data, [9000, 20_000])
    options = ["--classes", 2, "--normal-radius", 6, "--radius", 3, "--depth", 4]
    rankfold.run("change", "after.las", "before.las", *options, "-o", "c.npy")
    line = ["change", "after/*.laz", "before/*.laz", *options, "-o", "out/{stem}.laz", "--memory", "4M"]
    assert 5000 < rankfold.json(*line, ranks=2, backend=backend)["measured"] < 11_000
    tiles = [laspy.read(rankfold.folder / f"out/{i}.laz") for i in range(3)]
    found = np.concatenate([np.transpose([tile[name] for name in NAMES]) for tile in tiles])
    assert found.tobytes() == rankfold.load("c.npy").tobytes()


def test_known_answers(rankfold, backend, public_data):
    surveys = [public_data / f"points/autzen-bmx-{year}.las" for year in (2023, 2010)]
    options = [*SIZES, "--z-scale", 0.3048, "--registration-error", 0.02, "-o", "c.npy"]
    summary = rankfold.json("change", *surveys, *options, backend=backend)
    assert (summary["measured"], summary["significant"]) == (686, 602)
    assert [summary["mean"], summary["median"]] == pytest.approx([0.439966954, 0.343906927], abs=1e-9)
    assert rankfold.load("c.npy")[0, :5] == pytest.approx([0.32151443, 0.05553101, 1, 4, 2], abs=1e-8)


@pytest.mark.parametrize("radii", [[3.0], [2.5, 3.5, 5.0]], ids=str)
def test_matches_py4dgeo(rankfold, radii, monkeypatch):
    """Version 1.2 cuts a cylinder into ceil(depth / radius) pieces, and is exact only if that is odd. Given several
    radii it keeps each one's points for the next, so it is asked for one at a time."""
    monkeypatch.chdir(rankfold.folder)  # it writes a log
    py4dgeo = pytest.importorskip("py4dgeo")
    after, before = ground(3000, 1, 0.4), ground(3000, 2)
    cores = after[(abs(after[:, :2] - 27) < 22).all(axis=1)]
    sizes = ["--normal-radius", ",".join(map(str, radii)), *SIZES[2:], "--registration-error", 0.02]
    found = change(rankfold, after, before, *sizes, cores=cores)[1]
    epochs = (py4dgeo.Epoch(before), py4dgeo.Epoch(after))
    expected, planarities = [], []
    for reach in radii:
        peer = py4dgeo.M3C2(
            [reach], epochs=epochs, corepoints=cores, cyl_radius=1.5, max_distance=4, registration_error=0.02
        )
        distances, errors = peer.run()
        columns = [errors[name] for name in ["lodetection", "num_samples1", "num_samples2", "spread1", "spread2"]]
        expected.append(np.column_stack([distances, *columns, peer.directions()]))
        sizes = np.linalg.eigvalsh([np.cov(before[np.linalg.norm(before - core, axis=1) <= reach].T) for core in cores])
        planarities.append((sizes[:, 1] - sizes[:, 0]) / sizes[:, 2])
    flattest = np.array(expected)[np.argmax(planarities, axis=0), np.arange(len(cores))]
    enough = flattest[:, 2:4].min(axis=1) > 1
    assert enough.mean() > 0.95
    np.testing.assert_allclose(np.delete(found, 2, axis=1)[enough], flattest[enough], atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("before", "options", "message"),
    [
        (GRID, SIZES[2:], "--normal-radius"),
        (GRID, SIZES[:4], "--depth"),
        (GRID, ["--normal-radius", "2,0", *SIZES[2:]], "--normal-radius is a length"),
        (GRID, [*SIZES[:4], "--depth", "inf"], "--depth is a length"),
        (GRID, [*SIZES, "--registration-error=-1"], "--registration-error"),
        (GRID, [*SIZES, "--towards", 0, "inf", 0], "--towards"),
        (GRID, [*SIZES, "--classes", 2], "--classes"),
        (GRID[:, :2], SIZES, "b.npy has only two coordinates"),
        (GRID * np.nan, SIZES, "b.npy has no usable point"),
        (GRID[:0], SIZES, "b.npy has no usable point"),
    ],
)
def test_bad_usage(rankfold, before, options, message):
    assert message in rankfold.error(*command(rankfold, GRID, before), *options)
