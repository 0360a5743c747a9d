"""Inputs that a job accepts, though the user probably meant something else."""

import numpy as np
import pytest
from reading import notices_of, write
from test_las import UTM, UTM_2, keys, las, point, wkt


@pytest.mark.parametrize(
    ("shape", "said"),
    [((3, 1000), "transpose"), ((2, 50), "transpose"), ((9, 384), "of its 384"), ((9, 7), None), ((3, 3), None)],
)
def test_nearest_on_what_may_not_be_points(rankfold, shape, said):
    notices = notices_of(rankfold, "nearest", rankfold.save("a.npy", np.ones(shape)), "a.npy")
    assert said in notices if said else not notices


def test_nearest_between_coordinate_systems(rankfold):
    write(rankfold, "a.las", keys({1024: 1, 3072: 26910, 4096: 5703}))
    for same in wkt(UTM), wkt(UTM_2), las([point()]):
        assert not notices_of(rankfold, "nearest", "a.las", write(rankfold, "b.las", same))
    for other, name in [({3072: 2691}, "EPSG:2691;"), ({3072: 26910, 4096: 6360}, "EPSG:26910+6360;")]:
        notices = notices_of(rankfold, "nearest", "a.las", write(rankfold, "b.las", keys(other)))
        assert f"a.las is in EPSG:26910+5703 and b.las in {name}" in notices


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
