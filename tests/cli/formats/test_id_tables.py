"""Outputs that name rows by their ids, and Parquet as an output, as pandas and Arrow read them."""

import numpy as np
import pytest
from reading import skip_without_library

pd = pytest.importorskip("pandas")

IDS = ["a,b", 'say "hi"', "007", "two\nlines", "été", "#1"]
VECTORS = np.float32([[1, 0], [0, 1], [1, 0.01], [-1, 0], [0.01, 1], [1, 0.02]])


@pytest.fixture
def arrow(rankfold):
    skip_without_library(rankfold, "probe.parquet", "pyarrow")
    pytest.importorskip("pyarrow.parquet")
    return pytest.importorskip("pyarrow")


def save_shards(rankfold, arrow, cuts, **columns):
    table = arrow.table(columns)
    for number, (first, end) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        arrow.parquet.write_table(table[first:end], rankfold.folder / f"shard-{number}.parquet", row_group_size=500)
    return "shard-*.parquet:emb"


def rows_of(rankfold, arrow, name):
    if name.endswith(".parquet"):
        return arrow.parquet.read_table(rankfold.folder / name).to_pydict()
    separator = {"csv": ",", "tsv": "\t", "txt": " "}[name[-3:]]
    texts = dict.fromkeys(["id", "kept_id", "group_id", "probe_id", "gallery_id"], str)
    return pd.read_csv(rankfold.folder / name, sep=separator, dtype=texts, float_precision="round_trip").to_dict("list")


def named(rows):
    return [IDS[row] for row in rows]


@pytest.mark.parametrize("extension", ["parquet", "csv", "tsv", "txt"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_each_output_is_a_table_of_ids(rankfold, arrow, extension, ranks):
    shards = save_shards(rankfold, arrow, [2, 2], id=IDS, emb=list(VECTORS))
    dropped, groups, pairs, lists = (f"{name}.{extension}" for name in ("dropped", "groups", "pairs", "lists"))
    line = ["search", shards, "--ids", "id", "--threshold", 0.99, "-o", "s.npy"]
    rankfold.run(*line, "--duplicates", dropped, "--groups", groups, "--pairs", pairs, ranks=ranks)
    assert rows_of(rankfold, arrow, dropped) == {"id": named([2, 4, 5]), "kept_id": named([0, 1, 0])}
    assert rows_of(rankfold, arrow, groups) == {"id": IDS, "group_id": named([0, 1, 0, 3, 1, 0])}
    assert rows_of(rankfold, arrow, pairs) == {
        "probe_id": named([0, 0, 1, 2]),
        "gallery_id": named([2, 5, 4, 5]),
        "score": rankfold.load("s.npy").tolist(),
    }
    rankfold.run(*line, "--top", 2, "--indices", lists, ranks=ranks)
    scores = rankfold.load("s.npy")
    assert rows_of(rankfold, arrow, lists) == {
        "probe_id": named([0, 0, 1, 2, 2, 4, 5, 5]),
        "gallery_id": named([2, 5, 4, 5, 0, 1, 2, 0]),
        "score": scores[np.isfinite(scores)].tolist(),
        "rank": [0, 1, 0, 0, 1, 0, 0, 1],
    }


def test_integer_ids_stay_integers_and_a_side_without_ids_has_its_numbers(rankfold, arrow):
    ids = 2**63 + np.arange(6, dtype="u8")
    shards = save_shards(rankfold, arrow, [], id=ids, emb=list(VECTORS))
    rankfold.run(
        "search", shards, rankfold.save("q.npy", VECTORS[[3]]), "--top", 1, "--ids", "id", "--indices", "i.parquet"
    )
    assert rows_of(rankfold, arrow, "i.parquet") == {
        "probe_id": [0],
        "gallery_id": [2**63 + 3],
        "score": [1],
        "rank": [0],
    }
    rankfold.run("search", shards, "--threshold", 1, "--ids", "id", "--duplicates", "none.parquet")
    assert arrow.parquet.read_table(rankfold.folder / "none.parquet").schema.types == [arrow.uint64()] * 2


def test_ids_in_a_text_keep_their_spelling(rankfold):
    (rankfold.folder / "g.csv").write_text("id,x,y\n007,1,0\n7,1,0\n")
    rankfold.run("search", "g.csv", "--threshold", 1, "--ids", "id", "--duplicates", "d.csv")
    assert (rankfold.folder / "d.csv").read_text() == "id,kept_id\n7,007\n"


def test_from_shards_to_the_ids_to_drop(rankfold, arrow):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(6000, 32)).astype("f4")
    vectors[5000:] = vectors[:1000] + random.normal(size=(1000, 32)) * 1e-4
    rows = [None if row in (3, 5003) else vector for row, vector in enumerate(vectors)]
    ids, is_web = [f"doc-{row}" for row in range(6000)], np.arange(6000) != 5007
    shards = save_shards(rankfold, arrow, [1700, 4100], id=ids, emb=rows, web=is_web)
    common = ["--ids", "id", "--memory", "512K"]
    summary = rankfold.json("kmeans", shards, "--clusters", 20, "--assignments", "clusters.parquet", *common, ranks=3)
    assert "2 of its vectors are null" in summary["notices"][0]
    assert rows_of(rankfold, arrow, "clusters.parquet")["cluster"][3] == -1
    filters = ["--labels", "clusters.parquet", "--same-label", "--mask", "shard-*.parquet:web"]
    summary = rankfold.json(
        "search", shards, "--threshold", 0.999, *filters, "--duplicates", "drop.parquet", *common, ranks=3
    )
    copied = [row for row in range(1000) if row not in (3, 7)]
    assert rows_of(rankfold, arrow, "drop.parquet") == {
        "id": [ids[5000 + row] for row in copied],
        "kept_id": [ids[row] for row in copied],
    }
    assert len(summary["notices"]) == 1


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", "float64"])
@pytest.mark.parametrize("shape", [(0,), (7,), (0, 3), (200_000, 3)])
def test_any_array_of_two_axes_reads_back(rankfold, arrow, dtype, shape):
    values = (np.random.default_rng(0).random(shape) * 50).astype(dtype)
    rankfold.run("add", rankfold.save("a.npy", values), "a.npy", "-o", "out.parquet", ranks=2)
    column = arrow.parquet.read_table(rankfold.folder / "out.parquet")["out"].combine_chunks()
    found = (column.flatten() if len(shape) > 1 else column).to_numpy()
    assert found.dtype == dtype and np.array_equal(found, 2 * values.ravel())
