"""The denoise command: known answers, options, errors, and the same bytes however it is run."""

from xml.etree import ElementTree

import numpy as np
import pytest

RULES = ["bayes", "universal", "minimax", "sure", "0.5"]


def clean_signals(rows, samples):
    t = np.linspace(0, 1, samples)
    return 5 * np.sin(2 * np.pi * np.outer(1 + np.arange(rows) % 3, t)) + 4 * (t > 0.6)


def noisy_signals(rows, samples, dtype=np.float64):
    noise = np.random.default_rng(samples).normal(size=(rows, samples))
    return (clean_signals(rows, samples) + noise).astype(dtype)


@pytest.fixture
def denoise(rankfold, backend):
    def run(signals, *options):
        name = rankfold.save("in.npy", signals)
        run.summary = rankfold.json("denoise", name, "-o", "out.npy", *options, backend=backend)
        return rankfold.load("out.npy")

    return run


def test_a_large_offset_costs_no_accuracy(denoise):
    ramps = np.arange(160_000, dtype=np.float32)[:, None] + np.arange(128, dtype=np.float32) / 2
    result = denoise(ramps, "--drop", "d1,a", "--boundary", "circular")
    assert result.dtype == np.float32
    assert np.abs(result[:, :4] - [-6.140812, -37.719872, -36.908023, -27.610335]).max() < 1e-3
    assert [denoise.summary[key] for key in ("signals", "samples", "invalid", "levels")] == [160_000, 128, 0, 6]


def test_a_real_ecg(denoise, public_data):
    ecg = np.load(public_data / "signals" / "ecg_ptb_s0010_i16.npy")
    assert denoise(ecg, "--wavelet", "sym4")[0, :3] == pytest.approx([-481.316, -482.136, -483.066], abs=1e-2)
    result = denoise(ecg, "--rate", 1000, "--highpass", 0.5, "--decimated")
    assert result[0, :3] == pytest.approx([-99.892, -96.044, -94.195], abs=1e-2)


@pytest.mark.parametrize(("samples", "wavelet", "levels"), [(151, "db4", 2), (13, "db4", None), (8, "haar", 3)])
def test_lengths_and_levels_are_as_asked(denoise, samples, wavelet, levels):
    result = denoise(noisy_signals(1, samples)[0], "--wavelet", wavelet, *(["--levels", levels] if levels else []))
    assert result.shape == (samples,)
    assert np.isfinite(result).all()
    assert denoise.summary["levels"] == (levels or 1)


@pytest.mark.parametrize("rule", RULES)
def test_constant_signals_are_unchanged(denoise, rule):
    signals = np.outer([0, 7.25, -1e30], np.ones(200)).astype(np.float32)
    np.testing.assert_array_equal(denoise(signals, "--threshold", rule), signals)


@pytest.mark.parametrize("options", [("--threshold", 0), ("--drop", "none"), ("--noise", 0)])
def test_removing_nothing_returns_the_input(denoise, options):
    signals = noisy_signals(3, 301)
    np.testing.assert_allclose(denoise(signals, *options), signals, rtol=0, atol=1e-12)


def test_a_dropout_does_not_hide_the_noise(denoise):
    signal = noisy_signals(1, 4000)[0]
    signal[:2200] = 0
    error = (denoise(signal) - clean_signals(1, 4000)[0])[2300:]
    assert error.std() < 0.4


@pytest.mark.parametrize("scale", [1e-9, 1e-300, 1e307])
def test_the_result_scales_with_the_input(denoise, scale):
    signals = noisy_signals(2, 1000)
    np.testing.assert_allclose(denoise(signals * scale) / scale, denoise(signals), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("stored", "written"), [("i1", "f4"), ("u2", "f4"), ("f2", "f4"), ("i4", "f8"), ("u8", "f8"), (">f8", "f8")]
)
def test_the_output_keeps_the_shape_and_units(denoise, stored, written):
    signals = (50 + 5 * noisy_signals(6, 100)).astype(stored).reshape(2, 3, 100)
    result = denoise(signals)
    assert (result.dtype, result.shape, denoise.summary["signals"]) == (written, signals.shape, 6)
    np.testing.assert_array_equal(result, denoise(signals.astype(written)))


def test_a_signal_with_gaps_can_be_made_invalid_and_spoils_no_other(denoise):
    signals = noisy_signals(4, 100, np.float32)
    expected = denoise(signals)
    signals[1, 99], signals[2, 0] = np.inf, -np.nan
    expected[1:3] = np.nan
    assert denoise(signals, "--gaps", "invalid").tobytes() == expected.tobytes()
    assert denoise.summary["invalid"] == 2
    assert "2 of 4 signals" in denoise.summary["notices"][0] and "--gaps bridge" in denoise.summary["notices"][0]


@pytest.mark.parametrize(("shape", "options"), [((0, 64), []), ((0,), []), ((0, 3), ["--columns"])])
def test_no_rows_give_an_empty_result(denoise, shape, options):
    assert denoise(np.zeros(shape), *options).shape == shape
    assert denoise.summary["signals"] == 0


def test_columns_of_a_text_table(rankfold, denoise, backend):
    table = noisy_signals(5, 300).T.copy()
    table[:, 0], table[7, 3] = 1.7e9 + np.arange(300) / 250, np.nan
    expected = table.copy()
    expected[:, [1, 2, 4]] = denoise(table[:, [1, 2, 4]].T).T
    np.savetxt(rankfold.folder / "table.csv", table, delimiter=",", header="time,a,b,mark,c", comments="")
    options = ["--columns", "--keep-columns", "3,0"]
    summary = rankfold.json("denoise", "table.csv", "-o", "clean.csv", *options, backend=backend)
    assert (summary["signals"], summary["samples"], summary["invalid"]) == (3, 300, 0)
    np.testing.assert_array_equal(np.loadtxt(rankfold.folder / "clean.csv", delimiter=","), expected)
    assert "add --columns" in rankfold.run("denoise", "table.csv", "-o", "clean.csv").stderr


@pytest.mark.parametrize(("shape", "axis"), [((5, 70, 3), 1), ((70, 2, 40), 0), ((3, 70), -1), ((70, 2500), -2)])
def test_any_axis_gives_the_bytes_of_rows(rankfold, denoise, shape, axis):
    signals = np.random.default_rng(0).integers(-99, 99, shape, np.int16)
    expected = np.moveaxis(denoise(np.moveaxis(signals, axis, -1).copy(), "--sigmas", "rows.npy"), -1, axis)
    removed = denoise.summary["removed"]
    for memory in ("1G", "64K"):
        assert (
            denoise(signals, f"--axis={axis}", "--sigmas", "sigmas.npy", "--memory", memory).tobytes()
            == expected.tobytes()
        )
        np.testing.assert_array_equal(rankfold.load("sigmas.npy"), rankfold.load("rows.npy"), strict=True)
        assert denoise.summary["removed"] == removed


@pytest.mark.parametrize("options", [(), ("--stationary",), ("--drop", "a")])
def test_gaps_are_bridged_by_straight_lines_and_come_back(denoise, options):
    signals = noisy_signals(4, 3000)
    signals[0, [5, 511, 512, 2000]] = np.nan, np.inf, np.nan, -np.inf
    signals[1, :600] = signals[1, 1000:2200] = signals[1, -3:] = signals[2] = np.nan
    known = np.isfinite(signals)
    lines = [np.interp(range(3000), np.flatnonzero(known[row]), signals[row, known[row]]) for row in (0, 1, 3)]
    expected = np.where(known, np.insert(denoise(np.array(lines), *options), 2, 0, axis=0), np.nan)
    np.testing.assert_allclose(denoise(signals, *options), expected, rtol=0, atol=1e-11)
    assert denoise.summary["invalid"] == 1
    assert denoise.summary["removed"] == pytest.approx(share_removed(signals[[0, 1, 3]], expected[[0, 1, 3]]))


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((300_000, 8), "f2", "--drop d1"),
        ((900, 100), "f4", "--sigmas sigmas.npy"),
        ((900, 100), "f8", "--stationary --memory 100K"),
        ((2, 1_100_000), "f8", "--stationary --wavelet haar --levels 1"),
    ],
)
def test_a_few_gaps_among_many_signals_change_no_other(rankfold, denoise, shape, dtype, options):
    # Whole numbers, with each gap between two equal ones, so that its bridge is exact.
    whole = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    rows = [0, 1, shape[0] // 2, shape[0] - 1]
    whole[rows, :2] = whole[rows, 2:3]
    whole[rows, 4:6] = whole[rows, 6:7]
    expected = denoise(whole, *options.split())
    sigmas = rankfold.load("sigmas.npy") if "sigmas" in options else None
    for array in (whole, expected):
        array[rows, 0] = array[rows, 5] = np.nan
    assert denoise(whole, *options.split()).tobytes() == expected.tobytes()
    assert denoise.summary["invalid"] == 0
    assert denoise.summary["removed"] == pytest.approx(share_removed(whole.astype("f8"), expected), rel=1e-9)
    if sigmas is not None:
        np.testing.assert_array_equal(rankfold.load("sigmas.npy"), sigmas)


def share_removed(before, after):
    counts = np.isfinite(after).sum(axis=1)
    before = np.where(np.isfinite(after), before, np.nan)
    return np.nanvar(before - after, axis=1) @ counts / (np.nanvar(before, axis=1) @ counts)


def test_a_real_monitor_record_keeps_only_its_gaps(denoise, public_data):
    record = np.load(public_data / "signals" / "monitor_v102s_gaps.npy")
    missing = np.isnan(denoise(record, "--axis", 0))
    assert missing.sum() == 23
    np.testing.assert_array_equal(missing, np.isnan(record))


def test_the_noise_and_the_share_removed_are_reported(rankfold, denoise):
    signals = 1e9 + noisy_signals(3, 5000) * [[1], [30], [np.nan]]
    result = denoise(signals, "--sigmas", "sigmas.npy", "--threshold", 2)
    np.testing.assert_allclose(rankfold.load("sigmas.npy"), [1, 30, np.nan], rtol=0.05)
    assert denoise.summary["removed"] == pytest.approx(share_removed(signals[:2], result[:2]), rel=1e-9)
    denoise(np.full(9, 4.0))
    assert denoise.summary["removed"] == 0


def test_only_the_decimated_transform_makes_false_tones(denoise):
    tone = np.sin(2 * np.pi * 50 / 360 * np.arange(7200))

    def at_40_hertz(*options):
        middle = denoise(tone, "--drop", "d1,d2", "--rate", 360, *options)[1800:5400]
        return abs(np.fft.rfft(middle)[400]) / 1800

    assert at_40_hertz() == pytest.approx(0.46, abs=0.01)
    assert "false tones" in denoise.summary["notices"][0]
    assert at_40_hertz("--stationary") < 0.001
    assert denoise.summary["notices"] == []


def test_highpass_makes_no_false_tone_unless_it_is_decimated(denoise):
    time = np.arange(360 * 300) / 360
    middle = slice(360 * 50, 360 * 250)

    def false_share(*options):
        """The amplitude of what is left when the tone itself is fitted and taken away."""
        result = denoise(np.sin(2 * np.pi * 0.4 * time), "--rate", 360, "--highpass", 0.5, *options)[middle]
        tone = np.stack([wave(2 * np.pi * 0.4 * time[middle]) for wave in (np.sin, np.cos)], axis=1)
        return np.sqrt(2) * (result - tone @ np.linalg.lstsq(tone, result, rcond=None)[0]).std()

    assert false_share() < 1e-9
    assert [denoise.summary[key] for key in ("stationary", "wavelet", "levels")] == [True, "sym4", 9]
    assert false_share("--decimated") > 0.4
    assert [denoise.summary[key] for key in ("stationary", "wavelet", "notices")] == [False, "db3", []]


def test_dropping_bands_does_not_join_the_ends_unless_asked(denoise):
    ramp = np.linspace(0, 100, 1024)
    assert np.abs(denoise(ramp, "--drop", "d1") - ramp).max() < 0.1
    assert denoise.summary["boundary"] == "symmetric"
    assert np.abs(denoise(ramp, "--drop", "d1", "--boundary", "circular") - ramp).max() == pytest.approx(40, abs=1)


@pytest.mark.parametrize("rule", RULES)
def test_the_stationary_transform_shrinks_as_its_rule_assumes(denoise, rule):
    signals, options = noisy_signals(3, 2000), ["--stationary", "--threshold", rule]
    soft, hard = (denoise(signals, *options, "--shrink", how) for how in ("soft", "hard"))
    assert not np.array_equal(soft, hard)
    np.testing.assert_array_equal(denoise(signals, *options), soft if rule in ("bayes", "sure") else hard)


def test_a_real_ecg_through_the_stationary_transform(denoise, public_data):
    result = denoise(np.load(public_data / "signals" / "ecg_ptb_s0010_i16.npy"), "--stationary")
    assert result[0, :3] == pytest.approx([-463.844, -463.867, -463.904], abs=1e-2)
    assert [denoise.summary[key] for key in ("wavelet", "levels", "threshold")] == ["sym4", 7, "universal"]


def test_a_long_plot_has_a_close_up_and_a_range_has_its_own_samples(rankfold):
    signal = np.random.default_rng(0).normal(size=1_000_000).astype(np.float32)
    signal[123_457] = 1000

    def texts(*options):
        rankfold.run("denoise", rankfold.save("in.npy", signal), "-o", "out.npy", "--plot", "plot.svg", *options)
        assert (rankfold.folder / "plot.svg").stat().st_size < 120_000
        return {text.text for text in ElementTree.parse(rankfold.folder / "plot.svg").findall(".//{*}text")}

    assert {"1000", "Close up, from the middle", "499800"} <= texts()
    assert texts("--plot-range", 200_000, 200_500) & {"1000", "Close up, from the middle", "200100"} == {"200100"}


def test_highpass_drops_the_baseline_and_reports_hertz(denoise):
    signals = noisy_signals(2, 2000)
    expected = denoise(signals, "--drop", "d1,a", "--stationary", "--levels", 7)
    np.testing.assert_array_equal(denoise(signals, "--rate", 256, "--highpass", 1, "--drop", "d1"), expected)
    assert denoise.summary["dropped"] == [
        {"band": "d1", "low_hz": 64, "high_hz": 128},
        {"band": "a", "low_hz": 0, "high_hz": 1},
    ]


def test_the_plot_shows_one_signal_before_and_after(rankfold):
    name = rankfold.save("a<b&c.npy", noisy_signals(4, 500))
    options = ["-o", "out.npy", "--plot", "plot.svg", "--plot-signal", 3, "--rate", 100]
    rankfold.run("denoise", name, *options)
    plot = (rankfold.folder / "plot.svg").read_text()
    assert {"a<b&c.npy, signal 3", "before", "after", "removed", "seconds"} <= set(
        ElementTree.fromstring(plot).itertext()
    )
    rankfold.run("denoise", name, *options, ranks=2)
    assert (rankfold.folder / "plot.svg").read_text() == plot


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((2, 64), "--wavelet sim4", "did you mean sym4"),
        ((2, 64), "--threshold bays", "did you mean bayes"),
        ((2, 64), "--threshold=-1", "not negative"),
        ((2, 64), "--boundary zero", "--boundary"),
        ((2, 64), "--levels 7", "at most 6"),
        ((2, 64), "--levels 0", "--levels"),
        ((2, 64), "--drop d0", "'d0' is not a band"),
        ((2, 64), "--drop a,none", "'none' is not a band"),
        ((2, 64), "--drop d4 --levels 3", "the last band is d3"),
        ((2, 64), "--highpass 1", "--rate"),
        ((2, 64), "--rate 0", "above 0"),
        ((2, 64), "--rate 128 --highpass 0.5", "no lower than 1 Hz"),
        ((2, 64), "--rate 128 --highpass 64", "below 64 Hz"),
        ((2, 64), "--rate 128 --highpass 8 --levels 2", "--levels"),
        ((2, 64), "--stationary --decimated", "--decimated"),
        ((2, 64), "--keep-columns 0", "--columns"),
        ((64, 2), "--columns --keep-columns 2", "has 2 columns"),
        ((64, 2, 2), "--columns --keep-columns 0", "needs a table"),
        ((2, 64), "--axis 2", "its axes are 0 to 1"),
        ((2, 64), "--axis 0 --columns", "--columns"),
        ((2, 64), "--gaps fill", "--gaps"),
        ((2, 64), "--plot-range 0 9", "--plot"),
        ((2, 64), "--plot p.svg --plot-range 9 9", "the one after the last"),
        ((2, 64), "--plot p.svg --plot-range 64 99", "have 64 samples"),
        ((2, 64), "--plot p.svg --plot-signal 2", "no signal 2"),
        ((64, 1), "", "add --columns"),
        ((), "", "single value"),
    ],
)
def test_bad_input_is_explained(rankfold, shape, options, words):
    name = rankfold.save("in.npy", np.zeros(shape))
    assert words in rankfold.error("denoise", name, "-o", "out.npy", *options.split())


def test_a_signal_too_long_for_sure_is_explained(rankfold):
    rankfold.save_zeros("in.bin", 10**9)
    assert "--memory" in rankfold.error(
        "denoise", "in.bin", "--dtype", "float32", "-o", "out.npy", "--memory", "1M", "--threshold", "sure"
    )


def test_short_signals_give_the_same_bytes_in_any_layout(rankfold, layout):
    signals = noisy_signals(2001, 129, np.float32)
    signals[1500, 3] = np.nan
    arguments = ["denoise", rankfold.save("in.npy", signals), "-o", "out.npy", "--levels", 4]
    rankfold.assert_same_bytes(layout, arguments, ["out.npy"])


def test_long_columns_give_the_same_bytes_in_any_layout(rankfold, layout):
    name = rankfold.save("in.npy", (100 * noisy_signals(4, 40_001)).astype(np.int16).T.copy())
    arguments = ["denoise", name, "-o", "out.npy", "--columns", "--keep-columns", 1, "--wavelet", "sym4"]
    rankfold.assert_same_bytes(layout, arguments, ["out.npy"], small_memory="1500K")


@pytest.mark.parametrize("samples", [100, 3001])
def test_every_instruction_set_gives_the_same_bytes(rankfold, isa, samples):
    arguments = ["denoise", rankfold.save("in.npy", noisy_signals(20, samples, np.float32)), "-o", "out.npy"]
    rankfold.assert_same_as_plain_code(isa, arguments, ["out.npy"])
