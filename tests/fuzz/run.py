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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "fuzz"
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
FLAGS = [
    *["-std=c++20", "-O1", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS],
    *[f"-I{ROOT}", f"-I{ROOT}/src", f"-I{ROOT}/include", "-I/usr/include/liblzf"],
    *["-DRANKFOLD_WITH_CUDA=0", "-DRANKFOLD_WITH_HDF5=0", "-DRANKFOLD_WITH_LASZIP=0", "-DRANKFOLD_WITH_LZF=1"],
    *["-DRANKFOLD_WITH_ARROW=0", f'-DRANKFOLD_PARQUET_HELPER="{ROOT}/src/io/parquet/helper.py"'],
]
CORE = ["checks", "device", "dtype", "error", "python_host", "shape", "suggest", "wording"]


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


def las_with_records(*records):
    """Version 1.4, with 3 extra bytes. The last record follows the points."""
    packed = [struct.pack("<2x16sHH32x", user, number, len(data)) + data for user, number, data in records[:-1]]
    user, number, data = records[-1]
    start = 375 + sum(map(len, packed))
    sizes = (375, start, len(packed), 6, 33)
    layout = "<4s20xBB68xHIIBH24x6d56xQIQ120x"
    header = struct.pack(layout, b"LASF", 1, 4, *sizes, 1, 1, 1, 0, 0, 0, start + 66, 1, 2)
    return b"".join([header, *packed, bytes(66), struct.pack("<2x16sHQ32x", user, number, len(data)), data])


def with_part(part, contents):
    return b":" + part + b"\1" + contents


def safetensors(*entries):
    header = b"{" + b",".join(entries) + b"}"
    return struct.pack("<Q", len(header)) + header + bytes(16)


TENSOR = b'"v":{"dtype":"BF16","shape":[2,3],"data_offsets":[4,16]}'
RECORDS = npy(
    b"{'descr': [('x', '<f4'), (('t', 'y'), '>i2', (2,)), ('', '|V2'), ('z', '<f8')], "
    + b"'fortran_order': False, 'shape': (2,), }"
)
WKT = (
    b'COMPD_CS["a",PROJCS["b",GEOGCS["c",UNIT["d",0.01]],UNIT["m",1],AUTHORITY["EPSG","1"]],VERTCRS["h",ID["EPSG",2]]]'
)
EXTRA = (b"LASF_Spec", 4, struct.pack("<2xBB188x", 0, 1) + struct.pack("<2xBB32s156x", 4, 0x19, b"d"))
GEO_KEYS = (
    b"LASF_Projection",
    34735,
    struct.pack("<16H", 1, 1, 0, 3, 1024, 0, 1, 1, 1026, 34737, 2, 0, 3076, 0, 1, 9002),
)
TABLES = [
    with_part(b"2,b,0-1", b"a,b,c\n1,2,3\n4,5,6\n"),
    b'time,v\n"2 Jan, ""a""",1.5\n,2\n',
    b'\xef\xbb\xbfA title\r\n\r\nid,"Z (m)",northing,X\r\n1,2.5,-3e4,nan\r\n,,,\r\n2,"4",+5,6\r\n',
    b"sep=;\n# note\n;a;b\n0;1,5;1.234,5\n1;#N/A;18446744073709551615\n",
    b"2\n1 2\t3 4\n// x y z\n5 6 7 8\n",
    b"volts\n1,5\n2,05\n",
]
SEEDS = {
    "npy": [
        *[npy(b"{'descr': '>f4', 'fortran_order': %s, 'shape': (2, 3L, 2), }" % o) for o in (b"True", b"False")],
        RECORDS,
        with_part(b"y,0", RECORDS),
        with_part(b"1-2", npy(b"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }")),
    ],
    "csv": TABLES,
    "pts": TABLES,
    "ply": [
        ply(b"ascii", b"1 7\n1 2 0\n3 4 1 5\n"),
        ply(b"binary_big_endian", b"\1" * 40),
        with_part(b"y,0", ply(b"binary_little_endian", bytes(40))),
    ],
    "obj": [b"v 0 0 0\nv 1 0 0\nv 0 1 \\\n0 # c\nf 1/1 -1//2 2 3\n"],
    "off": [b"COFF\n2 1 0\n0 0 0 1\n1 1 1 1\n3 0 1 1\n"],
    "stl": [b"solid\nfacet\n" + b"vertex 0 1 2\n" * 3 + b"endloop\nendsolid\n", bytes(80) + b"\1" + bytes(53)],
    "pcd": [
        pcd(b"ascii", b"1 2 3 0 0\n4 5 6 0 0\n"),
        pcd(b"binary", bytes(36)),
        with_part(b"z,3", pcd(b"binary", bytes(36))),
        pcd(b"binary_compressed", struct.pack("<II", 5, 32) + b"\0a\xe0\x16\0"),
    ],
    "las": [
        las(2, 227),
        las(4, 375),
        las_with_records(EXTRA, (b"LASF_Projection", 2112, WKT)),
        las_with_records(GEO_KEYS, (b"LASF_Projection", 34737, b"ab|")),
        with_part(b"d,intensity,0-2", las_with_records(EXTRA, GEO_KEYS)),
    ],
    "list": [b"\xef\xbb\xbfa.npy\r\n\n../b c.npy"],
    "fvecs": [struct.pack("<i2f", 2, 1, 2) * 3],
    "ibin": [struct.pack("<6i", 2, 2, 1, 2, 3, 4)],
    "safetensors": [
        safetensors(b'"__metadata__":{"a":"b"}', TENSOR),
        with_part(b"v", safetensors(TENSOR)),
        safetensors(TENSOR, b'"w":{"dtype":"F32","shape":[],"data_offsets":[0,4]}'),
    ],
    # An extension that says nothing, which leaves it to the signatures.
    "dat": [bytes(512) + b"\x89HDF\r\n\x1a\n", b"CDF\1", b"ASTM-E57"],
}


def build(jobs):
    # The helpers run other people's parsers.
    sources = [source for source in (ROOT / "src" / "io").rglob("*.cpp") if source.stem != "helper_main"]
    sources += [ROOT / "core" / f"{name}.cpp" for name in CORE]
    headers = [header for folder in ("src/io", "core", "include") for header in (ROOT / folder).rglob("*.hpp")]
    newest_header = max(header.stat().st_mtime for header in headers)

    def compiled(source):
        target = BUILD / f"{source.parent.name}-{source.stem}.o"
        if not target.exists() or target.stat().st_mtime < max(newest_header, source.stat().st_mtime):
            subprocess.run(["clang++", *FLAGS, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(compiled, [Path(__file__).with_name("read_file.cpp"), *sources]))
    subprocess.run(["clang++", *SANITIZERS, *objects, "-lfmt", "-llzf", "-o", BUILD / "read_file"], check=True)
    return BUILD / "read_file"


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
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers at a time")
    arguments = parser.parse_args()
    if unknown := set(arguments.extensions) - set(SEEDS):
        parser.error(f"no parser for {' '.join(sorted(unknown))}")
    BUILD.mkdir(parents=True, exist_ok=True)
    program = build(arguments.jobs)
    failed = [extension for extension in arguments.extensions if fuzz(program, extension, arguments.seconds)]
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
