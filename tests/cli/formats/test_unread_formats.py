"""Formats that are known and not read are named, and raw input stays raw whatever it is called."""

import numpy as np
import pytest
from test_files import assert_reads


@pytest.mark.parametrize(
    ("name", "start", "kind", "module"),
    [
        ("night.EDF", b"", "EDF", "mne"),
        ("night.rec", b"0       X", "EDF", "mne"),
        ("100.hea", b"", "WFDB", "wfdb"),
        ("rig.tdms", b"", "TDMS", "nptdms"),
        ("rig.bin", b"TDSm", "TDMS", "nptdms"),
        ("scan", b"ASTM-E57", "E57", "pye57"),
        ("a.npz", b"PK\3\4", ".npz", "numpy.load"),
        ("a.mat", b"MATLAB 5.0 MAT-file", "MATLAB", "scipy"),
    ],
)
def test_a_known_format_is_named_with_the_way_through_python(rankfold, name, start, kind, module):
    (rankfold.folder / name).write_bytes(start.ljust(64))
    message = rankfold.error("histogram", name)
    assert kind in message and module in message and "dtype" not in message


def test_samples_are_known_by_the_wfdb_header_beside_them(rankfold):
    rankfold.save_zeros("100.dat", 64)
    assert "--dtype" in rankfold.error("histogram", "100.dat")
    (rankfold.folder / "100.hea").touch()
    assert "WFDB" in rankfold.error("histogram", "100.dat")


@pytest.mark.parametrize("name", ["a.edf", "a.dat"])
def test_with_a_type_unread_extensions_and_signatures_mean_raw_values(rankfold, name):
    contents = b"\x89HDF\r\n\x1a\n" + bytes(range(24))
    (rankfold.folder / name).write_bytes(contents)
    assert_reads(rankfold, name, np.frombuffer(contents, "u1"), "--dtype", "uint8")
