"""dot, held to Python's exact integers and fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from arrays import DTYPES, random_bits, run_batch


def exact_dot(a, b):
    total = sum(Fraction(x) * Fraction(y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True))
    if "f" not in (a.dtype.kind, b.dtype.kind):
        return str(total)
    try:
        return float(total)
    except OverflowError:
        return "inf" if total > 0 else "-inf"


def dots(rankfold, backend, pairs):
    lines = [f"dot {rankfold.save(f'a{i}.npy', a)} {rankfold.save(f'b{i}.npy', b)}" for i, (a, b) in enumerate(pairs)]
    return [summary["value"] for summary in run_batch(rankfold, backend, lines)]


def test_known_answers(rankfold, backend):
    ramp = np.arange(33792, dtype=np.float32)
    least = np.full(4, np.iinfo(np.int64).min)
    pairs = [(ramp, 2 * ramp), ([1e308, 1, -1e308], [1e308, 1, 1e308]), (least, least), (3, 0.5)]
    assert dots(rankfold, backend, pairs) == [25723564731392, 1, str(2**128), 1.5]


def test_overflow_nan_and_infinity_follow_ieee(rankfold, backend):
    cases = [
        ([1e308, 1e308], [1.0, 1.0], "inf"),
        ([-1e200], [1e200], "-inf"),
        ([np.inf, -1e308], [1.0, 1e308], "inf"),
        ([np.inf, np.inf], [1.0, -1.0], "nan"),
        ([np.inf, 1.0], [0, 1], "nan"),
        ([np.nan, 1.0], [0.0, 1.0], "nan"),
        ([5e-324] * 3, [0.5] * 3, 1e-323),
    ]
    assert dots(rankfold, backend, [case[:2] for case in cases]) == [case[2] for case in cases]


def test_zero_is_positive(rankfold, backend):
    pairs = [([-0.0], [1.0]), ([-1e-200], [1e-200]), ([1.0, -1.0], [1.0, 1.0]), (np.zeros((0, 3)), np.zeros((0, 3)))]
    assert [(value, math.copysign(1, value)) for value in dots(rankfold, backend, pairs)] == [(0, 1)] * len(pairs)


def test_every_pair_of_types(rankfold, backend):
    random = np.random.default_rng(1)
    pairs = [(random_bits(random, a, (3, 20)), random_bits(random, b, (3, 20))) for a in DTYPES for b in DTYPES]
    pairs = [(np.nan_to_num(a), np.nan_to_num(b)) for a, b in pairs]
    assert dots(rankfold, backend, pairs) == [exact_dot(a, b) for a, b in pairs]


def test_small_terms_survive_cancellation_at_any_scale(rankfold, backend):
    random = np.random.default_rng(2)
    pairs = []
    for scale in range(-560, 520, 27):
        large = np.ldexp(random.normal(size=(2, 100)), random.integers(-1000, 1000, (2, 100)))
        small = np.ldexp(random.normal(size=(2, 10)), scale)
        pairs.append(random.permutation(np.hstack([large, small, large * [[1], [-1]]]), axis=1))
    assert dots(rankfold, backend, pairs) == [exact_dot(a, b) for a, b in pairs]


def test_same_value_in_every_layout(rankfold, layout):
    random = np.random.default_rng(3)
    a, b = np.ldexp(random.normal(size=(2, 200_003)), random.integers(-30, 30, (2, 200_003)))
    rankfold.assert_same_bytes(layout, ["dot", rankfold.save("a.npy", a), rankfold.save("b.npy", b.astype("f4"))])


def test_more_ranks_than_elements(rankfold):
    assert (
        rankfold.json("dot", rankfold.save("a.npy", [-3, 4]), rankfold.save("b.npy", [5, 1]), ranks=3)["value"] == "-11"
    )


@pytest.mark.parametrize(("value", "text"), [(0.1, "0.1\n"), (2**62, f"{2**62}\n")])
def test_prints_only_the_value(rankfold, value, text):
    assert rankfold.run("dot", rankfold.save("a.npy", [value]), rankfold.save("b.npy", [1])).stdout == text


def test_shapes_must_match(rankfold):
    message = rankfold.error("dot", rankfold.save("a.npy", np.ones((2, 3))), rankfold.save("b.npy", np.ones(6)))
    assert "(2, 3)" in message
    assert "(6,)" in message
