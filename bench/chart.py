#!/usr/bin/env python3
"""Prints the README's chart, as SVG, from the JSON that run.py wrote: each kernel's speed over its peer's."""

import argparse
import json
import math
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

# The label, the benchmark's case, and its peer.
BARS = [
    ("score, top 10", "score 1048576 x 8192, 12 x 2048: top 10, bound on", "PyTorch, scaled"),
    ("nearest, in a cube", "nearest cube 10000000 x 10000000 float32", "CuPy"),
    ("denoise, band filter", "denoise: 160000 x 128 float32, --drop d1,a", "PyTorch, one product"),
    ("histogram, bytes", "histogram: 1 GiB of bytes, uniform", "CUB"),
    ("recur", "recur one chain of 2^28 steps", "cuRAND"),
    ("add", "add float32 and float32", "device copy"),
    ("dot, exact", "dot float32, normal", "cuBLAS, inexact"),
]
WIDTH, LEFT, TOP, ROW_HEIGHT, DECADE_WIDTH = 760, 190, 50, 30, 130


def rate(row: dict[str, Any]) -> float:
    return float(row["rate"].split()[0])


def speed_up(rows: list[dict[str, Any]], case: str, peer: str) -> float:
    """By rates where both have one, since a peer may be timed on another amount of work."""
    ours, theirs = (
        next(row for row in rows if (row["case"], row.get("who")) == (case, who)) for who in ("rankfold", peer)
    )
    return rate(ours) / rate(theirs) if theirs["rate"] else theirs["seconds"] / ours["seconds"]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def chart(rows: list[dict[str, Any]]) -> str:
    bottom = TOP + ROW_HEIGHT * len(BARS)
    card = next(row["device"] for row in rows if "device" in row)
    parts = [text(16, 28, f"Times as fast as the peer, on one {card}", 'font-size="16" font-weight="bold"')]
    for decade in range(4):
        x = LEFT + decade * DECADE_WIDTH
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{"#e4e4e4" if decade else "#444"}"/>')
        parts.append(text(x, bottom + 18, f"{10**decade}×", 'text-anchor="middle"'))
    for position, (label, case, peer) in enumerate(BARS):
        ratio = speed_up(rows, case, peer)
        middle, end = TOP + ROW_HEIGHT * (position + 0.5), LEFT + DECADE_WIDTH * math.log10(ratio)
        parts.append(text(LEFT - 14, middle + 5, label, 'text-anchor="end"'))
        parts.append(f'<path d="M{LEFT} {middle}H{end:.1f}" stroke="#0b62a4" stroke-width="18"/>')
        parts.append(text(max(end, LEFT) + 8, middle + 5, f"{ratio:.{0 if ratio >= 10 else 2}f}× {peer}"))
    size = f'width="{WIDTH}" height="{bottom + 32}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    print(chart([row for path in parser.parse_args().results for row in json.loads(path.read_text())["results"]]))
