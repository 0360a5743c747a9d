"""safetensors, .f16bin and bfloat16."""

import json
import struct

import numpy as np
import pytest
from arrays import DTYPES
from test_files import assert_reads, random_array


def save_header(rankfold, header, data=b""):
    text = json.dumps(header).encode()
    (rankfold.folder / "a.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def every_bfloat16():
    """The bits and the values of all but NaN and -0, which adding zero would change."""
    bits = np.arange(2**16, dtype="<u2")
    bits = bits[(bits & 0x7FFF <= 0x7F80) & (bits != 0x8000)]
    return bits, (bits.astype("u4") << 16).view("f4")


def test_tensors_of_each_type_as_their_library_saves_them(rankfold):
    arrays = {f"layer.{dtype}": random_array((3, 5), dtype) for dtype in DTYPES} | {"scalar": np.array(2.5)}
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file(arrays | {"mask": np.ones(3, bool)}, rankfold.folder / "a.safetensors", metadata={"format": "np"})
    for name, array in arrays.items():
        assert_reads(rankfold, f"a.safetensors:{name}", array)
    listing = rankfold.error("histogram", "a.safetensors")
    assert "scalar  ()" in listing and "metadata" not in listing
    assert "did you mean scalar?" in rankfold.error("histogram", "a.safetensors:scaler")
    assert "'BOOL'" in rankfold.error("histogram", "a.safetensors:mask")


def test_a_tensor_of_bfloat16_is_widened_exactly(rankfold):
    bits, values = every_bfloat16()
    tensor = {"dtype": "BF16", "shape": [bits.size], "data_offsets": [0, bits.nbytes]}
    save_header(rankfold, {"__metadata__": {}, "emb": tensor}, bits.tobytes())
    assert_reads(rankfold, "a.safetensors", values, "--memory", "256K", ranks=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [3]}, "do not suit"),
        ({"shape": [-2]}, "no valid shape"),
        ({"shape": [2.0]}, "no valid shape"),
        ({"dtype": 4}, "no valid dtype"),
        ({"data_offsets": [2**63 - 9, 2**63 - 1]}, "cut short"),
        ({"data_offsets": [1, 9]}, "cut short"),
    ],
    ids=str,
)
def test_a_faulty_header_is_refused(rankfold, change, cause):
    save_header(rankfold, {"v": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | change}, bytes(8))
    assert cause in rankfold.error("histogram", "a.safetensors")


def test_f16bin(rankfold):
    array = random_array((4, 3), "f2")
    (rankfold.folder / "a.f16bin").write_bytes(struct.pack("<II", 4, 3) + array.tobytes())
    assert_reads(rankfold, "a.f16bin", array)


def test_raw_bfloat16_is_widened_exactly(rankfold):
    bits, values = every_bfloat16()
    bits.tofile(rankfold.folder / "a.bin")
    assert_reads(rankfold, "a.bin", values, "--dtype", "bfloat16")
