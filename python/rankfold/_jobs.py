"""A function for each job. An option that is None takes the command's default.

An output is a path, an array to fill, or anything with `shape`, `dtype` and slice assignment. `True` asks for a new
array, and `False` for none.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

from . import _xarray
from ._call import Common, number_in, run, wanted
from ._results import Full, Matches, Recurrence

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


def dot(a: Any, b: Any, *, full: bool = False, **common: Unpack[Common]) -> Any:
    """The exact dot product of two arrays of one shape.

    It returns an int if both hold integers, and otherwise the true sum rounded once to a float; or `Full` if `full`.
    """
    _, report = run("dot", locals())
    value = number_in(json.loads(report.json())["value"])
    return Full(report, value) if full else value


def add(a: Any, b: Any, *, out: Any = None, full: bool = False, **common: Unpack[Common]) -> Any:
    """NumPy's `a + b`, for two arrays of one shape. It returns the sums, or `Full` if `full`."""
    results, report = run("add", locals(), out=wanted(out))
    if out is None and _xarray.is_labelled(a):
        results["out"] = _xarray.labelled(results["out"], a, _xarray.units_of(a), a.name)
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
