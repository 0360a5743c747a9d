"""nearest to triangles, and the formats of meshes."""

import struct

import numpy as np
import pytest
from solids import CUBE, QUADS, TRIANGLES, spiky_ball, winding_numbers
from test_nearest import OUTPUTS, SPLITS

FILES = OUTPUTS[1::2]


def around(vertices, count):
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return low + (high - low) * np.random.default_rng(2).uniform(-0.2, 1.2, (count, 3))


def distances_to(queries, corners):
    """A table of every query and triangle, by barycentric coordinates and by the edges."""
    offsets, edges = queries[:, None, None] - corners, np.roll(corners, -1, axis=1) - corners
    along = ((offsets * edges).sum(axis=3) / (edges**2).sum(axis=2)).clip(0, 1)
    to_edges = np.linalg.norm(offsets - along[..., None] * edges, axis=3).min(axis=2)
    spans = corners[:, 1:] - corners[:, :1]
    weights = np.einsum("qti,tij->qtj", offsets[:, :, 0], np.linalg.pinv(spans))
    to_planes = np.linalg.norm(offsets[:, :, 0] - np.einsum("qtj,tji->qti", weights, spans), axis=2)
    return np.where((weights >= 0).all(axis=2) & (weights.sum(axis=2) <= 1), to_planes, to_edges)


def is_inside(queries, corners):
    return winding_numbers(queries, corners) > 0.5


def measure(rankfold, queries, mesh, *options, **how):
    summary = rankfold.json("nearest", rankfold.save("q.npy", queries), *mesh, "--surface", *OUTPUTS, *options, **how)
    return summary, *map(rankfold.load, FILES)


def as_arrays(rankfold, vertices, faces):
    return [rankfold.save("v.npy", vertices), "--faces", rankfold.save("f.npy", faces)]


def lines(rows, start="", each="{}"):
    return "".join(start + " ".join(each.format(value) for value in row) + "\n" for row in rows)


def obj(vertices, faces, corner="{}"):
    return lines(vertices, "v ") + lines(faces + 1, "f ", corner)


def off(vertices, faces, header="OFF\n"):
    return f"{header}{len(vertices)} {len(faces)} 0\n" + lines(vertices) + lines([len(face), *face] for face in faces)


def ply(vertices, faces, form):
    header = (
        f"ply\nformat {form} 1.0\nelement vertex {len(vertices)}\n"
        + "".join(f"property double {axis}\n" for axis in "xyz")
        + f"element face {len(faces)}\nproperty uchar flag\nproperty list uchar float uv\n"
        + "property list uchar int vertex_indices\nproperty uchar red\nend_header\n"
    )
    if form == "ascii":
        return header + lines(vertices) + lines([[1, 2, 0.5, 0.5, len(face), *face, 9] for face in faces])
    order = ">" if "big" in form else "<"
    records = [struct.pack(f"{order}BB2fB{len(face)}iB", 1, 2, 0.5, 0.5, len(face), *face, 9) for face in faces]
    return header.encode() + vertices.astype(order + "f8").tobytes() + b"".join(records)


def text_stl(corners):
    facets = [f"facet normal 0 0 0\n outer loop\n{lines(facet, '  vertex ')} endloop\nendfacet\n" for facet in corners]
    return "solid Tom's part\n" + "".join(facets) + "endsolid Tom's part\n"


def binary_stl(corners, header=b"solid, as many writers begin"):
    facets = [struct.pack("<12fH", 0, 0, 0, *facet.ravel(), 0) for facet in corners]
    return header.ljust(80) + struct.pack("<I", len(corners)) + b"".join(facets)


def write(rankfold, name, contents):
    (rankfold.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


@pytest.mark.parametrize("split", SPLITS)
def test_distances_faces_offsets_and_signs(rankfold, backend, split):
    vertices, faces = spiky_ball(100)
    queries = np.r_[around(vertices, 700), vertices * 1.05, vertices * 0.95]
    mesh = as_arrays(rankfold, vertices, faces)
    summary, signed, indices, offsets = measure(rankfold, queries, mesh, "--signed", "--split", split, backend=backend)
    table = distances_to(queries, vertices[faces])
    np.testing.assert_allclose(abs(signed), table.min(axis=1), atol=1e-14, rtol=0)
    np.testing.assert_array_equal(indices, (table < table.min(axis=1, keepdims=True) + 1e-13).argmax(axis=1))
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), abs(signed), rtol=1e-15)
    assert distances_to(queries - offsets, vertices[faces])[np.arange(len(queries)), indices].max() < 1e-14
    np.testing.assert_array_equal(signed < 0, is_inside(queries, vertices[faces]))
    assert (summary["max"], summary["notices"]) == (abs(signed).max(), [])
    assert summary["mean"] == pytest.approx(abs(signed).mean(), rel=1e-14)


@pytest.mark.parametrize("split", SPLITS)
def test_same_bytes_in_any_layout(rankfold, layout, split):
    vertices, faces = spiky_ball(2500)
    dtype = np.float32 if layout.ranks % 2 else np.float64
    line = ["nearest", rankfold.save("q.npy", around(vertices, 2000).astype(dtype)), *OUTPUTS, "--surface", "--signed"]
    line += as_arrays(rankfold, vertices.astype(dtype), faces)
    expected = rankfold.outcome([*line, "--threads", 1], FILES)
    line += ["--split", split, *(["--memory", "512K"] if layout.small_memory else [])]
    assert rankfold.outcome(line, FILES, ranks=layout.ranks, backend=layout.backend, comm=layout.comm) == expected


CUBES = {
    "quads.obj": obj(CUBE, QUADS),
    "textured.OBJ": "\ufeff# Tom's\nvt 0 0\ng a\n" + obj(CUBE, QUADS, "{}/1/1").replace("\n", " # c\r\n"),
    "relative.obj": lines(np.c_[CUBE, CUBE], "v\t") + lines(QUADS - 8, "f \\\n", "{}//1") + "l 1 2",
    "plain.off": off(CUBE, QUADS),
    "modelnet.off": off(CUBE, QUADS, "OFF"),
    "coloured.off": off(np.c_[CUBE, CUBE], QUADS, "COFF\n# c\n\n"),
    "text.ply": ply(CUBE, QUADS, "ascii"),
    "little.ply": ply(CUBE, QUADS, "binary_little_endian"),
    "big.ply": ply(CUBE, QUADS, "binary_big_endian"),
    "text.stl": text_stl(CUBE[TRIANGLES]),
    "shouted.stl": text_stl(CUBE[TRIANGLES]).upper().replace("\n", "\r\n"),
    "binary.STL": binary_stl(CUBE[TRIANGLES]),
    "padded.stl": binary_stl(CUBE[TRIANGLES], bytes(80)) + bytes(7),
}


@pytest.mark.parametrize("name", CUBES)
def test_a_cube_in_every_format(rankfold, name):
    queries = np.array([[0.25, 0.5, 0.5], [0.5, 0.75, 3], [-3, -4, 0.5], [2, 3, 3], [1, 0.5, 0.25]])
    summary, signed, indices, _ = measure(rankfold, queries, [write(rankfold, name, CUBES[name])], "--signed")
    assert signed.tobytes() == np.array([-0.25, 2, 5, 3, 0]).tobytes()
    assert (indices // (2 if name.lower().endswith("stl") else 1)).tolist() == [0, 5, 0, 1, 1]
    assert summary["notices"] == []


def test_a_reference_with_faces_is_its_surface(rankfold):
    line = ["nearest", rankfold.save("q.npy", [[0.5, 0.5, 1]]), write(rankfold, "a.off", off(CUBE, QUADS))]
    assert (rankfold.json(*line)["max"], rankfold.json(*line, "--vertices")["max"]) == (0, 0.5**0.5)
    for unclear in ["--indices", "i.npy"], ["--top", 2], ["--pairs", "p.npy", "--max-distance", 1]:
        assert "--vertices" in rankfold.error(*line, *unclear)
        rankfold.run(*line, *unclear, "--vertices")
    assert rankfold.json("stats", "a.off:z")["sum"] == 4


@pytest.mark.parametrize("seed", range(4))
def test_a_concave_face_is_cut_along_its_outline(rankfold, seed):
    generator = np.random.default_rng(seed)
    angles = (np.arange(24) + generator.random(24)) * np.pi / 12
    star = np.c_[np.cos(angles), np.sin(angles), np.zeros(24)] * generator.uniform(0.2, 1, (24, 1))
    frame = np.linalg.qr(generator.normal(size=(3, 3)))[0]
    star, queries = star @ frame, generator.uniform(-1, 1, (300, 3)) * [1, 1, 0.05] @ frame
    found = measure(rankfold, queries, as_arrays(rankfold, star, np.arange(24)[None]))[1]
    about_its_centre = np.stack([0 * star, star, np.roll(star, 1, axis=0)], axis=1)
    np.testing.assert_allclose(found, distances_to(queries, about_its_centre).min(axis=1), atol=1e-12)


def test_the_notch_of_a_bracket_is_outside(rankfold, backend):
    outline = [[4, 0], [4, 1], [1, 1], [1, 4], [0, 4], [0, 0]]
    sides = [[at, (at + 1) % 6, (at + 1) % 6 + 6, at + 6] for at in range(6)]
    mesh = off([[*corner, z] for z in (0, 1) for corner in outline], [[5, 4, 3, 2, 1, 0], [*range(6, 12)], *sides])
    found = measure(rankfold, [[2, 2, 1], [2, 2, 1.1]], [write(rankfold, "a.off", mesh)], "--signed", backend=backend)[
        1
    ]
    assert found == pytest.approx([1, 1.01**0.5])


def test_a_binary_stl_with_more_facets_than_its_count_is_refused(rankfold):
    facets = b"".join(struct.pack("<12x9f2x", *corners.ravel()) for corners in CUBE[TRIANGLES])
    assert "counts 10 facets" in rankfold.error("stats", write(rankfold, "a.stl", struct.pack("<80xI", 10) + facets))


def test_many_files_are_one_mesh_with_z_scaled(rankfold):
    for number in range(3):
        write(rankfold, f"part{number}.obj", obj(CUBE + [0, 0, 4 * number], QUADS))
    _, signed, indices, _ = measure(rankfold, [[0.5, 0.5, 8.875]], ["part*.obj"], "--signed", "--z-scale", 2)
    assert (signed.tolist(), indices.tolist()) == ([-0.25], [17])


def test_faces_with_no_area_are_their_edges_and_those_not_finite_are_skipped(rankfold, backend):
    vertices = np.array([[0, 0, 0], [2, 0, 0], [4, 0, 0], [9, 9, 9], [np.nan, 0, 0]])
    mesh = as_arrays(rankfold, vertices, np.array([[4, 0, 3], [1, 0, 2], [3, 3, 3]], np.uint8))
    _, distances, indices, _ = measure(rankfold, [[3.0, 3, 4], [7, 4, 0], [9, 9, 8]], mesh, backend=backend)
    assert (distances.tolist(), indices.tolist()) == ([5, 5, 1], [1, 1, 2])


def test_corners_that_differ_by_noise_about_zero_are_merged(rankfold):
    corners = CUBE[TRIANGLES]
    corners[::2] -= 1e-17
    assert measure(rankfold, CUBE, [write(rankfold, "a.stl", binary_stl(corners))], "--signed")[0]["notices"] == []


def test_samples_are_spread_by_area(rankfold, backend):
    """Seen from the origin, the offsets are the samples."""
    box = CUBE * [1, 2, 4]
    line = ["nearest", write(rankfold, "box.obj", obj(box, QUADS)), rankfold.save("o.npy", np.zeros((1, 3)))]
    line += ["--samples", 28_000, "--offsets", "s.npy"]
    assert rankfold.json(*line, backend=backend)["count"] == 28_000
    samples = rankfold.load("s.npy")
    for axis, share in enumerate([8000, 4000, 2000]):
        for end in 0, box[-1, axis]:
            face = np.delete(samples[samples[:, axis] == end] / box[-1], axis, axis=1)
            assert len(face) == share
            cells = np.histogram2d(*face.T, bins=3, range=[(0, 1)] * 2)[0]
            assert abs(cells - share / 9).max() < 4 * (share / 9) ** 0.5
    rankfold.run(*line, "--memory", "64K", ranks=2)
    assert rankfold.load("s.npy").tobytes() == samples.tobytes()
    rankfold.run(*line, "--seed", 1)
    assert (rankfold.load("s.npy") != samples).any(axis=1).all()


def test_two_meshes_are_compared_both_ways(rankfold, backend):
    meshes = [write(rankfold, "a.obj", obj(CUBE, QUADS)), write(rankfold, "b.off", off(CUBE * 3 - 1, TRIANGLES))]
    summary = rankfold.json("nearest", *meshes, "--surface", "--symmetric", "--samples", 20_000, backend=backend)
    assert (summary["mean"], summary["max"], summary["reverse"]["count"]) == (1, 1, 20_000)
    assert summary["reverse"]["rms"] == pytest.approx((1 + 4 / 9) ** 0.5, rel=5e-3)
    assert 1.7 < summary["hausdorff"] <= 3**0.5


BROKEN = {
    "beyond.obj": ("v 0 0 0\nf 1 1 2\n", "face 0 names vertex 1"),
    "zero.obj": ("v 0 0 0\nf 0 1 1\n", "line 2"),
    "flat.obj": ("v 0 0 0\nv 1 1\n", "line 2"),
    "word.obj": ("v 0 0 x\n", "line 1"),
    "points.obj": ("v 0 0 0\n", "has no faces"),
    "compiled.obj": (b"\x64\x86\0\0", "not Wavefront"),
    "short.off": (off(CUBE, QUADS)[:-10], "6 faces"),
    "cut.off": (off(CUBE, QUADS)[:-4], "is missing"),
    "binary.off": ("OFF BINARY\n", "only OFF text"),
    "empty.off": ("", "header"),
    "cut.stl": (text_stl(CUBE[TRIANGLES])[:-22], "endsolid"),
    "short.stl": (binary_stl(CUBE[TRIANGLES])[:-1], "12 facets"),
    "empty.stl": ("", "too short"),
    "short.ply": (ply(CUBE, QUADS, "binary_big_endian")[:-1], "6 faces"),
    "negative.ply": (ply(CUBE, -QUADS, "binary_little_endian"), "names vertex -1"),
    "unnamed.ply": (ply(CUBE, QUADS, "ascii").replace("vertex_indices", "other"), "vertex_indices"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_mesh_is_refused(rankfold, name):
    contents, cause = BROKEN[name]
    message = rankfold.error("nearest", rankfold.save("q.npy", CUBE), write(rankfold, name, contents), "--surface")
    assert name in message and cause in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--surface"], "v.npy: has no faces"),
        (["--surface", "--faces", "v.npy"], "faces are integers"),
        (["--signed"], "--surface"),
        (["--surface", "--top", 2], "--top"),
        (["--samples", 5], "has no faces"),
        (["--seed", 5], "--samples"),
    ],
)
def test_bad_usage(rankfold, options, message):
    assert message in rankfold.error("nearest", rankfold.save("v.npy", CUBE), "v.npy", *options)


def test_known_answers(rankfold, backend, public_data):
    queries = [[0, 0, 0.5], [1, 0.25, 2], [3, 2, -1]]
    signed = measure(rankfold, queries, [public_data / "meshes/featuretype.STL"], "--signed", backend=backend)[1]
    assert signed == pytest.approx([-0.36478201, 0.625, 1.60078106], abs=1e-8)
    cubes = [public_data / "inputs/cube_fine.ply", public_data / "inputs/cube.ply"]
    assert rankfold.json("nearest", *cubes, backend=backend)["max"] == 0
    assert rankfold.json("nearest", *cubes, "--vertices", backend=backend)["max"] == pytest.approx(0.707, abs=1e-3)


@pytest.mark.filterwarnings("ignore:TinyObjReader")
@pytest.mark.parametrize("name", ["ballA.off", "featuretype.STL", "featuretype.ply", "fuze.obj"])
def test_public_meshes_agree_with_point_cloud_utils(rankfold, public_data, name):
    pcu = pytest.importorskip("point_cloud_utils")
    path = public_data / "meshes" / name
    vertices, faces = pcu.load_mesh_vf(str(path), dtype=np.float64)
    vertices, faces = np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces)
    queries = around(vertices, 500)
    summary, signed, _, _ = measure(rankfold, queries, [path], "--signed")
    # It reads text as float32.
    expected = pcu.closest_points_on_mesh(queries, vertices, faces)[0]
    np.testing.assert_allclose(abs(signed), expected, atol=2e-7 * abs(vertices).max(), rtol=0)
    assert summary["notices"] == []
    np.testing.assert_array_equal(signed < 0, is_inside(queries, vertices[faces]))


def test_the_way_back_is_from_a_meshs_area_and_its_corners(rankfold, backend):
    square, faces = CUBE[::2].tolist(), [[0, 1, 3, 2]]
    write(rankfold, "flat.off", off(square, faces))
    write(rankfold, "spike.off", off([*square, [0.5, 0.5, 0], [0.5001, 0.5, 0], [0.5, 0.5, 1]], [*faces, [4, 5, 6]]))
    for operands in ["spike.off", "flat.off"], ["flat.off", "spike.off"]:
        assert rankfold.json("nearest", *operands, "--symmetric", "--samples", 1000, backend=backend)["hausdorff"] == 1
    summary = rankfold.json("nearest", rankfold.save("q.npy", square), "flat.off", "--symmetric", backend=backend)
    mean_to_the_nearest_corner = (2**0.5 + np.arcsinh(1)) / 6
    assert summary["max"] == 0 and summary["reverse"]["mean"] == pytest.approx(mean_to_the_nearest_corner, rel=0.01)
