"""The files that the recipe in docs/search.md makes, read as the benchmark suites read them."""

import os

import numpy as np
from harness import PROGRAM, ROOT


def test_big_ann_benchmarks_gets_one_file_of_ids_and_then_distances(rankfold):
    random = np.random.default_rng(0)
    base, queries = (random.standard_normal((rows, 8), np.float32) for rows in (500, 7))
    for name, vectors in ("base.fbin", base), ("query.fbin", queries):
        (rankfold.folder / name).write_bytes(np.uint32(vectors.shape).tobytes() + vectors.tobytes())
    recipe = (ROOT / "docs/search.md").read_text().partition("## Ground truth for an index")[2].partition("\n## ")[0]
    lines = [line for line in recipe.splitlines() if line.startswith("    ") and "bin" in line]
    path = f"{PROGRAM.parent}:{os.environ['PATH']}"
    rankfold.finish(rankfold.start(["sh", "-ec", "\n".join(lines)], {"PATH": path}))

    counts, ids, distances = np.split(np.fromfile(rankfold.folder / "groundtruth.bin", "<i4"), [2, 2 + 7 * 100])
    squares = ((queries[:, None].astype(float) - base) ** 2).sum(2)
    assert counts.tolist() == [7, 100]
    np.testing.assert_array_equal(ids.reshape(7, 100), np.argsort(squares)[:, :100])
    np.testing.assert_allclose(distances.view("<f4").reshape(7, 100), np.sort(squares)[:, :100], rtol=1e-6)
