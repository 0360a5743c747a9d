"""What the jobs return. An output is the array that was made, the destination that was given, or None."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from . import _native


@dataclass(frozen=True, eq=False)
class Result:
    """`summary` is the program's JSON summary. A result unpacks to the same outputs, whatever else was asked for."""

    _report: _native.Report = field(repr=False)
    _unpacked: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads(self._report.json())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"summary": self.summary, "_report": None}

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self._unpacked)

    def __len__(self) -> int:
        return len(self._unpacked)

    def __getitem__(self, position: int) -> Any:
        return tuple(self)[position]


@dataclass(frozen=True, eq=False)
class Full(Result):
    """What `full=True` gives in place of the bare array or number, which is `value`."""

    value: Any
    _unpacked = ("value",)


@dataclass(frozen=True, eq=False)
class Denoised(Full):
    """Unpacks to `value`."""

    sigmas: Any


@dataclass(frozen=True, eq=False)
class Matches(Result):
    """Unpacks to `scores` and `indices`."""

    scores: Any
    indices: Any
    _unpacked = ("scores", "indices")


@dataclass(frozen=True, eq=False)
class Pairs(Result):
    """Unpacks to `scores` and `pairs`."""

    scores: Any
    pairs: Any
    groups: Any
    duplicates: Any
    _unpacked = ("scores", "pairs")


@dataclass(frozen=True, eq=False)
class Nearest(Result):
    """Unpacks to `distances` and `indices`."""

    distances: Any
    indices: Any
    offsets: Any
    pairs: Any
    counts: Any = None
    groups: Any = None
    pair_counts: Any = None
    # For a batch: an array with a value for each cloud, by the summary's key; and with `symmetric`, the way back.
    each: Any = None
    reverse: Any = None
    reverse_indices: Any = None
    _unpacked = ("distances", "indices")


@dataclass(frozen=True, eq=False)
class Histogram(Result):
    """Unpacks to `counts` and `edges`."""

    counts: Any
    edges: Any
    _unpacked: ClassVar[tuple[str, ...]] = ("counts", "edges")


@dataclass(frozen=True, eq=False)
class JointHistogram(Histogram):
    """Unpacks to `counts`, `edges` and `y_edges`."""

    y_edges: Any
    _unpacked: ClassVar[tuple[str, ...]] = ("counts", "edges", "y_edges")


@dataclass(frozen=True, eq=False)
class Recurrence(Result):
    """Unpacks to `states` and `history`."""

    states: Any
    history: Any
    _unpacked = ("states", "history")


@dataclass(frozen=True, eq=False)
class Statistics(Result):
    """From `min` on, the fields are over the finite values. They are numbers, and the sum of integers an int, unless
    there are cells. They are then arrays, with the quantiles along a first axis."""

    count: Any
    nan: Any
    infinite: Any
    min: Any
    max: Any
    sum: Any
    mean: Any
    variance: Any
    std: Any
    quantiles: Any
    labels: list[int] | None = None
