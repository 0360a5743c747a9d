import numpy as np
import pytest
from reading import skip_without_library
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

LISTS = ["-o", "s.npy", "--indices", "i.npy"]
PAIRS = ["-o", "s.npy", "--pairs", "p.npy"]


def vectors(rows, dims, seed=0, dtype="float32"):
    """With a shared mean, as embeddings have, and with repeats."""
    random = np.random.default_rng(seed)
    values = (random.normal(size=(rows, dims)) + 0.5).astype(dtype)
    values[random.integers(rows, size=rows // 10)] = values[random.integers(rows, size=rows // 10)]
    return values


def peer_values(gallery, probes, metric):
    gallery, probes = gallery.astype("f8"), probes.astype("f8")
    if metric == "ip":
        return np.array([(gallery * probe).sum(axis=1) for probe in probes])
    values = cdist(probes, gallery, {"l2": "euclidean", "l2sq": "sqeuclidean"}.get(metric, metric))
    return 1 - values if metric == "cosine" else values


def peer_lists(values, metric, top):
    return np.argsort(values if metric.startswith("l2") else -values, axis=1, kind="stable")[:, :top]


def least_of_groups(pairs, rows):
    _, group = connected_components(coo_matrix((np.ones(len(pairs)), pairs.T), (rows, rows)), directed=False)
    return np.unique(group, return_index=True)[1][group]


def search(rankfold, gallery, probes, *options, **how):
    operands = [rankfold.save("g.npy", gallery)] + ([] if probes is None else [rankfold.save("q.npy", probes)])
    return rankfold.json("search", *operands, *options, **how)


@pytest.mark.parametrize("metric", ["cosine", "ip", "l2", "l2sq"])
def test_lists_and_pairs_are_scipys(rankfold, backend, metric):
    gallery, probes = vectors(3000, 70), vectors(25, 70, 1, "float64")
    values = peer_values(gallery, probes, metric)
    summary = search(rankfold, gallery, probes, "--metric", metric, "--top", 12, *LISTS, backend=backend)
    assert [summary[key] for key in ("probes", "gallery", "metric", "top", "full")] == [25, 3000, metric, 12, 25]
    expected = peer_lists(values, metric, 12)
    np.testing.assert_array_equal(rankfold.load("i.npy"), expected)
    np.testing.assert_allclose(rankfold.load("s.npy"), np.take_along_axis(values, expected, 1), rtol=1e-13)

    threshold = float(np.float32(np.quantile(values, 0.01 if metric.startswith("l2") else 0.99)))
    reaches = values <= threshold if metric.startswith("l2") else values >= threshold
    summary = search(rankfold, gallery, probes, "--metric", metric, "--threshold", threshold, *PAIRS, backend=backend)
    assert summary["pairs"] == reaches.sum()
    np.testing.assert_array_equal(rankfold.load("p.npy"), np.argwhere(reaches))
    np.testing.assert_allclose(rankfold.load("s.npy"), values[reaches], rtol=1e-13)


def test_sift(rankfold, backend, public_data):
    files = [public_data / "vectors" / name for name in ("siftsmall_learn_256pts.fbin", "siftsmall_query.fvecs")]
    rankfold.run("search", *files, "--metric", "l2sq", "--top", 3, *LISTS, backend=backend)
    assert rankfold.load("i.npy")[0].tolist() == [21, 110, 45]
    assert rankfold.load("s.npy")[0].tolist() == [0, 93498, 103128]


def test_digits(rankfold, backend, public_data):
    gallery = public_data / "vectors" / "digits_gallery.npy"
    summary = rankfold.json("search", gallery, "--threshold", 0.98, *PAIRS, "--groups", "groups.npy", backend=backend)
    assert (summary["pairs"], summary["groups"], rankfold.load("p.npy")[0].tolist()) == (72, 931, [0, 877])
    np.testing.assert_array_equal(rankfold.load("groups.npy"), least_of_groups(rankfold.load("p.npy"), 1000))


@pytest.mark.parametrize(("metric", "best"), [("cosine", 0), ("l2", 1), ("ip", 1)])
def test_the_metrics_differ(rankfold, metric, best):
    search(rankfold, np.array([[1, 1], [100, 90]]), np.array([100, 100]), "--metric", metric, "--top", 1, *LISTS)
    assert rankfold.load("i.npy").tolist() == [[best]]


@pytest.mark.parametrize("options", [[1], [0, "--as-distance"], [0, "--metric", "l2"]])
def test_a_repeated_row_matches_exactly(rankfold, backend, options):
    gallery = np.random.default_rng(0).normal(size=(2000, 33)) * 1e-3
    gallery[1700] = gallery[5]
    search(rankfold, gallery, None, *PAIRS, "--threshold", *options, backend=backend)
    assert rankfold.load("p.npy").tolist() == [[5, 1700]]
    assert rankfold.load("s.npy").tobytes() == np.float64(options[0]).tobytes()


def test_l2_far_from_the_origin(rankfold, backend):
    gallery, probes = np.split((1000 + 0.01 * np.random.default_rng(0).normal(size=(4020, 96))).astype("f4"), [4000])
    search(rankfold, gallery, probes, "--metric", "l2", "--top", 10, *LISTS, backend=backend)
    np.testing.assert_array_equal(rankfold.load("i.npy"), peer_lists(peer_values(gallery, probes, "l2"), "l2", 10))


def test_empty_places_hold_the_worst_value(rankfold):
    gallery = np.array([[1.0, 0], [0, 0], [2, 0], [0, 3]])
    assert search(rankfold, gallery, None, "--top", 9, *LISTS)["full"] == 0
    assert rankfold.load("i.npy")[0].tolist() == [2, 1, 3, -1]
    assert rankfold.load("s.npy")[0].tolist() == [1, 0, 0, -np.inf]
    search(rankfold, gallery, None, "--top", 3, "--threshold", 1, "--metric", "l2", *LISTS)
    assert rankfold.load("i.npy").tolist() == [[1, 2, -1], [0, -1, -1], [0, -1, -1], [-1, -1, -1]]
    assert rankfold.load("s.npy")[1].tolist() == [1, np.inf, np.inf]


def test_no_probes_and_no_pairs_give_empty_tables(rankfold):
    search(rankfold, vectors(50, 4), np.zeros((0, 4)), "--top", 3, *LISTS)
    assert rankfold.load("s.npy").shape == rankfold.load("i.npy").shape == (0, 3)
    assert search(rankfold, np.eye(4), None, "--threshold", 0.5, *PAIRS, ranks=2)["pairs"] == 0
    assert (rankfold.load("p.npy").shape, rankfold.load("s.npy").shape) == ((0, 2), (0,))


def test_labels(rankfold, backend):
    gallery, probes = vectors(1500, 9), vectors(30, 9, 1)
    labels, probe_labels = np.arange(1500, dtype="u1") % 3, np.arange(30) % 4
    options = ["--labels", rankfold.save("l.npy", labels), "--probe-labels", rankfold.save("pl.npy", probe_labels)]
    search(rankfold, gallery, probes, "--top", 5, *LISTS, *options, "--memory", "32K", backend=backend)
    values = np.where(probe_labels[:, None] == labels, -np.inf, peer_values(gallery, probes, "cosine"))
    np.testing.assert_array_equal(rankfold.load("i.npy"), peer_lists(values, "cosine", 5))

    search(rankfold, gallery, None, "--threshold", 0.9, *PAIRS, "--labels", "l.npy", backend=backend)
    expected = np.triu((peer_values(gallery, gallery, "cosine") >= 0.9) & (labels[:, None] != labels))
    np.testing.assert_array_equal(rankfold.load("p.npy"), np.argwhere(expected))


@pytest.mark.parametrize("is_tight", [False, True])
def test_a_gallery_meets_itself_in_blocks(rankfold, backend, is_tight):
    memory = {"cpu": "300K", "cuda": "1M"}[backend] if is_tight else "1G"
    gallery = vectors(4500, 6)
    options = ["--metric", "l2", "--threshold", 0.7, "--groups", "groups.npy", "--memory", memory]
    summary = search(rankfold, gallery, None, *options, *PAIRS, backend=backend, ranks=2)
    pairs = np.argwhere(np.triu(peer_values(gallery, gallery, "l2") <= 0.7, 1))
    np.testing.assert_array_equal(rankfold.load("p.npy"), pairs)
    groups = least_of_groups(pairs, 4500)
    np.testing.assert_array_equal(rankfold.load("groups.npy"), groups)
    alone = search(rankfold, gallery, None, *options, backend=backend)
    assert summary["groups"] == alone["groups"] == len(set(groups)) and alone["pairs"] == len(pairs)


def test_one_probe_may_have_more_pairs_than_fit(rankfold, backend):
    gallery, probes = np.arange(5000.0)[:, None], np.array([[-9999.0], [2600], [6990], [0]])
    options = ["--metric", "l2", "--threshold", 2000, "--memory", "64K"]
    search(rankfold, gallery, probes, *options, *PAIRS, backend=backend, ranks=2)
    distances = abs(probes - gallery.T)
    np.testing.assert_array_equal(rankfold.load("p.npy"), np.argwhere(distances <= 2000))
    np.testing.assert_array_equal(rankfold.load("s.npy"), distances[distances <= 2000])


def test_memory_does_not_grow_with_the_pairs(rankfold):
    def peak(rows):
        gallery = rankfold.save("g.npy", vectors(rows, 4))
        return rankfold.peak_memory("search", gallery, "--threshold", -1, *PAIRS, "--memory", "8M", "--threads", 2)

    assert peak(2500) < peak(800) + 8 * 2**20
    assert rankfold.load("s.npy").size == 800 * 799 // 2


@pytest.mark.parametrize(
    ("options", "outputs"),
    [
        (["q.npy", "--metric", "ip", "--top", 20, *LISTS], ["s.npy", "i.npy"]),
        (["--threshold", 0.42, *PAIRS, "--groups", "groups.npy"], ["s.npy", "p.npy", "groups.npy"]),
    ],
    ids=["top", "pairs"],
)
def test_same_bytes(rankfold, layout, options, outputs):
    rankfold.save("q.npy", vectors(700, 130, 1, "float16"))
    arguments = ["search", rankfold.save("g.npy", vectors(5003, 130)), *options]
    rankfold.assert_same_bytes(layout, arguments, outputs, small_memory="2M")


def test_ground_truth_for_ann_benchmarks(rankfold):
    h5py = pytest.importorskip("h5py")
    skip_without_library(rankfold, "probe.h5", "libhdf5-dev")
    train, test = vectors(400, 12), vectors(9, 12, 1)

    def save(distance):
        with h5py.File(rankfold.folder / "set.hdf5", "w") as file:
            file["train"], file["test"], file.attrs["distance"] = train, test, distance

    line = ["search", "set.hdf5:/train", "set.hdf5:/test", "--top", 5, "--as-distance"]
    for distance, metric in ("angular", "cosine"), ("euclidean", "l2"):
        save(distance)
        assert rankfold.json(*line, "-o", "set.hdf5:/distances", "--indices", "set.hdf5:/neighbors")["metric"] == metric
        with h5py.File(rankfold.folder / "set.hdf5") as file:
            expected = cdist(test, train, "cosine" if metric == "cosine" else distance)
            assert file.attrs["distance"] == distance and np.array_equal(file["train"], train)
            np.testing.assert_array_equal(file["neighbors"], peer_lists(expected, "l2", 5))
            np.testing.assert_allclose(file["distances"], np.sort(expected)[:, :5], rtol=1e-12)
    save("jaccard")
    assert "'jaccard', which is not 'angular' or 'euclidean'; choose one with --metric" in rankfold.error(*line)
    assert rankfold.json(*line, "--metric", "l2sq")["metric"] == "l2sq"


def test_ground_truth_for_cuvs(rankfold):
    gallery, probes = vectors(400, 12), vectors(9, 12, 1)
    search(rankfold, gallery, probes, "--metric", "l2sq", "--top", 5, "-o", "d.fbin", "--indices", "n.ibin")
    values = peer_values(gallery, probes, "l2sq")
    neighbours, distances = (np.fromfile(rankfold.folder / name, "<i4") for name in ("n.ibin", "d.fbin"))
    assert neighbours.tolist() == [9, 5, *peer_lists(values, "l2", 5).flat]
    assert distances[:2].tolist() == [9, 5]
    np.testing.assert_array_equal(distances[2:].view("<f4"), np.sort(values)[:, :5].astype("f4").ravel())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("g.npy", "with --top, --threshold or both"),
        ("g.npy g.npy g.npy --top 1", "one operand too many"),
        ("g.npy --top 0", "--top"),
        ("g.npy --top 1 --metric cos", "cosine"),
        ("g.npy --top 1 --metric ip --as-distance", "an inner product has no distance"),
        ("g.npy --threshold 1 --indices i.npy", "--indices needs --top"),
        ("g.npy --top 1 --threshold 1 --pairs p.npy", "--pairs"),
        ("g.npy g.npy --threshold 1 --groups p.npy", "give no probes"),
        ("g.npy g.npy --top 1 --labels three.npy", "--labels needs --probe-labels"),
        ("g.npy --top 1 --labels three.npy", "one label for each row"),
        ("g.npy --top 1 --labels g.npy", "one label for each row"),
        ("g.npy --top 1 --ids g.npy:0 --indices i.csv", "ids must be integers or text"),
        ("g.npy three.npy --top 1", "with the gallery's dims"),
        ("three.npy --top 1", "a gallery is (items, dims)"),
        ("none.npy g.npy --top 1", "the gallery is empty"),
        ("nan.npy g.npy --top 1 -o s.npy", "nan.npy: row 4 holds NaN or infinity"),
        ("g.npy nan.npy --threshold 1 -o s.npy", "nan.npy: row 4 holds NaN or infinity"),
        ("huge.npy --metric ip --top 1", "overflows float64"),
        # These come before the search, which would stop at the NaN.
        ("nan.npy --threshold 1 --pairs absent/p.npy", "absent/p.npy"),
        ("nan.npy --threshold 1 --pairs p.docx", "p.docx"),
        ("nan.npy --threshold 1 --pairs nan.npy", "would replace the input"),
        ("nan.npy --threshold 1 --pairs p.npy -o p.npy", "two outputs have this name"),
    ],
)
def test_bad_input(rankfold, line, message):
    arrays = {"g": np.eye(5), "three": np.arange(3), "none": np.zeros((0, 5)), "huge": np.full((5, 5), 1e200)}
    for name, array in (arrays | {"nan": np.diag([1, 1, 1, 1, np.nan])}).items():
        rankfold.save(f"{name}.npy", array)
    assert message in rankfold.error("search", *line.split())


@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 95), ("l2", -1)])
def test_a_threshold_that_nothing_can_reach_is_refused(rankfold, metric, threshold):
    line = ["search", rankfold.save("a.npy", np.eye(3)), "--metric", metric, "--threshold", threshold]
    assert "nothing can reach it" in rankfold.error(*line)
