from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from ._call import Common, run, wanted
from ._operands import Kept
from ._results import Matches, Pairs

if TYPE_CHECKING:
    from typing_extensions import Unpack

Metric = Literal["cosine", "ip", "l2", "l2sq"]


class Gallery(Kept):
    """A copy of some vectors, made ready for any number of calls of `search`, from any thread.

    It fixes `metric` for those calls. With `comm=`, each rank keeps its share of the rows, which `len` counts, and the
    searches must be collective too.
    """

    def __init__(self, rows: Any, *, metric: Metric | None = None, **common: Unpack[Common]) -> None:
        _, report = run("gallery", locals())
        assert report.gallery is not None
        self._native = report.gallery
        self.metric = report.gallery.metric

    def __repr__(self) -> str:
        return f"<rankfold.Gallery of {len(self)} rows for {self.metric} {self._place()}>"


def search(
    gallery: Any,
    probes: Any = None,
    *,
    metric: Metric | None = None,
    top: int | None = None,
    threshold: float | None = None,
    out: Any = None,
    indices: Any = None,
    pairs: Any = None,
    groups: Any = False,
    as_distance: bool = False,
    labels: Any = None,
    probe_labels: Any = None,
    **common: Unpack[Common],
) -> Any:
    """Exact similarity search, in float64, on vectors of any type. With no probes, the gallery meets itself.

    Both are (items, dims), and the gallery may be a `Gallery`. With `top` it returns `Matches`: each probe's best
    values and their gallery rows, best first. With only a threshold it returns `Pairs`, in ascending order.

    metric: By default what the file's attribute `distance` says, or else "cosine".
    threshold: Keep what is at least as good. With `top`, an empty place holds -1 and an infinity.
    groups: For each row, the least row that a chain of pairs joins it to. `pairs=False, out=False` then holds no pair.
    as_distance: Give 1 - cosine, and take the threshold as that.
    labels, probe_labels: An integer for each row. Pairs with equal labels are passed over.
    """
    results, report = run(
        "search",
        locals(),
        out=wanted(out),
        indices=indices if top is None else wanted(indices),
        pairs=wanted(pairs) if top is None else pairs,
    )
    if top is None:
        return Pairs(report, results.get("out"), results.get("pairs"), results.get("groups"))
    return Matches(report, results.get("out"), results.get("indices"))
