"""Signals that are longer than memory, and so are split in time, give the bytes of whole ones."""

import signal

import numpy as np
import pytest
from arrays import run_batch
from reading import skip_without_library
from workloads import send, wait_until

OUTPUTS = ["out.npy", "sigmas.npy", "plot.svg"]


def recording(samples, channels, dtype="f4", gaps=False):
    random = np.random.default_rng(samples)
    time = np.arange(samples)[:, None]
    waves = 50 * np.sin(time / 300 + np.arange(channels)) + 40 * (time % 7001 < 3000) + time / 100
    table = (waves + random.normal(size=(samples, channels)) * 3).astype(dtype)
    if gaps:
        table[random.integers(samples, size=40), 0] = np.nan
        table[2040:13_000, 0] = table[:70, -1] = table[-2500:, -1] = np.inf
    return table


def random_line(random, number):
    wavelet = random.choice(["haar", "db3", "sym4", "bior4.4", "coif17"], p=[0.2, 0.3, 0.2, 0.2, 0.1])
    stationary = number % 3 == 0
    words = [
        f"--wavelet {wavelet} --levels {random.integers(1, 7 if stationary else 14)}",
        "--boundary " + ["circular", "periodization", "symmetric", "reflect"][number % 4],
        "--threshold " + random.choice(["bayes", "bayes", "universal", "minimax", "4"]),
        random.choice(["", "--noise level", "--noise 2.5"]),
        random.choice(["", "--shrink hard", "--shrink soft"]),
        random.choice(["", "", "--drop a", "--drop d1"]),
        random.choice(["--gaps bridge", "", "--gaps invalid"]),
        "--stationary" * stationary,
    ]
    return " ".join(words)


def assert_split_as_whole(rankfold, backend, lines, memories):
    """The lines take the memories in turn."""

    def outcomes(name, memories, backend):
        named = [
            f"{line} -o {name}{i}.npy --sigmas {name}{i}s.npy --memory {memories[i % len(memories)]}"
            for i, line in enumerate(lines)
        ]
        for i, summary in enumerate(run_batch(rankfold, backend, named)):
            arrays = [rankfold.load(f"{name}{i}{ending}.npy").tobytes() for ending in ("", "s")]
            yield summary["removed"], summary["invalid"], arrays

    split = outcomes("split", memories, backend)
    for line, found, expected in zip(lines, list(split), outcomes("whole", ["1G"], "cpu"), strict=True):
        assert (found == expected) is True, line


def test_any_options_give_the_bytes_of_whole_signals(rankfold, backend):
    random = np.random.default_rng(0)
    lines = []
    for number in range(36):
        dtype = random.choice(["f4", "f4", "f8", "i2"])
        samples = [65_536, 65_537, 65_535 + 2048][number] if number < 3 else random.integers(50_000, 70_000)
        table = recording(samples, random.integers(1, 4), dtype, gaps=dtype != "i2" and number % 5 < 2)
        if dtype == "f4" and number % 7 == 0:
            table *= 1e35
        axis = number % 2
        name = rankfold.save(f"{number}.npy", table.T.copy() if axis else table)
        lines.append(f"denoise {name} --axis {axis} {random_line(random, number)}")
    assert_split_as_whole(rankfold, backend, lines, ["400K", "400K", "400K", "400K", "1200K"])


def test_the_stationary_transform_is_split_at_any_number_of_levels(rankfold, backend):
    random = np.random.default_rng(1)
    lines = []
    for number in range(20):
        samples = int([16_384, 16_385][number] if number < 2 else random.integers(17_000, 40_000))
        dtype = random.choice(["f4", "f8", "i2"])
        table = recording(samples, random.integers(1, 6), dtype, gaps=dtype != "i2" and number % 3 == 0)
        words = [
            f"denoise {rankfold.save(f'{number}.npy', table)} --axis 0",
            "--wavelet " + random.choice(["haar", "db3", "sym4", "bior4.4", "db10"]),
            "--boundary " + ["circular", "periodization", "symmetric", "reflect"][number % 4],
            f"--rate {2 << (14 - number % 7)} --highpass 1" if number % 5 else "--stationary --levels 12 --drop d2,d11",
            random.choice(["", "", "--threshold bayes", "--threshold sure", "--threshold universal --noise level"]),
            "--keep-columns 0" * (number % 6 == 1),
        ]
        lines.append(" ".join(words))
    assert_split_as_whole(rankfold, backend, lines, ["300K", "300K", "1M"])


def test_highpass_needs_no_more_memory_at_more_levels(rankfold):
    rankfold.save("in.npy", np.resize(recording(70_001, 1, "i2"), 3_000_000))
    line = ["denoise", "in.npy", "-o", "out.npy", "--memory", "8M", "--threads", 2, "--highpass", 1, "--rate"]
    decimated = rankfold.peak_memory(*line, 1 << 22, "--decimated")
    for levels in (13, 21):
        assert rankfold.peak_memory(*line, 2 << levels) - decimated < 8 * 2**20


@pytest.mark.parametrize(
    "options", ["--keep-columns 1", "--stationary --boundary circular", "--rate 9999 --highpass 1 --threshold sure"]
)
def test_the_same_bytes_in_any_layout(rankfold, layout, options):
    rankfold.save("in.npy", recording(150_001, 3, gaps="circular" not in options))
    line = f"denoise in.npy --axis 0 -o out.npy --sigmas sigmas.npy --plot plot.svg {options}"
    rankfold.assert_same_bytes(layout, line.split(), OUTPUTS, small_memory="2M")
    assert sorted(path.name for path in rankfold.folder.iterdir()) == ["in.npy"]


def test_a_signal_cut_into_files_has_no_seam(rankfold, backend):
    h5py = pytest.importorskip("h5py")
    skip_without_library(rankfold, "probe.h5", "libhdf5-dev")
    table = recording(90_001, 5, "i2")
    rankfold.run("denoise", rankfold.save("whole.npy", table), "--axis", 0, "-o", "out.npy")
    parts = np.split(table, [1, 2048, 2048, 30_011, 89_999])
    for folder in ("day", "clean"):
        (rankfold.folder / folder).mkdir()
    for number, part in enumerate(parts):
        with h5py.File(rankfold.folder / f"day/{number}.h5", "w") as file:
            file["raw"] = part
    for ranks, memory in ((1, "1G"), (3, "1M")):
        arguments = ["day/*.h5:/raw", "--axis", 0, "-o", "clean/{stem}.h5:/raw", "--memory", memory]
        rankfold.run("denoise", *arguments, ranks=ranks, backend=backend)
        cleaned = []
        for number in range(len(parts)):
            with h5py.File(rankfold.folder / f"clean/{number}.h5") as file:
                cleaned.append(file["raw"][()])
        assert [len(part) for part in cleaned] == [len(part) for part in parts]
        assert np.concatenate(cleaned).tobytes() == rankfold.load("out.npy").tobytes()


@pytest.mark.parametrize("ranks", [1, 3])
def test_wide_text_in_many_files_is_parsed_into_scratch(rankfold, ranks):
    table = np.random.default_rng(0).integers(-99, 99, (18, 10, 4000)) / 4
    for number, part in enumerate(table):
        np.savetxt(rankfold.folder / f"part{number}.csv", part, delimiter=",", fmt="%.2f")
    rankfold.run("denoise", rankfold.save("whole.npy", np.vstack(table)), "--axis", 0, "-o", "expected.npy")
    summary = rankfold.json("denoise", "part*.csv", "--axis", 0, "--memory", "4M", "-o", "out.npy", ranks=ranks)
    np.testing.assert_array_equal(rankfold.load("out.npy"), rankfold.load("expected.npy"))
    assert summary["bytes"]["written"] == 2 * table.nbytes


def test_memory_does_not_grow_with_the_length(rankfold):
    def peak(samples):
        rankfold.save("in.npy", np.resize(recording(70_001, 1, "i2"), samples))
        return rankfold.peak_memory("denoise", "in.npy", "-o", "out.npy", "--memory", "8M", "--threads", 2)

    assert peak(16_000_000) - peak(2_000_000) < 8 * 2**20


def times_read(rankfold, backend, table, options, ranks=1):
    """How often its size a table's run reads, scratch included. The result must be that of whole signals."""
    line = ["denoise", rankfold.save("in.npy", table), "--axis", 0, *options.split()]
    summary = rankfold.json(*line, "-o", "out.npy", backend=backend, ranks=ranks)
    rankfold.run(*line, "-o", "whole.npy", "--memory", "4G")  # the last --memory counts
    assert rankfold.load("out.npy").tobytes() == rankfold.load("whole.npy").tobytes()
    return summary["bytes"]["read"] / table.nbytes


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((1_500_001, 3), "f4", "--memory 16M"),
        ((1_500_001, 3), "f8", "--memory 16M"),
        ((1_500_001, 3), "f4", "--noise level --memory 16M"),
        ((300_001, 16), "f4", "--stationary --memory 18M"),
        ((120_001, 300), "f4", "--memory 260M"),
        ((120_001, 150), "f8", "--memory 260M"),
    ],
)
def test_a_table_that_does_not_fit_is_read_five_times_at_most(rankfold, backend, shape, dtype, options):
    assert 4 < times_read(rankfold, backend, recording(*shape, dtype), options) <= 5


def test_ties_that_overflow_a_shortlist_take_another_pass(rankfold, backend):
    table = np.random.default_rng(0).integers(-2, 3, (1_500_001, 3)).astype("f4")
    assert round(times_read(rankfold, backend, table, "--wavelet haar --memory 16M")) == 5


def test_details_that_differ_only_by_rounding_overflow_two_shortlists(rankfold, backend):
    table = np.tile(np.sin(2 * np.pi * np.arange(3_000_001) / 100)[:, None], 4)
    assert round(times_read(rankfold, backend, table, "--memory 20M")) == 6


@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_ranks_read_a_table_once_if_their_shares_fit(rankfold, backend, dtype):
    table = recording(1_500_001, 3, dtype, gaps=dtype == "f8")
    assert round(times_read(rankfold, backend, table, "--gaps bridge --memory 2G", ranks=3), 1) == 1


def test_sure_takes_whole_columns_of_a_table_that_does_not_fit(rankfold, backend):
    rankfold.save("in.npy", recording(9001, 40))
    line = ["denoise", "in.npy", "--axis", 0, "--threshold", "sure", "-o", "out.npy", "--sigmas", "sigmas.npy"]
    assert rankfold.outcome([*line, "--memory", "1M"], OUTPUTS[:2], backend=backend) == rankfold.outcome(
        line, OUTPUTS[:2]
    )


def test_a_resume_does_not_take_the_decimated_defaults_for_those_of_highpass(rankfold):
    rankfold.save("in.npy", np.zeros((20_000, 16), "f4"))
    line = "denoise in.npy -o out.npy --rate 8 --highpass 1 --threshold 1 --checkpoint saved --checkpoint-every 0"
    process = rankfold.start(rankfold.command_line([*line.split(), "--memory", "8K"]))
    assert wait_until(lambda: any(rankfold.folder.glob("saved/*-rank0")), process)
    send([process.pid], signal.SIGUSR1)
    rankfold.finish(process, status=75)
    for option, value in (("--wavelet", "db3"), ("--shrink", "soft")):
        assert option in rankfold.error(*line.split(), option, value)


def test_a_scratch_folder_must_be_usable(rankfold):
    rankfold.save("in.npy", recording(90_001, 1))
    arguments = ["denoise", "in.npy", "--axis", 0, "-o", "out.npy", "--memory", "400K", "--scratch", "absent"]
    assert "--scratch" in rankfold.error(*arguments)
