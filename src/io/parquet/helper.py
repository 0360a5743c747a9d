"""Answers the questions of protocol.hpp through pyarrow, in a build that has no Arrow of its own.

Arrow's C++ interface changes with each release, so only this serves whichever version the user has. Unlike
helper_main.cpp it cannot pass over a page without unpacking it.
"""

# ruff: noqa: E402
import sys

sys.path[:] = filter(None, sys.path)  # no file in the working folder is to be taken for a module

import bisect
import io
import itertools
import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
LAYOUT, LENGTH_OF_LISTS, ROWS, TEXTS, WRITE = range(5)
VALUES_AT_ONCE = 2**17

host = socket.socket(fileno=0)


def reply(data: bytes, failed: bool = False) -> None:
    host.sendall(struct.pack("qq", failed, len(data)) + data)


def packed(*items: int | bytes) -> bytes:
    return b"".join(struct.pack("q", item) if isinstance(item, int) else packed(len(item)) + item for item in items)


class Request(io.BytesIO):
    def number(self) -> int:
        return struct.unpack("q", self.read(8))[0]

    def text(self) -> bytes:
        return self.read(self.number())

    def numbers(self) -> list[int]:
        return [self.number() for _ in range(self.number())]


def leaves(name: str, kind: Any) -> Iterator[tuple[str, Any]]:
    """The stored columns of a field, with their names and types."""
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, kind.storage_type)
    elif pa.types.is_dictionary(kind):
        yield from leaves(name, kind.value_type)
    elif pa.types.is_nested(kind):
        for child in map(kind.field, range(kind.num_fields)):
            yield from leaves(f"{name}.{child.name}" if hasattr(kind, "get_field_index") else name, child.type)
    else:
        yield name, kind


def dtype_of(kind: Any) -> int:
    kind = pa.float64() if pa.types.is_decimal(kind) else pa.int64() if pa.types.is_duration(kind) else kind
    return next((i for i, name in enumerate(DTYPES) if kind == pa.from_numpy_dtype(np.dtype(name))), -1)


def flattened(array: Any) -> tuple[Any, Any]:
    """The values, and each row's number of them, which is -1 for a null list."""
    lengths = np.ones(len(array), int)
    while True:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        elif isinstance(array, pa.DictionaryArray):
            array = array.dictionary_decode()
        elif isinstance(array, pa.StructArray):
            array = array.flatten()[0]
        elif pa.types.is_nested(array.type):
            lengths, array = array.value_lengths().fill_null(-1).to_numpy(), array.flatten()
        else:
            return array, lengths


def as_table(array: Any, first_row: int, length: int, dtype: str) -> Any:
    values, lengths = flattened(array)
    if len(wrong := np.flatnonzero((lengths != length) & (lengths >= 0))):
        row, found = first_row + wrong[0], lengths[wrong[0]]
        raise ValueError(f"row {row} has {found} values, and the first has {length}; all must have as many")
    if pa.types.is_decimal(values.type):  # Arrow's own conversion may be off by a rounding
        values = pa.array([None if value is None else float(value) for value in values.to_pylist()], pa.float64())
    is_null = lengths < 0
    if values.null_count:
        is_null[lengths >= 0] = values.is_null().to_numpy(zero_copy_only=False).reshape(-1, length).any(1)
    if is_null.any() and "int" in dtype:
        raise ValueError(f"row {first_row + is_null.argmax()} has a null among integers; save the column as floats")
    table = np.full((len(lengths), length), np.nan if is_null.any() else 0, dtype)
    table[lengths >= 0] = values.to_numpy(zero_copy_only=False).reshape(-1, length)
    return table


class OpenTable:
    def __init__(self, path: bytes) -> None:
        self.path = path
        stream = open(path, "rb", buffering=0)  # noqa: SIM115
        self.file = pq.ParquetFile(stream, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True)
        self.groups = [self.file.metadata.row_group(group) for group in range(self.file.num_row_groups)]
        if any(group.num_rows < 0 for group in self.groups):
            raise ValueError("its counts of rows are damaged")
        self.starts = [0, *itertools.accumulate(group.num_rows for group in self.groups)]
        self.columns = [leaf for field in self.file.schema_arrow for leaf in leaves(field.name, field.type)]
        # Where the last read stopped: its group, the first of the rows that are held, those, and the rest.
        self.group, self.first, self.held, self.rest = -1, 0, np.empty(0), iter(list[Any]())
        self.texts: dict[tuple[int, int], Any] = {}

    def batches(self, group: int, column: int, rows: int) -> Iterator[Any]:
        for batch in self.file.reader.iter_batches(rows, [group], column_indices=[column], use_threads=False):
            yield batch.column(0)

    def tell_layout(self) -> None:
        items: list[int | bytes] = [len(self.starts), *self.starts]
        for position, (name, kind) in enumerate(self.columns):
            depth = self.file.schema.column(position).max_repetition_level
            dtype = dtype_of(kind) if depth <= 1 else -1
            statistics = (group.column(position).statistics for group in self.groups if dtype >= 0)
            has_nulls = any(found is not None and found.null_count for found in statistics)
            items += [name.encode(), dtype, depth > 0, has_nulls, pa.types.is_decimal(kind)]
        reply(packed(*items))

    def tell_length_of_lists(self, column: int) -> None:
        batches = (batch for group in range(len(self.groups)) for batch in self.batches(group, column, 16))
        reply(packed(next((int(length) for batch in batches for length in flattened(batch)[1] if length >= 0), 0)))

    def tables(self, group: int, dtype: str, columns: list[int], lengths: list[int]) -> Iterator[Any]:
        step, end = max(VALUES_AT_ONCE // sum(lengths), 1), self.starts[group + 1]
        readers = [self.batches(group, i, step) if dtype_of(self.columns[i][1]) >= 0 else None for i in columns]
        for row in range(self.starts[group], end, step):
            blank = pa.nulls(min(step, end - row), pa.float64())
            arrays = [next(reader, blank[:0]) if reader else blank for reader in readers]
            if any(len(array) != len(blank) for array in arrays):
                raise ValueError(f"a column ends near row {row}")
            yield np.hstack([as_table(array, row, size, dtype) for array, size in zip(arrays, lengths, strict=True)])

    def tell_rows(self, begin: int, end: int, dtype: int, columns: list[int], lengths: list[int]) -> None:
        group = bisect.bisect(self.starts, begin) - 1
        if group != self.group or begin < self.first:
            self.group, self.first, self.held = group, self.starts[group], np.empty(0)
            self.rest = self.tables(group, DTYPES[dtype], columns, lengths)
        while True:
            if len(wanted := self.held[max(begin - self.first, 0) : end - self.first]):
                reply(wanted.tobytes())
            if self.first + len(self.held) >= end:
                return
            self.first, self.held = self.first + len(self.held), next(self.rest)

    def tell_texts(self, column: int, begin: int, end: int) -> None:
        group = bisect.bisect(self.starts, begin) - 1
        if (group, column) not in self.texts:
            self.texts = {key: texts for key, texts in self.texts.items() if key[0] == group}
            values = [flattened(batch)[0] for batch in self.batches(group, column, VALUES_AT_ONCE)]
            self.texts[group, column] = pa.chunked_array(values)
        values = self.texts[group, column].slice(begin - self.starts[group], end - begin)
        is_bytes = "binary" in str(values.type)
        texts = (values if is_bytes else values.cast(pa.large_string()).cast(pa.large_binary())).to_pylist()
        reply(packed(*(text or b"" for text in texts)))


class TableWriter(io.RawIOBase):
    """It is its own file, whose bytes wait to be sent."""

    def __init__(self) -> None:
        self.waiting = b""
        self.writer: Any = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.waiting += data
        return len(data)

    def answer(self, request: Request) -> None:
        names, columns = [], []
        while request.tell() < len(request.getbuffer()):
            name, dtype, length, numbers = request.text(), request.number(), request.number(), request.text()
            texts = [request.text().decode() for _ in range(request.number())]
            column = pa.array(texts, pa.string()) if dtype < 0 else pa.array(np.frombuffer(numbers, DTYPES[dtype]))
            names.append(name.decode())
            columns.append(column if length < 0 else pa.FixedSizeListArray.from_arrays(column, length))
        table = pa.table(columns, names)
        self.writer = self.writer or pq.ParquetWriter(self, table.schema, store_schema=False)
        if len(table):
            self.writer.write_table(table, len(table))
        if not columns:
            self.writer = self.writer.close()
        reply(self.waiting)
        self.waiting = b""


class WithoutPandas:
    """pyarrow imports it if it can, which takes longer than many files do."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


def serve() -> None:
    table, writer, stream = None, TableWriter(), host.makefile("rb")
    while size := stream.read(8):
        request = Request(stream.read(Request(size).number()))
        question, path = request.number(), request.text()
        if question == WRITE:
            writer.answer(request)
            continue
        if table is None or table.path != path:
            table = OpenTable(path)
        if question == LAYOUT:
            table.tell_layout()
        elif question == LENGTH_OF_LISTS:
            table.tell_length_of_lists(request.number())
        elif question == ROWS:
            table.tell_rows(request.number(), request.number(), request.number(), request.numbers(), request.numbers())
        else:
            table.tell_texts(request.number(), request.number(), request.number())


os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # the host's descriptors may hold locks
sys.meta_path.insert(0, WithoutPandas())
try:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    serve()
except ImportError as error:
    reply(f"{sys.executable} has no {error.name}; pip install 'rankfold[parquet]', or pyarrow and numpy".encode(), True)
except Exception as error:
    reply((str(error) or repr(error)).encode()[:1024], True)
os._exit(0)
