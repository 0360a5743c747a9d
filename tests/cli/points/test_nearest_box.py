"""`nearest --box`, against brute force on exact coordinates, and against SciPy's periodic tree."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

BOXES = {"cube": (3, 3, 3), "half-open": (3, 0, 2.5), "thin": (5, 4, 0.25), "plane": (3, 5)}


def on_lattice(count, box, dtype, seed):
    """On the faces, just outside, in the box before, and far away. Every offset and square is exact."""
    random = np.random.default_rng(seed)
    sides = np.where(box, box, 2)
    points = random.integers(0, 16 * sides + 2, (count, len(box))) / 16
    return (points + random.choice([0, 0, 0, -1, 1, 37], points.shape) * box).astype(dtype)


def squares_of(queries, reference, box):
    offsets = queries[:, None].astype(np.float64) - reference
    offsets -= box * np.rint(offsets / np.where(box, box, np.inf))
    return (offsets**2).sum(axis=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
def test_every_mode_is_brute_force(rankfold, backend, box, dtype):
    queries, reference = on_lattice(500, box, dtype, 0), on_lattice(1500, box, dtype, 1)
    squares = squares_of(queries, reference, box)
    line = ["nearest", rankfold.save("a.npy", queries), rankfold.save("b.npy", reference), "-o", "d.npy"]
    line += ["--box", ",".join(map(str, box))]
    for top in 1, 9, 1500:
        rankfold.run(*line, "--top", top, "--indices", "i.npy", "--offsets", "o.npy", backend=backend)
        best = np.argsort(squares, axis=1, kind="stable")[:, :top]
        np.testing.assert_array_equal(rankfold.load("i.npy"), best)
        least = np.take_along_axis(squares, best, axis=1)
        np.testing.assert_array_equal(rankfold.load("d.npy"), np.sqrt(least.astype(dtype)))
        offsets = rankfold.load("o.npy")
        np.testing.assert_array_equal((offsets**2).sum(axis=2), least)
        assert not ((queries[:, None] - reference[best] - offsets) % np.where(box, box, 1e9)).any()
    rankfold.run(*line, "--max-distance", 0.125, "--pairs", "p.npy", backend=backend)
    np.testing.assert_array_equal(rankfold.load("p.npy"), np.argwhere(squares <= 0.125**2))


@pytest.mark.parametrize("rows", [40, 400])
def test_a_batch_is_periodic_too(rankfold, backend, rows):
    box = BOXES["half-open"]
    clouds = on_lattice(2 * rows, box, "float32", 0).reshape(2, rows, 3)
    line = ["nearest", rankfold.save("a.npy", clouds), "--batch", "--box", "3,0,2.5", "--indices", "i.npy"]
    rankfold.run(*line, backend=backend)
    expected = [(squares_of(cloud, cloud, box) + 99 * np.eye(rows)).argmin(axis=1) for cloud in clouds]
    np.testing.assert_array_equal(rankfold.load("i.npy"), expected)


def test_an_offset_across_a_face_is_rounded_once(rankfold, backend):
    near = np.random.default_rng(0).random((200, 3), np.float32) / 1000
    far = np.float32([[99.99, 399.98, -0.01]])
    line = ["nearest", rankfold.save("a.npy", near), rankfold.save("b.npy", far), "--box", 100, "--offsets", "o.npy"]
    rankfold.run(*line, backend=backend)
    image = [Fraction(value) - turns * 100 for value, turns in zip(far[0].tolist(), (1, 4, 0), strict=True)]
    expected = [[float(Fraction(a) - b) for a, b in zip(point, image, strict=True)] for point in near.tolist()]
    np.testing.assert_array_equal(rankfold.load("o.npy"), np.float32(expected))


@pytest.mark.parametrize("is_sorted", [False, True], ids=["shuffled", "slabs"])
@pytest.mark.parametrize(
    ("ranks", "options"),
    [(1, ""), (3, "--split space"), (2, "--split reference --memory 1M"), (1, "--split space --memory 600K")],
)
def test_every_split_agrees_with_scipy(rankfold, backend, ranks, options, is_sorted):
    points = np.random.default_rng(0).random((20_000, 3))
    points = points[np.argsort(points[:, 0])] if is_sorted else points
    tree = KDTree(points, boxsize=1)
    line = ["nearest", rankfold.save("a.npy", points - 0.5), "--box", 1, *options.split()]
    rankfold.run(*line, "--top", 4, "--indices", "i.npy", backend=backend, ranks=ranks)
    np.testing.assert_array_equal(rankfold.load("i.npy"), tree.query(points, 5)[1][:, 1:])

    line += ["--max-distance", 0.03, "--counts", "c.npy", "--groups", "g.npy"]
    rankfold.run(*line, backend=backend, ranks=ranks)
    pairs = tree.query_pairs(0.03, output_type="ndarray")
    np.testing.assert_array_equal(rankfold.load("c.npy"), np.bincount(pairs.ravel(), minlength=len(points)))
    _, group = connected_components(coo_matrix((np.ones(len(pairs)), pairs.T), (len(points),) * 2), directed=False)
    np.testing.assert_array_equal(rankfold.load("g.npy"), np.unique(group, return_index=True)[1][group])


@pytest.mark.parametrize("line", ["--top 3 --indices out.npy", "--max-distance 0.03 --split space --pairs out.npy"])
def test_every_layout_gives_the_same_bytes(rankfold, layout, line):
    for seed, name in enumerate(["a.npy", "b.npy"]):
        rankfold.save(name, np.random.default_rng(seed).normal(size=(9000, 3)).astype(np.float32))
    arguments = ["nearest", "a.npy", "b.npy", "--box", "1.1,0.9,0.3", "--offsets", "out-o.npy", *line.split()]
    rankfold.assert_same_bytes(layout, arguments, ["out.npy", "out-o.npy"], small_memory="768K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--box 1,2", "give a third"),
        ("--box 1,2,3,4", "a side for each axis"),
        ("--box 1,-2,3", "finite sides"),
        ("--box inf", "finite sides"),
        ("--box 1e-40", "out of range"),
        ("--box 4,0,1 --max-distance 0.6", "above half of the side 1"),
        ("a.npy --faces faces.npy --box 1", "--vertices"),
    ],
)
def test_bad_input(rankfold, line, message):
    rankfold.save("faces.npy", [[0, 1, 2]])
    assert message in rankfold.error("nearest", rankfold.save("a.npy", np.eye(3, dtype=np.float32)), *line.split())
