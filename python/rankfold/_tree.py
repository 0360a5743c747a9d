from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._call import Common, run
from ._mesh import faces_of, vertices_of
from ._operands import Kept

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Tree(Kept):
    """A copy of some points with their search tree: a reference for any number of calls of `nearest`, from any thread.

    Of a mesh it is of the triangles, unless `vertices` is set; `surface` says so outright. It fixes that, `z_scale` and
    `classes` for those calls. With `comm=`, every rank gets a tree of all the ranks' points.
    """

    def __init__(
        self,
        points: Any,
        *,
        z_scale: float | None = None,
        classes: Iterable[int] | int | None = None,
        surface: bool = False,
        vertices: bool = False,
        **common: Unpack[Common],
    ) -> None:
        _, report = run("tree", locals(), points=vertices_of(points), faces=faces_of(points))
        assert report.tree is not None
        self._native = report.tree

    def __repr__(self) -> str:
        return f"<rankfold.Tree of {len(self)} points {self._place()}>"
