from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _xarray
from ._call import Common, FilePath, number_in, run, wanted
from ._kinds import library_of
from ._results import Histogram, JointHistogram, Statistics

if TYPE_CHECKING:
    from typing_extensions import Unpack

_COUNTS = ("count", "nan", "infinite")
_FIGURES = ("min", "max", "sum", "mean", "variance", "std")


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _fields_of(table: Any) -> dict[str, Any]:
    is_tensor = library_of(table) == "torch"
    counts = table[..., : len(_COUNTS)].long() if is_tensor else table[..., : len(_COUNTS)].astype(int)
    fields = {key: counts[..., column] for column, key in enumerate(_COUNTS)}
    fields |= {key: table[..., column] for column, key in enumerate(_FIGURES, len(_COUNTS))}
    quantiles = table[..., len(fields) :]
    axes = (table.ndim - 1, *range(table.ndim - 1))
    return fields | {"quantiles": quantiles.permute(axes) if is_tensor else quantiles.transpose(axes)}


def _labelled_fields(
    fields: dict[str, Any], data: Any, summary: dict[str, Any], shares: Any, is_weighted: bool
) -> dict[str, Any]:
    first = {"label": summary["labels"]} if "labels" in summary else {}
    units = _xarray.units_of(data)
    attributes: dict[str, Any] = dict.fromkeys(("min", "max", "mean", "quantiles"), _xarray.lasting_attributes(data))
    attributes |= {
        "std": units,
        "sum": {} if is_weighted else units,
        "variance": {key: f"({unit})^2" for key, unit in units.items()},
    }
    return {
        key: _xarray.labelled(
            values,
            data,
            attributes.get(key, {}),
            key,
            summary["axes"],
            {"quantile": shares} | first if key == "quantiles" else first,
        )
        for key, values in fields.items()
    }


def stats(
    data: Any,
    *,
    axis: Iterable[int | str] | int | str | None = None,
    quantiles: Iterable[float] | float | None = None,
    weights: Any = None,
    by: Any = None,
    out: Any = None,
    scratch: FilePath | None = None,
    **common: Unpack[Common],
) -> Statistics:
    """The sum, mean and variance of the finite values, each true and rounded once, and their exact quantiles.

    axis: The axes to reduce, by number or by name. If others remain, the fields are arrays, labelled as the data is.
    quantiles: Shares from 0 to 1, by default the quartiles. With an empty list the data is read only once.
    weights: For the sum, mean and variance. They broadcast, by name or else by NumPy's rule.
    by: An integer for each place on the one reduced axis. The fields gain a first axis, for the result's `labels`.
    out: A file for the arrays, in place of the fields.
    scratch: A folder for what does not fit in memory.
    """
    keywords = locals().copy()
    if _is_list(axis) and not (axis := list(axis)):  # type: ignore[arg-type]
        raise ValueError("axis names no axis; leave it out to reduce all")
    default = (0.25, 0.5, 0.75) if weights is None else ()
    shares: Any = default if quantiles is None else quantiles
    if _is_list(shares):
        shares = shares.tolist() if isinstance(shares, np.ndarray) else list(shares)
    table = out if axis is None and by is None else wanted(out)
    results, report = run(
        "stats", keywords, axis=axis, quantiles="none" if _is_list(shares) and not shares else shares, out=table
    )
    summary = json.loads(report.json())
    if "shape" not in summary:
        fields: dict[str, Any] = {key: number_in(summary[key]) for key in _FIGURES}
        fields |= {key: summary[key] for key in _COUNTS}
        return Statistics(report, quantiles=[float(value) for value in summary["quantiles"]], **fields)
    if out is None or out is True:
        arrays = _fields_of(results["out"])
        if _xarray.is_labelled(data):
            arrays = _labelled_fields(arrays, data, summary, np.array(shares, float, ndmin=1), weights is not None)
    else:
        arrays = dict.fromkeys((*_COUNTS, *_FIGURES, "quantiles"))
    return Statistics(report, labels=summary.get("labels"), **arrays)


def histogram(
    data: Any,
    y: Any = None,
    *,
    bins: Any = None,
    range: Sequence[float] | None = None,
    log: bool = False,
    bin_edges: Any = None,
    y_bins: Any = None,
    y_range: Sequence[float] | None = None,
    y_bin_edges: Any = None,
    weights: Any = None,
    out: Any = None,
    edges: Any = None,
    y_edges: Any = None,
    plot: FilePath | None = None,
    plot_log: bool = False,
    **common: Unpack[Common],
) -> Histogram:
    """Counts all the values in bins, as numpy.histogram does on the finite ones as float64.

    With `y` it counts the pairs, as numpy.histogram2d does on the finite ones, and returns a `JointHistogram`.

    bins: Their number, or their edges.
    range: The outer edges. By default they are the least and the greatest finite value.
    log: Bins of equal ratio, by default from the least value above 0.
    bin_edges: Increasing edges, in place of `bins` and `range`. The outer ones may be infinite.
    y_bins, y_range, y_bin_edges: The same for `y`, which by default has as many bins.
    weights: They broadcast to the data's shape. A bin is then float64: the true sum of its weights, rounded once.
    plot, plot_log: An SVG file for the chart, and whether the scale of its counts is logarithmic.
    """
    if _is_list(bins) and bin_edges is None:
        bins, bin_edges = None, bins
    if _is_list(y_bins) and y_bin_edges is None:
        y_bins, y_bin_edges = None, y_bins
    results, report = run(
        "histogram", locals(), out=wanted(out), edges=wanted(edges), y_edges=y_edges if y is None else wanted(y_edges)
    )
    if y is None:
        return Histogram(report, results.get("out"), results.get("edges"))
    return JointHistogram(report, results.get("out"), results.get("edges"), results.get("y_edges"))
