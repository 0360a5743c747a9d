"""Columns of pandas and Arrow, and labels and masks of any type, as arrays of numbers."""

from typing import Any

import numpy as np

from ._kinds import library_of
from ._operands import Whole


def _arrow_column(value: Any) -> Any:
    """None unless it is one, or pandas keeps it as one."""
    if library_of(value) == "pandas" and hasattr(getattr(value, "array", None), "__arrow_array__"):
        value = value.array.__arrow_array__()
    if library_of(value) != "pyarrow" or not hasattr(value, "type"):
        return None
    return value.combine_chunks() if hasattr(value, "combine_chunks") else value


def _spread(rows: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """With rows of NaN for the missing ones."""
    if is_present.all():
        return rows
    table = np.full((len(is_present), rows.shape[1]), np.nan, rows.dtype if rows.dtype.kind == "f" else np.float64)
    table[is_present] = rows
    return table


def _require_one_length(lengths: np.ndarray, is_present: np.ndarray, role: str) -> int:
    if len(odd := np.flatnonzero(lengths != lengths[:1])):
        row = np.flatnonzero(is_present)[odd[0]]
        raise ValueError(f"{role}: row {row} has {lengths[odd[0]]} values, and the first has {lengths[0]}")
    return int(lengths[0]) if len(lengths) else 0


def vectors(value: Any, role: str) -> tuple[Any, bool]:
    """A column of lists as a table, and whether it was one. Nulls become rows of NaN."""
    if isinstance(value, Whole):
        table, was_column = vectors(value.array, role)
        return Whole(table), was_column
    if hasattr(column := _arrow_column(value), "value_lengths"):
        is_present = column.is_valid().to_numpy(zero_copy_only=False)
        lists = column.drop_null()
        length = _require_one_length(lists.value_lengths().to_numpy(), is_present, role)
        return _spread(lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), length), is_present), True
    if library_of(value) == "pandas" and getattr(value, "ndim", 0) == 1 and value.dtype == object:
        is_present = value.notna().to_numpy()
        rows = [np.asarray(row) for row in value[is_present]]
        length = _require_one_length(np.array([row.size for row in rows]), is_present, role)
        return _spread(np.array(rows).reshape(len(rows), length), is_present), True
    return value, False


def _host_array(value: Any) -> np.ndarray | None:
    if (column := _arrow_column(value)) is not None:
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.asarray(value) if isinstance(value, list | tuple | np.ndarray) or library_of(value) == "pandas" else None


def mask(value: Any) -> Any:
    if isinstance(value, Whole):
        return Whole(mask(value.array))
    value = value if (array := _host_array(value)) is None else array
    if "bool" not in str(getattr(value, "dtype", "")):
        return value
    return value.byte() if library_of(value) == "torch" else value.astype(np.uint8)


def labels(sides: list[Any], comm: Any) -> list[Any]:
    """Texts become numbers, which are the same on both sides and on every rank."""
    arrays = [_host_array(side.array if isinstance(side, Whole) else side) for side in sides]
    texts = {
        side: array.astype(str) for side, array in enumerate(arrays) if array is not None and array.dtype.kind in "OSUT"
    }
    own = {text for array in texts.values() for text in array.ravel().tolist()}
    everyones = [own] if comm is None or all(side is None for side in sides) else comm.allgather(own)
    names = np.array(sorted(set().union(*everyones)), str)
    if len(names) and any(
        side is not None and place not in texts and np.size(side) for place, side in enumerate(sides)
    ):
        raise ValueError("the labels of one side are text in memory, so those of the other must be too")
    coded = []
    for place, (side, array) in enumerate(zip(sides, arrays, strict=True)):
        values = np.searchsorted(names, texts[place]) if place in texts else array
        coded.append(side if values is None else Whole(values) if isinstance(side, Whole) else values)
    return coded
