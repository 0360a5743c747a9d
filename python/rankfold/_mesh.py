from dataclasses import dataclass
from typing import Any

from ._operands import whole


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices, and integer faces of shape (n, 3) or wider: the rows of each one's corners. It copies neither.

    With `comm=`, it is the whole mesh on every rank.
    """

    vertices: Any
    faces: Any


def vertices_of(operand: Any) -> Any:
    return whole(operand.vertices) if isinstance(operand, Mesh) else operand


def faces_of(operand: Any, given: Any = None) -> Any:
    return whole(operand.faces) if isinstance(operand, Mesh) and given is None else given
