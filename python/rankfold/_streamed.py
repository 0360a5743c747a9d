"""Arrays that are read and written by slicing, such as those of h5py, Zarr, xarray and Dask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._kinds import library_of, plain_numpy, read_as
from ._labels import labels_of, stored_values


def can_stream(array: object) -> bool:
    # pandas has all three, but may take a slice for labels.
    return all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__")) and library_of(array) != "pandas"


def are_the_same(first: Any, second: Any) -> bool:
    """h5py and Zarr make a new object each time that an array is opened."""
    if first is second or type(first) is not type(second):
        return first is second
    if library_of(first) == "zarr":
        # It compares stores in memory by their contents.
        mappings = [
            getattr(one.store, "_mutable_mapping", getattr(one.store, "_store_dict", None)) for one in (first, second)
        ]
        if any(isinstance(one, dict) for one in mappings):
            return mappings[0] is mappings[1] and first.path == second.path
    return library_of(first) in ("h5py", "zarr") and first == second


def _slices(start: Sequence[int], extent: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(first, first + count) for first, count in zip(start, extent, strict=True))


def _layout(array: Any, role: str) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        return np.dtype(array.dtype).newbyteorder("="), tuple(int(extent) for extent in array.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} has no known shape and NumPy type: {error}") from None


def _origin(array: Any) -> Any:
    """The stored array of which a Dask array is all, and no more; or else the array itself."""
    origin = array.dask.get(f"original-{array.name}") if library_of(array) == "dask" else None
    return origin if library_of(origin) in ("h5py", "netCDF4", "zarr") else array


def reader(array: Any, role: str, stored: bool) -> _native.Streamed:
    array = _origin(array)
    library = library_of(array)
    dtype, shape = _layout(array, role)
    heeds_masks = library == "dask" and not stored
    dtype = read_as(dtype, heeds_masks and np.ma.isMaskedArray(array._meta))

    def read(start: list[int], extent: list[int]) -> np.ndarray:
        where = _slices(start, extent)
        box = stored_values(array, where) if library == "netCDF4" else array[where]
        box = plain_numpy(box.compute().astype(dtype) if heeds_masks else box, role)
        if (box.dtype, box.shape) != (dtype, tuple(extent)):
            raise ValueError(
                f"{role} says that it is {dtype}, but its slice of shape {tuple(extent)} is {box.dtype} {box.shape}; "
                "load it, or open it with a library that gives the type of its values"
            )
        return box

    return _native.Streamed(role, dtype.name, shape, read, 1, labels_of(array))


def writer(array: Any, role: str) -> _native.Streamed:
    dtype, shape = _layout(array, role)

    def write(start: list[int], extent: list[int], values: bytearray) -> None:
        array[_slices(start, extent)] = np.frombuffer(values, dtype).reshape(extent)

    chunks = getattr(array, "shards", None) or getattr(array, "chunks", None)
    chunk_rows = chunks[0] if chunks and isinstance(chunks[0], int) else 1
    return _native.Streamed(role, dtype.name, shape, write, chunk_rows, labels_of(array))
