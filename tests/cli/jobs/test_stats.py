import math
from fractions import Fraction

import numpy as np
import pytest
from arrays import DTYPES, random_bits, run_batch

SHARES = [0.95, 0, 0.5, 1 / 3, 0.05, 1]


def rounded(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


def check_against_fractions(summary, values):
    finite = values[np.isfinite(values)]
    exact = [Fraction(value) for value in finite.tolist()]
    mean = sum(exact) / len(exact)
    variance = sum(value * value for value in exact) / len(exact) - mean**2
    assert [summary[key] for key in ("count", "nan", "infinite")] == [
        values.size,
        np.isnan(values).sum(),
        np.isinf(values).sum(),
    ]
    assert [summary["min"], summary["max"]] == [float(finite.min()), float(finite.max())]
    if values.dtype.kind == "f":
        assert float(summary["sum"]) == rounded(sum(exact))
    else:
        assert summary["sum"] == str(sum(exact))
    assert [float(summary["mean"]), float(summary["variance"])] == [rounded(mean), rounded(variance)]
    assert abs(Fraction(summary["std"]) ** 2 - variance) <= variance / 2**50
    assert summary["quantiles"] == np.quantile(finite.astype(np.float64), SHARES).tolist()


def test_every_type_gives_the_true_values_rounded_once(rankfold, backend):
    random = np.random.default_rng(0)
    arrays = [random_bits(random, dtype, (41, 50)) for dtype in DTYPES]
    arrays += [(1e6 + random.normal(size=size)).astype(dtype) for dtype in ("f4", "f8", "i8") for size in (1, 2, 3001)]
    arrays += [random.normal(size=99) * 1e-160, np.array([1e308, 1.7e308, np.inf, -np.inf, np.nan]), np.full(7, 0.1)]
    shares = ",".join(map(str, SHARES))
    lines = [f"stats {rankfold.save(f'{i}.npy', array)} --quantiles {shares}" for i, array in enumerate(arrays)]
    for summary, array in zip(run_batch(rankfold, backend, lines), arrays, strict=True):
        check_against_fractions(summary, array)


def test_an_offset_costs_no_accuracy_and_the_quartiles_are_the_default(rankfold, backend):
    summary = rankfold.json("stats", rankfold.save("a.npy", 1e9 + np.arange(3)), backend=backend)
    assert summary["variance"] == 2 / 3
    assert summary["quantiles"] == [1e9 + 0.5, 1e9 + 1, 1e9 + 1.5]
    assert "variance       0.6666666666666666\n" in rankfold.run("stats", "a.npy").stdout
    assert rankfold.json("stats", "a.npy", "--quantiles", "none")["quantiles"] == []


@pytest.mark.parametrize("values", [[], [np.nan, np.inf]])
def test_with_no_finite_value_only_the_sum_is_a_number(rankfold, backend, values):
    summary = rankfold.json("stats", rankfold.save("a.npy", values), "--quantiles", 0.5, backend=backend)
    assert [summary[key] for key in ("sum", "min", "max", "mean", "variance", "std")] == [0, *["nan"] * 5]
    assert summary["quantiles"] == ["nan"]


def test_a_public_ecg(rankfold, backend, public_data):
    path = public_data / "signals" / "ecg_ptb_s0010_i16.npy"
    summary = rankfold.json("stats", path, "--quantiles", "0.05,0.5,0.95", backend=backend)
    assert [summary[key] for key in ("sum", "mean", "variance")] == ["-81526", -0.17692274305555555, 156927.59599434995]
    assert summary["quantiles"] == pytest.approx([-593, -5, 557.05], rel=1e-12)


def test_the_same_bytes_in_every_layout(rankfold, layout):
    rankfold.save("a.npy", np.random.default_rng(1).standard_cauchy(100_003))
    rankfold.assert_same_bytes(layout, ["stats", "a.npy", "--quantiles", "0.01,0.5,0.999"])


@pytest.mark.parametrize("shares", ["50", "-0.1", "0.5,", "nan", "median"])
def test_a_share_must_be_from_0_to_1(rankfold, shares):
    assert "--quantiles" in rankfold.error("stats", rankfold.save("a.npy", [1.0]), f"--quantiles={shares}")
