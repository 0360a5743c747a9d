"""`kmeans`, against Lloyd's algorithm in NumPy, exact fractions and scikit-learn."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.distance import cdist

OUTPUTS = ["-o", "c.npy", "--assignments", "a.npy", "--distances", "d.npy"]


def blobs(rows, dims, count, spread, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(count, size=rows)
    return (random.normal(size=(count, dims))[labels] + random.normal(size=(rows, dims)) * spread), labels


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def lloyd(data, centroids, iterations, metric="l2"):
    stored = "f8" if data.dtype == "f8" else "f4"
    prepared = unit if metric == "cosine" else np.asarray
    rows, centroids = prepared(data.astype("f8")), prepared(centroids.astype("f8")).astype(stored)
    for iteration in range(iterations + 1):
        distances = cdist(rows, centroids, "cosine" if metric == "cosine" else "euclidean")
        labels = distances.argmin(axis=1)
        if iteration < iterations:
            means = np.array([rows[labels == label].mean(axis=0) for label in range(len(centroids))])
            centroids = prepared(means).astype(stored)
    return centroids, labels, distances.min(axis=1)


def kmeans(rankfold, data, *options, init=None, **how):
    start = [] if init is None else ["--init", rankfold.save("init.npy", init)]
    summary = rankfold.json("kmeans", rankfold.save("x.npy", data), *start, *options, *OUTPUTS, **how)
    return summary, *(rankfold.load(f"{name}.npy") for name in "cad")


@pytest.mark.parametrize("metric", ["l2", "cosine"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_from_the_same_start_it_is_lloyds_algorithm(rankfold, backend, metric, dtype):
    data = (blobs(3000, 9, 12, 0.8)[0] * 100).astype(dtype)
    summary, *found = kmeans(rankfold, data, "--iterations", 4, "--metric", metric, init=data[:12], backend=backend)
    centroids, labels, distances = lloyd(data, data[:12], 4, metric)
    np.testing.assert_array_equal(found[1], labels)
    assert found[0].dtype == centroids.dtype
    tolerance = 4 * np.finfo(centroids.dtype).eps * abs(centroids).max()
    np.testing.assert_allclose(found[0], centroids, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found[2], distances, rtol=0, atol=4 * tolerance)
    sizes = np.bincount(labels)
    assert [summary[key] for key in ("rows", "clusters", "iterations", "converged", "smallest", "largest")] == [
        *(3000, 12, 4, False),
        *(sizes.min(), sizes.max()),
    ]
    assert summary["inertia"] == float(sum(Fraction(value) ** (2 if metric == "l2" else 1) for value in found[2]))


def test_it_gives_scikit_learns_labels_and_nearly_its_inertia(rankfold):
    peer = pytest.importorskip("sklearn.cluster").KMeans
    digits = pytest.importorskip("sklearn.datasets").load_digits().data
    start = digits[:10] + np.random.default_rng(0).random((10, 64)) / 100
    theirs = peer(10, init=start, n_init=1, tol=0).fit(digits)
    summary, _, labels, _ = kmeans(rankfold, digits, "--iterations", 300, init=start)
    np.testing.assert_array_equal(labels, theirs.labels_)
    assert summary["converged"] and summary["iterations"] == theirs.n_iter_
    for clusters in 10, 100:
        ours = [kmeans(rankfold, digits, "--clusters", clusters, "--seed", seed)[0]["inertia"] for seed in range(9)]
        theirs = [peer(clusters, n_init=1, max_iter=25, random_state=seed).fit(digits).inertia_ for seed in range(9)]
        assert np.median(ours) <= 1.02 * np.median(theirs)


@pytest.mark.parametrize("count", [1, 7, 300])
def test_it_finds_blobs_that_are_well_apart(rankfold, backend, count):
    data, true = blobs(12_000, 24, count, 0.02, count)
    summary, _, labels, _ = kmeans(rankfold, data.astype("f4"), "--clusters", count, backend=backend)
    assert summary["converged"] and len(set(zip(true, labels, strict=True))) == count == len(set(labels))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("uneven", ["sizes", "distances"])
def test_blobs_that_draw_most_candidates_leave_the_others_their_centroids(rankfold, backend, uneven, seed):
    random = np.random.default_rng(seed)
    sizes = np.r_[[2400] * 3, [8] * 97] if uneven == "sizes" else np.full(100, 80)
    centres = random.normal(size=(100, 24)) * (1.1 if uneven == "distances" else 1) ** np.arange(100)[:, None]
    true = random.permutation(np.repeat(np.arange(100), sizes))
    data = centres[true] + random.normal(size=(len(true), 24)) / 500
    labels = kmeans(rankfold, data, "--clusters", 100, "--iterations", 0, "--seed", seed, backend=backend)[2]
    assert len(set(zip(true, labels, strict=True))) == 100 == len(set(labels))


def test_a_mean_is_true_beside_values_of_another_size(rankfold, backend):
    random = np.random.default_rng(0)
    data = np.c_[random.normal(size=400) + 1e9, random.normal(size=400) * 1e-200, random.normal(size=400)]
    data[0, 2] = 1e12
    _, centroids, labels, _ = kmeans(rankfold, data, "--iterations", 1, init=data[:2], backend=backend)
    assert labels.tolist() == [0] + [1] * 399 and centroids[0].tolist() == data[0].tolist()
    np.testing.assert_allclose(centroids[1], [float(sum(map(Fraction, column)) / 399) for column in data[1:].T], 1e-15)


def test_no_iterations_only_assign_and_change_no_bit(rankfold):
    data = blobs(500, 5, 4, 1)[0].astype("f4")
    for metric in "l2", "cosine":
        _, centroids, labels, _ = kmeans(rankfold, data, "--clusters", 6, "--metric", metric, "--iterations", 2)
        summary, same, again, _ = kmeans(rankfold, data, "--metric", metric, "--iterations", 0, init=centroids)
        assert summary["iterations"] == 0 and (same.tobytes(), again.tobytes()) == (
            centroids.tobytes(),
            labels.tobytes(),
        )
        rankfold.run("search", "c.npy", "x.npy", "--metric", metric, "--top", 1, "--indices", "i.npy")
        np.testing.assert_array_equal(rankfold.load("i.npy")[:, 0], labels)


@pytest.mark.parametrize("ranks", [1, 3])
def test_empty_clusters_take_the_farthest_rows(rankfold, backend, ranks):
    data = np.float32([[0], [1], [2], [9], [-6], [500]])
    start = np.float32([[1], [1e4], [300], [-1e4]])
    _, centroids, labels, _ = kmeans(rankfold, data, "--iterations", 1, init=start, ranks=ranks, backend=backend)
    # The farthest of all is alone in its cluster, and stays there.
    assert centroids.ravel().tolist() == [1, 9, 500, -6] and labels.tolist() == [0, 0, 0, 1, 3, 2]


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_more_clusters_than_distinct_rows(rankfold, metric):
    data = np.tile([[0.1, 0.7], [-3, 0.3], [0, 0]], (9, 1))
    summary, _, labels, distances = kmeans(rankfold, data, "--clusters", 5, "--metric", metric, ranks=2)
    assert summary["converged"] and summary["smallest"] == 0 and "too few of the rows differ" in summary["notices"][0]
    assert labels[0] != labels[1] and distances[:2].max() < 1e-15


def test_a_rare_row_that_the_sample_misses_gets_its_cluster(rankfold):
    data = np.zeros((100_000, 2), "f4")
    data[77_777] = 5
    summary = kmeans(rankfold, data, "--clusters", 2)[0]
    assert (summary["inertia"], summary["smallest"]) == (0, 1)


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_every_layout_gives_the_same_bytes(rankfold, layout, metric):
    data = blobs(9001, 12, 30, 0.5)[0].astype("f2")
    data[[5, 8000]] = np.nan
    line = [
        "kmeans",
        rankfold.save("x.npy", data),
        "--clusters",
        40,
        "--iterations",
        3,
        "--metric",
        metric,
        "--skip-nan",
    ]
    rankfold.assert_same_bytes(layout, [*line, *OUTPUTS], ["c.npy", "a.npy", "d.npy"], small_memory="512K")


def test_an_iteration_reads_the_rows_once_and_exchanges_only_sums(rankfold):
    def cost(rows, iterations):
        data = np.random.default_rng(0).random((rows, 16), "f4")
        return kmeans(rankfold, data, "--iterations", iterations, "--memory", "256K", init=data[:8], ranks=2)[0][
            "bytes"
        ]

    few, more, longer = cost(10_000, 2), cost(20_000, 2), cost(20_000, 3)
    assert more["exchanged"] == few["exchanged"] and longer["read"] - more["read"] == 20_000 * 16 * 4


def test_rows_of_nan_are_passed_over_when_asked(rankfold):
    data = blobs(300, 4, 3, 0.1)[0]
    summary, centroids, labels, distances = kmeans(
        rankfold, np.insert(data, [0, 70], np.nan, 0), "--clusters", 3, "--skip-nan"
    )
    clean = kmeans(rankfold, data, "--clusters", 3)
    assert "2 of its vectors are null" in summary["notices"][0] and np.isnan(distances[[0, 71]]).all()
    assert (centroids.tobytes(), labels.tolist()) == (clean[1].tobytes(), np.insert(clean[2], [0, 70], -1).tolist())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.npy", "--clusters is required"),
        ("x.npy --clusters 21", "has 20 rows, too few"),
        ("x.npy --clusters 2 --metric ip", "l2 or cosine"),
        ("x.npy --clusters 2 --init x.npy", "the first centroids must be 2 rows"),
        ("nan.npy --clusters 2", "nan.npy: row 13 holds NaN"),
        ("nan.npy --clusters 2 --skip-nan", "nan.npy: row 13 holds NaN"),
        ("nan.npy --init x.npy --iterations 0", "nan.npy: row 13 holds NaN"),
        ("x.npy --init nan.npy", "nan.npy: row 13 holds a value that is not finite"),
        ("flat.npy --clusters 2", "(rows, dims)"),
    ],
)
def test_bad_input(rankfold, line, message):
    data = np.arange(60.0).reshape(20, 3)
    rankfold.save("x.npy", data)
    rankfold.save("flat.npy", data.ravel())
    rankfold.save("nan.npy", np.where(data == 40, np.nan, data))
    assert message in rankfold.error("kmeans", *line.split(), "-o", "c.npy")
