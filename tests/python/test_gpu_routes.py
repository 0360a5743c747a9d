"""Inputs that are large or awkward enough for a GPU to take routes of its own give the CPU's bytes."""

import numpy as np
import pytest
from cases import assert_same_bytes
from harness import need_gpu
from libraries import need, to_library, to_numpy

import rankfold as rf

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::rankfold.Notice")]


def assert_back_ends_agree(job, fields, *operands, **options):
    need_gpu()
    on_gpu, on_cpu = (job(*operands, **options, backend=backend) for backend in ("cuda", "cpu"))
    for field in fields.split():
        assert_same_bytes(np.asarray(getattr(on_gpu, field)), np.asarray(getattr(on_cpu, field)), field)
    if not fields:
        assert_same_bytes(on_gpu, on_cpu)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


@pytest.mark.parametrize("shape", [(3, 5000), (700, 40), (2, 300, 33), (65, 256)])
@pytest.mark.parametrize("kind", ["gaps", "decades", "float16", "int16"])
def test_stats_along_each_axis(shape, kind):
    data = normal(*shape)
    if kind == "gaps":
        data[data > 1.5], data[data < -2.5] = np.nan, -np.inf
    data = np.exp(8 * data) if kind == "decades" else data if kind == "gaps" else (data * 900).astype(kind)
    for axis, shares in [(axis, shares) for axis in range(len(shape)) for shares in ([], [0.5, 0.93])]:
        fields = "nan infinite min max sum mean variance std" + " quantiles" * bool(shares)
        assert_back_ends_agree(rf.stats, fields, data, axis=axis, quantiles=shares)


def test_hundreds_of_quantiles():
    assert_back_ends_agree(rf.stats, "quantiles", normal(400_000), quantiles=np.linspace(0, 1, 701))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_on_and_beside_listed_edges(dtype):
    crowded = 1 + np.arange(50) * 1e-7
    for edges in [-1, 1], [-np.inf, -0.0, np.inf], [-3, -1e-30, 0, 1e-40, *crowded, 7], np.geomspace(1e-6, 5, 9000):
        on = np.array(edges, dtype)
        data = np.concatenate([normal(5000), on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf), [np.nan, -0.0]])
        assert_back_ends_agree(rf.histogram, "counts", data.astype(dtype), bin_edges=np.array(edges, float))


@pytest.mark.parametrize(("samples", "levels"), [(70_001, 10), (300_000, 12), (9000, 10)])
@pytest.mark.parametrize(
    "options",
    [{}, {"drop": "a"}, {"drop": "d2,d9", "shrink": "soft"}, {"wavelet": "db5"}, {"wavelet": "db9"}],
    ids=str,
)
def test_stationary_levels_beyond_shared_memory(samples, levels, options):
    for dtype in "float32", "float64":
        signals = normal(3, samples).cumsum(1).astype(dtype)
        assert_back_ends_agree(rf.denoise, "", signals, stationary=True, levels=levels - len(options) // 2, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("box", [None, [1, 0.2, 0]], ids=str)
def test_a_cloud_meets_itself(dtype, box):
    points = np.random.default_rng(1).random((6000, 3)).astype(dtype) ** [1, 1, 3] * [1, 0.2, 1]
    points[:400] = np.round(points[:400], 1)
    points[4321] = np.nan
    points = points.astype(dtype)
    for top in 1, 7, 16, 33, 48, 49, 65, 96, 128:
        assert_back_ends_agree(rf.nearest, "distances indices offsets", points, top=top, offsets=True, box=box)
    for reach in 0.01, 0.06:
        wanted = {"max_distance": reach, "pairs": True, "groups": True, "offsets": True, "box": box}
        assert_back_ends_agree(rf.nearest, "distances pairs offsets groups", points, **wanted)


@pytest.mark.parametrize("metric", ["cosine", "ip", "l2"])
def test_labels_are_searched_about_their_own_centres(metric):
    labels = np.random.default_rng(2).integers(40, size=9000) ** 2 // 25
    rows = normal(labels.max() + 1, 40)[labels] + normal(9000, 40) / 300
    among = {"metric": metric, "labels": labels, "same_label": True}
    assert_back_ends_agree(rf.search, "scores indices", rows, top=4, **among)
    threshold = float(np.median(rf.search(rows, top=4, **among, backend="cpu").scores))
    assert_back_ends_agree(
        rf.search, "pairs duplicates", rows, threshold=threshold, pairs=True, duplicates=True, **among
    )


def torus(rings, centre=0, size=1):
    u, v = np.meshgrid(*[np.arange(rings) * 2 * np.pi / rings] * 2, indexing="ij")
    vertices = np.stack([(2 + np.cos(v)) * np.cos(u), (2 + np.cos(v)) * np.sin(u), np.sin(v)], -1).reshape(-1, 3)
    a = np.arange(rings**2).reshape(rings, rings)
    b, d = np.roll(a, -1, 0), np.roll(a, -1, 1)
    return vertices * size + centre, np.stack([a, b, np.roll(b, -1, 1), a, np.roll(b, -1, 1), d], -1).reshape(-1, 3)


def joined(*meshes):
    starts = np.cumsum([0] + [len(vertices) for vertices, _ in meshes])
    return np.vstack([v for v, _ in meshes]), np.vstack(
        [f + start for (_, f), start in zip(meshes, starts, strict=False)]
    )


VERTICES, FACES = torus(30)
MESHES = {
    "one": (VERTICES, FACES),
    "reversed": (VERTICES, FACES[:, ::-1].copy()),
    "unwelded": (VERTICES[FACES].reshape(-1, 3), np.arange(FACES.size, dtype="i4").reshape(-1, 3)),
    "overlapping": joined(*[torus(7, centre, 0.4) for centre in normal(40, 3)]),
    "scraps": (np.vstack([VERTICES, [np.nan] * 3]), np.vstack([[[0, 0, 5], [1, 2, 900]], FACES, [[7, 7, 7]]])),
    "cavity": joined((VERTICES, FACES), (torus(9, [2, 0, 0], 0.2)[0], torus(9)[1][:, ::-1])),
    "hole": (VERTICES, FACES[9:]),
    "sheet": (VERTICES, FACES[:300]),
    "doubled": (VERTICES, np.vstack([FACES, FACES])),
}


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_meshes_are_prepared_on_the_card(name, dtype):
    vertices, faces = MESHES[name]
    points = np.vstack([normal(3000, 3) * [2, 2, 1], vertices[:200] * [1, 1, 0.5]]).astype(dtype)
    mesh = rf.Mesh(vertices.astype(dtype), faces)
    for options in {}, {"signed": True}, {"signed": True, "z_scale": -1.7, "symmetric": True, "samples": 500}:
        assert_back_ends_agree(rf.nearest, "distances indices", points, mesh, **options)


@pytest.mark.parametrize(("rows", "top"), [(157, 33), (700, 100), (300, 128), (3000, 200), (9000, 900)])
def test_many_probes_with_long_lists_of_a_small_gallery(rows, top):
    gallery, probes = np.split(normal(rows + 2100, 3).round(1), [rows])
    assert_back_ends_agree(rf.search, "scores indices", gallery, probes, top=top, metric="l2")


def test_rows_that_mostly_repeat():
    gallery = normal(40, 24)[np.arange(60_000) % 40]
    gallery[35_000:] += normal(25_000, 24) / 1e6
    assert_back_ends_agree(rf.search, "scores indices", gallery, normal(24_000, 24), top=3, metric="l2")


@pytest.mark.parametrize("dims", [5, 70])
@pytest.mark.parametrize("top", [3, 130, 700])
def test_few_probes_among_rows_that_mostly_tie(dims, top):
    gallery = normal(1_300_000 // (1 + dims // 10), dims).round(1)
    gallery[np.arange(len(gallery)) % 9 > 0] = 0
    probes = np.vstack([normal(5, dims) / 50, gallery[1:2]])
    for metric, dtype in ("l2", "float32"), ("ip", "float64"):
        assert_back_ends_agree(rf.search, "scores indices", gallery.astype(dtype), probes, top=top, metric=metric)


@pytest.mark.parametrize("rows", [90, 1500])
def test_many_probes_reach_a_threshold_in_a_small_gallery(rows):
    gallery, probes = np.split(normal(rows + 100_000, 30), [rows])
    probes[::3000] /= 10
    assert_back_ends_agree(rf.search, "pairs scores", gallery, probes, threshold=5.3, metric="l2")


def test_more_pairs_than_are_kept_while_they_are_counted():
    need_gpu()
    gallery, probes = np.arange(4200, dtype="f4")[:, None], np.arange(4100, dtype="f4")[:, None]
    found = rf.search(gallery, probes, threshold=0, metric="ip", backend="cuda")
    assert np.array_equal(found.pairs, np.indices((4100, 4200)).reshape(2, -1).T)
    assert np.array_equal(found.scores, np.outer(np.arange(4100), np.arange(4200)).ravel())


@pytest.mark.parametrize("library", ["numpy", "cupy"])
@pytest.mark.parametrize("wanted", [{}, {"out": False}, {"pairs": False}, {"mask": np.arange(3000) % 7 > 0}])
def test_pairs_that_do_not_fit_are_put_in_their_places(library, wanted):
    need_gpu()
    need(library)
    rows = normal(9000, 12)
    rows[::9] = 0  # every ninth probe has hundreds of pairs, and most others none
    options = {"threshold": 1.8, "metric": "l2"} | wanted
    expected = rf.search(rows[:3000], rows[3000:], **options, backend="cpu")
    gallery, probes = (to_library(library, side) for side in (rows[:3000], rows[3000:]))
    for memory in "12M", "40M":
        found = rf.search(gallery, probes, **options, backend="cuda", memory=memory)
        for ours, theirs in zip(found, expected, strict=True):
            assert ours is theirs is None or np.array_equal(to_numpy(ours), theirs)


def test_duplicates_in_labels_of_which_some_are_all_alike():
    labels = np.random.default_rng(3).integers(60, size=40_000)
    rows = normal(60, 40)[labels] + normal(40_000, 40) * np.where(labels % 4, 0.25, 1e-3)[:, None].astype("f4")
    assert_back_ends_agree(
        rf.search, "duplicates", rows, threshold=0.97, duplicates=True, labels=labels, same_label=True
    )


@pytest.mark.parametrize("box", [None, 40])
def test_lists_of_pairs_on_either_side_of_each_way_to_sort_them(box):
    sizes = [1, 2, 16, 17, 18, 64, 65, 66, 200, 512, 513, 514, 700]
    for some in sizes[:7], sizes:
        random = np.random.default_rng(2)
        points = np.repeat(3.0 * np.arange(len(some)), some)[:, None] + random.uniform(-0.2, 0.2, (sum(some), 3))
        points = random.permutation(points).astype(np.float32)
        assert_back_ends_agree(rf.nearest, "distances pairs", points, max_distance=1, pairs=True, box=box)


@pytest.mark.parametrize("length", [1, 2, 16, 100, 256])
def test_moments_of_short_slices_need_no_sums(length):
    data = normal(400, length)
    data[:5] = np.array([0.0, -0.0, np.nan, np.inf, 0.1])[:, None]
    data[5:50, 1::2] = -data[5:50, : length - 1 : 2]
    data[50:99] *= np.exp2(np.linspace(-149, 125, 49), dtype=np.float32)[:, None]
    data[99:150] = np.exp(15 * data[99:150])
    data[150:200] = 4096 + np.round(data[150:200]) / 2048
    fields = "count nan infinite min max sum mean variance std"
    assert_back_ends_agree(rf.stats, fields, data, axis=1, quantiles=[])
    assert_back_ends_agree(rf.stats, fields, data.T.copy(), axis=0, quantiles=[], by=np.arange(length) % 3)


@pytest.mark.parametrize(("dtype", "metric"), [("float32", "l2"), ("float16", "cosine"), ("float64", "l2")])
def test_kmeans_moves_only_the_rows_that_change_their_cluster(dtype, metric):
    data = normal(9000, 130).astype(dtype)
    data[77] = np.nan
    init = data[[0, 0, *range(1, 30)]]
    fields = "centroids assignments distances"
    assert_back_ends_agree(
        rf.kmeans, fields, data, init=init, iterations=9, metric=metric, skip_nan=True, distances=True
    )


@pytest.mark.parametrize("kind", ["cube", "lattice", "shell"])
@pytest.mark.parametrize("top", [129, 300, 2500])
def test_long_lists_are_cut_back_among_ties(kind, top):
    points = normal(6000, 3)
    shell = points / np.linalg.norm(points, axis=1, keepdims=True)
    reference = {"cube": points % 1, "lattice": points.round() / 4 % 1, "shell": shell}[kind]
    queries = np.vstack([reference[:150], normal(50, 3) / 1e6])
    for options in (
        {},
        {"box": 2.5},
        {"max_distance": 0.4, "exclude_self": True},
        {"split": "reference", "memory": "96M"},
    ):
        assert_back_ends_agree(rf.nearest, "distances indices", queries, reference, top=top, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("queries", "rows"), [(50, 600), (1100, 129), (300, 9001)])
def test_a_batch_shares_one_tree(dtype, queries, rows):
    x, y = normal(7, queries, 3).astype(dtype), normal(7, rows, 3).round(1).astype(dtype)
    y[0], y[2, 1:], y[3, 9:], y[4], y[5, 0], x[1] = np.nan, np.nan, np.nan, 0.5, 1e9, np.nan
    for options in (
        {"symmetric": True},
        {"top": 3, "max_distance": 0.3},
        {"top": 70, "exclude_self": True},
        {"box": [2, 0, 3]},
        {"top": 9, "box": 2},
    ):
        fields = "distances indices offsets" + " reverse reverse_indices" * ("symmetric" in options)
        assert_back_ends_agree(rf.nearest, fields, x, y, batch=True, offsets=True, **options)
    assert_back_ends_agree(rf.nearest, "distances indices", x[:1], y[:1], batch=True, top=9)


@pytest.mark.parametrize("metric", ["cosine", "ip", "l2"])
@pytest.mark.parametrize("rows", [1, 7, 300, 1100])
@pytest.mark.parametrize("copies", [1, 2, 40])
def test_probes_whose_best_row_has_a_few_copies(metric, rows, copies):
    gallery = normal(rows, 20)
    gallery = gallery[np.random.default_rng(0).permutation(rows) // copies]
    gallery[::3] *= 1 + normal(*gallery[::3].shape) / 3e3
    probes = normal(9000, 20)
    probes[:3] *= [[0], [1e30], [1e-30]]
    assert_back_ends_agree(rf.search, "scores indices", gallery, probes, top=1, metric=metric)
    if metric != "ip":
        assert_back_ends_agree(
            rf.kmeans, "centroids assignments", probes[3:], init=gallery, iterations=3, metric=metric
        )


@pytest.mark.parametrize("scale", [1e-42, 1e-20, 1, 1e20, 1e40])
def test_lists_of_scores_beyond_float32(scale):
    gallery, probes = np.split(normal(3500, 2).astype("f8") ** 3 * scale**0.5, [1400])
    for top in 40, 1400:
        assert_back_ends_agree(rf.search, "scores indices", gallery, probes, top=top, metric="ip")


@pytest.mark.parametrize(
    ("dtype", "dims", "count"), [("float32", 3, 19), ("float16", 70, 8), ("float64", 33, 1), ("int8", 130, 5)]
)
def test_few_probes_need_no_prefilter(dtype, dims, count):
    gallery, probes = np.split((normal(70_000 + count, dims) * 20).astype(dtype), [70_000])
    for metric in "cosine", "ip", "l2":
        assert_back_ends_agree(rf.search, "scores indices", gallery, probes, top=40, metric=metric)
    assert_back_ends_agree(rf.search, "scores pairs", gallery, probes, threshold=0.3)
    if dtype != "int8":
        gallery[[69_001, 69_999], -1] = np.inf
        with pytest.raises(ValueError, match="row 69001 holds NaN or infinity"):
            rf.search(gallery, probes * 0, top=1, metric="ip", backend="cuda")


@pytest.mark.parametrize("count", [9, 30, 100])
@pytest.mark.parametrize("rows", [20_000, 400_000])
def test_rows_are_checked_after_every_probe_has_overflowed(count, rows):
    need_gpu()
    gallery = np.ones((rows, 72), "f4")
    for row in rows - 1, rows // 2, 7777:
        gallery[row, 5] = np.nan
        with pytest.raises(ValueError, match=f"row {row} holds NaN"):
            rf.search(gallery, normal(count, 72), top=3, metric="l2", backend="cuda")


@pytest.mark.parametrize("ties_from", [None, 0, 2_900_000])
def test_probes_are_assigned_in_several_parts(ties_from):
    gallery, probes = normal(200, 9), normal(3_100_001, 9)
    if ties_from is not None:
        gallery[::4] = probes[ties_from:] = 5
    assert_back_ends_agree(rf.search, "scores indices", gallery, probes, top=1, metric="l2")
