from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ._call import Common, FilePath, run, wanted
from ._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _columns(which: int | slice) -> Any:
    """Counted from the end, since with `spacing` the cores come first."""

    def read(change: Change) -> Any:
        if change.values is None or isinstance(change.values, str | os.PathLike):
            raise AttributeError("the changes are not in an array; leave out= out")
        return change.values[:, which]

    return property(read)


@dataclass(frozen=True, eq=False)
class Change(Result):
    """`values` has a row for each core, and the other fields are its columns. Only `spacing` gives `cores` any."""

    values: Any
    _unpacked = ("values",)

    distance = _columns(-10)
    lod = _columns(-9)
    significant = _columns(-8)
    count_before = _columns(-7)
    count_after = _columns(-6)
    spread_before = _columns(-5)
    spread_after = _columns(-4)
    normal = _columns(slice(-3, None))
    cores = _columns(slice(None, -10))


def change(
    after: Any,
    before: Any,
    *,
    normal_radius: Iterable[float] | float | None = None,
    radius: float | None = None,
    depth: float | None = None,
    spacing: float | None = None,
    cores: Any = None,
    registration_error: float | None = None,
    towards: Sequence[float] | Literal["up"] | None = None,
    z_scale: float | None = None,
    classes: Iterable[int] | int | None = None,
    out: Any = None,
    plot: FilePath | None = None,
    scratch: FilePath | None = None,
    **common: Unpack[Common],
) -> Change:
    """M3C2: the signed change between two surveys along each core's normal, and whether it exceeds the noise.

    normal_radius: Fit each normal to the points of `before` this near, or else of `after`. Of several radii, the
        flattest wins.
    radius, depth: The cylinder around the normal, in which each survey's points are averaged.
    spacing: Measure at the cells of a grid, and put their volumes in the summary. Without it, the three above are
        required.
    cores: The points to measure at; by default, those of `after`.
    registration_error: How far the surveys may be out of line. It adds to the level of detection.
    towards: Turn the normals to this position. By default they are turned up, but a cliff needs "up" for that.
    z_scale: Multiply z by this in all inputs, in place of what LAS files declare.
    classes: Keep only these classes of the surveys' LAS and LAZ files. By default, all but noise.
    plot: An SVG file for a map of the change, and its distribution.
    scratch: A folder for what does not fit in memory.
    """
    results, report = run("change", locals(), out=wanted(out))
    return Change(report, results.get("out"))
