"""--signed: inside by winding number, part by part, or else behind the nearest face."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from solids import (
    CUBE,
    QUADS,
    box,
    indexed,
    joined_by_edges,
    mirrored,
    queries_under,
    random_union,
    soup,
    spiky_ball,
    tiled_box,
    winding_numbers,
)
from test_nearest import SPLITS
from test_nearest_meshes import as_arrays

MAP = np.array([5e5, 5e6, 100])
BIG, CORE = box([0, 0, 0], [4, 4, 4]), box([1, 1, 1], [3, 3, 3])
BESIDE, CROSSING = box([4, 0, 0], [6, 4, 4]), box([2, 1, 1], [6, 3, 3])
HOLLOW = [BIG, mirrored(CORE)]
TILED = tiled_box([0, 0, 0], [4, 4, 4])
CELLS = [box(cell, np.add(cell, 1)) for cell in np.ndindex(3, 3, 3)]
# A U of cubes, with its inner walls taken out, and a pin whose ends are in its arms.
U_CELLS = [box([x, 0, z], [x + 1, 1, z + 1]) for x, z in [(0, 1), (0, 0), *((x, 0) for x in range(1, 9)), (8, 1)]]
U_CELLS += [box([x, 0, 1], [x + 1, 1, 2]) for x in (1, 2, 3, 5, 6, 7)]
PIN = box([0.3, 0.3, 1.3], [8.6, 0.6, 1.7])


def skin(cells):
    """Without the faces that two cells share."""
    corners = np.concatenate(cells)
    _, rows, counts = np.unique(
        np.c_[corners.min(axis=1), corners.max(axis=1)], axis=0, return_inverse=True, return_counts=True
    )
    return corners[counts[rows.ravel()] == 2]


def interleaved(first, second):
    return np.stack([first, second], axis=1).reshape(-1, 3, 3)


# What is stored, the parts that are solid, and those that are taken out of them.
SOLIDS = {
    "overlapping": ([BIG, CROSSING], [BIG, CROSSING], []),
    "stacked": ([BIG, box([1, 1, 4], [3, 3, 6])], [BIG, box([1, 1, 4], [3, 3, 6])], []),
    "inside out": ([mirrored(BIG)], [BIG], []),
    "mirrored and apart": ([BIG, mirrored(CORE + 5)], [BIG, CORE + 5], []),
    "mirrored and overlapping": ([BIG, mirrored(CROSSING)], [BIG, CROSSING], []),
    "a mirrored pin across a gap": ([skin(U_CELLS), mirrored(PIN)], [*U_CELLS, PIN], []),
    "sharing a face": ([BIG, BESIDE], [BIG, BESIDE], []),
    "sharing a face, cut otherwise": ([BIG, mirrored(box([4, 0, 0], [6, 4, 4], True))], [BIG, BESIDE], []),
    "sharing an edge": ([BIG, mirrored(BIG + [4, 4, 0])], [BIG, BIG + [4, 4, 0]], []),
    "sharing a corner": ([BIG, mirrored(BIG + 4)], [BIG, BIG + 4], []),
    "one wall between": ([BIG, BESIDE[2:]], [BIG, BESIDE], []),
    "doubled": ([BIG, BIG], [BIG], []),
    "partly doubled": ([BIG, BIG[:3], mirrored(BIG[5:7])], [BIG], []),
    "two-sided": ([BIG, mirrored(BIG)], [BIG], []),
    "two-sided, face by face": ([interleaved(BIG, mirrored(BIG))], [BIG], []),
    "two-sided, cut otherwise": ([interleaved(BIG, mirrored(box([0, 0, 0], [4, 4, 4], True)))], [BIG], []),
    "some faces turned": ([BIG[:8], mirrored(BIG[8:])], [BIG], []),
    "a fin": ([BIG, np.array([[[0, 0, 0], [0, 0, 4], [-1, -1, 2]]])], [BIG], []),
    "T-junctions": ([BIG[:10], TILED[(TILED[..., 2] == 4).all(axis=1)]], [BIG], []),
    "cracks": ([BIG + np.random.default_rng(0).normal(0, 1e-6, BIG.shape)], [BIG], []),
    "nested": ([BIG, CORE], [BIG], []),
    "hollow": (HOLLOW, [BIG], [CORE]),
    "hollow and inside out": ([CORE, mirrored(BIG)], [BIG], [CORE]),
    "hollow and doubled": (HOLLOW * 2, [BIG], [CORE]),
    "hollow and two-sided": ([*HOLLOW, mirrored(BIG), CORE], [BIG], [CORE]),
    "hollow, with holes": ([TILED[3:], mirrored(CORE)], [TILED[3:]], [CORE]),
    "a cavity on the floor": ([BIG, mirrored(CORE - [0, 0, 1])], [BIG], [CORE - [0, 0, 1]]),
    "a filled cavity": ([*HOLLOW, CORE], [BIG], []),
    "all cells": (CELLS, CELLS, []),
    "cells around an empty one": (CELLS[:13] + CELLS[14:], CELLS, [CELLS[13]]),
}


def signed(rankfold, queries, mesh, *options, **how):
    line = ["nearest", rankfold.save("q.npy", queries), *as_arrays(rankfold, *mesh), "--signed", "-o", "d.npy"]
    return rankfold.json(*line, *options, **how), rankfold.load("d.npy")


def is_within(queries, parts):
    return np.any([abs(winding_numbers(queries, part)) > 0.5 for part in parts] or [False], axis=0)


def around(parts, count=400):
    corners = np.concatenate(parts)
    return np.random.default_rng(3).uniform(corners.min(axis=(0, 1)) - 0.5, corners.max(axis=(0, 1)) + 0.5, (count, 3))


@pytest.mark.parametrize("name", SOLIDS)
def test_solids_in_the_files_order_or_turned_and_shuffled(rankfold, backend, name):
    stored, solid, hollow = SOLIDS[name]
    queries = around(stored)
    expected = is_within(queries, solid) & ~is_within(queries, hollow)
    vertices, faces = indexed(stored, welded=True)
    turn = Rotation.from_rotvec([0.3, 0.5, 0.7]).apply
    meshes = [(queries, soup(stored))]
    if name not in ("hollow and two-sided", "a filled cavity"):  # where the first of two copies says which way is out
        meshes.append((turn(queries) + MAP, (turn(vertices) + MAP, np.random.default_rng(4).permutation(faces))))
    for points, mesh in meshes:
        summary, distances = signed(rankfold, points, mesh, backend=backend)
        assert (summary["sign"], summary["notices"]) == ("inside", [])
        np.testing.assert_array_equal(distances < 0, expected)


def test_an_island_in_a_cavity_and_a_part_that_crosses_it_are_solid(rankfold):
    parts = [*HOLLOW, mirrored(box([1.25, 1.25, 1.25], [1.75, 1.75, 1.75])), box([2.5, 1.5, 1.5], [6, 2.5, 2.5])]
    queries = [[0.5, 0.5, 0.5], [1.5, 1.5, 1.5], [2, 2, 2], [2.75, 2, 2]]
    assert signed(rankfold, queries, soup(parts))[1].tolist() == [-0.5, -0.25, pytest.approx(0.433, abs=1e-3), -0.25]


@pytest.mark.parametrize("seed", range(12))
def test_unions_agree_with_each_parts_winding_number(rankfold, backend, seed):
    generator = np.random.default_rng(seed)
    parts = [part + MAP * (seed % 4 > 1) for part in random_union(generator, on_lattice=seed % 2)]
    queries = queries_under(generator, parts, 600)
    mesh = [soup(parts), indexed(parts, welded=True), indexed(parts, welded=False)][seed % 3]
    summary, distances = signed(rankfold, queries, mesh, backend=backend)
    numbers = abs(np.array([winding_numbers(queries, part) for part in parts]))
    clear = (abs(distances) > 1e-6) & (abs(numbers - 0.5) > 1e-6).all(axis=0)
    assert summary["sign"] == "inside" and 10 < (distances < 0).sum() < clear.sum() - 10
    np.testing.assert_array_equal((distances < 0)[clear], (numbers > 0.5).any(axis=0)[clear])


@pytest.mark.parametrize("kept", [0.4, 0.7, 0.95])
def test_inside_is_the_winding_number_however_open_the_mesh(rankfold, backend, kept):
    vertices, faces = spiky_ball(300, radii=(0.9, 1.1))
    part = vertices[faces]
    part = part[part[:, 0, 2] < np.quantile(part[:, 0, 2], kept)]
    part = np.delete(part, np.flatnonzero(part[:, 0, 2] < -0.6)[::9], axis=0)
    queries = queries_under(np.random.default_rng(5), [part], 900)
    summary, distances = signed(rankfold, queries, soup([part]), "--sign", "inside", backend=backend)
    assert (summary["sign"], summary["notices"]) == ("inside", [])
    np.testing.assert_array_equal(distances < 0, is_within(queries, joined_by_edges(part)))


@pytest.mark.parametrize(("holes", "sign"), [(8, "inside"), (9, "side")])
def test_a_sheets_boundary_spans_over_a_tenth_of_its_area(rankfold, holes, sign):
    top = np.flatnonzero((TILED[..., 2] == 4).all(axis=1))
    summary, _ = signed(rankfold, CUBE, soup([np.delete(TILED, top[: 2 * holes], axis=0)]))
    assert summary["sign"] == sign and len(summary["notices"]) == (sign == "side")


def test_a_sheet_keeps_its_sides_beside_a_solid(rankfold, backend):
    ground = box([-9, -9, -2], [9, 9, -1])[10:]
    queries = [[8, 8, -3], [8, 8, 0], [2, 2, 1], [2, 2, 5]]
    summary, distances = signed(rankfold, queries, soup([ground, mirrored(BIG)]), backend=backend)
    assert (summary["sign"], distances.tolist()) == ("mixed", [-2, 1, -1, 1])
    summary, distances = signed(rankfold, queries, soup([ground, mirrored(BIG)]), "--sign", "side", backend=backend)
    assert (summary["sign"], distances.tolist()) == ("side", [-2, 1, 1, -1])


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("faces", "sign"), [(QUADS, "inside"), (QUADS[5:], "side")])
def test_beyond_the_greatest_distance_the_infinity_is_signed(rankfold, backend, split, faces, sign):
    queries = [[2, 2, 2], [2, 2, 3.5], [2, 2, 9], [np.nan, 0, 0]]
    options = ["--max-distance", 1, "--split", split, "--indices", "i.npy"]
    summary, distances = signed(rankfold, queries, (CUBE * 4, faces), *options, backend=backend)
    np.testing.assert_array_equal(distances, [-np.inf, -0.5, np.inf, np.nan])
    assert (summary["sign"], summary["unmatched"], summary["max"], rankfold.load("i.npy")[0]) == (sign, 2, 0.5, -1)
    assert signed(rankfold, queries, (CUBE * 4, faces), *options, "--sign", "side")[1][0] == np.inf


def test_same_bytes_in_any_layout(rankfold, layout):
    generator = np.random.default_rng(6)
    vertices, faces = spiky_ball(3000, radii=(1.9, 2))
    parts = [*random_union(generator, on_lattice=False), vertices[faces[50:]] + 3, box([0, 0, -1], [6, 6, 0])[10:]]
    vertices, faces = indexed(parts, welded=False)
    line = ["nearest", rankfold.save("q.npy", queries_under(generator, parts, 3000).astype(np.float32))]
    line += [*as_arrays(rankfold, vertices.astype(np.float32), faces), "--signed", "--max-distance", 1, "-o", "d.npy"]
    rankfold.assert_same_bytes(layout, [*line, "--split", "reference", "--z-scale", 0.3048], ["d.npy"], "512K")
