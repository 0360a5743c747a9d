"""Files of extreme layouts, and file systems without locks."""

# Each use of the imported fixture looks like a new definition.
# ruff: noqa: F811

import errno
import fcntl

import numpy as np
import pytest
from test_files import h5_file  # noqa: F401

MIB = 2**20
LINE = 32_000_000
KERNEL_ENOTSUPP = 524  # what Cray's DVS gives


def count_values(rankfold, name):
    """The counts of 0, 1, 2 and 3, and the memory that counting took beyond --memory."""
    arguments = ["histogram", name, "--range", 0, 4, "--bins", 4, "-o", "counts.npy"]
    peak = rankfold.peak_memory(*arguments, "--memory", "16M", "--threads", 16)
    return rankfold.load("counts.npy").tolist(), peak - 16 * MIB


def save_virtual_copy(rankfold, shape, dtype):
    """Of the data set a.h5:/a."""
    h5py = pytest.importorskip("h5py")
    layout = h5py.VirtualLayout(shape, dtype)
    layout[:] = h5py.VirtualSource("a.h5", "a", shape)
    with h5py.File(rankfold.folder / "virtual.h5", "w") as file:
        file.create_virtual_dataset("a", layout)
    return "virtual.h5"


@pytest.mark.parametrize("shape", [(300_000, 3), (2, 450_000)], ids=str)
def test_tiny_hdf5_chunks_stay_within_memory(rankfold, h5_file, shape):
    data_set = h5_file.create_dataset("a", shape, "f4", chunks=(1, 3))
    for first in range(0, max(shape), 3000):  # in pieces, or writing would take the gigabytes instead
        data_set[(slice(None),) * int(np.argmax(shape)) + (slice(first, first + 3000),)] = 1
    h5_file.close()
    for name in "a.h5", save_virtual_copy(rankfold, shape, "f4"):
        counts, excess = count_values(rankfold, name)
        assert counts == [0, 900_000, 0, 0]
        assert excess < 64 * MIB


PLY_WITH_A_LIST = (
    "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty list int int n\n"
)

# The file's name, its text, and how many ones it holds.
LONG_TEXTS = {
    "one row": ("a.csv", lambda: "1," * (LINE // 2), LINE // 2),
    "one row among short lines": ("a.txt", lambda: "# ones\n" + "1 " * (LINE // 2) + "\n\n# end\n", LINE // 2),
    "empty cells": ("a.csv", lambda: "1;1\n1;1" + ";" * LINE, 4),
    "many rows": ("a.csv", lambda: ("1.00000," * (LINE // 64) + "\n") * 24, 24 * (LINE // 64)),
    "many comments": ("a.csv", lambda: "1\n" + ("#" * 99 + "\n") * 1_000_000 + "1\n", 2),
    "a list": ("a.ply", lambda: f"{PLY_WITH_A_LIST}end_header\n1 1 {LINE // 2}" + " 1" * (LINE // 2), 2),
}


@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_long_text_stays_within_memory(rankfold, kind):
    name, text, ones = LONG_TEXTS[kind]
    (rankfold.folder / name).write_text(text())
    counts, excess = count_values(rankfold, name)
    (rankfold.folder / name).unlink()
    assert counts == [0, ones, 0, 0]
    assert excess < 64 * MIB


def without_locks(rankfold, error):
    shim = f"#include <errno.h>\nint flock(int descriptor, int operation) {{ errno = {error}; return -1; }}"
    return {"LD_PRELOAD": str(rankfold.compile_library(shim))}


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, KERNEL_ENOTSUPP])
def test_hdf5_is_read_without_locks_and_so_are_its_links(rankfold, h5_file, error):
    h5py = pytest.importorskip("h5py")
    h5_file.create_dataset("chunked", data=np.arange(9), chunks=(2,))
    h5_file["packed"] = np.arange(9)
    h5_file.close()
    with h5py.File(rankfold.folder / "link.h5", "w") as file:
        file["link"] = h5py.ExternalLink("a.h5", "chunked")
    for name in "a.h5:chunked", "a.h5:packed", "link.h5":
        rankfold.run("add", name, name, "-o", "sum.npy", env=without_locks(rankfold, error))
        np.testing.assert_array_equal(rankfold.load("sum.npy"), 2 * np.arange(9))


def test_a_virtual_data_set_without_locks_gets_the_remedy(rankfold, h5_file):
    h5_file["a"] = np.arange(9)
    h5_file.close()
    name = save_virtual_copy(rankfold, (9,), "i8")
    arguments = ["add", name, name, "-o", "sum.npy"]
    environment = without_locks(rankfold, errno.ENOLCK)
    assert "set HDF5_USE_FILE_LOCKING=FALSE" in rankfold.error(*arguments, env=environment)
    rankfold.run(*arguments, env=environment | {"HDF5_USE_FILE_LOCKING": "FALSE"})
    np.testing.assert_array_equal(rankfold.load("sum.npy"), 2 * np.arange(9))


def test_hdf5_that_a_writer_has_locked_is_refused(rankfold, h5_file):
    h5_file["a"] = np.arange(9)
    h5_file.close()
    with open(rankfold.folder / "a.h5") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "open for writing" in rankfold.error("histogram", "a.h5")
