"""`search` with labels, masks and `--duplicates`, against all the pairs in SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

NEAR = ["--metric", "l2", "--threshold"]


def first_kept_matches(is_pair):
    stands_for = np.arange(len(is_pair))
    for row, later in np.argwhere(np.triu(is_pair, 1)):
        if stands_for[row] == row and stands_for[later] == later:
            stands_for[later] = row
    return stands_for


def corpus(rankfold, rows, clusters=20):
    """On a lattice, so that pairs tie, chain and meet the threshold exactly."""
    random = np.random.default_rng(rows)
    vectors, labels = random.integers(7, size=(rows, 5)).astype("f4"), random.geometric(2 / clusters, rows) * -3
    mask = random.random(rows) < 0.6
    for name, array in ("g", vectors), ("labels", labels), ("mask", mask):
        rankfold.save(f"{name}.npy", array)
    return cdist(vectors, vectors), labels, mask


def admitted(options, labels, mask):
    allowed = np.ones((len(labels),) * 2, bool)
    if "--labels" in options:
        allowed &= (labels[:, None] == labels) == ("--same-label" in options)
    return allowed & (mask if "--mask" in options else True)


FILTERS = ["", "--labels labels.npy --same-label", "--mask mask.npy", "--labels labels.npy --mask mask.npy"]


@pytest.mark.parametrize("options", FILTERS)
@pytest.mark.parametrize("memory", ["256K", "1G"])
def test_duplicates_pairs_and_groups(rankfold, backend, options, memory):
    distances, labels, mask = corpus(rankfold, 2600)
    is_pair = (distances <= 2) & admitted(options, labels, mask) & admitted(options, labels, mask).T
    outputs = ["--duplicates", "d.npy", "--pairs", "p.npy", "--groups", "groups.npy", "--memory", memory]
    summary = rankfold.json("search", "g.npy", *NEAR, 2, *options.split(), *outputs, backend=backend)
    expected = first_kept_matches(is_pair)
    np.testing.assert_array_equal(rankfold.load("d.npy"), expected)
    np.testing.assert_array_equal(rankfold.load("p.npy"), np.argwhere(np.triu(is_pair, 1)))
    assert summary["kept"] == (expected == np.arange(2600)).sum()
    assert summary["largest_group"] == np.bincount(rankfold.load("groups.npy")).max()


@pytest.mark.parametrize("same", [[], ["--same-label"]])
def test_labels_and_masks_that_were_saved_as_floats(rankfold, same):
    _, labels, mask = corpus(rankfold, 300)
    line = ["search", "g.npy", "--top", 3, "--indices", "i.npy", *same]
    expected = rankfold.outcome([*line, "--labels", "labels.npy", "--mask", "mask.npy"], ["i.npy"])
    np.savetxt(rankfold.folder / "floats.txt", np.column_stack([labels, mask]))
    rankfold.save("floats.npy", np.column_stack([labels, mask]).astype("f4"))
    for name in "floats.txt", "floats.npy":
        assert rankfold.outcome([*line, "--labels", f"{name}:0", "--mask", f"{name}:1"], ["i.npy"], ranks=2) == expected
    for wrong in 0.5, np.nan, 2.0**53:
        rankfold.save("wrong.npy", np.append(labels[1:], wrong))
        assert "must be whole numbers" in rankfold.error(*line, "--labels", "wrong.npy", ranks=2)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_labels_from_the_whole_range_of_their_type(rankfold, backend, dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    kinds = np.append(random.integers(limits.min, limits.max, 200, dtype), np.array([limits.min, limits.max], dtype))
    labels, mask = random.choice(kinds, 9000), random.random(9000) < 0.9
    line = ["--labels", rankfold.save("labels.npy", labels), "--mask", rankfold.save("mask.npy", mask), "--same-label"]
    rankfold.save("g.npy", np.ones((9000, 2), "f4"))
    rankfold.run("search", "g.npy", *NEAR, 0, *line, "--duplicates", "d.npy", backend=backend)
    firsts = {}
    expected = [firsts.setdefault(label, row) if mask[row] else row for row, label in enumerate(labels.tolist())]
    assert rankfold.load("d.npy").tolist() == expected


@pytest.mark.parametrize("options", FILTERS[1:])
@pytest.mark.parametrize("probes", [[], ["g.npy"]])
def test_lists(rankfold, backend, options, probes):
    distances, labels, mask = corpus(rankfold, 1500, clusters=200)
    distances[~admitted(options, labels, mask) | (np.eye(1500, dtype=bool) & (not probes))] = np.inf
    more = ["--probe-labels", "labels.npy"] if probes and "--labels" in options else []
    line = ["--metric", "l2", "--top", 6, "-o", "s.npy", "--indices", "i.npy", *options.split(), *more]
    rankfold.run("search", "g.npy", *probes, *line, backend=backend)
    best = np.argsort(distances, axis=1, kind="stable")[:, :6]
    scores = np.take_along_axis(distances, best, 1)
    np.testing.assert_array_equal(rankfold.load("s.npy"), scores)
    np.testing.assert_array_equal(rankfold.load("i.npy"), np.where(np.isinf(scores), -1, best))


@pytest.mark.parametrize(
    "line",
    [
        "--threshold 2 --duplicates out.npy",
        "--threshold 2 --duplicates out.npy --labels labels.npy --same-label --mask mask.npy",
        "--threshold 2 --pairs out.npy --labels labels.npy --same-label",
        "--top 3 --indices out.npy --labels labels.npy --same-label",
    ],
)
def test_every_layout_gives_the_same_bytes(rankfold, layout, line):
    corpus(rankfold, 2300)
    rankfold.assert_same_bytes(layout, ["search", "g.npy", "--metric", "l2", *line.split()], ["out.npy"], "1M")


@pytest.mark.parametrize("options", FILTERS[1:])
def test_a_bad_row_is_named_by_its_own_number(rankfold, backend, options):
    row = np.flatnonzero(corpus(rankfold, 1500)[2])[700]
    vectors = rankfold.load("g.npy")
    vectors[row, 2] = np.inf
    line = ["search", rankfold.save("g.npy", vectors), *NEAR, 2, *options.split()]
    assert f"row {row} holds NaN or infinity" in rankfold.error(*line, backend=backend)


def test_a_chain_keeps_every_other_row(rankfold):
    rankfold.save("g.npy", np.arange(9000.0)[:, None])
    summary = rankfold.json("search", "g.npy", *NEAR, 1, "--duplicates", "d.npy")
    assert summary["kept"] == 4500 and "pairs" not in summary
    np.testing.assert_array_equal(rankfold.load("d.npy"), np.arange(9000) // 2 * 2)


@pytest.mark.parametrize("chain", [1, 3, 9, 120])
def test_small_labels_with_chains(rankfold, backend, chain):
    random = np.random.default_rng(chain)
    labels, places = np.divmod(random.permutation(12_000) if chain < 100 else np.arange(12_000), 120)
    places = places + 2 * (places // chain)
    rankfold.save("g.npy", places[:, None].astype("f4"))
    rankfold.save("labels.npy", labels)
    line = ["--labels", "labels.npy", "--same-label", "--duplicates", "d.npy"]
    rankfold.run("search", "g.npy", *NEAR, 1, *line, backend=backend)
    found = rankfold.load("d.npy")
    for rows in (np.flatnonzero(labels == label) for label in range(100)):
        is_pair = abs(places[rows, None] - places[rows]) <= 1
        np.testing.assert_array_equal(found[rows], rows[first_kept_matches(is_pair)])


def test_equal_rows_and_small_labels_cost_little(rankfold):
    rankfold.save("g.npy", np.ones((200_000, 4), "f4"))
    summary = rankfold.json("search", "g.npy", "--threshold", 0.9, "--duplicates", "d.npy")
    assert summary["kept"] == 1 and not rankfold.load("d.npy").any() and summary["busiest"]["work"] <= 200_000
    rankfold.save("labels.npy", np.arange(200_000) % 10_000)
    summary = rankfold.json("search", "g.npy", "--threshold", 0.9, "--labels", "labels.npy", "--same-label")
    assert summary["pairs"] == 10_000 * 190 and summary["busiest"]["work"] < 200_000**2 / 400


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("labels.csv:source", 'n,source\n1,web\n2,"a, b"\n3,web\n4,"a, b"\n'),
        ("labels.csv:source", "name,source\nx,web\ny,books\nz,web\nw,books\n"),
        ("labels.csv", "source\nweb\nbooks\nweb\nbooks\n"),
        ("labels.csv", "web\nbooks\nweb\nbooks\n"),
        ("labels.txt", "the web\r\nbooks\r\nthe web\r\nbooks"),
    ],
)
def test_labels_may_be_text(rankfold, labels, text):
    rankfold.save("g.npy", np.ones((4, 2)))
    (rankfold.folder / labels.partition(":")[0]).write_bytes(text.encode())
    rankfold.run("search", "g.npy", "--threshold", 1, "--labels", labels, "--same-label", "--pairs", "p.npy")
    assert rankfold.load("p.npy").tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--same-label", "--same-label needs --labels"),
        ("--mask labels.npy", "is not true or false"),
        ("--mask short.npy", "one mask value for each row"),
        ("--duplicates d.npy --top 2", "--top"),
        ("g.npy --duplicates d.npy", "give no probes"),
        ("--ids labels.npy --duplicates d.npy", "no output of rows is one"),
    ],
)
def test_bad_input(rankfold, line, message):
    corpus(rankfold, 50)
    rankfold.save("short.npy", np.ones(49, bool))
    assert message in rankfold.error("search", "g.npy", *line.split(), "--threshold", 0.9)
