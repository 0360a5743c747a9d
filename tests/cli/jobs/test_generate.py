import numpy as np
import pytest


def generate(rankfold, kind, shape, dtype, *options, backend="cpu"):
    extents = ",".join(map(str, shape))
    rankfold.run("generate", kind, "--shape", extents, "--dtype", dtype, "-o", "out.npy", *options, backend=backend)
    array = rankfold.load("out.npy")
    assert (array.shape, array.dtype) == (shape, dtype)
    return array


def test_ramp(rankfold):
    expected = np.arange(300)[:, None] + 0.5 * np.arange(7)
    np.testing.assert_array_equal(generate(rankfold, "ramp", (300, 7), "float32"), expected)
    np.testing.assert_array_equal(generate(rankfold, "ramp", (300, 7), "uint8"), np.rint(expected).clip(0, 255))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16", "int64"])
def test_uniform_fills_its_range_evenly(rankfold, dtype):
    values = generate(rankfold, "uniform", (100_001,), dtype)
    limits = (0, 1) if values.dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1.0)
    counts, _ = np.histogram(values.astype(np.float64), 16, limits)
    assert counts.sum() == values.size and values.max() < limits[1]
    assert abs(counts - 6250).max() < 5 * 6250**0.5


def test_normal_has_its_moments(rankfold):
    values = generate(rankfold, "normal", (200_000,), "float64")
    assert [values.mean(), values.std(), (values**4).mean() / 3] == pytest.approx([0, 1, 1], abs=0.03)
    assert generate(rankfold, "normal", (200_000,), "int8").std() == pytest.approx(32, rel=0.02)


def test_points_lie_on_their_surfaces(rankfold):
    np.testing.assert_allclose(np.linalg.norm(generate(rankfold, "sphere", (999, 3), "float64"), axis=1), 1, 1e-14)
    x, y, z = generate(rankfold, "sheet", (999, 3), "float64").T
    np.testing.assert_allclose(z, 0.5 + 0.05 * np.sin(12 * x) * np.cos(9 * y), 1e-14)


def test_clusters_share_centres_across_seeds(rankfold):
    first, second = (generate(rankfold, "clusters", (256, 64), "float32", "--seed", seed) for seed in (1, 2))
    assert (first != second).all()
    assert ((first @ second.T).argmax(axis=1) == np.arange(256)).all()


@pytest.mark.parametrize("kind", ["uniform", "normal", "ramp", "clusters", "signals", "sphere", "sheet"])
def test_back_ends_agree_on_every_kind(rankfold, backend, kind):
    arguments = ["generate", kind, "--shape", "999,3", "--dtype", "float64", "--noise", 0.1, "-o", "out.npy"]
    plain = rankfold.outcome(arguments, ["out.npy"], env={"RANKFOLD_ISA": "baseline"})
    assert rankfold.outcome(arguments, ["out.npy"], backend=backend) == plain


def test_same_bytes(rankfold, layout):
    arguments = ["generate", "uniform", "--shape", "1001,1003", "--dtype", "int8", "--seed", 9, "-o", "out.npy"]
    rankfold.assert_same_bytes(layout, arguments, ["out.npy"])


def test_bad_requests(rankfold):
    assert "did you mean normal?" in rankfold.error("generate", "nromal", "--shape", 3, "-o", "out.npy")
    assert "--shape is required" in rankfold.error("generate", "normal", "-o", "out.npy")
    assert "negative" in rankfold.error("generate", "normal", "--shape", "-1,3", "-o", "out.npy")
    assert "N,3" in rankfold.error("generate", "sphere", "--shape", "5,2", "-o", "out.npy")
