"""Columns of lists, labels of text and masks, from memory."""

import numpy as np
import pytest

import rankfold as rf

VECTORS = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")


@pytest.mark.parametrize("kind", ["pandas", "arrow", "chunks", "fixed", "pandas on arrow"])
def test_a_column_of_lists_is_its_table_and_a_null_is_passed_over(kind):
    rows = [None if row == 4 else vector for row, vector in enumerate(VECTORS)]
    if kind == "pandas":
        column = pytest.importorskip("pandas").Series(rows, index=range(50, 90))
    else:
        arrow = pytest.importorskip("pyarrow")
        column = arrow.array([[9, 9, 9], *rows], arrow.list_(arrow.float32(), 3 if kind == "fixed" else -1))[1:]
        if kind == "chunks":
            column = arrow.chunked_array([column[:7], column[7:]])
        if kind == "pandas on arrow":
            pandas = pytest.importorskip("pandas")
            column = pandas.Series(pandas.arrays.ArrowExtensionArray(column))
    with pytest.warns(rf.Notice, match="1 of its vectors is null"):
        found, clusters = rf.search(column, top=2), rf.kmeans(column, 3)
    clean = np.delete(VECTORS, 4, 0)
    assert np.delete(found.scores, 4, 0).tobytes() == rf.search(clean, top=2).scores.tobytes()
    assert found.indices[4].tolist() == [-1, -1] and 4 not in found.indices
    assert clusters.centroids.tobytes() == rf.kmeans(clean, 3).centroids.tobytes() and clusters.assignments[4] == -1


def test_lists_of_two_lengths_are_refused():
    column = pytest.importorskip("pandas").Series([[1, 2], None, [3]])
    with pytest.raises(ValueError, match="row 2 has 1 values, and the first has 2"):
        rf.search(column, top=1)


def test_text_labels_and_a_mask():
    ones = np.ones((4, 2))
    how = {"threshold": 0.5, "labels": ["b", "a", "b", "b"], "same_label": True}
    assert rf.search(ones, ones[:2], probe_labels=np.array(["c", "a"]), **how).pairs.tolist() == [[1, 1]]
    result = rf.search(ones, mask=np.array([False, True, True, True]), duplicates=True, **how)
    assert (result.duplicates.tolist(), result.pairs, result.summary["kept"]) == ([0, 1, 2, 2], None, 3)
    with pytest.raises(ValueError, match="those of the other must be too"):
        rf.search(ones, ones[:2], probe_labels=[0, 1], **how)
