"""Inputs that are large or awkward enough for a GPU to take routes of its own give the CPU's bytes."""

import numpy as np
import pytest
from cases import assert_same_bytes
from harness import need_gpu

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
    [{}, {"drop": "a"}, {"drop": "d2,d9", "shrink": "soft"}, {"wavelet": "db5"}],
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
    for top in 1, 7, 16, 33, 128:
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
