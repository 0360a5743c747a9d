from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._call import Common, FilePath, run, wanted
from ._mesh import faces_of, vertices_of
from ._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Alignment(Result):
    """Unpacks to `matrix` and `points`."""

    matrix: Any
    points: Any
    _unpacked = ("matrix", "points")


def align(
    moving: Any,
    reference: Any,
    *,
    max_distance: float,
    normal_radius: float | None = None,
    init: Any = None,
    iterations: int | None = None,
    vertices: bool = False,
    faces: Any = None,
    z_scale: float | None = None,
    classes: Iterable[int] | int | None = None,
    matrix: Any = None,
    out: Any = None,
    scratch: FilePath | None = None,
    **common: Unpack[Common],
) -> Alignment:
    """The rigid motion, (4, 4), that brings a cloud onto another or onto a `Mesh`; and the moved points, as float64.

    max_distance: Match only points this near: a little more than the two are out of line.
    normal_radius: Fit each normal to the reference's points this near. By default it holds some tens of them.
    init: A matrix to start from.
    iterations: At most so many.
    vertices: Fit to a mesh's vertices, and not to its surface.
    faces: Make a mesh of the reference's points, as `Mesh` does.
    z_scale: Multiply z by this in both inputs, in place of what LAS files declare.
    classes: Fit only these classes of LAS and LAZ files. By default, all but noise.
    scratch: A folder for what does not fit in memory.
    """
    results, report = run(
        "align",
        locals(),
        moving=vertices_of(moving),
        reference=vertices_of(reference),
        faces=faces if vertices else faces_of(reference, faces),
        matrix=wanted(matrix),
        out=wanted(out),
    )
    return Alignment(report, results.get("matrix"), results.get("out"))
