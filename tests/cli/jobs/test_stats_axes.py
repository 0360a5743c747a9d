"""`stats` along axes: each cell against exact fractions, NumPy's quantiles, and `stats` of its slice."""

import math
from fractions import Fraction

import numpy as np
import pytest

KEYS = ["count", "nan", "infinite", "min", "max", "sum", "mean", "variance", "std"]
SHARES = [0, 0.3, 0.5, 1]


def awkward(shape, dtype, seed=0):
    """With ties, both ends of the type, and for floats gaps and every magnitude."""
    random = np.random.default_rng(seed)
    bits = random.integers(256, size=(*shape, np.dtype(dtype).itemsize), dtype="u1").view(dtype)[..., 0]
    usual = (random.normal(size=shape) * 20).round(1)
    values = np.where(random.random(shape) < 0.1, bits, (np.abs(usual) if dtype[0] == "u" else usual).astype(dtype))
    if dtype[0] == "f":
        values[random.random(shape) < 0.05] = np.nan
        values[random.random(shape) < 0.02] = -np.inf
    return values


def rounded(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


def figures_of(values, weights=None, shares=SHARES):
    """All but the deviation."""
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    x = [Fraction(value) for value in finite.tolist()]
    w = [1] * len(x) if weights is None else [Fraction(weight) for weight in weights[is_finite].tolist()]
    powers = [sum(weight * value**power for weight, value in zip(w, x, strict=True)) for power in range(3)]
    mean = Fraction(powers[1], powers[0]) if powers[0] else None
    moments = [np.nan] * 2 if mean is None else [rounded(mean), rounded(Fraction(powers[2], powers[0]) - mean**2)]
    ends = [float(finite.min()), float(finite.max())] if x else [np.nan] * 2
    with np.errstate(all="ignore"):
        quantiles = np.quantile(finite.astype(float), shares).tolist() if x else [np.nan] * len(shares)
    return [
        values.size,
        np.isnan(values).sum(),
        np.isinf(values).sum(),
        *ends,
        rounded(powers[1]),
        *moments,
        *quantiles,
    ]


def slices_of(values, axes):
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    cells = moved.shape[: values.ndim - len(axes)]
    return moved.reshape(math.prod(cells), math.prod(moved.shape[len(cells) :])), cells


def assert_figures(table, expected):
    table = table.reshape(-1, table.shape[-1])
    np.testing.assert_array_equal(np.delete(table, KEYS.index("std"), axis=1), np.reshape(expected, (len(table), -1)))
    usual = (table[:, 7] > 1e-300) & (table[:, 7] < np.inf)
    np.testing.assert_array_equal(table[usual, 8], np.sqrt(table[usual, 7]))


@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "options"),
    [
        ((7, 600), [1], "float32", ""),
        ((300, 37), [0], "float64", ""),
        ((3, 5, 4, 6), [0, 2], "int64", ""),
        ((3, 5, 4, 6), [3, 1], "float16", ""),
        ((4, 90, 5), [-2], "uint64", ""),
        ((50, 1), [1], "int8", ""),
        ((0, 3), [0], "float32", ""),
        ((9000, 3), [0], "float32", "--memory 64K"),
        ((2, 3, 2500), [0, 2], "float64", "--memory 64K"),
        ((5, 900), [0], "uint16", "--memory 64K"),
    ],
)
def test_each_cell_has_the_true_figures(rankfold, backend, shape, axes, dtype, options):
    values = awkward(shape, dtype)
    line = ["stats", rankfold.save("a.npy", values), "--quantiles", ",".join(map(str, SHARES)), *options.split()]
    summary = rankfold.json(*line, "--axis=" + ",".join(map(str, axes)), "-o", "out.npy", backend=backend)
    slices, cells = slices_of(values, axes)
    table = rankfold.load("out.npy")
    assert table.shape == (*cells, 13) and summary["shape"] == list(cells)
    assert_figures(table, [figures_of(one) for one in slices])
    rankfold.save("a.npy", slices[-1])
    rankfold.run(*line, "-o", "alone.npy")
    assert rankfold.load("alone.npy").tobytes() == table.reshape(-1, 13)[-1].tobytes()


def near_ties(random):
    """Sums and means that lie on or just beside the middle of two floats, and variances that all but cancel."""
    ones = 1 + random.integers(2**20, size=3000) * 2.0**-52
    nudges = random.choice([-1, 0, 1], 3000) * 2.0 ** -random.integers(54, 130, 3000).astype(float)
    ties = np.stack([ones, np.full(3000, 2.0**-53), nudges, np.zeros(3000)]) * 2.0 ** random.integers(-90, 90, 3000)
    return np.hstack([ties, -1 + random.normal(size=(4, 3000)) * 2.0 ** -random.integers(53, size=3000).astype(float)])


def spans_of_exponents(random):
    """Full pieces of large values, with one whose last bit lies ever further below theirs."""
    values = random.uniform(1.9, 2, (300, 330)).astype("float32")
    values[7] = (1 + 2.0**-23) * 2.0 ** -(np.arange(330) // 10).astype(float)
    values[9, ::7] = 0
    values[11, ::5] = np.nan
    values[13, 50], values[:, 60] = np.inf, np.nan
    return values * (2.0 ** random.choice([-120, 0, 100], 330)).astype("float32")


@pytest.mark.parametrize("make", [near_ties, spans_of_exponents])
def test_moments_where_the_quick_ways_end(rankfold, backend, make):
    values = make(np.random.default_rng(0))
    rankfold.save("a.npy", values)
    rankfold.run("stats", "a.npy", "--axis", "0", "--quantiles", "none", "-o", "out.npy", backend=backend)
    assert_figures(rankfold.load("out.npy"), [figures_of(one, shares=[]) for one in values.T])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "uint8"])
@pytest.mark.parametrize(("shape", "axes"), [((290, 270), [0]), ((5, 60, 7), [1]), ((9, 3, 8, 2), [0, 2])])
def test_moments_alone_are_those_beside_quantiles(rankfold, backend, shape, axes, dtype):
    line = ["stats", rankfold.save("a.npy", awkward(shape, dtype)), "--axis", ",".join(map(str, axes))]
    if len(axes) == 1:
        line += ["--by", rankfold.save("labels.npy", np.arange(shape[axes[0]]) % 3)]
    rankfold.run(*line, "--quantiles", "none", "-o", "alone.npy", backend=backend)
    rankfold.run(*line, "-o", "all.npy")
    assert rankfold.load("alone.npy").tobytes() == rankfold.load("all.npy")[..., :9].tobytes()


@pytest.mark.parametrize(
    ("dtype", "weight_shape", "weight_dtype", "axes"),
    [
        ("float32", (40, 1), "float32", [1, 2]),
        ("float64", (3, 40, 7), "float64", [1]),
        ("int64", (7,), "int64", [0, 1]),
        ("int16", (3, 1, 7), "float64", [0, 1, 2]),
    ],
)
def test_weighted_figures_are_exact_fractions(rankfold, backend, dtype, weight_shape, weight_dtype, axes):
    values, weights = awkward((3, 40, 7), dtype), awkward(weight_shape, weight_dtype, 1)
    weights[~np.isfinite(weights)] = 0
    line = ["stats", rankfold.save("a.npy", values), "--weights", rankfold.save("w.npy", weights), "-o", "out.npy"]
    summary = rankfold.json(*line, "--axis", ",".join(map(str, axes)), backend=backend)
    pairs = zip(slices_of(values, axes)[0], slices_of(np.broadcast_to(weights, values.shape), axes)[0], strict=True)
    expected = [figures_of(*pair, shares=[]) for pair in pairs]
    assert_figures(rankfold.load("out.npy"), expected)
    if len(axes) == 3:
        assert [float(summary[key]) for key in KEYS[:-1]] == expected[0]


def test_a_weight_that_is_not_finite_spoils_only_a_finite_value(rankfold, backend):
    line = [rankfold.save("a.npy", [[1, np.nan, 3], [1, 2, 3]]), "--weights", rankfold.save("w.npy", [1, np.nan, 3])]
    rankfold.run("stats", *line, "--axis", 1, "-o", "out.npy", backend=backend)
    np.testing.assert_array_equal(rankfold.load("out.npy")[:, KEYS.index("mean")], [2.5, np.nan])


@pytest.mark.parametrize(("rows", "options"), [(500, []), (6000, ["--memory", "128K"])])
def test_each_label_has_its_own_figures(rankfold, backend, rows, options):
    values, labels = awkward((rows, 3), "float32"), np.random.default_rng(0).choice([12, -1, 5], rows)
    np.savetxt(rankfold.folder / "labels.csv", labels, "%d", header="month", comments="")
    line = ["stats", rankfold.save("a.npy", values), "--axis", 0, "--by", "labels.csv", "--quantiles", "0,0.3,0.5,1"]
    assert rankfold.json(*line, "-o", "out.csv", *options, backend=backend)["labels"] == [-1, 5, 12]
    lines = (rankfold.folder / "out.csv").read_text().splitlines()
    assert lines[0].split(",") == ["label", *KEYS, *(f"quantile_{share}" for share in SHARES)]
    table = np.loadtxt(lines[1:], delimiter=",")
    assert table[:, 0].tolist() == np.repeat([-1, 5, 12], 3).tolist()
    assert_figures(table[:, 1:], [figures_of(one) for label in (-1, 5, 12) for one in values[labels == label].T])


@pytest.mark.parametrize("line", ["--axis 0", "--axis 1,2 --weights w.npy", "--axis 1 --by labels.npy"])
def test_every_layout_gives_the_same_bytes(rankfold, layout, line):
    rankfold.save("a.npy", awkward((9, 2001, 3), "float32"))
    rankfold.save("w.npy", np.random.default_rng(0).random((2001, 1)))
    rankfold.save("labels.npy", np.arange(2001) % 3)
    rankfold.assert_same_bytes(layout, ["stats", "a.npy", *line.split(), "-o", "out.npy"], ["out.npy"], "128K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--axis 0", "needs -o"),
        ("--axis 3 -o out.npy", "its axes are 0 to 2"),
        ("--axis time -o out.npy", "it names none"),
        ("--axis 0,-3 -o out.npy", "twice"),
        ("--weights four.npy", "several axes"),
        ("--weights five.npy", "must broadcast"),
        ("--weights a.npy --quantiles 0.25,0.5,0.75", "--quantiles"),
        ("--by four.npy -o out.npy", "on one axis"),
        ("--axis 1 --by four.npy -o out.npy", "a label for each place"),
        ("--axis 1 --by five.npy -o out.npy", "holds 0.5, where there must be whole numbers"),
        ("--axis 1 --by huge.npy -o out.npy", "a label of 2^63 or more"),
        ("--axis 1 -o {stem}-out.npy", "{stem}"),
    ],
)
def test_bad_input(rankfold, line, message):
    rankfold.save("a.npy", np.zeros((4, 5, 4)))
    rankfold.save("four.npy", np.ones(4))
    rankfold.save("five.npy", np.full(5, 0.5))
    rankfold.save("huge.npy", np.full(5, 2**63, "u8"))
    assert message in rankfold.error("stats", "a.npy", *line.split())
