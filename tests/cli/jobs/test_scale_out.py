"""More ranks take work away from each other, by the summary's counts, and change no byte."""

import numpy as np
import pytest

SPATIAL = {
    "nearest": "nearest a.npy b.npy -o out.npy",
    "top": "nearest a.npy a.npy --top 8 --exclude-self --indices out.npy",
    "pairs": "nearest a.npy a.npy --max-distance 1.2 --pairs out.npy",
    "change": "change a.npy b.npy --normal-radius 1.5 --radius 0.6 --depth 0.6 -o out.npy",
}


def shuffled(random, rows, _ranks):
    return random.random((rows, 3)) * rows ** (1 / 3)


def in_a_row(random, rows, ranks):
    """Each rank's share is a cube."""
    points = random.random((rows, 3))
    points[:, 0] += np.arange(rows) * ranks // rows
    return points * (rows / ranks) ** (1 / 3)


def plummer(random, rows, _ranks):
    directions = random.normal(size=(rows, 3))
    radii = (random.random(rows) ** (-2 / 3) - 1) ** -0.5 * (rows / 4) ** (1 / 3)
    return directions * (radii / np.linalg.norm(directions, axis=1))[:, None]


def save_clouds(rankfold, make, rows, ranks):
    for seed, name in enumerate("ab"):
        rankfold.save(f"{name}.npy", make(np.random.default_rng(seed), rows, ranks).astype(np.float32))


def run(rankfold, line, ranks, backend="cpu", comm=None):
    summary = rankfold.json(*line.split(), ranks=ranks, backend=backend, comm=comm)
    return summary, [path.read_bytes() for path in sorted(rankfold.folder.glob("out*"))]


@pytest.mark.parametrize("make", [in_a_row, plummer])
@pytest.mark.parametrize("more", ["b.npy --top 5", "--box 20,25,0"])
def test_the_nearest_and_the_counts_share_their_shards(rankfold, backend, make, more):
    save_clouds(rankfold, make, 20_000, 3)
    line = f"nearest a.npy {more} --max-distance 1.5 --split space --indices out.npy --counts out_counts.npy"
    assert run(rankfold, line, 3, backend)[1] == run(rankfold, line, 1)[1]


@pytest.mark.parametrize("make", [shuffled, in_a_row, plummer])
@pytest.mark.parametrize("job", SPATIAL)
def test_a_fixed_cloud_is_shared_evenly(rankfold, job, make):
    save_clouds(rankfold, make, 60_000, 5)
    (alone, expected), (shared, outputs) = (run(rankfold, SPATIAL[job], ranks) for ranks in (1, 5))
    assert outputs == expected and shared["notices"] == alone["notices"]
    assert shared["busiest"]["work"] <= 1.3 * alone["busiest"]["work"] / 5
    assert (alone["busiest"]["received"], alone["busiest"]["waits"]) == (0, 0)


@pytest.mark.parametrize("job", SPATIAL)
def test_compact_domains_stay_and_cost_the_same_on_more_ranks(rankfold, job):
    costs = []
    for ranks in 3, 5:
        save_clouds(rankfold, in_a_row, 20_000 * ranks, ranks)
        costs.append(run(rankfold, SPATIAL[job], ranks)[0]["busiest"])
    few, more = costs
    assert all(more[count] <= 1.25 * few[count] for count in ("read", "received", "held", "work", "waits"))
    assert more["received"] < 2 * 20_000 * 12  # less than a copy of its own points


def test_a_crowd_of_equal_points_is_shared_too(rankfold):
    """As a scanner leaves them, where it had no return."""
    points = shuffled(np.random.default_rng(0), 60_000, 1).astype(np.float32)
    points[np.random.default_rng(1).random(len(points)) < 0.7] = 5
    rankfold.save("a.npy", points)
    (alone, expected), (shared, outputs) = (run(rankfold, SPATIAL["top"], ranks) for ranks in (1, 5))
    assert outputs == expected and shared["busiest"]["work"] <= 1.3 * alone["busiest"]["work"] / 5


def awkward_cloud(random, rows, dtype):
    kind = random.integers(6)
    points = random.normal(size=(rows, 3))
    if kind == 0:
        points = points.round()  # ties, and both zeros
    elif kind == 1:
        points = points[np.argsort(points[:, 0])] * [30, 1, 1]
    elif kind == 2:
        points = points * random.choice([0.001, 1], (rows, 1), p=[0.9, 0.1]) + random.integers(2) * 50
    elif kind == 3:
        points[:, 1:] = 0
    elif kind == 4:
        points[1 : rows // 2] = np.nan
    return points.astype(dtype)


@pytest.mark.parametrize("seed", range(6))
def test_awkward_clouds_give_the_same_bytes_from_regions(rankfold, layout, seed):
    random = np.random.default_rng(seed)
    for name in "ab":
        rows = random.choice([2, 40, 1500, 6000])
        rankfold.save(f"{name}.npy", awkward_cloud(random, rows, random.choice(["f4", "f8"])))
    reference = random.choice(["a.npy", "b.npy"])
    lists = ["--top", random.choice([1, 3, 70]), "--indices", "i.npy", *["--exclude-self"] * random.integers(2)]
    for options, output in (
        (lists, "i.npy"),
        (["--max-distance", random.choice([0, 0.0003]), "--pairs", "p.npy"], "p.npy"),
    ):
        line = ["nearest", "a.npy", reference, *options, "-o", "d.npy", "--offsets", "o.npy", "--split", "space"]
        rankfold.assert_same_bytes(layout, line, ["d.npy", "o.npy", output], small_memory="1M")


def test_change_and_meshes_give_the_same_bytes_from_regions(rankfold, layout):
    # A GPU distributes only large clouds unasked.
    rows = 600_000 if layout.backend == "cuda" else 20_000
    save_clouds(rankfold, in_a_row, rows, 3)
    rankfold.assert_same_bytes(layout, SPATIAL["change"].split(), ["out.npy"], small_memory="16M")
    rankfold.save("faces.npy", np.argsort(rankfold.load("b.npy")[:3000, 0]).reshape(-1, 3))
    rankfold.save("a.npy", rankfold.load("a.npy")[:2000])
    line = "nearest a.npy b.npy --faces faces.npy --signed --split space -o out.npy --indices out.ibin"
    rankfold.assert_same_bytes(layout, line.split(), ["out.npy", "out.ibin"], small_memory="16M")


@pytest.mark.parametrize(("gallery", "probes", "split"), [(3000, 60, "gallery"), (60, 3000, "probes")])
@pytest.mark.parametrize(
    "line", ["search a.npy b.npy --top 5", "score a.npy b.npy --top 5 --indices out.ibin", "score a.npy b.npy"]
)
def test_the_smaller_side_is_replicated(rankfold, backend, line, gallery, probes, split):
    for name, rows in ("a.npy", gallery), ("b.npy", probes):
        rankfold.save(name, np.random.default_rng(rows).integers(-99, 99, (rows, 64), dtype=np.int8))
    (alone, expected), (shared, outputs) = (run(rankfold, f"{line} -o out.npy", ranks, backend) for ranks in (1, 3))
    assert outputs == expected and shared["split"] == split
    assert shared["busiest"]["work"] == alone["busiest"]["work"] / 3
    assert shared["busiest"]["received"] < 60 * (64 + 5 * 16) + 1000


def test_a_set_that_meets_itself_is_read_once_and_its_groups_merge_once(rankfold):
    rows = 12_000
    rankfold.save("a.npy", np.random.default_rng(0).normal(size=(rows, 16)).astype(np.float32))
    line = "search a.npy --threshold 0.9 --pairs out.npy --groups out.ibin"
    (alone, expected), (shared, outputs) = (run(rankfold, line, ranks) for ranks in (1, 3))
    assert outputs == expected and shared["bytes"]["read"] == alone["bytes"]["read"] == rows * 64
    # The rows, each one's count of pairs, and a forest from each of two ranks.
    assert shared["busiest"]["received"] < rows * (64 + 8 + 2 * 8)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "line",
    ["nearest a.npy a.npy --max-distance 1.2 --pairs out.npy", "search a.npy b.npy --threshold 0 --pairs out.npy"],
)
def test_pairs_beyond_memory_read_in_proportion(rankfold, line, ranks):
    rankfold.save("b.npy", np.ones((20, 3), np.float32))
    reads = []
    for rows in 20_000, 80_000:
        rankfold.save("a.npy", shuffled(np.random.default_rng(0), rows, 1).astype(np.float32))
        summary, outputs = run(rankfold, f"{line} --memory 400K", ranks)
        reads.append(summary["bytes"]["read"])
    assert outputs == run(rankfold, line, 1)[1] and reads[1] <= 1.3 * 4 * reads[0]


def test_a_long_signal_costs_a_rank_the_same_on_more_ranks(rankfold):
    costs = []
    for ranks in 5, 12:
        rankfold.save("a.npy", np.random.default_rng(0).normal(size=1_500_000 * ranks).astype(np.float32))
        costs.append(run(rankfold, "denoise a.npy -o out.npy --threads 1", ranks)[0]["busiest"])
    assert all(costs[1][count] <= 1.25 * costs[0][count] for count in ("received", "held", "work"))


@pytest.mark.parametrize("faulty_lines", [[], [70_000], [45_000, 90_000]])
def test_ranks_that_share_a_text_find_its_first_fault(rankfold, faulty_lines):
    lines = [f"{row},{row / 8},-1.25" for row in range(100_000)]
    for line in faulty_lines:
        lines[line - 1] = "1,oops,2"
    (rankfold.folder / "a.csv").write_text("\n".join(lines))
    if faulty_lines:
        assert f"line {faulty_lines[0]}," in rankfold.error("stats", "a.csv", ranks=3)
    else:
        rankfold.run("add", "a.csv", "a.csv", "-o", "out.npy", ranks=3)
        np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * np.loadtxt(lines, delimiter=","))


@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 0.97), ("l2", 0.8), ("ip", 9)])
@pytest.mark.parametrize("ranks", [1, 3])
def test_copies_are_counted_and_joined_without_being_searched(rankfold, backend, ranks, metric, threshold):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2600, 5)).astype(np.float16)
    # Two that match each other, one that matches nothing by a product, and one that matches only itself.
    patterns = np.float16([[2, 2, 1, 1, 0], [2, 2, 1, 1.25, 0], [0] * 5, [-40, 30, -20, 50, 1]])
    copied = random.random(len(rows)) < 0.7
    rows[copied] = patterns[random.integers(4, size=copied.sum())]
    rankfold.save("a.npy", rows)
    line = f"search a.npy --metric {metric} --threshold {threshold} --groups out.npy"
    summary, groups = run(rankfold, line, ranks, backend)
    listed, expected = run(rankfold, f"{line} --pairs all.npy", ranks, backend)
    assert groups == expected and (summary["pairs"], summary["groups"]) == (
        len(rankfold.load("all.npy")),
        listed["groups"],
    )
    assert summary["busiest"]["work"] < listed["busiest"]["work"] / 5
