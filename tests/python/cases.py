"""A call of each shape, which can be made through the program or through the module."""

from dataclasses import dataclass, field

import numpy as np
from harness import RUN_KEYS

import rankfold as rf

RANDOM = np.random.default_rng(0)


def values(dtype, *shape):
    return (RANDOM.normal(size=shape) * 30).astype(dtype)


@dataclass(frozen=True)
class Case:
    job: str
    operands: dict
    options: dict = field(default_factory=dict)
    # Each output's keyword, and its name in the result.
    outputs: dict = field(default_factory=lambda: {"out": "value"})
    inputs: dict = field(default_factory=dict)
    # The inputs that the outputs have a row for each row of, the first of them that is spread counting.
    rows_of: tuple = ()

    @property
    def arrays(self):
        return self.operands | self.inputs

    def through_the_program(self, rankfold):
        """The result keys of the summary, and the outputs."""
        line = [self.job, *(rankfold.save(f"{name}.npy", array) for name, array in self.operands.items())]
        given = self.options | {name: rankfold.save(f"{name}.npy", array) for name, array in self.inputs.items()}
        for name, value in (given | {name: f"{name}.npy" for name in self.outputs}).items():
            words = [] if value is True else [",".join(map(str, value))] if isinstance(value, list) else [value]
            option = "-o" if name == "out" else "--" + name.replace("_", "-")
            line += [value] if name == "kind" else [option, *(value if isinstance(value, tuple) else words)]
        summary = rankfold.json(*line, "--threads", 1)
        return result_keys(summary), {name: rankfold.load(f"{name}.npy") for name in self.outputs}

    def through_the_module(self, convert, outputs=None, **more):
        """`convert(name, array)` gives what to pass for each input."""
        if self.job in ("add", "denoise", "dot", "generate", "score"):
            more["full"] = True
        result = getattr(rf, self.job)(
            *(convert(name, array) for name, array in self.operands.items()),
            **{name: convert(name, array) for name, array in self.inputs.items()},
            **self.options,
            **(outputs or dict.fromkeys(self.outputs, True)),
            **more,
        )
        return result.summary, {keyword: getattr(result, name) for keyword, name in self.outputs.items()}


def result_keys(summary):
    # A notice names the file or the argument.
    return {key: len(value) if key == "notices" else value for key, value in summary.items() if key not in RUN_KEYS}


def assert_same_bytes(actual, expected, what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    assert actual.tobytes() == expected.tobytes(), what


def with_gaps(array):
    array.flat[:: array.size // 3] = np.nan
    return array


def nearest(queries, reference, **options):
    outputs = {"out": "distances", "indices": "indices", "offsets": "offsets"}
    return Case("nearest", {"queries": queries, "reference": reference}, options, outputs, rows_of=("queries",))


def denoise(signals, **options):
    return Case("denoise", {"signals": signals}, options, rows_of=("signals",))


GALLERY = {"gallery": values("int8", 2003, 2, 21), "probes": values("float32", 37, 2, 21)}
WEIGHTS = {"gallery_weights": values("float32", 2003, 2), "probe_weights": values("float64", 37, 2, 2)}
EMBEDDINGS = {"gallery": values("float16", 2003, 11), "probes": values("float64", 37, 11)}
LABELS = {"labels": values("int8", 2003) // 32, "probe_labels": values("int64", 37) // 32}
PAIRS = {"out": "scores", "pairs": "pairs"}
LISTS = {"out": "scores", "indices": "indices"}
STATES = {"out": "states", "history": "history"}
COUNTS = {"out": "counts", "edges": "edges"}

CASES = {
    "search": Case("search", EMBEDDINGS, {"top": 9, "metric": "l2"}, LISTS, LABELS, ("probes",)),
    "search pairs": Case("search", EMBEDDINGS, {"threshold": 0.3, "as_distance": True}, PAIRS),
    "search groups": Case(
        "search",
        {"gallery": values("float16", 601, 11)},
        {"threshold": 0.8},
        {"groups": "groups"},
        rows_of=("gallery",),
    ),
    "search duplicates": Case(
        "search",
        {"gallery": values("float16", 601, 3)},
        {"threshold": 0.99, "same_label": True},
        {"duplicates": "duplicates"},
        {"labels": values("int8", 601) // 32, "mask": values("uint8", 601) % 2},
        ("gallery",),
    ),
    "kmeans": Case(
        "kmeans",
        {"data": values("float16", 901, 5)},
        {"clusters": 3, "iterations": 2},
        {"assignments": "assignments", "distances": "distances"},
        rows_of=("data",),
    ),
    "score": Case("score", GALLERY, {"step": "all"}, {"out": "scores"}, rows_of=("probes",)),
    "score top": Case("score", GALLERY, {"top": 9, "exclude_self": True}, LISTS, rows_of=("probes",)),
    "score weights": Case("score", GALLERY, {"top": 3, "min_score": 1e7}, LISTS, WEIGHTS, ("probes",)),
    "nearest": nearest(with_gaps(values("float32", 9001, 3)), values("float32", 701, 3), symmetric=True, within=5),
    "nearest wide": nearest(values("float64", 3001, 5), values("int16", 501, 4), z_scale=0.3048, max_distance=9),
    "nearest split": nearest(values("float32", 5001, 2), values("float16", 9001, 2), split="reference"),
    "nearest space": nearest(
        with_gaps(values("float32", 5001, 3)), values("float32", 4001, 3), split="space", top=3, quantiles=[0.5, 1]
    ),
    "nearest quantiles": nearest(values("float32", 3001, 3), values("float32", 9001, 3), quantiles=0.5, within=[2, 9]),
    "nearest pairs": Case(
        "nearest",
        {"queries": values("float32", 3001, 2), "reference": values("float32", 2001, 2)},
        {"max_distance": 2},
        {"out": "distances", "pairs": "pairs"},
        rows_of=("queries",),
    ),
    "nearest batch": Case(
        "nearest",
        {"queries": values("float32", 9, 101, 3), "reference": values("float32", 9, 70, 3)},
        {"batch": True, "symmetric": True},
        {"out": "distances", "reverse_indices": "reverse_indices"},
        rows_of=("queries",),
    ),
    "nearest groups": Case(
        "nearest",
        {"queries": values("float32", 1001, 2)},
        {"max_distance": 2, "box": [50, 70]},
        {"counts": "counts", "groups": "groups"},
        rows_of=("queries",),
    ),
    "change": Case(
        "change",
        {"after": with_gaps(values("float32", 3001, 3)), "before": values("int16", 2001, 4)},
        {"normal_radius": [12, 20], "radius": 8, "depth": 15, "towards": (0, -5, 900)},
        {"out": "values"},
        rows_of=("after",),
    ),
    "change cells": Case(
        "change",
        {"after": values("float32", 3001, 3), "before": values("int16", 2001, 3)},
        {"spacing": 9},
        {"out": "values"},
    ),
    "align": Case(
        "align",
        {"moving": values("float32", 901, 3) / [1, 1, 30], "reference": values("float64", 1201, 3) / [1, 1, 30]},
        {"max_distance": 9, "iterations": 2},
        {"out": "points"},
        rows_of=("moving",),
    ),
    "denoise": denoise(with_gaps(values("float32", 301, 101)), wavelet="sym4", gaps="invalid"),
    "denoise drop": denoise(values("int16", 33, 7, 128), drop=["d1", "a"], rate=360),
    "denoise one": denoise(values("float64", 10_001), threshold="universal", shrink="hard"),
    "denoise columns": denoise(values("float32", 203, 151), columns=True, keep_columns=[0, 9]),
    "denoise axis": Case(
        "denoise",
        {"signals": with_gaps(values("float32", 11, 301, 5))},
        {"axis": 1, "stationary": True},
        {"out": "value", "sigmas": "sigmas"},
        rows_of=("signals",),
    ),
    "denoise long": denoise(with_gaps(values("float32", 70_001, 3)), axis=0, gaps="bridge", boundary="circular"),
    "denoise highpass": denoise(with_gaps(values("float32", 30_001, 3)), axis=0, rate=9999, highpass=1),
    "denoise decimated": denoise(values("float32", 5, 999), rate=99, highpass=1, decimated=True),
    "histogram": Case("histogram", {"data": with_gaps(values("float32", 7001, 9))}, {"bins": 50}, COUNTS),
    "histogram bytes": Case("histogram", {"data": values("uint8", 100_003)}, {"range": (3, 200.5)}, COUNTS),
    "histogram weights": Case(
        "histogram", {"data": values("int16", 3001, 7)}, {"log": True}, COUNTS, {"weights": values("float32", 3001, 7)}
    ),
    "stats": Case("stats", {"data": with_gaps(values("float64", 7001, 3))}, {"quantiles": [0.9, 0.1]}, {}),
    "histogram joint": Case(
        "histogram",
        {"data": values("int16", 3001, 7), "y": values("float32", 3001, 7)},
        {"bins": 5},
        COUNTS | {"y_edges": "y_edges"},
    ),
    "dot": Case("dot", {"a": values("float32", 30_001), "b": values("float64", 30_001)}, outputs={}),
    "dot integers": Case("dot", {"a": values("int64", 999, 7) << 50, "b": values("int32", 999, 7)}, outputs={}),
    "add": Case("add", {"a": values("int8", 1001, 3, 11), "b": values("float16", 1001, 3, 11)}, rows_of=("a", "b")),
    "recur": Case("recur", {}, {"steps": 2001, "chains": 3, "every": 7, "seed": 2**63}, STATES),
    "recur chains": Case(
        "recur",
        {},
        {"every": 2},
        STATES,
        {"increments": values("int16", 101, 9, 6), "initial": values("int64", 101, 6)},
        ("increments", "initial"),
    ),
    "recur long": Case(
        "recur",
        {},
        {"every": 5},
        STATES,
        {"increments": values("int8", 4, 3001, 5), "permutation": np.array([1, 2, 0, 4, 3])},
        ("increments",),
    ),
    "recur steps": Case(
        "recur", {}, {}, {"out": "states"}, {"increments": values("int32", 5001, 4), "initial": values("int8", 4)}
    ),
    "generate": Case("generate", {}, {"kind": "signals", "shape": [301, 77], "dtype": "int16", "seed": 4}),
}
