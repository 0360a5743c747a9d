"""Inputs that a job accepts, though the user probably meant something else."""

import numpy as np
import pytest
from reading import notices_of, write
from test_las import UTM, UTM_2, keys, las, point, wkt


@pytest.mark.parametrize("shape", [(3, 1000), (2, 50), (3, 7)])
def test_nearest_on_points_in_columns(rankfold, shape):
    line = ["nearest", rankfold.save("a.npy", np.ones(shape)), "a.npy"]
    assert "transpose" in (rankfold.error(*line) if shape[1] > 12 else notices_of(rankfold, *line))


def test_nearest_between_coordinate_systems(rankfold):
    write(rankfold, "a.las", keys({1024: 1, 3072: 26910, 4096: 5703}))
    for same in wkt(UTM), wkt(UTM_2), las([point()]):
        assert not notices_of(rankfold, "nearest", "a.las", write(rankfold, "b.las", same))
    for other, name in [({3072: 2691}, "EPSG:2691;"), ({3072: 26910, 4096: 6360}, "EPSG:26910+6360;")]:
        message = rankfold.error("nearest", "a.las", write(rankfold, "b.las", keys(other)))
        assert f"EPSG:26910+5703, and {name}" in message


def test_score_on_embeddings_names_the_plain_cosine(rankfold):
    def notices(array, *options):
        return notices_of(rankfold, "score", rankfold.save("a.npy", array), "a.npy", "-o", "s.npy", *options)

    vectors = np.ones((3, 64), "f4")
    assert "use search" in notices(vectors) and "--step all" in notices(vectors)
    assert not notices(vectors, "--step", "all") and not notices(vectors, "--step", 16)
    for other in vectors[:, :16], vectors.astype("i1"), vectors.reshape(3, 2, 32):
        assert not notices(other)


def test_score_that_excludes_itself_from_another_set(rankfold):
    gallery, probes = rankfold.save("g.npy", np.ones((5, 4))), rankfold.save("p.npy", np.ones((2, 4)))
    options = ["--top", 1, "--exclude-self", "-o", "s.npy", "--indices", "i.npy"]
    assert "2 probes and 5 gallery rows" in notices_of(rankfold, "score", gallery, probes, *options)
    assert not notices_of(rankfold, "score", gallery, gallery, *options)
