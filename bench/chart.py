#!/usr/bin/env python3
"""Prints the README's chart, as SVG, from the JSON that run.py wrote: each kernel's speed over its peer's."""

import argparse
import json
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

NEAREST_CASE = "nearest cube 10000000 x 10000000 float32"
# The label, the benchmark's case, and the start of its fastest peer's name.
BARS = [
    ("search, exact", "Python: search 1048576 x 10000 x 768, top 10, cosine, embeddings", "PyTorch float16"),
    ("stats, quantiles", "stats: 1 GiB of float32, normal, five quantiles", "CuPy"),
    ("nearest, in a cube", NEAREST_CASE, "cuBQL"),
    ("denoise, band filter", "denoise: 160000 x 128 float32, --drop d1,a --boundary circular", "PyTorch, one product"),
    ("histogram, bytes", "histogram: 1 GiB of bytes, uniform", "CUB"),
    ("recur", "recur one chain of 2^28 steps", "cuRAND"),
    ("add", "add float32 and float32", "device copy"),
    ("stats, moments", "stats: 1 GiB of float32, normal, moments", "PyTorch, inexact"),
    ("dot, exact", "dot float32, normal", "cuBLAS, inexact"),
    ("score, top 10", "score 1048576 x 8192, 12 x 2048: top 10, bound on", "cuBLAS fp16"),
]
# These do less than the job, at the card's limit.
LIMITS = {"device copy": "the limit: a copy", "cuBLAS fp16": "the limit: a bare float16 product"}
# run.py cannot time this peer.
TIMED_APART = {"case": NEAREST_CASE, "who": "cuBQL*", "seconds": 0.0199, "rate": ""}
WIDTH, LEFT, TOP, ROW_HEIGHT, UNIT_WIDTH = 840, 160, 50, 30, 65


def rate(row: dict[str, Any]) -> float:
    return float(row["rate"].split()[0])


def speed_up(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    """By rates where both have one, since a peer may be timed on another amount of work."""
    return rate(ours) / rate(theirs) if theirs["rate"] else theirs["seconds"] / ours["seconds"]


def row_of(rows: list[dict[str, Any]], case: str, who: str) -> dict[str, Any]:
    return next(row for row in rows if row["case"] == case and row.get("who", "").startswith(who))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def chart(rows: list[dict[str, Any]]) -> str:
    bottom = TOP + ROW_HEIGHT * len(BARS)
    card = next(row["device"] for row in rows if "device" in row)
    parts = [text(16, 28, f"Times as fast as the fastest peer, on one {card}", 'font-size="16" font-weight="bold"')]
    for times in range(7):
        x = LEFT + times * UNIT_WIDTH
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{"#444" if times == 1 else "#e4e4e4"}"/>')
        parts.append(text(x, bottom + 18, f"{times}×", 'text-anchor="middle"'))
    for position, (label, case, peer) in enumerate(BARS):
        theirs = row_of([*rows, TIMED_APART], case, peer)
        ratio = speed_up(row_of(rows, case, "rankfold"), theirs)
        middle, end = TOP + ROW_HEIGHT * (position + 0.5), LEFT + UNIT_WIDTH * ratio
        parts.append(text(LEFT - 14, middle + 5, label, 'text-anchor="end"'))
        parts.append(f'<path d="M{LEFT} {middle}H{end:.1f}" stroke="#0b62a4" stroke-width="18"/>')
        parts.append(
            text(max(end, LEFT + UNIT_WIDTH) + 8, middle + 5, f"{ratio:.2f}× {LIMITS.get(peer, theirs['who'])}")
        )
    parts.append(text(16, bottom + 42, "* Timed apart from these benchmarks, on the same model of card."))
    size = f'width="{WIDTH}" height="{bottom + 56}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    print(chart([row for path in parser.parse_args().results for row in json.loads(path.read_text())["results"]]))
