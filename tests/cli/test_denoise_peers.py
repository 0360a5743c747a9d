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
    check_all(rankfold, [(x, f"--wavelet {w.name} --drop a", without_baseline(x, w, 6)) for x, w in pairs])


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
