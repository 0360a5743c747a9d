"""`search` on real embeddings, the word table of all-MiniLM-L6-v2, against FAISS's flat index."""

import os

import numpy as np
import pytest

faiss = pytest.importorskip("faiss")

# What float32 can lose of a sum of 384 terms that are below 2 in all.
FLOAT32_ERROR = 2e-6


@pytest.fixture(scope="module")
def table():
    if "RANKFOLD_MINILM" not in os.environ:
        pytest.skip("set RANKFOLD_MINILM to the model.safetensors of sentence-transformers/all-MiniLM-L6-v2")
    return os.environ["RANKFOLD_MINILM"] + ":embeddings.word_embeddings.weight"


@pytest.mark.parametrize("metric", ["cosine", "ip", "l2sq"])
def test_it_finds_what_faiss_does_but_for_near_ties(rankfold, backend, table, metric):
    safetensors = pytest.importorskip("safetensors.numpy")
    path, name = table.rsplit(":", 1)
    words = safetensors.load_file(path)[name]
    probes = rankfold.save("probes.npy", words[::509])
    options = ["--metric", metric, "--top", 100, "-o", "s.npy", "--indices", "i.npy"]
    rankfold.run("search", table, probes, *options, backend=backend)
    scores, indices = rankfold.load("s.npy"), rankfold.load("i.npy")

    rows = words / np.linalg.norm(words, axis=1, keepdims=True) if metric == "cosine" else words
    index = (faiss.IndexFlatL2 if metric == "l2sq" else faiss.IndexFlatIP)(384)
    index.add(rows)
    _, theirs = index.search(np.ascontiguousarray(rows[::509]), 100)
    assert (theirs == indices).mean() > 0.99

    probe, place = np.nonzero(theirs != indices)
    left, right = rows[::509][probe].astype("f8"), rows[theirs[probe, place]].astype("f8")
    true_values = ((left - right) ** 2 if metric == "l2sq" else left * right).sum(axis=1)
    np.testing.assert_allclose(true_values, scores[probe, place], rtol=0, atol=FLOAT32_ERROR)
