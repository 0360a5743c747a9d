from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from . import _columns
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
        _, report = run("gallery", locals(), rows=_columns.vectors(rows, "rows")[0])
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
    duplicates: Any = False,
    as_distance: bool = False,
    labels: Any = None,
    probe_labels: Any = None,
    same_label: bool = False,
    mask: Any = None,
    ids: Any = None,
    probe_ids: Any = None,
    skip_nan: bool = False,
    **common: Unpack[Common],
) -> Any:
    """Exact similarity search, in float64, on vectors of any type. With no probes, the gallery meets itself.

    Both are (items, dims), or a pandas or Arrow column of lists, and the gallery may be a `Gallery`. With `top` it
    returns `Matches`: each probe's best values and their gallery rows, best first. With only a threshold it returns
    `Pairs`, in ascending order.

    metric: By default what the file's attribute `distance` says, or else "cosine".
    threshold: Keep what is at least as good. With `top`, an empty place holds -1 and an infinity.
    groups: For each row, the least row that a chain of pairs joins it to. `pairs=False, out=False` then holds no pair.
    duplicates: For each row, the first kept row that matches it, or itself if it is kept. Pairs must then be asked for.
    as_distance: Give 1 - cosine, and take the threshold as that.
    labels, probe_labels: An integer or a text for each row. Pairs with equal labels are passed over.
    same_label: Keep only the pairs with equal labels instead.
    mask: True for the gallery rows to keep.
    ids, probe_ids: Columns that name the rows, for Parquet and text outputs.
    skip_nan: Pass over a row that is all NaN, as over a null vector.
    """
    parameters = dict(locals())
    rows, rows_are_lists = _columns.vectors(gallery, "gallery")
    queries, queries_are_lists = _columns.vectors(probes, "probes")
    row_codes, query_codes = _columns.labels([labels, probe_labels], common.get("comm"))
    lists_pairs = top is None and (duplicates is False or duplicates is None)
    results, report = run(
        "search",
        parameters,
        gallery=rows,
        probes=queries,
        out=wanted(out) if lists_pairs or top is not None else out,
        indices=indices if top is None else wanted(indices),
        pairs=wanted(pairs) if lists_pairs else pairs,
        labels=row_codes,
        probe_labels=query_codes,
        mask=_columns.mask(mask),
        skip_nan=skip_nan or rows_are_lists or queries_are_lists,
    )
    if top is None:
        return Pairs(report, results.get("out"), results.get("pairs"), results.get("groups"), results.get("duplicates"))
    return Matches(report, results.get("out"), results.get("indices"))
