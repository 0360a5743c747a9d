"""No output replaces an input, by whatever name, and an HDF5 file that is extended loses nothing."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from reading import write
from test_hdf5_meaning import h5py
from workloads import send, wait_until

RAW = np.random.default_rng(1).normal(size=(3, 64))
SAME = ["--drop", "none"]


@pytest.fixture
def linked(rankfold, create):
    with create("f.h5") as file:
        file["raw"] = RAW
        file["latest"] = h5py.SoftLink("/raw")
        file["hard"] = file["raw"]
        file["root"] = h5py.SoftLink("/")
        file["round"] = h5py.ExternalLink("f.h5", "/raw")
        layout = h5py.VirtualLayout(RAW.shape, RAW.dtype)
        layout[:] = h5py.VirtualSource(".", "/raw", RAW.shape)
        file.create_virtual_dataset("view", layout)
    with create("g.h5") as file:
        file["far"] = h5py.ExternalLink("f.h5", "/raw")
        layout = h5py.VirtualLayout(RAW.shape, RAW.dtype)
        layout[:] = h5py.VirtualSource("f.h5", "/raw", RAW.shape)
        file.create_virtual_dataset("view", layout)
    (rankfold.folder / "alias.h5").symlink_to("f.h5")
    write(rankfold, "list.txt", "f.h5:/latest\n")
    return rankfold.folder / "f.h5"


@pytest.mark.parametrize(
    "name",
    [
        "f.h5:/latest",
        "f.h5:/raw/",
        "f.h5:raw",
        "f.h5://raw",
        "f.h5:/./raw",
        "f.h5:/hard",
        "f.h5:/root/raw",
        "f.h5:/round",
        "f.h5:/view",
        "g.h5:/far",
        "g.h5:/view",
        "alias.h5:/latest",
        "f*.h5:/latest",
    ],
)
def test_no_name_of_a_data_set_lets_it_be_replaced(rankfold, linked, name):
    before = linked.read_bytes()
    assert "the input" in rankfold.error("denoise", name, "-o", "f.h5:/raw")
    assert linked.read_bytes() == before
    rankfold.run("denoise", name, *SAME, "-o", "f.h5:/clean", status=2 if "*" in name else 0)
    with h5py.File(linked) as file:
        np.testing.assert_array_equal(file["raw"], RAW)


def test_files_that_are_read_by_the_way_are_inputs_too(rankfold, create):
    write(rankfold, "list.txt", rankfold.save("a.npy", RAW) + "\n")
    assert "would replace" in rankfold.error("denoise", "@list.txt", "-o", "list.txt")
    RAW.tofile(rankfold.folder / "values.bin")
    with create("f.h5") as file:
        file.create_dataset("raw", RAW.shape, RAW.dtype, external=[("values.bin", 0, RAW.nbytes)])
    assert "would replace" in rankfold.error("denoise", "f.h5:/raw", "-o", "values.bin")


def test_an_extended_file_keeps_its_owner_group_and_mode(rankfold, linked):
    if os.geteuid() == 0:
        os.chown(linked, 1234, 4321)
    linked.chmod(0o640)
    before = linked.stat()
    rankfold.run("denoise", "f.h5:/raw", "-o", "f.h5:/clean")
    after = linked.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)


def test_a_file_that_a_copy_cannot_stand_for_is_not_extended(rankfold, linked):
    line = ["denoise", rankfold.save("a.npy", RAW), "-o", "f.h5:/clean"]
    linked.chmod(0o444)
    assert "read-only" in rankfold.error(*line)
    linked.chmod(0o644)
    os.link(linked, rankfold.folder / "backup.h5")
    assert "hard links" in rankfold.error(*line)


@pytest.mark.parametrize("locking", [True, False])
def test_a_file_that_is_open_for_writing_is_not_extended(rankfold, linked, locking):
    with h5py.File(linked, "a", locking=locking):
        assert "open for writing" in rankfold.error("denoise", rankfold.save("a.npy", RAW), "-o", "f.h5:/clean")


@pytest.mark.parametrize("locking", [True, False])
def test_of_a_run_and_a_writer_that_comes_during_it_one_fails(rankfold, linked, locking):
    line = ["generate", "normal", "--shape", 2 * 10**7, "--memory", "64K", "--threads", 1, "-o", "f.h5:/clean"]
    staged = rankfold.folder / ".f.h5.partial"
    process = rankfold.start(rankfold.command_line(line))
    assert wait_until(lambda: staged.exists() and staged.stat().st_blocks * 512 > 2 * 10**7, process)
    send([process.pid], signal.SIGSTOP)
    adding = f"import h5py; h5py.File('f.h5', 'a', locking={locking})['theirs'] = [1]"
    writer = subprocess.run([sys.executable, "-c", adding], cwd=rankfold.folder, capture_output=True, check=False)
    send([process.pid], signal.SIGCONT)
    rankfold.finish(process, status=0 if locking else 1)
    with h5py.File(linked) as file:
        assert (writer.returncode == 0, "theirs" in file, "clean" in file) == (not locking, not locking, locking)


def test_a_search_leaves_the_roots_attributes(rankfold, create):
    attributes = {"distance": "angular"}
    with create("set.h5") as file:
        file["train"], file["test"] = RAW, RAW[:2]
        file.attrs.update(attributes)
    rankfold.run("search", "set.h5:/train", "set.h5:/test", "--top", 2, "--metric", "l2", "--indices", "set.h5:/l2")
    with h5py.File(rankfold.folder / "set.h5") as file:
        assert dict(file.attrs) == attributes and file["l2"][:, 0].tolist() == [0, 1]
