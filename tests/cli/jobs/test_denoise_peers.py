"""Holds denoise on the CPU to PyWavelets and scikit-image. Other tests hold the GPU to the CPU's bytes."""

import itertools

import numpy as np
import pytest

pywt = pytest.importorskip("pywt")
pytestmark = pytest.mark.filterwarnings("ignore:Level value")

WAVELETS = [name for name in pywt.wavelist(kind="discrete") if name != "dmey"]
MODES = ["symmetric", "reflect", "periodization"]
TOLERANCES = {"float64": 1e-9, "float32": 1e-5}


def noisy_signal(samples, dtype="float64"):
    t = np.linspace(0, 1, samples)
    noise = np.random.default_rng(samples).normal(size=samples)
    return (5 * np.sin(40 * t * t) + 4 * (t > 0.6) + noise).astype(dtype)


def check_all(rankfold, cases):
    """Runs each (signal, options, expected result) in one batch."""
    lines = [
        f"denoise {rankfold.save(f'in{i}.npy', signal)} -o out{i}.npy {options}\n"
        for i, (signal, options, _) in enumerate(cases)
    ]
    (rankfold.folder / "jobs.txt").write_text("".join(lines))
    rankfold.run("batch", "jobs.txt")
    for i, (signal, options, expected) in enumerate(cases):
        limit = TOLERANCES[signal.dtype.name] * np.abs(signal).max()
        message = f"{signal.size} {signal.dtype} {options}"
        np.testing.assert_allclose(rankfold.load(f"out{i}.npy"), expected, rtol=0, atol=limit, err_msg=message)


def edited(signal, wavelet, mode, levels, edit):
    """PyWavelets' reconstruction, after `edit(band, finest band)` of each detail band."""
    approximation, *details = pywt.wavedec(signal.astype("float64"), wavelet, mode, levels)
    bands = [approximation, *(edit(band, details[-1]) for band in details)]
    return pywt.waverec(bands, wavelet, mode)[: signal.size]


def sigma_of(band):
    return np.median(np.abs(band)) / 0.6744897501960817


def test_every_wavelet_and_boundary_matches_pywavelets(rankfold):
    assert len(WAVELETS) == 105
    random = np.random.default_rng(1)
    cases = []
    for wavelet, mode in itertools.product(WAVELETS, MODES):
        signal = noisy_signal(random.integers(2, 700), random.choice(list(TOLERANCES)))
        levels = random.integers(1, signal.size.bit_length())
        expected = edited(signal, wavelet, mode, levels, lambda band, _: pywt.threshold(band, 1.5))
        cases.append((signal, f"--wavelet {wavelet} --boundary {mode} --levels {levels} --threshold 1.5", expected))
    check_all(rankfold, cases)


def test_dropped_bands_match_pywavelets(rankfold):
    cases = []
    for mode, samples in itertools.product(MODES, [128, 1001]):
        signal = noisy_signal(samples)
        a, d4, d3, d2, d1 = pywt.wavedec(signal, "db5", mode, 4)
        expected = pywt.waverec([0 * a, d4, 0 * d3, d2, 0 * d1], "db5", mode)[:samples]
        cases.append((signal, f"--wavelet db5 --boundary {mode} --levels 4 --drop d1,a,d3", expected))
    check_all(rankfold, cases)


def test_circular_is_periodization_shifted_at_each_level(rankfold):
    def without_baseline(x, wavelet, levels):
        if levels == 0:
            return 0 * x
        shift = wavelet.dec_len // 2 - 1
        a, d = pywt.dwt(np.roll(np.pad(x, (0, x.size % 2), "edge"), -shift), wavelet, "periodization")
        finer = pywt.idwt(without_baseline(a, wavelet, levels - 1), d, wavelet, "periodization")
        return np.roll(finer, shift)[: x.size]

    signals = [noisy_signal(samples) for samples in (64, 151, 1000)]
    pairs = itertools.product(signals, map(pywt.Wavelet, ["db3", "sym4", "bior2.4"]))
    check_all(
        rankfold, [(x, f"--wavelet {w.name} --drop a --boundary circular", without_baseline(x, w, 6)) for x, w in pairs]
    )


def test_bayes_and_universal_match_scikit_image(rankfold):
    restoration = pytest.importorskip("skimage.restoration")
    methods = {"bayes": "BayesShrink", "universal": "VisuShrink"}
    cases = []
    for rule, wavelet, samples, dtype in itertools.product(
        methods, ["db2", "db3", "sym8", "coif2"], [151, 4096, 50_001], TOLERANCES
    ):
        signal = noisy_signal(samples, dtype)
        expected = restoration.denoise_wavelet(signal.astype("float64"), wavelet=wavelet, method=methods[rule])
        cases.append((signal, f"--wavelet {wavelet} --threshold {rule}", expected))
    signal = noisy_signal(3000)
    expected = restoration.denoise_wavelet(signal, sigma=0.8, wavelet="db3", mode="hard", wavelet_levels=3)
    check_all(rankfold, [*cases, (signal, "--noise 0.8 --shrink hard --levels 3", expected)])


def test_minimax_and_sure_match_their_definitions(rankfold):
    def minimax(_, sigma, samples):
        return sigma * (0.3936 + 0.1829 * np.log2(samples)) * (samples > 32)

    def sure(band, sigma, _):
        sizes = np.abs(band) / sigma
        risks = [np.sum(np.minimum(sizes, size) ** 2) - 2 * np.sum(sizes <= size) for size in sizes]
        return np.abs(band)[np.argmin(risks)]

    cases = []
    for rule, noise, shrink, samples in itertools.product(
        [minimax, sure], ["finest", "level"], ["soft", "hard"], [32, 1001]
    ):

        def edit(band, finest, rule=rule, noise=noise, shrink=shrink, samples=samples):
            return pywt.threshold(band, rule(band, sigma_of(band if noise == "level" else finest), samples), shrink)

        signal = noisy_signal(samples)
        options = f"--levels 3 --threshold {rule.__name__} --noise {noise} --shrink {shrink}"
        cases.append((signal, options, edited(signal, "db3", "symmetric", 3, edit)))
    check_all(rankfold, cases)


def stationary(signal, wavelet, levels, mode, edit):
    """PyWavelets' `swt` of the continued signal and back, after `edit(band, level)` of each detail band."""
    reach = pywt.Wavelet(wavelet).dec_len << levels
    even = pywt.pad(signal.astype("float64"), 0, mode)  # periodization repeats the last of an odd number
    padded = pywt.pad(even, (reach, reach + -even.size % 2**levels), mode)
    approximation, *details = pywt.swt(padded, wavelet, levels, trim_approx=True)
    bands = [approximation, *(edit(band, levels - i) for i, band in enumerate(details))]
    return pywt.iswt(bands, wavelet)[reach : reach + signal.size]


def test_the_stationary_transform_matches_swt_for_every_wavelet(rankfold):
    random = np.random.default_rng(2)
    cases = []
    for wavelet, mode in zip(WAVELETS, itertools.cycle(MODES)):
        signal = noisy_signal(random.integers(3, 700) | random.integers(2), random.choice(list(TOLERANCES)))
        levels = random.integers(1, min(signal.size.bit_length(), 6))
        expected = stationary(signal, wavelet, levels, mode, lambda band, _: pywt.threshold(band, 1.5))
        options = f"--stationary --wavelet {wavelet} --boundary {mode} --levels {levels} --threshold 1.5 --shrink soft"
        cases.append((signal, options, expected))
    check_all(rankfold, cases)


def test_the_stationary_defaults_take_the_cutoffs_of_the_decimated_transform(rankfold):
    cases = []
    for samples in (13, 151, 1001, 9999):
        signal = noisy_signal(samples)
        cutoff = sigma_of(pywt.dwt(signal, "sym4")[1]) * np.sqrt(2 * np.log(samples))
        levels = np.clip(pywt.dwt_max_level(samples, "sym4"), 1, 7)
        hard = stationary(signal, "sym4", levels, "symmetric", lambda band, _, at=cutoff: band * (abs(band) >= at))
        dropped = stationary(signal, "sym4", levels, "symmetric", lambda band, level: band * (level != 1))
        cases += [(signal, "--stationary", hard), (signal, "--stationary --drop d1", dropped)]
    check_all(rankfold, cases)


def test_highpass_is_swt_without_its_approximation(rankfold):
    cases = []
    for samples, levels, memory in ((1001, 5, "1G"), (20_001, 9, "1G"), (20_001, 9, "200K"), (9000, 11, "100K")):
        signal = noisy_signal(samples)
        padding = (8 << levels, (8 << levels) + -samples % 2**levels)
        baseline, *details = pywt.swt(np.pad(signal, padding, "symmetric"), "sym4", levels, trim_approx=True)
        expected = pywt.iswt([0 * baseline, *details], "sym4")[padding[0] : -padding[1]]
        cases.append((signal, f"--rate {2 << levels} --highpass 1 --memory {memory}", expected))
    check_all(rankfold, cases)


@pytest.mark.parametrize(
    ("name", "decimated", "averaged"),
    [("Blocks", 24.2, 28.7), ("Bumps", 23.6, 28.5), ("HeaviSine", 30.3, 34.0), ("Doppler", 26.8, 31.8)],
)
def test_the_standard_signals_come_out_this_clean(rankfold, name, decimated, averaged):
    clean = pywt.data.demo_signal(name, 4096)
    clean *= 7 / clean.std()
    rankfold.save("in.npy", clean + np.random.default_rng(0).normal(size=(40, 4096)))
    for options, decibels in (([], decimated), (["--stationary"], averaged)):
        rankfold.run("denoise", "in.npy", "-o", "out.npy", *options)
        assert 10 * np.log10(49 / np.mean((rankfold.load("out.npy") - clean) ** 2)) == pytest.approx(decibels, abs=0.4)
