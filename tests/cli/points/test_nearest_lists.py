"""nearest with several matches for a query, and with more in the summary."""

import numpy as np
import pytest
from scipy.spatial import cKDTree
from test_nearest import OUTPUTS, SPLITS, cloud, command, exact_sum, nearest


def all_distances(queries, reference):
    """Exact for whole coordinates."""
    return np.sqrt(((queries[:, None] - reference) ** 2).sum(axis=2))


@pytest.mark.parametrize("split", SPLITS)
def test_top_matches_scipy(rankfold, backend, split):
    queries, reference = cloud(2000, 1), cloud(5000, 2)
    options = ["--split", split, "--memory", "1M", "--within", 3]
    summary, distances, indices, offsets = nearest(rankfold, queries, reference, "--top", 7, *options, backend=backend)
    expected, winners = cKDTree(reference).query(queries, 7)
    np.testing.assert_array_equal(indices, winners)
    np.testing.assert_allclose(distances, expected, rtol=4e-16)
    np.testing.assert_array_equal(offsets, queries[:, None] - reference[winners])
    alone = nearest(rankfold, queries, reference, *options)[0]
    assert all(summary[key] == alone[key] for key in ["count", "mean", "rms", "max", "mean_dz", "precision"])


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("top", [None, 1, 90, 301])
def test_ties_go_to_the_lower_row_and_lists_are_padded(rankfold, backend, split, top):
    points = (cloud(300, 1) / 20).round()
    points[5] = np.nan
    options = ["--exclude-self", "--max-distance", 3, "--split", split, *(["--top", top] if top else [])]
    _, distances, indices, _ = nearest(rankfold, points, points, *options, backend=backend)
    table = np.pad(all_distances(points, points), [(0, 0), (0, 1)], constant_values=np.inf)
    table[~(table <= 3) | np.eye(300, 301, dtype=bool)] = np.inf
    order = table.argsort(axis=1, kind="stable")[:, :top] if top else table.argmin(axis=1)[:, None]
    expected = np.take_along_axis(table, order, axis=1)
    expected[5] = np.nan
    assert distances.shape == indices.shape == ((300, top) if top else (300,))
    np.testing.assert_array_equal(distances.reshape(300, -1), expected)
    np.testing.assert_array_equal(indices.reshape(300, -1), np.where(np.isfinite(expected), order, -1))


def test_excluding_self_between_unequal_clouds_gets_a_notice(rankfold):
    (notice,) = nearest(rankfold, cloud(3, 1), cloud(4, 1), "--exclude-self")[0]["notices"]
    assert "--exclude-self" in notice and "3 rows" in notice


@pytest.mark.parametrize(("limit", "options"), [(2, []), (1, ["--exclude-self"]), (0, ["--exclude-self"])])
def test_pairs_are_all_those_within_the_distance(rankfold, backend, limit, options):
    points = np.unique((cloud(1500, 1) / 8).round(), axis=0)[::-1]
    points[7] = np.nan
    line = [*command(rankfold, points, points), "--max-distance", limit, *options]
    summary = rankfold.json(*line, "--pairs", "p.npy", "-o", "d.npy", "--memory", "64K", backend=backend)
    table = all_distances(points, points)
    pairs = np.argwhere((table <= limit) & ~(np.eye(len(points), dtype=bool) & bool(options)))
    np.testing.assert_array_equal(rankfold.load("p.npy"), pairs, strict=True)
    np.testing.assert_array_equal(rankfold.load("d.npy"), table[tuple(pairs.T)], strict=True)
    assert (summary["pairs"], summary["mean"]) == (len(pairs), rankfold.json(*line)["mean"])


def test_pairs_in_any_layout_with_one_crowded_query(rankfold, layout):
    queries, reference = cloud(5000, 1, np.float32), cloud(6000, 2, np.float32)
    reference[::2] = queries[1234]
    line = [*command(rankfold, queries, reference), "--max-distance", 4, "--pairs", "p.npy", "-o", "d.npy"]
    rankfold.assert_same_bytes(layout, [*line, "--indices", "i.npy"], ["p.npy", "d.npy", "i.npy"], "128K")


@pytest.mark.parametrize("split", SPLITS)
def test_quantiles_several_limits_and_the_mean_rise(rankfold, backend, split):
    queries, reference = cloud(900, 1, np.float32), cloud(700, 2, np.float32)
    queries[0], queries[1] = np.nan, 1000
    shares, limits = [0.95, 0, 0.5], [6, 2.5, 30]
    options = ["--symmetric", "--max-distance", 30, "--quantiles", "0.95,0,0.5", "--within", "6,2.5,30"]
    _, back, _, back_offsets = nearest(rankfold, reference, queries)
    summary, there, _, offsets = nearest(rankfold, queries, reference, *options, "--split", split, backend=backend)
    for figures, distances, rises in (
        (summary, there[2:], offsets[2:, 2]),
        (summary["reverse"], back, back_offsets[:, 2]),
    ):
        assert figures["quantiles"] == np.quantile(distances.astype(float), shares).tolist()
        assert figures["mean_dz"] == float(exact_sum(rises) / len(rises))
    assert [(entry["distance"], entry["precision"], entry["recall"]) for entry in summary["within"]] == [
        (limit, (there[1:] <= limit).mean(), (back <= limit).mean()) for limit in limits
    ]
    assert all(summary[key] == summary["within"][0][key] for key in ["precision", "recall", "f_score"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--top", 0], "--top"),
        (["--pairs", "p.npy"], "--max-distance"),
        (["--pairs", "p.npy", "--max-distance", 1, "--top", 2], "--top"),
        (["--pairs", "p.npy", "--max-distance", 1, "-o", "d.ply"], "d.ply"),
        (["--pairs", "p.unknown", "--max-distance", 1], "p.unknown"),
        (["--within", "1,3", "--max-distance", 2], "--within 3 is beyond"),
        (["--within", "1,,3"], "--within"),
        (["--quantiles", 95], "--quantiles"),
    ],
)
def test_bad_usage(rankfold, options, message):
    assert message in rankfold.error(*command(rankfold, cloud(4, 1), cloud(5, 1)), *OUTPUTS[2:], *options)
