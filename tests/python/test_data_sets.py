"""Many files, parts of files, and outputs in the same form, as the program has them."""

import numpy as np
import pytest
from cases import values
from libraries import need
from reading import skip_without_library
from test_array_outputs import h5py  # noqa: F401
from test_las import las, point

import rankfold as rf


@pytest.fixture(autouse=True)
def in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tiles_against_an_array_give_the_programs_files(rankfold, tmp_path):
    for name, count in ("a", 2), ("b", 3):
        (tmp_path / f"{name}.las").write_bytes(las([point()] * count))
    surface = values("float64", 50, 3)
    result = rf.nearest("*.las", surface, out=tmp_path / "out" / "{stem}.las", sources="sources.csv")
    rankfold.run("nearest", "*.las", rankfold.save("surface.npy", surface), "-o", "same/{stem}.las")
    for name in "a.las", "b.las":
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "same" / name).read_bytes()
    assert result.indices.shape == (5,)
    assert (tmp_path / "sources.csv").read_text().endswith('1,"b.las",2,3\n')
    with pytest.raises(ValueError, match="copies the records of LAS or LAZ inputs"):
        rf.nearest(surface, "*.las", out="x.las")
    with pytest.raises(ValueError, match="is for an output with a row for each row of an input's files"):
        rf.nearest(surface, "*.las", out="{stem}.npy")


def test_a_data_set_is_added_beside_one_that_h5py_has_open(h5py):  # noqa: F811
    signals = values("float32", 20, 64)
    with h5py.File("day.h5", "w") as file:
        file["raw"] = signals
    with h5py.File("day.h5") as file:
        rf.denoise(file["raw"], out="day.h5:/clean")
    with h5py.File("day.h5") as file:
        np.testing.assert_array_equal(file["raw"], signals)
        np.testing.assert_array_equal(file["clean"], rf.denoise(signals))


def test_words_are_never_returned_as_nan(tmp_path):
    (tmp_path / "log.csv").write_text("time,volts\n" + "10:00,1.5\n" * 8)
    with pytest.raises(ValueError, match="only text can hold"):
        rf.denoise("log.csv", columns=True, keep_columns=[0])


def test_parquet_is_read_beside_pyarrow(rankfold):
    need("pyarrow.parquet").write_table(need("pyarrow").table({"v": [1, 2, 3]}), "a.parquet")
    skip_without_library(rankfold, "a.parquet", "pyarrow")
    assert rf.dot("a.parquet", np.array([1, 1, 1])) == 6
    assert need("pyarrow.parquet").read_table("a.parquet")["v"].to_pylist() == [1, 2, 3]
