"""Joint histograms, infinite edges and weights that broadcast, against NumPy."""

from xml.etree import ElementTree

import numpy as np
import pytest

OUTPUTS = ["-o", "out.npy", "--edges", "out-x.npy", "--y-edges", "out-y.npy"]
ENDLESS = [-np.inf, -3, 0, 4.5, np.inf]


@pytest.fixture
def pairs(rankfold):
    random = np.random.default_rng(0)
    x, y = random.normal(0, 9, (700, 11)).round(1).astype("f4"), random.integers(-50, 50, (700, 11)).astype("f8")
    x[0, :3], y[0, 2:6] = [np.nan, np.inf, -np.inf], [0, np.nan, -np.inf, np.inf]
    x[0, 3] = 999  # its partner is NaN, so it is no part of the range
    rankfold.save("x.npy", x)
    rankfold.save("y.npy", y)
    rankfold.save("edges.npy", ENDLESS)
    return x.astype(float), y


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--bins 13", {"bins": 13}),
        ("--bins 5 --range -5 5 --y-bins 8 --y-range 0 40", {"bins": (5, 8), "range": [(-5, 5), (0, 40)]}),
        ("--bin-edges edges.npy", {"bins": (ENDLESS, 4)}),
        ("--bins 3 --y-bin-edges edges.npy --weights w.npy", {"bins": (3, ENDLESS)}),
    ],
)
def test_it_is_numpys_on_the_finite_pairs(rankfold, backend, pairs, options, keywords):
    x, y = pairs
    finite, weights = np.isfinite(x) & np.isfinite(y), np.arange(700)[:, None] / 8
    rankfold.save("w.npy", weights)
    if "--weights" in options:
        keywords = keywords | {"weights": np.broadcast_to(weights, x.shape)[finite]}
    line = ["histogram", "x.npy", "y.npy", *options.split(), *OUTPUTS, "--plot", "map.svg", "--plot-log"]
    summary = rankfold.json(*line, backend=backend)
    expected = np.histogram2d(x[finite], y[finite], **keywords)
    for name, array in zip(OUTPUTS[1::2], expected, strict=True):
        np.testing.assert_array_equal(rankfold.load(name), array)
    assert (summary["count"], summary["nan"], summary["y_bins"]) == (x.size, 2, expected[0].shape[1])
    if "weights" not in keywords:
        assert summary["below"] + summary["above"] + summary["nan"] + expected[0].sum() == x.size
    assert "y.npy" in "".join(ElementTree.parse(rankfold.folder / "map.svg").getroot().itertext())


def test_an_endless_bin_holds_only_finite_values(rankfold, backend, pairs):
    x = pairs[0]
    summary = rankfold.json(
        "histogram", "x.npy", "--bin-edges", "edges.npy", "-o", "out.npy", "--plot", "a.svg", backend=backend
    )
    np.testing.assert_array_equal(rankfold.load("out.npy"), np.histogram(x[np.isfinite(x)], ENDLESS)[0])
    assert [summary[key] for key in ("below", "above", "range")] == [1, 1, ["-inf", "inf"]]
    assert "nan" not in (rankfold.folder / "a.svg").read_text()


def test_every_layout_gives_the_same_bytes(rankfold, layout, pairs):
    rankfold.save("w.npy", np.random.default_rng(0).random(11))
    line = ["histogram", "x.npy", "y.npy", "--bins", 9, "--weights", "w.npy", *OUTPUTS]
    rankfold.assert_same_bytes(layout, line, OUTPUTS[1::2], "32K")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.npy --y-bins 3", "give a second array"),
        ("x.npy edges.npy", "the same shape"),
        ("x.npy y.npy --bins 5000", "are more than"),
        ("x.npy y.npy --y-range 2 1", "--y-range: 2 is above 1"),
    ],
)
def test_bad_input(rankfold, pairs, line, message):
    assert message in rankfold.error("histogram", *line.split())
