"""Turns a call's inputs and outputs into what the module takes, and the outputs back into results."""

import os
from array import array as StandardArray
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native, _streamed
from ._kinds import NUMPY, Kind, filled, kind_of, library_of

# For an output that is made only since the caller did not decline it.
UNASKED = object()


@dataclass(frozen=True)
class Whole:
    array: Any


def whole(array: Any) -> Whole:
    """With `comm=`, marks an array that is the same on every rank, and not this rank's rows of a larger one."""
    return array if isinstance(array, Whole) else Whole(array)


class Kept:
    """The base of what the module has built and holds."""

    _native: _native.Tree | _native.Gallery

    def __len__(self) -> int:
        return self._native.shape[0]

    def _place(self) -> str:
        return "in host memory" if self._native.gpu is None else f"on GPU {self._native.gpu}"


class Operands:
    """One call's. The first array decides the results' kind, and the first on a GPU the device and the stream."""

    # Most calls leave most of these as they are, and a short job would notice setting them.
    stream: int | None = None
    _kind: Kind = NUMPY
    _like: Any = None
    _streamed: tuple[Any, ...] = ()
    _stand_ins: tuple[tuple[Any, Any], ...] = ()

    def __init__(self, gpu: int | None, stored: bool) -> None:
        self.gpu = gpu
        self._stored = stored
        self.results: dict[str, Any] = {}
        self._allocated: dict[str, _native.Array] = {}

    def _use_gpu(self, gpu: int, role: str) -> None:
        if self.gpu is not None and self.gpu != gpu:
            raise ValueError(f"{role} is on GPU {gpu}, but the job is on GPU {self.gpu}; move it there")
        self.gpu = gpu

    def _export(self, kind: Kind, array: Any, role: str, is_whole: bool, written: bool) -> _native.Array:
        gpu = kind.gpu(array)
        other_stream = None
        if gpu is not None:
            self._use_gpu(gpu, role)
            own_stream = kind.current_stream(gpu)
            if self.stream is None:
                self.stream = own_stream or 0
            if self.stream != own_stream:
                other_stream = self.stream
        try:
            exported = kind.export(array, other_stream)
        except (BufferError, RuntimeError, TypeError) as error:
            raise ValueError(f"{role} cannot be passed through DLPack: {error}") from None
        return _native.Array(exported, role, is_whole, written)

    def input(self, value: Any, role: str) -> str | _native.Array | _native.Streamed | _native.Tree | _native.Gallery:
        is_whole = type(value) is Whole
        if is_whole:
            value = value.array
        kind = kind_of(value.__class__)
        if kind is None:
            if isinstance(value, str | os.PathLike):
                return os.fsdecode(value)
            if isinstance(value, Kept):
                if value._native.gpu is not None:
                    self._use_gpu(value._native.gpu, role)
                return value._native
            if library_of(value) == "laspy" and hasattr(value, "point_format"):
                raise ValueError(f"{role} is laspy's {type(value).__name__}; give its .xyz, or the file's name")
            if _streamed.can_stream(value):
                self._streamed += (value,)
                return _streamed.reader(value, role, self._stored)
            kind, value = NUMPY, np.asarray(memoryview(value) if isinstance(value, bytes) else filled(value))
        packed = kind.packed(value, role)
        if self._like is None:
            # A copy may be of another library.
            self._kind, self._like = kind, packed if type(packed) is type(value) else value
        return self._export(kind, packed, role, is_whole, False)

    def output(self, value: Any, role: str) -> str | _native.Array | _native.Streamed | _native.Wanted:
        """`True` asks for a new array."""
        if value is True or value is UNASKED:
            return _native.Wanted(lambda dtype, shape: self._allocate(role, dtype, shape), value is UNASKED)
        self.results[role] = value
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, memoryview | bytearray | StandardArray):
            value = np.asarray(memoryview(value))
        if kind := kind_of(value.__class__):
            target = kind.writable(value, role)
            if target is not value:
                self._stand_ins += ((value, target),)
            return self._export(kind, target, role, False, True)
        if not (_streamed.can_stream(value) and hasattr(value, "__setitem__")):
            raise ValueError(f"{role} must be a path or an array that can be written to, not {type(value).__name__}")
        if any(_streamed.are_the_same(value, other) for other in self._streamed):
            raise ValueError(f"{role} is an input or another output too; give it an array of its own")
        self._streamed += (value,)
        return _streamed.writer(value, role)

    def _allocate(self, role: str, dtype: str, shape: list[int]) -> _native.Array:
        self.results[role] = array = self._kind.empty(self._like, dtype, shape)
        self._allocated[role] = exported = _native.Array(self._kind.export(array, None), role, False, True)
        return exported

    def finish(self) -> dict[str, Any]:
        for array, stand_in in self._stand_ins:
            array[...] = stand_in
        for role in self._allocated:
            self.results[role] = self._kind.adopt(self._like, self.results[role])
        return self.results
