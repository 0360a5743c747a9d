"""Meshes whose parts are known, and their winding numbers in NumPy."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull

CUBE = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)], float)
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
TRIANGLES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def spiky_ball(count, seed=1, radii=(0.3, 1.5)):
    """A closed mesh with sharp ridges and valleys, where a face's own normal gives wrong signs."""
    generator = np.random.default_rng(seed)
    directions = generator.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    faces = ConvexHull(directions).simplices
    inwards = np.linalg.det(directions[faces]) < 0
    faces[inwards] = faces[inwards, ::-1]
    return directions * generator.uniform(*radii, (count, 1)), faces


def box(low, high, other_diagonals=False):
    """As each part is here: the corners of its triangles, (n, 3, 3)."""
    quads = np.roll(QUADS, other_diagonals, axis=1)
    return (low + CUBE * np.subtract(high, low))[quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)]


def tiled_box(low, high):
    """Its sides are unit squares, so boxes on the lattice share many edges and faces."""
    corners = np.concatenate([box(cell, np.add(cell, 1)) + low for cell in np.ndindex(*np.subtract(high, low))])
    on_a_side = ((corners == low).all(axis=1) | (corners == high).all(axis=1)).any(axis=1)
    return corners[on_a_side]


def mirrored(part):
    return part[:, ::-1]


def indexed(parts, welded):
    """Vertices and faces, in which only the parts' own corners are shared, or all equal ones."""
    vertices, faces = np.empty((0, 3)), []
    for part in [np.concatenate(parts)] if welded else parts:
        own, rows = np.unique(part.reshape(-1, 3), axis=0, return_inverse=True)
        faces.append(rows.reshape(-1, 3) + len(vertices))
        vertices = np.r_[vertices, own]
    return vertices, np.concatenate(faces)


def soup(parts):
    vertices = np.concatenate(parts).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def winding_numbers(queries, corners):
    """The solid angle that the faces fill, in turns, by van Oosterom and Strackee's formula."""
    a, b, c = np.moveaxis(corners - queries[:, None, None], 2, 0)
    with np.errstate(invalid="ignore"):
        a, b, c = (v / np.linalg.norm(v, axis=2, keepdims=True) for v in (a, b, c))
    angles = np.arctan2((np.cross(a, b) * c).sum(axis=2), 1 + (a * b + b * c + c * a).sum(axis=2))
    return angles.sum(axis=1) / (2 * np.pi)


def random_union(generator, on_lattice):
    """Parts that overlap, of which some are mirrored and some have holes. None lies within another's box."""
    parts = []
    while len(parts) < 5:
        if on_lattice:
            low = generator.integers(0, 4, 3)
            part = tiled_box(low, low + generator.integers(1, 4, 3))
        else:
            vertices, faces = spiky_ball(40, generator.integers(1 << 30), (0.7, 1.5))
            part = vertices[faces] + generator.uniform(1.5, 4.5, 3)
        if generator.random() < 0.5:
            part = np.delete(part, generator.choice(len(part), len(part) // 30, replace=False), axis=0)
        ends = [np.r_[-one.min(axis=(0, 1)), one.max(axis=(0, 1))] for one in (part, *parts)]
        if not any((ends[0] <= other).all() or (other <= ends[0]).all() for other in ends[1:]):
            parts.append(mirrored(part) if generator.random() < 0.4 else part)
    return parts


def queries_under(generator, parts, count):
    """A third of them are straight under a vertex or over it, and a third under the middle of an edge."""
    corners = np.concatenate(parts)
    queries = generator.uniform(corners.min(axis=(0, 1)) - 0.5, corners.max(axis=(0, 1)) + 0.5, (3, count // 3, 3))
    chosen = corners[generator.integers(len(corners), size=count // 3)]
    queries[1, :, :2] = chosen[:, 0, :2]
    queries[2, :, :2] = chosen[:, :2, :2].mean(axis=1)
    return queries.reshape(-1, 3)


def joined_by_edges(corners):
    """The parts of these triangles."""
    vertices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    shared = (vertices[:, None, :, None] == vertices[None, :, None, :]).sum(axis=(2, 3))
    count, labels = connected_components(shared >= 2)
    return [corners[labels == label] for label in range(count)]
