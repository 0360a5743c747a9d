"""Ranks parse a large mesh together, and each holds a part. The reference is the mesh as two arrays, on one rank."""

import numpy as np
import pytest
from reading import write

SIDE = 140


def terrain(has_quads):
    """Its vertices and its faces are both shuffled, and a few faces have most of the area."""
    random = np.random.default_rng(0)
    x, y = np.meshgrid(*[np.r_[np.arange(SIDE - 2), 400, 900]] * 2)
    vertices = np.stack([x, y, random.integers(8, size=x.shape) / 8], axis=-1).reshape(-1, 3)
    first = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)[:-1, :-1].reshape(-1, 1)
    faces = first + [0, 1, SIDE + 1, SIDE] if has_quads else np.r_[first + [0, 1, SIDE], first + [1, SIDE + 1, SIDE]]
    order = random.permutation(len(vertices))
    return vertices[order].astype(np.float32), np.argsort(order)[random.permutation(faces)]


def lines(prefix, rows, end="\n"):
    return "".join(f"{prefix}{' '.join(map(str, row))}{end}" for row in rows.tolist())


def obj(vertices, faces):
    return lines("v ", vertices) + lines("f ", faces + 1)


def continued_obj(vertices, faces):
    """Each face follows its own vertices, and counts back to them."""
    back = "f \\\r\n" + " ".join(f"{corner}//1" for corner in range(-faces.shape[1], 0)) + "\r\n"
    return "".join(lines("v \\\r\n", corners, " # v\r\n") + back for corners in vertices[faces])


def counted(vertices, faces):
    return lines("", vertices) + "\n" + lines(f"{faces.shape[1]} ", faces)


def off(vertices, faces):
    return f"OFF\n{len(vertices)} {len(faces)} 0\n{counted(vertices, faces)}and some words after it\n"


def ply_header(form, vertices, faces):
    axes = "".join(f"property double {axis}\n" for axis in "xyz")
    listed = "property list uchar int vertex_indices\n"
    return (
        f"ply\nformat {form} 1.0\nelement vertex {len(vertices)}\n{axes}element face {len(faces)}\n{listed}end_header\n"
    )


def text_ply(vertices, faces):
    return ply_header("ascii", vertices, faces) + counted(vertices, faces)


def binary_ply(vertices, faces):
    records = b"".join(bytes([len(face)]) + np.array(face, "<i4").tobytes() for face in faces)
    return ply_header("binary_little_endian", vertices, faces).encode() + vertices.astype("<f8").tobytes() + records


def text_stl(vertices, faces):
    facets = (
        f"facet normal 0 0 1\n outer loop\n{lines('  vertex ', at)} endloop\nendfacet\n" for at in vertices[faces]
    )
    return f"solid\n{''.join(facets)}endsolid\n"


def binary_stl(vertices, faces):
    facets = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
    facets["corners"] = vertices[faces]
    return bytes(80) + len(faces).to_bytes(4, "little") + facets.tobytes()


def outcome(rankfold, line, ranks=1, **how):
    summary = rankfold.json(*line.split(), "-o", "d.npy", "--indices", "i.npy", ranks=ranks, **how)
    figures = {key: summary.get(key) for key in ("mean", "max", "hausdorff", "chamfer")}
    return figures, rankfold.load("d.npy").tobytes(), rankfold.load("i.npy").tobytes()


def save_arrays(rankfold, vertices, faces):
    rankfold.save("q.npy", np.random.default_rng(1).random((3000, 3)) * [SIDE, SIDE, 2])
    rankfold.save("v.npy", vertices.astype(np.float64))
    rankfold.save("f.npy", faces)


@pytest.mark.parametrize(
    ("form", "extension", "has_quads"),
    [
        (obj, "obj", False),
        (continued_obj, "obj", True),
        (off, "off", True),
        (text_ply, "ply", True),
        (binary_ply, "ply", False),
        (text_stl, "stl", False),
        (binary_stl, "stl", False),
    ],
)
def test_every_format_is_parsed_in_pieces(rankfold, form, extension, has_quads):
    vertices, faces = terrain(has_quads)
    save_arrays(rankfold, vertices, faces)
    write(rankfold, f"m.{extension}", form(vertices, faces))
    expected = outcome(rankfold, "nearest q.npy v.npy --faces f.npy --surface")
    for ranks in 1, 3:
        assert outcome(rankfold, f"nearest q.npy m.{extension} --surface", ranks) == expected


def test_a_binary_ply_may_change_its_faces_length_anywhere(rankfold):
    vertices, faces = terrain(False)
    save_arrays(rankfold, vertices, faces)
    mixed = faces.tolist()
    mixed[30_000], mixed[30_001] = [*mixed[30_000], mixed[30_000][2]], mixed[30_001][:2]
    write(rankfold, "m.ply", binary_ply(vertices, mixed))
    write(rankfold, "m.off", f"OFF\n{len(vertices)} {len(mixed)} 0\n{lines('', vertices)}")
    with (rankfold.folder / "m.off").open("a") as text:
        text.writelines(f"{len(face)} {' '.join(map(str, face))}\n" for face in mixed)
    assert outcome(rankfold, "nearest q.npy m.ply --surface", 3) == outcome(rankfold, "nearest q.npy m.off --surface")


@pytest.mark.parametrize(
    "line",
    [
        "q.npy m.obj --surface --split space --memory 4M",
        "q.npy m.obj --surface --split reference",
        "q.npy m.obj --surface --split queries",
        "q.npy m.obj --surface --signed",
        "q.npy m.obj --surface --checkpoint saved",
        "q.npy v.npy --faces f.npy --surface --symmetric --samples 5000",
        "m.obj q.npy --samples 5000 --symmetric --quantiles 0.5",
        "q.npy part-*.obj --surface --symmetric --samples 5000",
    ],
)
def test_parts_of_a_mesh_give_the_bytes_of_the_whole(rankfold, backend, line):
    vertices, faces = terrain(True)
    save_arrays(rankfold, vertices, faces)
    write(rankfold, "m.obj", obj(vertices, faces))
    write(rankfold, "part-1.obj", obj(vertices[faces[0]], np.arange(4)[None]))
    write(rankfold, "part-2.obj", obj(vertices, faces[2:]))
    write(rankfold, "part-3.obj", obj(vertices[faces[1]], np.arange(4)[None]))
    assert outcome(rankfold, f"nearest {line}", 3, backend=backend) == outcome(rankfold, f"nearest {line}")


def test_a_rank_reads_and_receives_less_of_a_mesh_among_more(rankfold):
    save_arrays(rankfold, *terrain(False))
    rankfold.save("q.npy", np.zeros((1, 3)))
    few, many = (rankfold.json("nearest", "q.npy", "v.npy", "--faces", "f.npy", ranks=n)["busiest"] for n in (4, 8))
    assert many["read"] < 0.6 * few["read"] and many["received"] < few["received"]


@pytest.mark.parametrize(
    ("fault", "message"), [("f 1 2 x", "line 30001, column 4"), ("f 1 2 99999", "face 10400 names vertex 99998")]
)
def test_the_first_fault_is_named(rankfold, fault, message):
    vertices, faces = terrain(False)
    save_arrays(rankfold, vertices, faces)
    text = obj(vertices + 0.123, faces).splitlines()
    text[30_000] = text[55_000] = fault
    write(rankfold, "m.obj", "\n".join(text))
    assert message in rankfold.error("nearest", "q.npy", "m.obj", ranks=3)
