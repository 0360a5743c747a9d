#!/usr/bin/env python3
"""Fuzzes the file parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.

Needs clang, libclang-rt-dev and liblzf-dev. The corpus and any failing input are kept in build/fuzz/EXTENSION/.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "fuzz"
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
FLAGS = [
    *["-std=c++20", "-O1", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS],
    *[f"-I{ROOT}", f"-I{ROOT}/src", f"-I{ROOT}/include", "-I/usr/include/liblzf"],
    *["-DRANKFOLD_WITH_CUDA=0", "-DRANKFOLD_WITH_HDF5=0", "-DRANKFOLD_WITH_LASZIP=0", "-DRANKFOLD_WITH_LZF=1"],
]


def npy(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(48)


def ply(form, data):
    elements = b"element face 1\nproperty list uchar int vertex_index\n"
    elements += b"element vertex 2\nproperty float x\nproperty double y\n"
    return b"ply\nformat " + form + b" 1.0\n" + elements + b"property list char short z1\nend_header\n" + data


def pcd(storage, data):
    fields = b"FIELDS x y z _\nSIZE 4 4 8 1\nTYPE F F I U\nCOUNT 1 1 1 2\n"
    return b"VERSION 0.7\n" + fields + b"WIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA " + storage + b"\n" + data


def las(minor, size):
    layout = "<4s20xBB68xHI4xBHI20x6d"
    return struct.pack(layout, b"LASF", 1, minor, size, size, 1, 28, 2, 1, 1, 1, 0, 0, 0).ljust(size + 56, b"\0")


def safetensors(*entries):
    header = b"{" + b",".join(entries) + b"}"
    return struct.pack("<Q", len(header)) + header + bytes(16)


TENSOR = b'"v":{"dtype":"BF16","shape":[2,3],"data_offsets":[4,16]}'
TABLES = [
    b'\xef\xbb\xbfA title\r\n\r\nid,"Z (m)",northing,X\r\n1,2.5,-3e4,nan\r\n,,,\r\n2,"4",+5,6\r\n',
    b"sep=;\n# note\n;a;b\n0;1,5;1.234,5\n1;#N/A;18446744073709551615\n",
    b"2\n1 2\t3 4\n// x y z\n5 6 7 8\n",
    b"volts\n1,5\n2,05\n",
]
SEEDS = {
    "npy": [npy(b"{'descr': '>f4', 'fortran_order': %s, 'shape': (2, 3L, 2), }" % o) for o in (b"True", b"False")],
    "csv": TABLES,
    "pts": TABLES,
    "ply": [ply(b"ascii", b"1 7\n1 2 0\n3 4 1 5\n"), ply(b"binary_big_endian", b"\1" * 40)],
    "obj": [b"v 0 0 0\nv 1 0 0\nv 0 1 \\\n0 # c\nf 1/1 -1//2 2 3\n"],
    "off": [b"COFF\n2 1 0\n0 0 0 1\n1 1 1 1\n3 0 1 1\n"],
    "stl": [b"solid\nfacet\n" + b"vertex 0 1 2\n" * 3 + b"endloop\nendsolid\n", bytes(80) + b"\1" + bytes(53)],
    "pcd": [
        pcd(b"ascii", b"1 2 3 0 0\n4 5 6 0 0\n"),
        pcd(b"binary", bytes(36)),
        pcd(b"binary_compressed", struct.pack("<II", 5, 32) + b"\0a\xe0\x16\0"),
    ],
    "las": [las(2, 227), las(4, 375)],
    "fvecs": [struct.pack("<i2f", 2, 1, 2) * 3],
    "ibin": [struct.pack("<6i", 2, 2, 1, 2, 3, 4)],
    "safetensors": [
        safetensors(b'"__metadata__":{"a":"b"}', TENSOR),
        safetensors(TENSOR, b'"w":{"dtype":"F32","shape":[],"data_offsets":[0,4]}'),
    ],
    # An extension that says nothing, which leaves it to the signatures.
    "dat": [bytes(512) + b"\x89HDF\r\n\x1a\n", b"CDF\1", b"ASTM-E57"],
}


def build():
    sources = [Path(__file__).with_name("read_file.cpp"), *(ROOT / "src" / "io").rglob("*.cpp")]
    # None of these parses a format, and each needs more than is linked here.
    sources = [source for source in sources if source.stem not in ("laz_helper_main", "parquet_module", "file_sink")]
    sources += [ROOT / "core" / f"{name}.cpp" for name in ("device", "dtype", "shape", "suggest", "wording")]
    program = BUILD / "read_file"
    inputs = [*sources, *(ROOT / "src" / "io").rglob("*.hpp"), *(ROOT / "core").glob("*.hpp")]
    if not program.exists() or any(file.stat().st_mtime > program.stat().st_mtime for file in inputs):
        subprocess.run(["clang++", *FLAGS, *sources, "-lfmt", "-llzf", "-o", program], check=True)
    return program


def fuzz(program, extension, seconds):
    corpus = BUILD / extension / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[extension]):
        (corpus / f"seed{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=64"]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"RANKFOLD_FUZZ_FILE": f"{folder}/input.{extension}"}
        return subprocess.run([program, corpus, *limits], cwd=corpus.parent, env=environment, check=False).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extensions", nargs="*", default=list(SEEDS), help=f"any of {' '.join(SEEDS)}; by default all")
    parser.add_argument("--seconds", type=int, default=150, help="for each parser")
    arguments = parser.parse_args()
    if unknown := set(arguments.extensions) - set(SEEDS):
        parser.error(f"no parser for {' '.join(sorted(unknown))}")
    BUILD.mkdir(parents=True, exist_ok=True)
    program = build()
    failed = [extension for extension in arguments.extensions if fuzz(program, extension, arguments.seconds)]
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
