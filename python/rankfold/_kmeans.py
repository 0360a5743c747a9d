from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _columns
from ._call import Common, run, wanted
from ._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Clusters(Result):
    """Unpacks to `centroids` and `assignments`."""

    centroids: Any
    assignments: Any
    distances: Any
    _unpacked = ("centroids", "assignments")


def kmeans(
    data: Any,
    clusters: int | None = None,
    *,
    metric: Literal["l2", "cosine"] | None = None,
    iterations: int | None = None,
    init: Any = None,
    seed: int | None = None,
    out: Any = None,
    assignments: Any = None,
    distances: Any = False,
    ids: Any = None,
    skip_nan: bool = False,
    **common: Unpack[Common],
) -> Clusters:
    """Lloyd's algorithm on all the rows of (rows, dims), or of a pandas or Arrow column of lists.

    clusters: By default, the rows of `init`.
    metric: With "cosine", the rows and the centroids have length 1. The default is "l2".
    iterations: The most, by default 25. With 0 it only assigns.
    init, seed: The first centroids, or else the seed from which k-means++ chooses them. With `comm=`, mark an array
        that every rank has as `whole`.
    distances: Each row's distance to its centroid.
    ids: A column that names the rows, for Parquet or text assignments.
    skip_nan: Pass over a row that is all NaN, as over a null vector. Its cluster is -1.
    """
    parameters = dict(locals())
    table, may_have_nulls = _columns.vectors(data, "data")
    results, report = run(
        "kmeans",
        parameters,
        data=table,
        out=wanted(out),
        assignments=wanted(assignments),
        skip_nan=skip_nan or may_have_nulls,
    )
    return Clusters(report, results.get("out"), results.get("assignments"), results.get("distances"))
