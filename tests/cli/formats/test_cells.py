"""Cells of tables that are not plain numbers: gaps, lists, ids, marks, and kept columns."""

import numpy as np
import pytest
from reading import assert_values, notices_of, skip_without_library, write


@pytest.mark.parametrize("gap", ["", "NA", "#N/A", "null", '""'])
def test_a_missing_cell_is_nan(rankfold, gap):
    write(rankfold, "a.csv", f"t,v\n0,1\n1,{gap}\n2,5\n")
    summary = rankfold.json("stats", "a.csv:v")
    assert (summary["nan"], summary["mean"]) == (1, 3) and "NaN" in summary["notices"][0]
    assert_values(rankfold, "a.csv", np.array([[0, 1], [1, np.nan], [2, 5]]))


@pytest.mark.parametrize("mark", ["#", "%", "//"])
def test_a_line_that_could_be_a_comment_or_a_row_must_be_settled(rankfold, mark):
    write(rankfold, "a.csv", f"tag,voltage\nok,1\n{mark}2,50\n{mark} a remark\nok,3\n")
    assert "line 3" in rankfold.error("stats", "a.csv:voltage")
    assert_values(rankfold, "a.csv:voltage", np.array([1, 50, 3]), "--comments", "data")
    assert_values(rankfold, "a.csv:voltage", np.array([1, 3]), "--comments", "skip")
    assert_values(rankfold, write(rankfold, "b.csv", f"t,v\n0,1\n{mark}1,50\n2,3\n") + ":v", np.array([1, 3]))


@pytest.mark.parametrize("separator", [", ", " "])
def test_a_list_in_a_cell_is_a_vector(rankfold, separator):
    rows = np.random.default_rng(1).normal(size=(6, 4))
    lines = [f'a b,"[{separator.join(map(str, row))}]"\n' for row in rows]
    assert_values(rankfold, write(rankfold, "a.csv", "text,embedding\n" + "".join(lines)) + ":embedding", rows)
    write(rankfold, "b.csv", "text,embedding\n" + "".join(lines) + 'c,"[1, 2]"\n')
    assert "and another row's" in rankfold.error("stats", "b.csv:embedding")


def test_an_id_is_no_dimension_of_a_vector(rankfold):
    write(rankfold, "a.csv", "id,a,b\n100,1,0\n101,0,1\n900,1,0.1\n")
    line = ["--top", 1, "--metric", "l2", "--indices", "i.npy"]
    assert "left out" in notices_of(rankfold, "search", "a.csv", *line)
    assert rankfold.load("i.npy").ravel().tolist() == [2, 2, 0]
    rankfold.run("search", "a.csv:0-2", *line)
    assert rankfold.load("i.npy").ravel().tolist() == [1, 0, 1]


def test_the_numbers_that_pandas_gives_columns_are_no_row(rankfold):
    assert_values(
        rankfold, write(rankfold, "a.csv", "0,1,2,3,4\n" + "0.5,1,1,1,1\n" * 2), np.array([[0.5, 1, 1, 1, 1]] * 2)
    )


def test_an_empty_file_has_no_column(rankfold):
    assert "no column" in rankfold.error("stats", write(rankfold, "a.csv", "") + ":v")


def kept(rankfold, name, **how):
    rankfold.run("denoise", name, "--columns", "--keep-columns", 0, "-o", "o.csv", **how)
    assert "kept column" in rankfold.error("denoise", name, "--columns", "--keep-columns", 0, "-o", "o.npy")
    return [line.split(",")[0] for line in (rankfold.folder / "o.csv").read_text().splitlines()]


@pytest.mark.parametrize("form", ["{:03}", "17000000001234567{:02}", "0.1234567890123456789{}", "10:{:02}"])
def test_a_kept_column_keeps_its_text(rankfold, form):
    cells = [form.format(row) for row in range(40)]
    write(rankfold, "a.csv", "t,v\n" + "".join(f"{cell},{np.sin(row)}\n" for row, cell in enumerate(cells)))
    assert kept(rankfold, "a.csv", ranks=2) == cells


@pytest.mark.parametrize("kind", ["int64", "timestamp[ns]", "string"])
def test_a_kept_column_of_parquet_keeps_its_digits(rankfold, kind):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    skip_without_library(rankfold, "probe.parquet", "pyarrow")
    times = pa.array(1700000000123456789 + np.arange(40)).cast(kind)
    pq.write_table(pa.table({"t": times, "v": np.sin(range(40))}), rankfold.folder / "a.parquet", row_group_size=15)
    assert kept(rankfold, "a.parquet:t,v", ranks=2) == times.cast("string").to_pylist()


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("place", [(0, 0), (1, 1), (1, 2)], ids=str)
def test_a_gap_anywhere_in_a_table_without_a_header(rankfold, separator, place):
    table = np.arange(1.0, 10).reshape(3, 3)
    table[place] = np.nan
    text = "".join(separator.join("" if np.isnan(value) else f"{value:g}" for value in row) + "\n" for row in table)
    assert_values(rankfold, write(rankfold, "a.csv", text), table)
