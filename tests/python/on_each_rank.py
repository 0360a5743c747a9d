"""What each rank of test_ranks.py runs: FUNCTION LIBRARY BACKEND TRANSPORT [ARGUMENT...]"""

import itertools
import os
import pickle
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from cases import CASES, assert_same_bytes, result_keys, values
from libraries import to_library, to_numpy
from mpi4py import MPI

import rankfold as rf

FUNCTION, LIBRARY, BACKEND, TRANSPORT, *ARGUMENTS = sys.argv[1:]
COMM = MPI.COMM_WORLD
RANK, RANKS = COMM.rank, COMM.size
TOGETHER = {"comm": COMM, "backend": BACKEND, "transport": TRANSPORT}
SMALL_TABLES = {"permutation": 1, "initial": 1}


def own_rows(count, random):
    """Cuts at random places, of which a third are at an end or repeat another, and so leave a rank nothing."""
    cuts = []
    for _ in range(RANKS - 1):
        cuts.append(random.choice([0, count, *cuts]) if random.random() < 1 / 3 else random.integers(count + 1))
    cuts = [0, *sorted(cuts), count]
    return slice(cuts[RANK], cuts[RANK + 1])


def shared_file(name, array):
    if RANK == 0:
        np.save(name, array)
    COMM.Barrier()
    return name


def run_case(case, expected, random, forms, outputs=None, **more):
    """Returns the outputs, and the rows of them that this rank should have."""
    rows = {}

    def convert(name, array):
        form = random.choice(forms)
        if SMALL_TABLES.get(name) == array.ndim:
            return to_library(LIBRARY, array)
        if form == "path":
            return shared_file(f"{name}.npy", array)
        if form == "whole":
            return rf.whole(to_library(LIBRARY, array))
        rows[name] = own_rows(len(array), random)
        return to_library(LIBRARY, array[rows[name]])

    summary, results = case.through_the_module(convert, outputs, **TOGETHER, **more)
    assert result_keys(summary) == expected
    assert (summary["ranks"], summary["comm"]) == (RANKS, TRANSPORT if RANKS > 1 else "none")
    del summary["seconds"], summary["threads"]
    assert COMM.allgather(summary) == [summary] * RANKS
    return results, next((rows[name] for name in case.rows_of if name in rows), slice(None))


def same_bytes(path):
    random = np.random.default_rng(RANKS)
    expected = pickle.loads(Path(path).read_bytes())
    # Another `memory` starts NCCL afresh, so it changes only once.
    # Ranks on one card take turns on it, so each of their many small exchanges waits for a time slice.
    on_a_gpu = BACKEND == "cuda"
    for memory, turns in ("64K", (3,) if on_a_gpu else (1, 3, 5)), (None, (0, 4) if on_a_gpu else (0, 2, 4)):
        for (name, (summary, outputs)), turn in itertools.product(expected.items(), turns):
            forms = ["rows"] if turn < 3 else ["rows", "whole", "path"]
            results, rows = run_case(CASES[name], summary, random, forms, memory=memory)
            if name == "nearest pairs":
                queries = outputs["pairs"][:, 0]
                rows = np.isin(queries, np.arange(queries.max() + 1)[rows])
            for output, array in outputs.items():
                assert_same_bytes(to_numpy(results[output]), array[rows], f"{name}: {output}, turn {turn}")
    for name, (summary, outputs) in expected.items():
        files = {output: f"result-{output}.npy" for output in outputs}
        run_case(CASES[name], summary, random, ["rows"], files)
        for output, array in outputs.items():
            assert_same_bytes(np.load(files[output]), array, f"{name}: {output} as a file")


def one_store(path):
    import zarr

    random = np.random.default_rng(0)
    for name, (summary, outputs) in pickle.loads(Path(path).read_bytes()).items():
        for form in ("rows", "path"):
            for output, array in outputs.items() if RANK == 0 else ():
                zarr.open(
                    output,
                    mode="w",
                    shape=array.shape,
                    dtype=array.dtype,
                    chunks=(len(array) // 4 + 1, *array.shape[1:]),
                )
            COMM.Barrier()
            stores = {output: zarr.open(output, mode="r+") for output in outputs}
            run_case(CASES[name], summary, random, [form], stores)
            for output, array in outputs.items():
                assert_same_bytes(stores[output][...], array, f"{name}: {output}")
            COMM.Barrier()


class Unwritable:
    shape, dtype = (RANKS * 20, 3), np.dtype("f4")

    def __getitem__(self, box):
        raise NotImplementedError

    def __setitem__(self, box, values):
        if RANK == 1:
            raise OSError("the store is full")


def errors():
    points = values("float32", 20, 3)
    odd = RANK == 1

    def given(usual, unusual):
        return to_library(LIBRARY, unusual if odd else usual)

    def fails(kind, message, job, *operands, **options):
        with pytest.raises(kind, match=message):
            job(*operands, **TOGETHER, **options)
        assert rf.dot(given(np.ones(2), np.ones(3)), given(np.ones(2), np.ones(3)), **TOGETHER) == 2 * RANKS + 1

    fails(ValueError, "gallery: row 20 holds NaN.*rank 1", rf.score, given(points, points * np.nan), rf.whole(points))
    fails(ValueError, "data holds complex", rf.histogram, points * 1j if odd else points)
    fails(ValueError, "bins: '0'", rf.histogram, points, bins=0 if odd else 5)
    fails(
        ValueError,
        r"rank 0 runs histogram\(bins=5\), and this one histogram\(bins=6\)",
        rf.histogram,
        points,
        bins=5 + odd,
    )
    fails(ValueError, "only the first extent may differ", rf.histogram, given(points, points[:, :2]))
    fails(ValueError, "a whole array on rank 1", rf.histogram, rf.whole(points) if odd else points)
    fails(ValueError, "give every rank the same array", rf.histogram, rf.whole(points[odd:]))
    fails(ValueError, "offsets is absent on rank 0", rf.nearest, points, points, offsets=odd)
    fails(
        OSError if odd else RuntimeError,
        "the store is full",
        rf.add,
        points[: 60 * (RANK == 0)].repeat(3, 0),
        rf.whole(points.repeat(3, 0)),
        out=Unwritable(),
    )

    if odd:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    fails(KeyboardInterrupt, None, rf.recur, steps=2**53)


def trees_and_communicators():
    surface, queries = values("float32", 900, 3), values("float32", 400, 3)
    expected = rf.nearest(queries, surface, backend="cpu")
    mine = slice(100 * RANK, 100 * RANK + 100 if RANK < RANKS - 1 else None)
    for tree in (rf.Tree(surface, backend=BACKEND), rf.Tree(to_library(LIBRARY, surface[mine]), **TOGETHER)):
        result = rf.nearest(to_library(LIBRARY, queries[mine]), tree, **TOGETHER)
        assert_same_bytes(to_numpy(result.indices), expected.indices[mine])
        assert result.summary["mean"] == expected.summary["mean"]
        pairs = rf.nearest(rf.whole(queries), tree, max_distance=0.3, pairs=True, **TOGETHER).pairs
        assert_same_bytes(
            to_numpy(pairs), rf.nearest(queries, surface, max_distance=0.3, pairs=True, backend="cpu").pairs
        )
    assert len(tree) == len(surface[mine])
    with pytest.raises(ValueError, match="give it the same communicator"):
        rf.nearest(queries, tree, backend=BACKEND)
    matches = rf.search(queries, surface[:7], top=3, backend="cpu")
    for rows, how in (queries, {}), (rf.whole(queries), TOGETHER), (to_library(LIBRARY, queries[mine]), TOGETHER):
        gallery = rf.Gallery(rows, **({"backend": BACKEND} | how))
        assert_same_bytes(rf.search(gallery, rf.whole(surface[:7]), top=3, **TOGETHER).indices, matches.indices)
    with pytest.raises(ValueError, match="give it the same communicator"):
        rf.search(gallery, top=1, backend=BACKEND)
    # A rank with nothing need not know the type or the width.
    assert rf.nearest(queries if RANK == 1 else [], rf.whole(surface), **TOGETHER).summary["count"] == len(queries)

    # The caller's own messages are left alone, and a freed communicator's handle may come back as another's.
    pending = COMM.isend(RANK, (RANK + 1) % RANKS, tag=1)
    for colour in (RANK % 2, RANK // 2):
        half = COMM.Split(colour)
        assert rf.dot([RANK], [1], **(TOGETHER | {"comm": half})) == half.allreduce(RANK)
        half.Free()
    assert COMM.recv(tag=1) == (RANK - 1) % RANKS
    pending.wait()


def domains():
    """Uneven shares, sorted into slabs or not, against one process."""
    random = np.random.default_rng(5)
    points = random.random((30_000, 3), np.float32) * np.float32([3, 1, 1])
    rows = values("int8", 900, 64)
    for cloud in points, points[np.argsort(points[:, 0])]:
        for ends in [0, 10_000, 20_000, 30_000], [0, 29_000, 29_000, 30_000]:
            mine = slice(*ends[RANK : RANK + 2])
            own = to_library(LIBRARY, cloud[mine])
            result = rf.nearest(own, own, top=4, exclude_self=True, **TOGETHER)
            assert result.summary["split"] == "space" or BACKEND == "cuda"
            expected = rf.nearest(cloud, cloud, top=4, exclude_self=True, backend="cpu")
            for split in "space", "reference":
                result = rf.nearest(own, own, top=4, exclude_self=True, split=split, **TOGETHER)
                assert_same_bytes(to_numpy(result.indices), expected.indices[mine])
            pairs = rf.nearest(cloud, cloud, max_distance=0.03, pairs=True, backend="cpu").pairs
            result = rf.nearest(own, own, max_distance=0.03, pairs=True, split="space", **TOGETHER)
            assert_same_bytes(to_numpy(result.pairs), pairs[(mine.start <= pairs[:, 0]) & (pairs[:, 0] < mine.stop)])
    mine = slice(400 * RANK, 400 * RANK + 400)
    result = rf.search(rows[:30][mine], to_library(LIBRARY, rows[mine]), top=3, **TOGETHER)
    assert result.summary["split"] == "probes"
    assert_same_bytes(to_numpy(result.indices), rf.search(rows[:30], rows, top=3, backend="cpu").indices[mine])


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


class Counting:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.elements = array, array.shape, array.dtype, 0

    def __getitem__(self, box):
        self.elements += self.array[box].size
        return self.array[box]


def shared_operands():
    """The probes and the reference are read once in all."""
    many, few = values("float32", 300_000, 3), values("float32", 9, 3)
    path = shared_file("many.npy", many)
    for job in (
        lambda shared: rf.nearest(few, shared, split="queries", **TOGETHER),
        lambda shared: rf.score(few, shared, top=1, **TOGETHER),
    ):
        counting = Counting(many)
        job(counting)
        assert COMM.allreduce(counting.elements) == many.size
        if TRANSPORT == "mpi":  # NCCL's sockets would count too
            before = bytes_read()
            job(path)
            assert bytes_read() - before < many.nbytes / RANKS * 1.1


def unaligned_rows():
    """Each rank gets a copy of all the rows, and its tiles start anywhere in that."""
    random = np.random.default_rng(3)
    for dims, dtype, ends in (3, "f4", [0, 4000, 4000, 4501]), (5, "i1", [0, 1501, 3000, 4501]):
        rows, labels = (random.normal(size=(4501, dims)) * 30).astype(dtype), random.integers(5, size=4501, dtype="u1")
        mine = slice(*ends[RANK : RANK + 2])
        own = {"gallery": to_library(LIBRARY, rows[mine]), "labels": to_library(LIBRARY, labels[mine])}
        for wanted, output in ({"threshold": 0.99, "groups": True}, "groups"), ({"top": 2}, "indices"):
            expected = rf.search(rows, labels=labels, **wanted, backend="cpu")
            found = rf.search(**own, **wanted, **TOGETHER)
            assert result_keys(found.summary) == result_keys(expected.summary)
            assert_same_bytes(to_numpy(getattr(found, output)), getattr(expected, output)[mine])


def sampled_labels():
    """So many rows that `duplicates` samples their labels, wherever those are."""
    labels = np.random.default_rng(2).integers(-150, 150, 9000, np.int16)
    rows = np.ones((len(labels), 2), np.float32)
    _, firsts, kinds = np.unique(labels, return_index=True, return_inverse=True)
    options = {"threshold": 0.5, "same_label": True, "duplicates": True} | TOGETHER
    mine = slice(*[0, 8000, 8000, 9000][RANK : RANK + 2])
    for own in labels[mine], labels[mine, None]:
        found = rf.search(to_library(LIBRARY, rows[mine]), labels=to_library(LIBRARY, own), **options)
        assert_same_bytes(to_numpy(found.duplicates), firsts[kinds][mine])
    counting = Counting(labels)
    assert_same_bytes(rf.search(rf.whole(rows), labels=counting, **options).duplicates, firsts[kinds])
    assert COMM.allreduce(counting.elements) == labels.size


def large_parts():
    """More than the transports move at a time."""
    numbers = np.arange(5_000_001.0)
    mine = numbers if RANK == 0 else numbers[:0]
    theirs = numbers if RANK == 2 else numbers[:0]
    assert_same_bytes(to_numpy(rf.add(to_library(LIBRARY, mine), to_library(LIBRARY, theirs), **TOGETHER)), 2 * mine)
    assert_same_bytes(
        to_numpy(rf.add(rf.whole(to_library(LIBRARY, numbers)), rf.whole(numbers), **TOGETHER)), 2 * numbers
    )
    line = numbers[:1_000_002].reshape(-1, 2)
    found = rf.nearest(rf.whole(line[::1000]), np.array_split(line, RANKS)[RANK], split="queries", **TOGETHER)
    assert_same_bytes(found.indices, np.arange(0, len(line), 1000))


def particles_and_ghosts():
    everyone = np.random.default_rng(1).random((300, 3))
    first = sum(map(len, np.array_split(everyone, RANKS)[:RANK]))
    own = np.array_split(everyone, RANKS)[RANK]
    alone = rf.nearest(everyone, everyone, max_distance=0.1, pairs=True, offsets=True, backend=BACKEND)
    found = rf.nearest(own, own, max_distance=0.1, pairs=True, offsets=True, **TOGETHER)
    mine = (alone.pairs[:, 0] >= first) & (alone.pairs[:, 0] < first + len(own))
    assert_same_bytes(found.pairs, alone.pairs[mine])
    assert_same_bytes(found.offsets, everyone[found.pairs[:, 0]] - everyone[found.pairs[:, 1]])
    assert rf.histogram(found.distances, **TOGETHER).counts.sum() == len(alone.pairs)

    with_ghosts = np.concatenate([own, own[: 5 + RANK] + 1])
    with pytest.raises(ValueError, match="local"):
        rf.nearest(own, with_ghosts, top=4, exclude_self=True, **TOGETHER)
    expected = rf.nearest(own, np.concatenate(COMM.allgather(with_ghosts)), top=5, backend=BACKEND)
    for split in "queries", "reference", "space":
        found = rf.nearest(own, with_ghosts, top=4, exclude_self="local", split=split, **TOGETHER)
        assert_same_bytes(found.indices, expected.indices[:, 1:].copy())
    by_all_rows = rf.nearest(own, with_ghosts, exclude_self="global", **TOGETHER)
    assert (by_all_rows.distances == 0).all() == (RANK > 0)


warnings.simplefilter("ignore", rf.Notice)
globals()[FUNCTION](*ARGUMENTS)
print(".", end="")
