from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from ._call import Common, FilePath, run, wanted
from ._mesh import faces_of, vertices_of
from ._results import Nearest

if TYPE_CHECKING:
    from typing_extensions import Unpack

_OUTPUTS = (
    "out",
    "indices",
    "offsets",
    "pairs",
    "counts",
    "groups",
    "pair_counts",
    "each",
    "reverse",
    "reverse_indices",
)
FIGURES = (
    *("count", "unmatched", "mean", "rms", "max", "precision"),
    *("recall", "f_score", "hausdorff", "chamfer_mean", "chamfer_mean_squares", "chamfer_sum_squares"),
)


def nearest(
    queries: Any,
    reference: Any = None,
    *,
    out: Any = None,
    indices: Any = None,
    offsets: Any = False,
    max_distance: float | None = None,
    box: Iterable[float] | float | None = None,
    symmetric: bool = False,
    within: Iterable[float] | float | None = None,
    z_scale: float | None = None,
    classes: Iterable[int] | int | None = None,
    grid: bool = False,
    split: Literal["auto", "queries", "reference", "space"] | None = None,
    top: int | None = None,
    exclude_self: bool | Literal["local", "global"] = False,
    pairs: Any = False,
    counts: Any = False,
    groups: Any = False,
    pair_counts: Any = False,
    bins: int | None = None,
    bin_edges: Any = None,
    batch: bool = False,
    each: Any = None,
    reverse: Any = None,
    reverse_indices: Any = None,
    surface: bool = False,
    vertices: bool = False,
    signed: bool = False,
    sign: Literal["inside", "side"] | None = None,
    faces: Any = None,
    query_faces: Any = None,
    samples: int | None = None,
    seed: int | None = None,
    quantiles: Iterable[float] | float | None = None,
    scratch: FilePath | None = None,
    plot: FilePath | None = None,
    **common: Unpack[Common],
) -> Nearest:
    """The exact distance from each query to the nearest point or face of the reference, and that one's row.

    Points are (n, 2), (n, 3) or wider. Either may be a `Mesh`, and the reference a `Tree`. Distances are float32 if
    both inputs are float32 or float16, and otherwise float64. The lower row wins a tie. With no reference, the
    queries meet themselves, without each point's own match.

    offsets: Each query minus its nearest point.
    max_distance: Farther queries are unmatched, with inf and -1.
    box: The sides of a periodic box, or one for all. 0 leaves an axis open.
    symmetric: Measure the other way too, for the Hausdorff and Chamfer distances in the summary.
    within: Put the share of points within each of these distances in the summary.
    z_scale: Multiply z by this in both inputs, in place of what LAS files declare.
    classes: Keep only these classes of LAS and LAZ files. By default, all but noise.
    grid: Two files of three axes are each one grid of points.
    split: What the ranks share out.
    top: The K nearest, along a second axis.
    exclude_self: Pass over reference row i for query i. If the ranks hold the two in different lengths, say how rows
        are counted: "local" goes by each rank's own, so that ghosts may follow them, and "global" over all ranks.
    pairs: Every query and reference row within `max_distance`, (n, 2). The distances and offsets are then
        theirs. With `comm=`, a rank gets the pairs of its own queries.
    counts, groups: Each query's matches within `max_distance`; with no reference, the least row that a chain of those
        joins it to.
    pair_counts, bins, bin_edges: A histogram of those pairs' distances, from 0.
    batch: The inputs are (clouds, points, 3), and each pair of clouds is measured apart. Rows of NaN pad a short one.
    each: For a batch, the summary's figures for each cloud, as in `result.each["chamfer_mean"]`.
    reverse, reverse_indices: For a batch with `symmetric`, the way back.
    surface, vertices: Measure to a mesh's triangles, as is the default, or to its vertices. The indices count those.
    signed: Negative inside the reference's surface.
    sign: By winding number, or by the side of the nearest face. By default solids get the first, and sheets the second.
    faces, query_faces: Make a mesh of the reference's points, or of the queries, as `Mesh` does.
    samples, seed: Measure from this many points spread over a mesh, and not from its vertices.
    quantiles: Put these quantiles of the distances in the summary.
    scratch: A folder for what does not fit in memory.
    plot: An SVG file for the distances' distribution.
    """
    results, report = run(
        "nearest",
        locals(),
        queries=vertices_of(queries),
        reference=vertices_of(reference),
        query_faces=faces_of(queries, query_faces),
        faces=faces_of(reference, faces),
        out=wanted(out),
        indices=wanted(indices),
        each=wanted(each) if batch else each,
        reverse=wanted(reverse) if batch and symmetric else reverse,
        reverse_indices=wanted(reverse_indices) if batch and symmetric else reverse_indices,
    )
    if batch and (each is None or each is True):
        results["each"] = dict(zip(FIGURES, results["each"].T, strict=False))
    return Nearest(report, *(results.get(name) for name in _OUTPUTS))
