import numpy as np
import pytest

TOP = ["-o", "scores.npy", "--indices", "indices.npy", "--top"]


def quantise(vectors):
    if vectors.dtype == np.int8:
        return vectors
    wide = vectors.astype(np.float64)
    peak = np.abs(wide).max(axis=-1, keepdims=True)
    return np.rint(127 * (wide / np.where(peak > 0, peak, 1)))


def expected_scores(gallery, probes, step=16, prefix=None, weights=None):
    """Every score in NumPy, which adds in another order and so agrees only to rounding."""
    g, p = (quantise(x).reshape(len(x), -1, x.shape[-1])[..., :prefix].astype(np.float64) for x in (gallery, probes))
    total = np.zeros((len(p), len(g)))
    for segment, start in enumerate(range(0, g.shape[-1], step)):
        cuts = [x[..., : start + step] for x in (g, p)]
        if weights:
            gw, pw = (w[..., segment] if w.ndim == 3 else w for w in weights)
        else:
            gw, pw = (1 / np.maximum(np.linalg.norm(x, axis=-1), 1) for x in cuts)
        total += np.einsum("ged,ped->pg", cuts[0] * gw[..., None], cuts[1] * pw[..., None])
    return total


def random_items(*shape, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape, dtype=np.int8)


def command(rankfold, gallery, probes, weights=None):
    line = ["score", rankfold.save("gallery.npy", gallery), rankfold.save("probes.npy", probes)]
    if weights:
        line += ["--gallery-weights", rankfold.save("gw.npy", weights[0])]
        line += ["--probe-weights", rankfold.save("pw.npy", weights[1])]
    return line


def assert_scores(rankfold, expected):
    scores = rankfold.load("scores.npy")
    assert (scores.dtype, scores.shape) == (np.float64, expected.shape)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-13 * np.abs(expected[np.isfinite(expected)]).max())


@pytest.mark.parametrize(("step", "right"), [("16", 757), ("all", 770)])
def test_digits(rankfold, backend, public_data, step, right):
    gallery, probes, labels = (public_data / f"vectors/digits_{name}.npy" for name in ("gallery", "probes", "labels"))
    summary = rankfold.json("score", gallery, probes, *TOP, 3, "--step", step, backend=backend)
    assert (summary["probes"], summary["gallery"], summary["full"]) == (797, 1000, 797)
    indices, labels = rankfold.load("indices.npy"), np.load(labels)
    assert np.sum(labels[indices[:, 0]] == labels[1000:]) == right
    if step == "16":
        assert indices[0].tolist() == [994, 972, 947]
        known = [3.95710039675121, 3.90092970544784, 3.82059202641211]
        np.testing.assert_allclose(rankfold.load("scores.npy")[0], known, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("step", "prefix", "greatest"), [(16, 100, 21), (7, 30, 15), ("all", 100, 3), ("all", 9, 3)])
def test_steps_and_prefixes(rankfold, backend, step, prefix, greatest):
    gallery, probes = np.random.default_rng(1).normal(size=(50, 3, 100)), random_items(19, 3, 100)
    line = [*command(rankfold, gallery, probes), "-o", "scores.npy", "--step", step, "--prefix", prefix]
    summary = rankfold.json(*line, backend=backend)
    assert (summary["greatest_score"], summary["quantised"]) == (greatest, ["gallery"])
    assert_scores(rankfold, expected_scores(gallery, probes, 100 if step == "all" else step, prefix))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float16", "float32"])
def test_other_types_are_quantised(rankfold, backend, dtype):
    gallery, probes = (np.random.default_rng(rows).uniform(0, 255, (rows, 17)).astype(dtype) for rows in (20, 3))
    result = rankfold.run(*command(rankfold, gallery, probes), "-o", "scores.npy", backend=backend)
    assert f"gallery.npy was quantised from {dtype}" in result.stdout
    assert_scores(rankfold, expected_scores(gallery, probes))


@pytest.mark.parametrize(("tail", "dtype"), [((2, 4), "float64"), ((2, 4), "float16"), ((2,), "float32")])
def test_supplied_weights_keep_their_shape_under_a_prefix(rankfold, backend, tail, dtype):
    gallery, probes = random_items(30, 2, 50), random_items(20, 2, 50, seed=1)
    weights = [np.random.default_rng(rows).normal(size=(rows, *tail)).astype(dtype) for rows in (30, 20)]
    line = [*command(rankfold, gallery, probes, weights), "-o", "scores.npy", "--prefix", 40]
    assert "greatest_score" not in rankfold.json(*line, backend=backend)
    assert_scores(rankfold, expected_scores(gallery, probes, prefix=40, weights=weights))


def test_extreme_and_zero_vectors(rankfold, backend):
    items = np.full((3, 2, 64), -128, np.int8)
    items[1] = 0
    items[2, :, :16] = 0
    rankfold.run(*command(rankfold, items, items), "-o", "scores.npy", backend=backend)
    assert_scores(rankfold, expected_scores(items, items))
    np.testing.assert_allclose(rankfold.load("scores.npy").diagonal(), [8, 0, 6], rtol=1e-15)
    assert rankfold.load("scores.npy")[1].tobytes() == bytes(24)


def test_identical_rows_on_different_ranks_come_in_order(rankfold, backend):
    gallery = np.repeat(random_items(1, 32), 9, axis=0)
    rankfold.run(*command(rankfold, gallery, random_items(2, 32, seed=1)), *TOP, 7, ranks=3, backend=backend)
    assert rankfold.load("indices.npy").tolist() == [list(range(7))] * 2


def test_more_places_and_ranks_than_rows(rankfold, backend):
    gallery, probes = random_items(2, 20), random_items(4, 20, seed=1)
    assert rankfold.json(*command(rankfold, gallery, probes), *TOP, 7, ranks=3, backend=backend)["full"] == 4
    expected = expected_scores(gallery, probes)
    assert rankfold.load("indices.npy").tolist() == np.argsort(-expected).tolist()
    assert_scores(rankfold, -np.sort(-expected))


def test_exclude_self_and_min_score_across_blocks_of_probes(rankfold, backend):
    items = random_items(700, 64)
    line = [*command(rankfold, items, items), *TOP, 4, "--exclude-self", "--min-score", 1.7, "--memory", "256K"]
    summary = rankfold.json(*line, backend=backend)
    expected = expected_scores(items, items)
    expected[(expected < 1.7) | np.eye(700, dtype=bool)] = -np.inf
    best = -np.sort(-expected)[:, :4]
    assert_scores(rankfold, best)
    np.testing.assert_array_equal(rankfold.load("indices.npy"), np.where(best > 0, np.argsort(-expected)[:, :4], -1))
    assert 0 < summary["full"] == np.sum(best[:, -1] > 0) < 700


def test_no_probes_give_empty_tables(rankfold):
    line = command(rankfold, random_items(5, 8), random_items(0, 8))
    rankfold.run(*line, "-o", "scores.npy")
    assert rankfold.load("scores.npy").shape == (0, 5)
    assert rankfold.json(*line, *TOP, 3)["full"] == 0
    assert rankfold.load("indices.npy").shape == (0, 3)


def test_top_has_the_same_bytes_everywhere(rankfold, layout):
    gallery = np.tile(np.random.default_rng(2).normal(size=(2000, 2, 70)).astype(np.float32), (2, 1, 1))
    line = [*command(rankfold, gallery, gallery[:150]), *TOP, 3, "--exclude-self", "--bound", "on"]
    rankfold.assert_same_bytes(layout, line, ["scores.npy", "indices.npy"])


def test_every_score_has_the_same_bytes_everywhere(rankfold, layout):
    weights = [np.random.default_rng(rows).normal(size=(rows, 2, 8)) for rows in (3001, 129)]
    line = command(rankfold, random_items(3001, 2, 128), random_items(129, 2, 128, seed=1), weights)
    rankfold.assert_same_bytes(layout, [*line, "-o", "scores.npy"], ["scores.npy"])


def test_every_instruction_set_gives_the_same_bytes(rankfold, isa):
    line = [*command(rankfold, np.random.default_rng(3).normal(size=(45, 2, 100)), random_items(7, 2, 100))]
    line += ["-o", "scores.npy", "--step", 40]
    rankfold.assert_same_as_plain_code(isa, line, ["scores.npy"])


def test_peak_memory_does_not_grow_with_the_gallery(rankfold, backend):
    block, mebibyte = random_items(10_000, 1024), 2**20
    peaks = []
    for gallery in (block[:1], block, np.tile(block, (10, 1))):
        line = [*command(rankfold, gallery, block[:4]), *TOP, 10, "--memory", "8M", "--threads", 2]
        peaks.append(rankfold.peak_memory(*line, backend=backend))
    assert peaks[2] <= peaks[1] + 4 * mebibyte
    assert peaks[2] <= peaks[0] + (8 + 16) * mebibyte


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_value_that_is_not_finite_names_its_row(rankfold, backend, ranks):
    gallery = np.ones((300, 2, 20), np.float32)
    gallery[277, 1, 19] = np.nan
    line = [*command(rankfold, gallery, gallery[:3]), "-o", "scores.npy", "--prefix", 4]
    assert "gallery.npy: row 277 " in rankfold.error(*line, ranks=ranks, backend=backend)


@pytest.mark.parametrize(
    ("gallery", "probes", "weights", "message"),
    [
        ((0, 8), (2, 8), None, "gallery is empty"),
        ((3, 8), (2, 9), None, "same members and dimensions"),
        ((3, 2, 8), (2, 16), None, "same members and dimensions"),
        ((3, 8), (8,), None, "probes.npy: the shape is (8,)"),
        ((3, 0), (2, 0), None, "leaves the items empty"),
        ((1, 131072), (1, 131072), None, "131071"),
        ((3, 2, 40), (2, 2, 40), [np.ones((3, 2, 2)), np.ones((2, 2))], "must be (3, 2, 3) or (3, 2)"),
        ((3, 8), (2, 8), [np.ones((3, 1), np.int32), np.ones((2, 1))], "gw.npy: weights must be floats"),
        ((3, 8), (2, 8), [np.ones((3, 1)), np.array([[1], [1e101]])], "pw.npy: row 1 "),
    ],
)
def test_bad_inputs(rankfold, gallery, probes, weights, message):
    line = command(rankfold, random_items(*gallery), random_items(*probes), weights)
    assert message in rankfold.error(*line, *TOP, 1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--top 3", "--indices"),
        ("--top 0 --indices i.npy", "--top"),
        ("--indices i.npy", "--top"),
        ("--exclude-self", "--top"),
        ("--min-score 1", "--top"),
        ("--top 1 --indices i.npy --min-score nan", "--min-score"),
        ("--step 0", "--step"),
        ("--prefix 9", "--prefix"),
        ("--gallery-weights gallery.npy", "--probe-weights"),
    ],
)
def test_bad_options(rankfold, options, named):
    line = command(rankfold, random_items(5, 8), random_items(2, 8))
    assert named in rankfold.error(*line, "-o", "scores.npy", *options.split())


def test_a_list_that_outgrows_memory_is_refused(rankfold):
    line = command(rankfold, random_items(2**20, 1), random_items(2, 1))
    assert "raise --memory" in rankfold.error(*line, *TOP, 2**20, "--memory", "1M")
