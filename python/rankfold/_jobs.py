"""A function for each job. An option that is None takes the command's default.

An output is a path, an array to fill, or anything with `shape`, `dtype` and slice assignment. `True` asks for a new
array, and `False` for none.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._call import Common, FilePath, run, wanted
from ._results import Full, Histogram, Matches, Recurrence, Statistics

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _number(value: str | float) -> int | float:
    """A summary holds an exact integer as text, and so it does a float that is not finite."""
    return int(value) if isinstance(value, str) and value[-1].isdigit() else float(value)


def score(
    gallery: Any,
    probes: Any,
    *,
    top: int | None = None,
    out: Any = None,
    indices: Any = None,
    exclude_self: bool = False,
    min_score: float | None = None,
    step: int | Literal["all"] | None = None,
    prefix: int | None = None,
    gallery_weights: Any = None,
    probe_weights: Any = None,
    bound: Literal["auto", "on", "off"] | None = None,
    full: bool = False,
    **common: Unpack[Common],
) -> Any:
    """Compares each probe with each gallery item, by a weighted sum of prefix cosines of their int8 values.

    Both are (items, dims) or (items, members, dims). With `top` it returns `Matches`: each probe's best scores and
    their gallery rows, best first. Otherwise it returns every score, float64 (probes, gallery), or `Matches` if `full`.

    exclude_self: Pass over gallery row i for probe i.
    min_score: Pass over lower scores. An empty place holds -inf and -1.
    step: The dimensions in a segment, or "all" for the plain cosine.
    prefix: Use only this many dimensions of each member.
    gallery_weights, probe_weights: (items, members, segments) or (items, members), in place of the default ones.
    bound: Whether a GPU skips the pairs that cannot rank. It changes only the speed.
    """
    results, report = run("score", locals(), out=wanted(out), indices=indices if top is None else wanted(indices))
    if top is None and not full:
        return results["out"]
    return Matches(report, results["out"], results.get("indices"))


def histogram(
    data: Any,
    *,
    bins: int | None = None,
    range: Sequence[float] | None = None,
    log: bool = False,
    bin_edges: Any = None,
    weights: Any = None,
    out: Any = None,
    edges: Any = None,
    plot: FilePath | None = None,
    plot_log: bool = False,
    **common: Unpack[Common],
) -> Histogram:
    """Counts all the values in bins, as numpy.histogram does on the finite ones as float64.

    range: The outer edges. By default they are the least and the greatest finite value.
    log: Bins of equal ratio, by default from the least value above 0.
    bin_edges: Increasing edges, in place of `bins` and `range`.
    weights: One for each value. A bin is then float64: the true sum of its weights, rounded once.
    plot, plot_log: An SVG file for the chart, and whether the axis of its counts is logarithmic.
    """
    results, report = run("histogram", locals(), out=wanted(out), edges=wanted(edges))
    return Histogram(report, results.get("out"), results.get("edges"))


def stats(data: Any, *, quantiles: Iterable[float] | float | None = None, **common: Unpack[Common]) -> Statistics:
    """The sum, mean and variance of all the finite values, each true and rounded once, and their exact quantiles.

    quantiles: Shares from 0 to 1, by default the quartiles. With an empty list the data is read only once.
    """
    if isinstance(quantiles, Iterable) and not isinstance(quantiles, str) and getattr(quantiles, "ndim", 1) > 0:
        quantiles = list(quantiles) or "none"  # type: ignore[assignment]
    _, report = run("stats", locals())
    summary = json.loads(report.json())
    figures = {key: _number(summary[key]) for key in ("min", "max", "sum", "mean", "variance", "std")}
    found = [float(value) for value in summary["quantiles"]]
    return Statistics(report, summary["count"], summary["nan"], summary["infinite"], quantiles=found, **figures)


def dot(a: Any, b: Any, *, full: bool = False, **common: Unpack[Common]) -> Any:
    """The exact dot product of two arrays of one shape.

    It returns an int if both hold integers, and otherwise the true sum rounded once to a float; or `Full` if `full`.
    """
    _, report = run("dot", locals())
    value = _number(json.loads(report.json())["value"])
    return Full(report, value) if full else value


def add(a: Any, b: Any, *, out: Any = None, full: bool = False, **common: Unpack[Common]) -> Any:
    """NumPy's `a + b`, for two arrays of one shape. It returns the sums, or `Full` if `full`."""
    results, report = run("add", locals(), out=wanted(out))
    return Full(report, results["out"]) if full else results["out"]


def recur(
    *,
    lanes: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    seed: int | None = None,
    permutation: Any = None,
    initial: Any = None,
    increments: Any = None,
    out: Any = None,
    history: Any = False,
    every: int | None = None,
    **common: Unpack[Common],
) -> Recurrence:
    """Runs a loop that adds to int64 lanes and permutes them, in parallel over time. `states` is (chains, lanes).

    seed: The key of the random increments.
    permutation: "shuffle", "identity", or the lane that each lane takes its value from.
    initial: The state to start from, (lanes) or (chains, lanes).
    increments: Integers to use in place of random ones, (steps, lanes) or (chains, steps, lanes).
    history, every: The state after every so many steps, (chains, steps // every, lanes).
    """
    results, report = run("recur", locals(), out=wanted(out))
    return Recurrence(report, results.get("out"), results.get("history"))


def generate(
    kind: Literal["uniform", "normal", "ramp", "clusters", "signals", "sphere", "sheet"],
    *,
    seed: int | None = None,
    noise: float | None = None,
    out: Any = None,
    full: bool = False,
    **common: Unpack[Common],
) -> Any:
    """Test data of the given `shape` and `dtype`. It returns the array, or `Full` if `full`.

    seed: The same seed gives the same bytes.
    noise: The deviation of the normal noise that is added.
    """
    results, report = run("generate", locals(), kind=str(kind), out=wanted(out))
    return Full(report, results["out"]) if full else results["out"]
