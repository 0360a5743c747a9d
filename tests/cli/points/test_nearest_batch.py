"""`nearest --batch`, against a run for each pair of clouds; and what is made of the pairs, against SciPy."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

LISTS = ["-o", "d.npy", "--indices", "i.npy", "--offsets", "o.npy"]


def padded(clouds, rows, columns, dtype, seed):
    """On a lattice, so that there are ties."""
    random = np.random.default_rng(seed)
    points = (random.integers(12, size=(clouds, rows, columns)) / 10).astype(dtype)
    points[np.arange(rows) >= random.integers(rows // 2, rows + 1, (clouds, 1))] = np.nan
    return points


@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "options"),
    [
        (50, 3, "float32", "--symmetric --within 0.15"),
        (300, 3, "float32", "--symmetric --within 0.15 --max-distance 0.3 --z-scale 2"),
        (50, 2, "float64", "--top 5 --exclude-self"),
        (300, 3, "float16", "--top 40"),
    ],
)
def test_each_cloud_is_measured_as_if_alone(rankfold, backend, rows, columns, dtype, options):
    queries, reference = padded(3, 70, columns, dtype, 0), padded(3, rows, columns, dtype, 1)
    line = ["nearest", rankfold.save("a.npy", queries), rankfold.save("b.npy", reference), *options.split(), *LISTS]
    summary = rankfold.json(*line, "--batch", "--each", "each.csv", backend=backend)
    outputs, each = (
        [rankfold.load(f"{name}.npy") for name in "dio"],
        np.genfromtxt(rankfold.folder / "each.csv", delimiter=",", names=True),
    )
    assert summary["count"] - summary["invalid"] == each["count"].sum() == np.isfinite(queries[..., 0]).sum()
    for cloud in range(3):
        rankfold.save("a.npy", queries[cloud])
        rankfold.save("b.npy", reference[cloud])
        alone = rankfold.json(*line)
        assert [output[cloud].tobytes() for output in outputs] == [
            rankfold.load(f"{name}.npy").tobytes() for name in "dio"
        ]
        for name in (set(each.dtype.names) & set(alone)) - {"count"}:
            assert each[name][cloud] == pytest.approx(float(alone[name]), rel=1e-15), name


def test_a_cloud_that_is_all_padding_matches_nothing(rankfold, backend):
    points = padded(2, 100, 3, "float32", 0)
    rankfold.save("a.npy", points)
    points[1] = np.nan
    line = ["a.npy", rankfold.save("b.npy", points), "--batch", "--symmetric", "--each", "e.npy", "--indices", "i.npy"]
    rankfold.run("nearest", *line, "--reverse-indices", "r.npy", backend=backend)
    assert (rankfold.load("i.npy")[1] == -1).all() and (rankfold.load("r.npy")[1] == -1).all()
    assert rankfold.load("e.npy")[:, -1].tolist() == [0, np.inf]


@pytest.mark.parametrize("edges", [None, [0, 0.05, 0.125, 0.25]])
def test_a_cloud_meets_itself_for_counts_groups_and_a_histogram(rankfold, backend, edges):
    points = np.random.default_rng(0).integers(40, size=(1500, 3)) / 8
    points[7] = np.nan
    distances = cdist(points, points)
    is_pair = (distances <= 0.25) & ~np.eye(1500, dtype=bool)
    bins = ["--bins", 4] if edges is None else ["--bin-edges", rankfold.save("edges.npy", edges)]
    outputs = ["--counts", "c.npy", "--groups", "g.npy", "--pair-counts", "h.npy", *bins]
    summary = rankfold.json(
        "nearest", rankfold.save("a.npy", points), "--max-distance", 0.25, *outputs, backend=backend
    )
    count, group = connected_components(coo_matrix(is_pair))
    assert [summary[key] for key in ("pairs", "groups", "largest_group")] == [
        is_pair.sum(),
        count,
        np.bincount(group).max(),
    ]
    np.testing.assert_array_equal(rankfold.load("c.npy"), is_pair.sum(axis=1))
    np.testing.assert_array_equal(rankfold.load("g.npy"), np.unique(group, return_index=True)[1][group])
    np.testing.assert_array_equal(rankfold.load("h.npy"), np.histogram(distances[is_pair], edges or 4, (0, 0.25))[0])


@pytest.mark.parametrize("shape", [(0, 3), (1, 3)])
def test_too_few_points_for_a_pair(rankfold, shape):
    line = ["nearest", rankfold.save("a.npy", np.zeros(shape)), "--max-distance", 1, "--groups", "g.npy"]
    if shape[0] == 0:
        assert "no usable point" in rankfold.error(*line)
    else:
        assert rankfold.json(*line, ranks=2)["groups"] == 1 and rankfold.load("g.npy").tolist() == [0]


@pytest.mark.parametrize(
    ("shape", "line"),
    [
        ((37, 200, 3), "--batch --symmetric --top 2 --indices out.npy --each out-each.npy --reverse out-back.npy"),
        ((12_000, 3), "--max-distance 0.04 --counts out.npy --groups out-groups.npy --pair-counts out-bins.npy"),
        ((12_000, 3), "--max-distance 0.04 --split space --counts out.npy --groups out-groups.npy"),
    ],
)
def test_every_layout_gives_the_same_bytes(rankfold, layout, shape, line):
    rankfold.save("a.npy", np.random.default_rng(0).random(shape, np.float32))
    outputs = [word for word in line.split() if word.startswith("out")]
    rankfold.assert_same_bytes(layout, ["nearest", "a.npy", *line.split()], outputs, small_memory="768K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flat.npy --batch", "(clouds, points, 3)"),
        ("batch.npy other.npy --batch", "as many clouds"),
        ("batch.npy batch.npy", "--grid or --batch"),
        ("batch.npy --batch --quantiles 0.5", "--quantiles"),
        ("flat.npy --each e.npy", "--each needs --batch"),
        ("flat.npy --counts c.npy", "--counts needs --max-distance"),
        ("flat.npy flat.npy --max-distance 1 --groups g.npy", "give only one"),
        ("flat.npy --max-distance 1 --pair-counts h.npy --bin-edges edges.npy", "where nothing is counted"),
        ("flat.npy --max-distance inf --pair-counts h.npy", "a finite --max-distance"),
    ],
)
def test_bad_input(rankfold, line, message):
    for name, shape in ("flat", (5, 3)), ("batch", (2, 5, 3)), ("other", (3, 5, 3)):
        rankfold.save(f"{name}.npy", np.zeros(shape))
    rankfold.save("edges.npy", [0, 2])
    assert message in rankfold.error("nearest", *line.split())
