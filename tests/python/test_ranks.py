"""Collective calls. Each test starts mpirun on a function of on_each_rank.py."""

import pickle
import sys
from pathlib import Path

import pytest
from cases import CASES
from harness import Rankfold, mpirun
from libraries import need

SCRIPT = Path(__file__).with_name("on_each_rank.py")
WAYS = [("numpy", "cpu", "mpi"), ("numpy", "cuda", "mpi"), ("torch-cuda", "cuda", "mpi"), ("cupy", "cuda", "nccl")]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    program = Rankfold(tmp_path_factory.mktemp("expected"))
    path = program.folder / "expected.pickle"
    path.write_bytes(pickle.dumps({name: case.through_the_program(program) for name, case in CASES.items()}))
    return path


def on_each_rank(rankfold, ranks, function, library, backend, transport, *arguments):
    need("mpi4py")
    need(library if backend == "cpu" else "torch-cuda" if library == "numpy" else library)
    line = [sys.executable, "-m", "mpi4py", SCRIPT, function, library, backend, transport, *arguments]
    result = rankfold.finish(rankfold.start([*mpirun(ranks, transport), *map(str, line)]))
    assert (result.stdout, result.stderr) == ("." * ranks, "")


@pytest.mark.parametrize(
    ("ranks", "way"),
    [(ranks, way) for ranks in (1, 2, 3) for way in WAYS if ranks != 2 or way[1] == "cpu"],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else None,
)
def test_uneven_and_empty_shares_give_the_programs_bytes(rankfold, expected, ranks, way):
    on_each_rank(rankfold, ranks, "same_bytes", *way, expected)


@pytest.mark.parametrize("way", [WAYS[0], WAYS[-1]], ids="-".join)
@pytest.mark.parametrize(
    "function",
    [
        "errors",
        "trees_and_communicators",
        "domains",
        "shared_operands",
        "unaligned_rows",
        "sampled_labels",
        "large_parts",
        "particles_and_ghosts",
    ],
)
def test_on_three_ranks(rankfold, function, way):
    on_each_rank(rankfold, 3, function, *way)


def test_ranks_write_one_zarr_array(rankfold, expected):
    need("zarr")
    on_each_rank(rankfold, 3, "one_store", *WAYS[0], expected)
