"""add, held to NumPy."""

import numpy as np
from arrays import DTYPES, random_bits, run_batch


def assert_adds_as_numpy(rankfold, backend, pairs):
    names = [(rankfold.save(f"a{i}.npy", a), rankfold.save(f"b{i}.npy", b)) for i, (a, b) in enumerate(pairs)]
    summaries = run_batch(rankfold, backend, [f"add {a} {b} -o sum_{a}" for a, b in names])
    for (a, b), (name, _), summary in zip(pairs, names, summaries, strict=True):
        with np.errstate(all="ignore"):
            expected = np.asarray(a + b)
        if expected.dtype.kind == "f":
            expected[np.isnan(expected)] = np.nan
        result = rankfold.load(f"sum_{name}")
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape), (a.dtype, b.dtype)
        assert result.tobytes() == expected.tobytes(), (a.dtype, b.dtype)
        assert (summary["dtype"], summary["count"]) == (expected.dtype.name, expected.size)


def test_every_pair_of_types(rankfold, backend):
    random = np.random.default_rng(1)
    pairs = [(random_bits(random, a, (7, 601)), random_bits(random, b, (7, 601))) for a in DTYPES for b in DTYPES]
    assert_adds_as_numpy(rankfold, backend, pairs)


def test_every_float16(rankfold, backend):
    values = np.arange(65536, dtype=np.uint16).view(np.float16)
    others = [values, -values, np.roll(values, 1), np.roll(values, 11 * 1024), np.roll(-values, 1023)]
    assert_adds_as_numpy(rankfold, backend, [(values, other) for other in others])


def test_zeros_infinities_and_subnormals(rankfold, backend):
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, -1e-45, 5e-324, 3e38]
    assert_adds_as_numpy(rankfold, backend, [np.meshgrid(*[np.array(special, dtype)] * 2) for dtype in ("f4", "f8")])


def test_any_shape_and_storage_order(rankfold, backend):
    table = np.arange(12.0).reshape(3, 4)
    pairs = [(np.ones((0, 3)),) * 2, (np.array(2.5),) * 2, (np.asfortranarray(table), table.astype(">i2"))]
    assert_adds_as_numpy(rankfold, backend, pairs)


def test_same_bytes_in_every_layout(rankfold, layout):
    random = np.random.default_rng(2)
    a = rankfold.save("a.npy", random_bits(random, "f4", (3, 100_003)))
    b = rankfold.save("b.npy", random_bits(random, "i2", (3, 100_003)))
    rankfold.assert_same_bytes(layout, ["add", a, b, "-o", "sum.npy"], ["sum.npy"])


def test_shapes_must_match(rankfold):
    a, b = rankfold.save("a.npy", np.ones((2, 3))), rankfold.save("b.npy", np.ones(3))
    message = rankfold.error("add", a, b, "-o", "sum.npy")
    assert "(2, 3)" in message
    assert "(3,)" in message


def test_needs_an_output_that_is_not_an_input(rankfold):
    a = rankfold.save("a.npy", np.ones(3))
    assert "--output" in rankfold.error("add", a, a)
    assert "a.npy" in rankfold.error("add", a, a, "-o", a)
    assert rankfold.load(a).tolist() == [1, 1, 1]
