from xml.etree import ElementTree

import numpy as np
import pytest
from arrays import DTYPES


def random_values(dtype, size, seed=0):
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return generator.normal(size=size).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)


def check_against_numpy(rankfold, backend, values, bins=None, limits=None):
    options = (["--bins", bins] if bins else []) + (["--range", *limits] if limits else [])
    name = rankfold.save("data.npy", values)
    summary = rankfold.json("histogram", name, "-o", "counts.npy", "--edges", "edges.npy", *options, backend=backend)
    if values.itemsize == 1 and not options:
        limits = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max + 1
    wide = values.ravel().astype(np.float64)
    counts, edges = np.histogram(wide[np.isfinite(wide)], bins or 256, limits)
    assert rankfold.load("counts.npy").dtype == np.int64
    np.testing.assert_array_equal(rankfold.load("counts.npy"), counts)
    assert rankfold.load("edges.npy").tobytes() == (edges + 0.0).tobytes()
    expected = [values.size, (wide < edges[0]).sum(), (wide > edges[-1]).sum(), np.isnan(wide).sum()]
    assert [summary[key] for key in ("count", "below", "above", "nan")] == expected
    return counts


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_gives_numpys_counts(rankfold, backend, dtype):
    values = random_values(dtype, (101, 99))
    check_against_numpy(rankfold, backend, values)
    check_against_numpy(rankfold, backend, values, 1000)


def test_values_on_an_edge_land_where_numpy_puts_them(rankfold, backend):
    assert check_against_numpy(rankfold, backend, np.array([1.0]), 10, (0.9, 1.1))[5] == 1
    assert check_against_numpy(rankfold, backend, np.array([0.7], np.float32), 10, (0, 1))[6] == 1
    edges = np.linspace(-0.3, 7.7, 1001)
    values = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
    check_against_numpy(rankfold, backend, values, 1000, (-0.3, 7.7))


CASES = {
    "negative int8": (np.arange(-128, 0, dtype=np.int8), None, None),
    "int8 in a range": (np.arange(-128, 128).astype(np.int8), 7, (-100, 3.5)),
    "the whole int16 range": (np.arange(-32768, 32768).astype(np.int16), 65536, None),
    "all 7": (np.full(1000, 7), None, None),
    "equal limits": (np.arange(10.0), 3, (5, 5)),
    "only NaN": (np.full(9, np.nan, np.float32), None, None),
    "infinities": (np.array([-np.inf, -0.0, 2, np.inf, np.inf, np.nan], np.float16), 1, None),
    "negative zero on top": (np.array([-3, -0.0]), 4, None),
    "no values": (np.zeros((0, 3)), None, None),
    "one value with no axes": (np.array(2.5), None, None),
}


@pytest.mark.parametrize("case", CASES)
def test_odd_data(rankfold, backend, case):
    check_against_numpy(rankfold, backend, *CASES[case])


def test_the_most_bins(rankfold, backend):
    check_against_numpy(rankfold, backend, random_values("float32", 100_000), 2**24)


@pytest.mark.parametrize("values", [[1e17] * 3, [-1e308, 1e308], [0, 5e-324]])
def test_data_without_usable_edges_asks_for_a_range(rankfold, backend, values):
    message = rankfold.error("histogram", rankfold.save("data.npy", values), "-o", "counts.npy", backend=backend)
    assert "--range" in message and "data.npy" in message


@pytest.mark.parametrize(
    "options", [["--bins", 0], ["--bins", 2**24 + 1], ["--range", 2, 1], ["--range", 0, "inf"], ["--range", "nan", 1]]
)
def test_bad_options_are_named(rankfold, options):
    assert options[0] in rankfold.error("histogram", rankfold.save("data.npy", [1.0]), *options)


def test_counts_pass_two_to_the_32(rankfold, backend):
    size = 2**32 + 5
    rankfold.save_zeros("zeros.dat", size)
    assert rankfold.json("histogram", "zeros.dat", "--dtype", "uint8", "-o", "n.npy", backend=backend)["count"] == size
    assert rankfold.load("n.npy").tolist() == [size] + [0] * 255


def test_dtype_reads_any_file_as_bytes(rankfold):
    rankfold.run("histogram", rankfold.save("data.npy", np.arange(50.0)), "--dtype", "uint8", "-o", "counts.npy")
    contents = np.fromfile(rankfold.folder / "data.npy", np.uint8)
    np.testing.assert_array_equal(rankfold.load("counts.npy"), np.bincount(contents, minlength=256))


def test_summary_draws_the_bars(rankfold):
    text = rankfold.run("histogram", rankfold.save("data.npy", [0, 0, 0, 0, 2, 2]), "--bins", 3, "--range", 0, 3).stdout
    assert [line.split("|")[1] for line in text.splitlines()[1:]] == ["#" * 50, "", "#" * 25]


def test_plot_is_svg_whatever_the_file_is_called(rankfold):
    rankfold.run("histogram", rankfold.save("<a&b>.npy", random_values("float32", 1000)), "--plot", "plot.svg")
    assert "<a&b>.npy" in "".join(ElementTree.parse(rankfold.folder / "plot.svg").getroot().itertext())


def test_same_bytes(rankfold, layout):
    values = random_values("float32", 1_000_003)
    values[::1000] = np.nan
    arguments = ["histogram", rankfold.save("data.npy", values), "--bins", 1000, "-o", "n.npy", "--edges", "e.npy"]
    rankfold.assert_same_bytes(layout, [*arguments, "--plot", "p.svg"], ["n.npy", "e.npy", "p.svg"])


def test_more_ranks_than_values(rankfold):
    rankfold.run("histogram", rankfold.save("data.npy", [3, 4]), "--bins", 2, "-o", "counts.npy", ranks=3)
    assert rankfold.load("counts.npy").tolist() == [1, 1]


def test_instruction_sets_agree(rankfold, isa):
    arguments = ["histogram", rankfold.save("data.npy", random_values("float16", 10_001)), "-o", "n.npy"]
    rankfold.assert_same_as_plain_code(isa, arguments, ["n.npy"])
