"""Parquet, against pyarrow."""

import resource

import numpy as np
import pytest
from arrays import DTYPES
from reading import skip_without_library
from test_files import assert_reads, random_array

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def save(rankfold):
    skip_without_library(rankfold, "probe.parquet", "pyarrow")
    return lambda columns, name="a.parquet", **options: pq.write_table(
        pa.table(columns), rankfold.folder / name, **options
    )


def lists_of(table):
    return pa.FixedSizeListArray.from_arrays(table.ravel(), table.shape[1])


def test_numbers_and_lists_of_each_type(rankfold, save):
    tables = {str(dtype): random_array((9, 3), dtype) for dtype in DTYPES}
    save(
        {
            **{name: table[:, 0] for name, table in tables.items()},
            **{f"{name}s": lists_of(table) for name, table in tables.items()},
        }
    )
    for name, table in tables.items():
        assert_reads(rankfold, f"a.parquet:{name}", table[:, 0])
        assert_reads(rankfold, f"a.parquet:{name}s", table)


@pytest.mark.parametrize(
    "options",
    [
        {"row_group_size": 777, "compression": "zstd", "data_page_version": "2.0"},
        {"data_page_size": 999, "use_dictionary": False, "use_compliant_nested_type": False},
    ],
    ids=["groups", "pages"],
)
def test_ranks_and_threads_share_the_only_numeric_column(rankfold, save, options):
    table = random_array((5000, 37), "f4")
    lists = lists_of(table).cast(pa.list_(pa.float32()))
    save({"id": ["a"] * 5000, "emb": lists, "__index_level_0__": range(5000)}, "part-0", **options)
    assert_reads(rankfold, "part-0", table, "--memory", "256K", "--threads", 2, ranks=2)


def test_columns_lie_side_by_side(rankfold, save):
    required = pa.struct([pa.field("z", pa.int16(), nullable=False)])
    save({"y": [1.5, 2.5], "x": [3, 4], "at": pa.array([{"z": 5}, {"z": 6}], required), "v": [[7, 8], [9, 10]]})
    assert_reads(rankfold, "a.parquet:x,y,at.z", np.array([[3, 1.5, 5], [4, 2.5, 6]]))
    assert_reads(rankfold, "a.parquet:1-2,Y", np.array([[3, 5, 1.5], [4, 6, 2.5]]))
    assert_reads(rankfold, "a.parquet:v,x", np.array([[7, 8, 3], [9, 10, 4]]))


def test_nulls_read_as_nan(rankfold, save):
    columns = {"n": [1, None, 3], "v": [None, [1.0, None], [2.0, 3.0]]}
    save(columns, row_group_size=1)
    assert_reads(rankfold, "a.parquet:n", np.array([1, np.nan, 3]))
    assert_reads(rankfold, "a.parquet:v", np.array([[np.nan, np.nan], [1, np.nan], [2, 3]]))
    assert "float64" in rankfold.json("histogram", "a.parquet:n")["notices"][0]
    save(columns, write_statistics=False)
    assert "row 1 has a null" in rankfold.error("histogram", "a.parquet:n")


def test_a_table_may_have_no_rows(rankfold, save):
    save({"v": pa.array([], pa.float32())})
    assert_reads(rankfold, "a.parquet", np.zeros(0, "f4"))


def test_what_is_no_array_is_refused(rankfold, save):
    times = pa.array([1, 2], pa.timestamp("ms"))
    save({"long": [[1], [2, 3]], "short": [[1], []], "deep": [[[1]], [[2]]], "time": times, "name": ["a", "b"]})
    assert "row 1 has 2 values" in rankfold.error("histogram", "a.parquet:long")
    assert "row 1 has 0 values" in rankfold.error("histogram", "a.parquet:short")
    for name in "deep", "time", "name":
        assert "neither numbers" in rankfold.error("histogram", f"a.parquet:{name}")
    assert "long  lists of int64" in rankfold.error("histogram", "a.parquet")
    assert "did you mean short?" in rankfold.error("histogram", "a.parquet:shrot")


def test_damage_is_refused(rankfold, save):
    save({"v": np.arange(5000.0)}, compression="none", use_dictionary=False, write_page_checksum=True)
    whole = (rankfold.folder / "a.parquet").read_bytes()
    for damaged in whole[:-9], whole[:999] + b"\xff" + whole[1000:]:
        (rankfold.folder / "a.parquet").write_bytes(damaged)
        assert "cannot be read as Parquet" in rankfold.error("histogram", "a.parquet")


def test_arrow_stays_out_of_the_process_which_may_have_another_version(rankfold, save):
    save({"v": [1.0]})
    other = rankfold.compile_library("int version;").rename(rankfold.folder / "libarrow.so.100")
    result = rankfold.run("histogram", "a.parquet", env={"LD_PRELOAD": str(other), "LD_DEBUG": "files"})
    assert "libarrow.so.100" in result.stderr
    assert "libparquet" not in result.stderr


@pytest.mark.parametrize("nulls", [False, True])
def test_threads_start_anywhere_in_one_group_of_many_pages(rankfold, save, nulls):
    table = np.random.default_rng(0).random((20_000, 7))
    table[::13, 2] = np.nan
    absent = nulls & (np.arange(len(table)) % 17 == 1)
    table[absent] = np.nan
    rows = [None if gone else row for row, gone in zip(table.tolist(), absent, strict=True)]
    save({"v": pa.array(rows, from_pandas=True), "w": table[:, 0]}, data_page_size=3000, write_batch_size=100)
    assert_reads(rankfold, "a.parquet:v,w", np.c_[table, table[:, 0]], "--memory", "512K", "--threads", 3, ranks=3)


def test_lists_whose_lengths_only_add_up_right_are_refused(rankfold, save):
    save({"v": [[1.0, 2.0], [1.0], *[[1.0, 2.0]] * 97, [1.0, 2.0, 3.0]]})
    assert "all must have as many" in rankfold.error("histogram", "a.parquet", ranks=3)


def test_shards_share_their_helpers(rankfold, save):
    for i in range(300):
        save({"v": [i, i]}, f"{i}.parquet")
    line = rankfold.command_line(["add", "[0-9]*.parquet", "[0-9]*.parquet", "-o", "out.npy", "--threads", 2])
    rankfold.finish(rankfold.start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))))
    np.testing.assert_array_equal(rankfold.load("out.npy"), 2 * np.arange(300).repeat(2))


def test_the_program_starts_without_arrow_or_netcdf(rankfold):
    libraries = rankfold.run("doctor", env={"LD_DEBUG": "files"}).stderr
    assert "libc.so" in libraries
    assert [name for name in ("libarrow", "libparquet", "libnetcdf") if name in libraries] == []


def test_decimals_are_their_nearest_floats(rankfold, save):
    texts = ["1.10", "-2.30", "123456789012345.67"]
    save({"price": pa.array(texts).cast(pa.decimal128(20, 2))})
    assert_reads(rankfold, "a.parquet", np.array(texts, float))


def test_a_null_in_one_shard_makes_all_of_them_floats(rankfold, save):
    save({"n": [1, 2]}, "part0.parquet")
    save({"n": [None, 6]}, "part1.parquet")
    assert_reads(rankfold, "part*.parquet:n", np.array([1, 2, np.nan, 6]))


def test_columns_within_other_types(rankfold, save):
    table = np.arange(1.0, 13).reshape(4, 3)
    columns = {
        "m": pa.array([[("k", 1)]] * 4, pa.map_(pa.string(), pa.int64())),
        "s": pa.array([{"name": "x", "at": row} for row in table.tolist()]),
        "large": pa.array(table.tolist(), pa.large_list(pa.float64())),
        "points": pa.array([[{"x": x, "y": -x} for x in row] for row in table.tolist()]),
        "few": pa.array(table[:, 0]).dictionary_encode(),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(table),
    }
    save(columns)
    for name, values in (
        ("s.at", table),
        ("large", table),
        ("points.y", -table),
        ("few", table[:, 0]),
        ("tensor", table),
    ):
        assert_reads(rankfold, f"a.parquet:{name}", values)
