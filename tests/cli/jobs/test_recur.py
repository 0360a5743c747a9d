"""recur, held to the plain serial loop."""

import numpy as np
import pytest
from arrays import DTYPES, random_bits, run_batch
from workloads import ranks_of, send, wait_until

OUTPUTS = ["state.npy", "history.npy"]
WRITE_BOTH = ["-o", "state.npy", "--history", "history.npy"]


def random_increments(chains, steps, lanes, seed=0):
    def halves(values):
        return values % np.uint64(2**32), values // np.uint64(2**32)

    chain, block = np.indices((chains, (steps * lanes + 3) // 4), dtype=np.uint64)
    a, b, c, d = *halves(block), *halves(chain)
    for turn in range(10):
        keys = np.array([(seed + turn * 0x9E3779B9) % 2**32, ((seed >> 32) + turn * 0xBB67AE85) % 2**32], np.uint64)
        (a_low, a_high), (c_low, c_high) = halves(a * np.uint64(0xD2511F53)), halves(c * np.uint64(0xCD9E8D57))
        a, b, c, d = c_high ^ b ^ keys[0], c_low, a_high ^ d ^ keys[1], a_low
    words = np.dstack([a, b, c, d]).reshape(chains, -1)[:, : steps * lanes]
    return words.astype(np.int64).reshape(chains, steps, lanes) // 2


def shuffle(lanes):
    return [i // 2 + i % 2 * lanes // 2 for i in range(lanes)]


def serial_loop(increments, permutation, initial=0, every=1):
    """The final states and the history."""
    chains, steps, lanes = increments.shape
    state = np.broadcast_to(np.asarray(initial).astype(np.int64), (chains, lanes))
    history = np.empty((chains, steps // every, lanes), np.int64)
    for step, values in enumerate(np.abs(increments.astype(np.int64)).swapaxes(0, 1), 1):
        state = (state + values)[:, permutation]
        if step % every == 0:
            history[:, step // every - 1] = state
    return state, history


def assert_result(rankfold, summary, expected, names=OUTPUTS):
    for name, array in zip(names, expected, strict=True):
        np.testing.assert_array_equal(rankfold.load(name), array, name, strict=True)
    state = expected[0]
    assert summary["state"] == state[:1].ravel().tolist()
    assert summary["sum"] == str(sum(state.ravel().tolist()))


def test_defaults(rankfold, backend):
    summary = rankfold.json("recur", backend=backend)
    assert summary["state"][:3] == [1126929369160, 1081905758693, 1091168716697]
    assert summary["sum"] == "35069819568414"
    assert (summary["chains"], summary["steps"], summary["lanes"]) == (1, 1024, 32)
    assert "1126929369160 1081905758693 1091168716697" in rankfold.run("recur", backend=backend).stdout


def random_case(rankfold, random, name):
    """A command line that mixes the options at random, and its result."""
    chains, steps, lanes = (int(random.choice(sizes)) for sizes in ([1, 2, 5, 40], [0, 1, 7, 333], [1, 2, 7, 32, 50]))
    every, seed = int(random.choice([1, 2, 50, 333, 400])), int(random.integers(2**64, dtype=np.uint64))
    line = (
        f"recur --chains {chains} --steps {steps} --lanes {lanes} -o {name}s.npy --history {name}h.npy --every {every}"
    )

    def supply(option, shape):
        values = random_bits(random, random.choice(DTYPES[:8]), (chains, *shape)[random.integers(2) :])
        return f" --{option} {rankfold.save(f'{name}{option}.npy', values)}", np.broadcast_to(values, (chains, *shape))

    given, initial = supply("initial", (lanes,)) if random.integers(2) else ("", 0)
    line += given
    if random.integers(2):
        given, increments = supply("increments", (steps, lanes))
    else:
        given, increments = f" --seed {seed}", random_increments(chains, steps, lanes, seed)
    permutation = shuffle(lanes)
    if lanes % 2 or random.integers(2):
        permutation = random.permutation(lanes).astype(random.choice(DTYPES[:8]))
        given += f" --permutation {rankfold.save(f'{name}p.npy', permutation)}"
    return line + given, serial_loop(increments, permutation, initial, every)


@pytest.mark.parametrize(("ranks", "memory"), [(1, "1G"), (1, "64K"), (3, "1G"), (2, "64K")])
def test_random_options(rankfold, backend, ranks, memory):
    random = np.random.default_rng([ranks, len(memory)])
    lines, results = zip(*(random_case(rankfold, random, i) for i in range(40)), strict=True)
    summaries = run_batch(rankfold, backend, lines, "--memory", memory, ranks=ranks)
    for i, (summary, expected) in enumerate(zip(summaries, results, strict=True)):
        assert_result(rankfold, summary, expected, [f"{i}s.npy", f"{i}h.npy"])


def test_the_most_lanes(rankfold, backend):
    permutation = np.random.default_rng(1).permutation(65536)
    arguments = ["--permutation", rankfold.save("p.npy", permutation), "--steps", 40, "--every", 2, "--memory", "8M"]
    summary = rankfold.json("recur", *arguments, *WRITE_BOTH, backend=backend)
    assert_result(rankfold, summary, serial_loop(random_increments(1, 40, 65536), permutation, every=2))


@pytest.mark.parametrize("every", [1, 7, 3000])
def test_increments_and_history_larger_than_memory(rankfold, backend, every):
    increments = random_bits(np.random.default_rng(2), "i8", (2, 10_000, 64))
    arguments = ["--increments", rankfold.save("r.npy", increments), "--every", every, "--memory", "32K"]
    summary = rankfold.json("recur", *arguments, *WRITE_BOTH, backend=backend, ranks=2)
    assert_result(rankfold, summary, serial_loop(increments, shuffle(64), every=every))


def test_streaming_keeps_to_the_memory_limit(rankfold):
    idle = rankfold.peak_memory("recur")
    streaming = rankfold.peak_memory("recur", "--steps", 2**19, "--history", "history.npy", "--memory", "4M")
    assert rankfold.load("history.npy").nbytes == 128 * 2**20
    assert streaming - idle < 16 * 2**20


@pytest.mark.parametrize("shape", [["--steps", 30_001, "--every", 3], ["--chains", 500, "--steps", 50, "--every", 9]])
def test_same_bytes_in_every_layout(rankfold, layout, shape):
    rankfold.assert_same_bytes(layout, ["recur", "--lanes", 10, *shape, *WRITE_BOTH], OUTPUTS)


def kill_in_step(rankfold, arguments, step, ranks):
    """Runs a command in many small tiles, until its last rank has saved some of one of the checkpoint's steps."""
    records = f"saved/rankfold-step{step}-run*-rank{ranks - 1}"
    earlier = set(rankfold.folder.glob(records))
    process = rankfold.start(rankfold.command_line([*arguments, "--checkpoint-every", 0, "--memory", "16K"], ranks))
    saved = wait_until(lambda: set(rankfold.folder.glob(records)) - earlier, process)
    send(ranks_of(process) if saved else [])
    _, errors = process.communicate()
    assert saved, errors
    assert (rankfold.folder / "saved/rankfold-manifest").exists()


# Three plans come before the two passes that split chains in time, and one before the pass over whole chains.
@pytest.mark.parametrize(("shape", "stops"), [((1, 150_000, 16), [3, 4, 4]), ((40_000, 6, 16), [1, 1])])
def test_resumes_with_other_ranks_back_end_and_memory(rankfold, backend, shape, stops):
    increments = random_bits(np.random.default_rng(3), "i4", shape)
    arguments = ["recur", "--increments", rankfold.save("r.npy", increments), "--every", 3, *WRITE_BOTH]
    expected = rankfold.outcome(arguments, OUTPUTS)
    arguments += ["--checkpoint", "saved"]
    for step, ranks in zip(stops, [2, 3, 2], strict=False):
        kill_in_step(rankfold, arguments, step, ranks)
    assert rankfold.outcome([*arguments, "--memory", "1M"], OUTPUTS, ranks=2, backend=backend) == expected


def test_text_files_and_the_identity(rankfold):
    (rankfold.folder / "r.csv").write_text("1,-2,3\n-10,20,30\n")
    (rankfold.folder / "x.csv").write_text("100,200,300\n")
    (rankfold.folder / "p.txt").write_text("1\n2\n0\n")
    arguments = ["recur", "--increments", "r.csv", "--initial", "x.csv", "--chains", 2, "--permutation"]
    assert rankfold.json(*arguments, "identity")["state"] == [111, 222, 333]
    assert rankfold.json(*arguments, "p.txt")["state"] == [323, 131, 212]


def test_no_chains(rankfold):
    summary = rankfold.json("recur", "--chains", 0, *WRITE_BOTH)
    assert_result(rankfold, summary, (np.empty((0, 32), np.int64), np.empty((0, 1024, 32), np.int64)))


@pytest.mark.parametrize(
    ("arguments", "array", "words"),
    [
        (["--lanes", 7], None, "even number of lanes"),
        (["--lanes", 0], None, "--lanes"),
        (["--lanes", 65538], None, "--lanes"),
        (["--steps", -1], None, "--steps"),
        (["--steps", 2**58], None, "--steps"),
        (["--every", 2], None, "--history"),
        (["--every", 0, "--history", "h.npy"], None, "--every"),
        (["--permutation"], [0, 2, 2], "element 2 repeats 2"),
        (["--permutation"], [0, -1], "element 1 is -1"),
        (["--permutation"], [1, 2], "element 1 is 2"),
        (["--permutation"], [[0, 1], [2, 3]], "one row or column"),
        (["--permutation"], [0.0, 1.0], "needs integers"),
        (["--permutation"], range(65537), "to 65536"),
        (["--lanes", 4, "--permutation"], [0, 1], "gives 2 lanes, but --lanes gives 4"),
        (["--initial"], [1, 2, 3], "even number of lanes"),
        (["--initial"], 5, "(lanes) or (chains, lanes)"),
        (["--chains", 3, "--initial"], [[1, 2], [3, 4]], "gives 2 chains, but --chains gives 3"),
        (["--increments"], [1, 2], "(steps, lanes)"),
        (["--steps", 3, "--increments"], [[1, 2]], "gives 1 steps, but --steps gives 3"),
        (["--seed", 3, "--increments"], [[1, 2]], "--seed"),
    ],
)
def test_bad_input(rankfold, arguments, array, words):
    file = [] if array is None else [rankfold.save("given.npy", array)]
    assert words in rankfold.error("recur", "-o", "state.npy", *arguments, *file)
