"""Histograms with weights, logarithmic bins and given edges."""

from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest
from arrays import DTYPES, random_bits, run_batch

OUTPUTS = ["-o", "bins.npy", "--edges", "edges.npy"]


def test_a_bin_is_the_true_sum_of_its_weights_rounded_once(rankfold, backend):
    random = np.random.default_rng(0)
    values = random.uniform(-1, 8, 1500)
    arrays = [np.nan_to_num(random_bits(random, dtype, 1500), posinf=0, neginf=0) for dtype in DTYPES]
    arrays += [random.normal(size=1500).astype(dtype) for dtype in ("f4", "f8")]
    arrays += [np.zeros(1500), random.integers(-9, 9, 1500) * 5e-324]
    arrays[10] /= 2**20  # so that no sum overflows
    rankfold.save("a.npy", values)
    lines = [
        f"histogram a.npy --weights {rankfold.save(f'w{i}.npy', w)} --bins 7 --range 0 7 -o {i}.npy"
        for i, w in enumerate(arrays)
    ]
    for i, summary in enumerate(run_batch(rankfold, backend, lines)):
        expected = [float(sum(map(Fraction, arrays[i][np.floor(values) == low].tolist()))) for low in range(7)]
        assert rankfold.load(f"{i}.npy").tobytes() == np.array(expected).tobytes(), arrays[i].dtype
        assert [summary["below"], summary["above"]] == [(values < 0).sum(), (values > 7).sum()]


def test_a_weight_that_is_not_finite_reaches_only_its_own_bin(rankfold, backend):
    rankfold.save("a.npy", [0, 1, 1, 2, 3, 4, 4, np.nan])
    rankfold.save("w.npy", [np.inf, np.inf, -np.inf, np.nan, -np.inf, 0.5, 2, np.nan])
    summary = rankfold.json("histogram", "a.npy", "--weights", "w.npy", "--bins", 5, *OUTPUTS, backend=backend)
    np.testing.assert_array_equal(rankfold.load("bins.npy"), [np.inf, np.nan, np.nan, -np.inf, 2.5])
    assert "not finite" in summary["notices"][0]


@pytest.mark.parametrize("bins", [1, 5, 70_001])
def test_given_edges_count_as_numpy_does(rankfold, backend, bins):
    edges = np.sort(np.random.default_rng(bins).normal(size=bins + 1))
    values = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.nan, np.inf]])
    np.savetxt(rankfold.folder / "edges.txt", edges)
    summary = rankfold.json(
        "histogram", rankfold.save("a.npy", values), "--bin-edges", "edges.txt", *OUTPUTS, backend=backend
    )
    assert rankfold.load("bins.npy").tobytes() == np.histogram(values[:-2], edges)[0].tobytes()
    assert rankfold.load("edges.npy").tobytes() == edges.tobytes()
    assert [summary[key] for key in ("below", "above", "nan", "bins")] == [1, 2, 1, bins]


def test_logarithmic_edges_hit_the_powers_of_ten(rankfold, backend):
    decades = [0.001, 0.01, 0.1, 1, 10, 100, 1000]
    rankfold.run("histogram", rankfold.save("a.npy", decades), "--log", "--bins", 6, *OUTPUTS, backend=backend)
    assert rankfold.load("edges.npy").tolist() == decades
    assert rankfold.load("bins.npy").tolist() == [1, 1, 1, 1, 1, 2]


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f4", "f8"])
def test_logarithmic_bins_span_the_positive_values(rankfold, backend, dtype):
    stored = np.append(random_bits(np.random.default_rng(1), dtype, 5000), np.zeros(1, dtype))
    summary = rankfold.json("histogram", rankfold.save("a.npy", stored), "--log", *OUTPUTS, backend=backend)
    values = stored[np.isfinite(stored)].astype(float)
    edges = rankfold.load("edges.npy")
    np.testing.assert_allclose(
        edges, np.geomspace(values[values > 0].min(), values.max(), 257), rtol=1e-12, atol=1e-323
    )
    np.testing.assert_array_equal(rankfold.load("bins.npy"), np.histogram(values, edges)[0])
    assert summary["notices"][0].startswith(f"{(stored <= 0).sum()} values of a.npy are not above 0")


def test_the_same_bytes_in_every_layout(rankfold, layout):
    random = np.random.default_rng(2)
    rankfold.save("a.npy", random.lognormal(size=100_003).astype("f4"))
    rankfold.save("w.npy", random.standard_cauchy(100_003))
    rankfold.assert_same_bytes(layout, ["histogram", "a.npy", "--weights", "w.npy", "--log", *OUTPUTS], OUTPUTS[1::2])


def test_a_plot_can_have_logarithmic_axes(rankfold):
    rankfold.save("a.npy", np.repeat([0.01, 1000], [20_000, 1]))
    rankfold.run("histogram", "a.npy", "--log", "--plot", "a.svg", "--plot-log")
    texts = [text.text for text in ElementTree.parse(rankfold.folder / "a.svg").findall(".//{*}text")]
    assert texts[3:] == ["0.01", "0.1", "1", "10", "100", "1000", "1", "10", "100", "1000", "10000"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights table.npy", "weights must broadcast"),
        ("--bin-edges a.npy", "edge 2 of a.npy, counted from 0, is 2"),
        ("--bin-edges table.npy", "must be a list"),
        ("--bin-edges a.npy --bins 3", "--bins"),
        ("--log --range 0 1", "above 0"),
        ("--log --range 1 inf", "no distinct, finite edges"),
        ("--log --range 1 1.00000000000001", "no distinct, finite edges"),
        ("--plot-log", "--plot"),
    ],
)
def test_bad_options_are_named(rankfold, options, message):
    rankfold.save("table.npy", np.arange(4).reshape(2, 2))
    assert message in rankfold.error("histogram", rankfold.save("a.npy", [1, 2, 2]), *options.split())
