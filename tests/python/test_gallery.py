import numpy as np
import pytest
from cases import assert_same_bytes, values
from libraries import LIBRARIES, to_library, to_numpy

import rankfold as rf

GALLERY, PROBES = values("float32", 3001, 70), values("float32", 9, 70)


@pytest.mark.parametrize("metric", ["cosine", "ip", "l2"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_gallery_gives_what_its_rows_do(library, metric, backend):
    rows = GALLERY.copy()
    gallery = rf.Gallery(to_library(library, rows), metric=metric, backend=backend)
    rows[:] = 0  # it owns a copy
    assert (len(gallery), gallery.metric) == (3001, metric)
    for probes in PROBES, PROBES[0]:
        expected = rf.search(GALLERY, probes, top=5, metric=metric, backend="cpu")
        for searching in backend, "cpu":
            result = rf.search(gallery, to_library(library, probes), top=5, backend=searching)
            assert result.summary["metric"] == metric
            for actual, wanted in zip(result, expected, strict=True):
                assert_same_bytes(to_numpy(actual), wanted)


def test_a_gallery_meets_itself(backend):
    gallery = rf.Gallery(GALLERY, backend=backend)
    scores, pairs = expected = rf.search(GALLERY, threshold=0.6, as_distance=True, groups=True, backend="cpu")
    result = rf.search(gallery, threshold=0.6, as_distance=True, groups=True, pairs=False, backend=backend)
    assert result.pairs is None and result.summary["pairs"] == len(pairs) > 0
    assert_same_bytes(result.scores, scores)
    assert_same_bytes(result.groups, expected.groups)


def test_errors_are_in_pythons_words():
    with pytest.raises(ValueError, match="built for cosine; leave out metric='l2'"):
        rf.search(rf.Gallery(GALLERY), PROBES, top=1, metric="l2")
    with pytest.raises(ValueError, match="gallery: row 1 holds NaN"):
        rf.Gallery(np.diag([1, np.nan]))
    with pytest.raises(ValueError, match="with top, threshold or both"):
        rf.search(GALLERY, PROBES)
