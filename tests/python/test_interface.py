"""What the functions take, return and say."""

import array
import inspect
import pickle
import re
import xml.dom.minidom

import numpy as np
import pytest
from cases import assert_same_bytes, values
from harness import ROOT
from libraries import LIBRARIES, need, to_library, to_numpy

import rankfold as rf

POINTS, SURFACE = values("float32", 500, 3), values("float32", 300, 3)
JOBS = [
    "search",
    "kmeans",
    "score",
    "nearest",
    "align",
    "change",
    "denoise",
    "histogram",
    "stats",
    "dot",
    "add",
    "recur",
    "generate",
]


@pytest.mark.parametrize("job", JOBS)
def test_every_option_of_the_command_is_a_keyword(rankfold, job):
    options = set(re.findall(r"^  (?:-\w \[ )?--([\w-]+)", rankfold.run(job, "--help", backend=None).stdout, re.M))
    renamed = {"output": "out", "comm": "transport"}
    keywords = {renamed.get(name, name).replace("-", "_") for name in options - {"json", "quiet", "help"}}
    assert len(keywords) >= 8
    parameters = inspect.signature(getattr(rf, job)).parameters
    own = {name for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY} - {"full"}
    keywords -= parameters.keys() - own  # which may be given by position
    assert own <= keywords <= own | rf.Common.__annotations__.keys()
    pages = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in (job, "commands") if name != "generate")
    assert {name for name in options - {"help"} if not re.search(f"--{name}(?![\\w-])", pages)} == set()
    (row,) = [line for line in (ROOT / "docs/python.md").read_text().splitlines() if line.startswith(f"| [`{job}(")]
    assert own <= set(re.findall(r"`(\w+)`", row))


def test_known_answers_and_how_results_unpack():
    distances, indices = result = rf.nearest([[0.0, 0], [6, 4]], [[3, 4], [9, 9]], offsets=True)
    assert (distances.tolist(), indices.tolist(), result.offsets.tolist()) == ([5, 3], [0, 0], [[-3, -4], [3, 0]])
    assert result.summary["mean"] == 4 and result[1] is indices
    assert pickle.loads(pickle.dumps(result)).summary == result.summary

    assert rf.histogram([1, 2, 9], [5, 5, 7], bins=[0, 3, np.inf]).counts.tolist() == [[2, 0], [0, 1]]
    counts, edges = rf.histogram(array.array("d", [1, 2, 2, 5]), bins=2)
    assert (counts.tolist(), edges.tolist()) == ([3, 1], [1, 3, 5])
    assert rf.histogram(b"aab").counts[97:99].tolist() == [2, 1]
    assert rf.histogram([1, 2, 9], bin_edges=[0, 3, 9], weights=[0.5, 2, -1]).counts.tolist() == [2.5, -1]

    found = rf.stats([2**62] * 3 + [0], quantiles=np.array([0.25]))
    assert (found.sum, found.mean, found.quantiles) == (3 * 2**62, 3 * 2**60, [3 * 2**60])
    assert np.isnan(rf.stats([np.nan]).mean) and rf.stats([1.5], quantiles=[]).quantiles == []

    vectors = np.array([[3, 4], [4, 3]], np.int8)
    np.testing.assert_allclose(rf.score(vectors, vectors), [[1, 0.96], [0.96, 1]], 1e-15)
    assert rf.score(vectors, vectors, top=1, exclude_self=True).indices.tolist() == [[1], [0]]

    assert rf.dot([-(2**63)] * 4, [-(2**63)] * 4) == 2**128
    assert rf.dot([1e308, 1, -1e308], [1e308, 1, 1e308]) == 1.0
    assert rf.dot([1e308, 1e308], [1, 1]) == np.inf
    assert_same_bytes(rf.add(np.int8(100), np.uint8(200)), np.array(300, np.int16))
    assert rf.recur(increments=[[1, 2], [3, 4]], permutation="identity").states.tolist() == [[4, 6]]


def test_empty_arrays_give_empty_results(backend):
    distances, indices = rf.nearest(np.zeros((0, 3), "f4"), SURFACE, backend=backend)
    assert (distances.shape, indices.shape) == ((0,), (0,))
    assert rf.denoise(np.zeros((0, 64)), backend=backend).shape == (0, 64)
    assert rf.dot([], [], backend=backend) == 0


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_fields_of_cells_are_arrays(library, backend):
    found = rf.stats(to_library(library, POINTS.reshape(5, 100, 3)), axis=[1], quantiles=[0, 1], backend=backend)
    lows, highs = POINTS.reshape(5, 100, 3).min(1), POINTS.reshape(5, 100, 3).max(1)
    np.testing.assert_array_equal(to_numpy(found.quantiles), [lows, highs])
    assert to_numpy(found.count).tolist() == [[100] * 3] * 5 and to_numpy(found.nan).dtype.kind == "i"
    assert rf.stats([1, 2], axis=0, weights=[3, 1]).mean == 1.25


def test_a_kept_tree_serves_a_periodic_box(backend):
    for points in SURFACE, SURFACE % 9:
        tree = rf.Tree(points, backend=backend)
        for box in 9, (20, 0, 200):
            assert_same_bytes(
                rf.nearest(POINTS, tree, box=box, backend=backend).indices, rf.nearest(POINTS, points, box=box).indices
            )


def test_outputs_can_be_declined():
    result = rf.nearest(POINTS, SURFACE, out=False, indices=False)
    assert list(result) == [None, None] and result.summary["rms"] == rf.nearest(POINTS, SURFACE).summary["rms"]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: rf.score(POINTS, POINTS, top=0), "top: '0' is not a whole number of 1 or more"),
        (lambda: rf.score(POINTS, POINTS, top=True), "top takes a value"),
        (lambda: rf.score(POINTS, POINTS, top=2.5), "top: '2.5' is not a whole number"),
        (lambda: rf.score(POINTS, POINTS, exclude_self=True), "exclude_self needs top"),
        (lambda: rf.score(POINTS * np.nan, POINTS), "gallery: row 0 holds NaN"),
        (lambda: rf.nearest(POINTS, SURFACE, within=2, max_distance=1), "within=2 is beyond max_distance=1"),
        (lambda: rf.nearest(POINTS, SURFACE, symmetric="yes"), "symmetric takes True or False"),
        (lambda: rf.nearest(POINTS[0], SURFACE), "queries has shape (3,)"),
        (lambda: rf.nearest(POINTS, "absent.ply"), "absent.ply: cannot open"),
        (lambda: rf.nearest(POINTS, "a\0b.ply"), "null character"),
        (lambda: rf.nearest(None, POINTS), "queries holds object"),
        (lambda: rf.denoise(POINTS[:, :1]), "add columns=True"),
        (lambda: rf.denoise(POINTS, wavelet="db99"), "wavelet: 'db99'"),
        (lambda: rf.denoise(POINTS, out=False), "out is required"),
        (lambda: rf.histogram(POINTS, range=(1, 2, 3)), "range takes LO HI"),
        (lambda: rf.histogram(POINTS, bins=2**24, memory="1M"), "raise memory"),
        (lambda: rf.histogram(POINTS > 0), "data holds bool"),
        (lambda: rf.histogram(POINTS * 1j), "data holds complex64"),
        (lambda: rf.histogram(POINTS, backend="gpu"), "backend: 'gpu' is not one of"),
        (lambda: rf.histogram(POINTS, backend="cpu", transport="nccl"), "transport='nccl' needs GPUs"),
        (lambda: rf.histogram(POINTS, comm="mpi"), "transport="),
        (lambda: rf.histogram(POINTS, checkpoint="saved"), "checkpoint needs every input and output to be a file"),
        (lambda: rf.add(POINTS, POINTS, out=np.zeros((500, 3))), "out is float64 (500, 3), but the result is float32"),
        (lambda: rf.add(POINTS[:250], POINTS[:250], out=POINTS[249:499]), "out overlaps a"),
        (lambda: rf.add(POINTS, POINTS, out=np.broadcast_to(POINTS, POINTS.shape)), "out is read-only"),
        (lambda: rf.add(POINTS, POINTS, out=[]), "out must be a path or an array"),
    ],
)
def test_bad_input_is_a_value_error_in_the_callers_words(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=re.escape(message)) as raised:
        call()
    assert "--" not in str(raised.value) and not list(tmp_path.iterdir())
    assert rf.dot([1, 2], [3, 4]) == 11


def test_a_search_that_fails_leaves_given_outputs_as_they_were(backend):
    gallery, out, indices = SURFACE.copy(), np.full((500, 2), 7.0), np.full((500, 2), 7)
    gallery[-1, 0] = np.inf
    with pytest.raises(ValueError, match="row 299"):
        rf.search(gallery, POINTS, top=2, out=out, indices=indices, backend=backend)
    assert (out == 7).all() and (indices == 7).all()


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'quiet'"):
        rf.histogram(POINTS, quiet=True)


def test_notices_are_warnings_at_the_callers_line():
    with pytest.warns(rf.Notice, match="add columns=True") as caught:
        result = rf.denoise(POINTS, full=True)
    assert [str(warning.message) for warning in caught] == result.summary["notices"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("library", ["torch", "torch-cuda"])
def test_a_tensor_that_requires_a_gradient_is_read_for_its_values(library):
    tensor = to_library(library, POINTS).requires_grad_()
    for each in (tensor, tensor * 1, tensor.T):
        sums = rf.add(each, each)
        assert not sums.requires_grad and sums.equal(each + each)


def test_masked_values_are_nan():
    assert rf.histogram(np.ma.masked_greater([1.0, 2, 1e30], 9)).summary["nan"] == 1


def test_raw_files_plots_and_odd_names(tmp_path):
    path = tmp_path / "caf\udce9 --memory.bin"
    POINTS.tofile(path)
    result = rf.nearest(path, SURFACE, dtype=np.float32, shape=(-1, 3), plot=tmp_path / "plot.svg")
    assert_same_bytes(result.distances, rf.nearest(POINTS, SURFACE).distances)
    assert "--memory.bin to reference" in xml.dom.minidom.parse(str(tmp_path / "plot.svg")).toxml()
    with pytest.raises(ValueError, match=re.escape(path.name)):
        rf.histogram(path)


def test_a_checkpoint_of_the_module_resumes_in_the_program(rankfold, monkeypatch):
    monkeypatch.chdir(rankfold.folder)
    numbers = np.arange(100_000.0)
    rankfold.save("a.npy", numbers)

    def give_up(activity, done, total):
        if done > total / 2:
            raise OSError("no more")

    with pytest.raises(OSError, match="no more"):
        rf.add("a.npy", "a.npy", out="b.npy", checkpoint="saved", checkpoint_every=0, memory="256K", progress=give_up)
    assert 0 < rankfold.json("add", "a.npy", "a.npy", "-o", "b.npy", "--checkpoint", "saved")["resumed_rows"] < 100_000
    assert_same_bytes(rankfold.load("b.npy"), 2 * numbers)


class Failing:
    shape, dtype = (1000,), np.dtype("f8")

    def __getitem__(self, key):
        raise LookupError("the store is gone")


def test_a_streamed_arrays_own_exception_comes_through():
    with pytest.raises(LookupError, match="the store is gone"):
        rf.histogram(Failing())


def test_h5py_may_hold_its_lock_and_its_data_set_is_not_overwritten(tmp_path):
    with need("h5py").File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.arange(10)
        assert file.visititems(lambda _, data_set: rf.dot(data_set, data_set)) == 285
        with pytest.raises(ValueError, match="out is an input"):
            rf.add(file["x"], file["x"], out=file["x"])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tree_gives_what_its_points_do(library, dtype, backend):
    surface = to_library(library, SURFACE)
    tree = rf.Tree(surface, z_scale=2, backend=backend)
    if library != "jax-cuda":
        surface[...] = 0
    queries = values(dtype, 400, 3)
    expected = rf.nearest(queries, SURFACE, z_scale=2, symmetric=True, backend="cpu")
    for options in ({"backend": backend}, {"backend": "cpu"}, {}, {"split": "reference"}, {"z_scale": 2.0}):
        result = rf.nearest(to_library(library, queries), tree, symmetric=True, **options)
        assert_same_bytes(to_numpy(result.distances), expected.distances)
        assert_same_bytes(to_numpy(result.indices), expected.indices)
        assert result.summary["hausdorff"] == expected.summary["hausdorff"]
    assert len(tree) == len(SURFACE)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_mesh_and_its_tree(library, backend):
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], "f4")
    faces = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]], "i4")
    mesh = rf.Mesh(to_library(library, corners), to_library(library, faces))
    queries = to_library(library, np.array([[0.25, 0.125, 0.25], [0.25, 0.25, -2]], "f4"))
    tree = rf.Tree(mesh, surface=True, backend=backend)
    for result in (
        rf.nearest(queries, mesh, surface=True, signed=True, backend=backend),
        rf.nearest(queries, tree, signed=True, backend=backend),
    ):
        assert [to_numpy(array).tolist() for array in result] == [[-0.125, 2], [1, 0]]
    assert to_numpy(rf.nearest(queries, tree, backend=backend).distances).tolist() == [0.125, 2]
    assert rf.nearest(mesh, tree, samples=100, symmetric=True, backend=backend).summary["hausdorff"] < 1e-7
    with pytest.warns(rf.Notice, match="surface=True"):
        assert to_numpy(rf.nearest(queries, rf.Tree(mesh), backend=backend).indices).tolist() == [1, 0]
    points = rf.Tree(mesh, vertices=True, backend=backend)
    with pytest.raises(ValueError, match="surface differs"):
        rf.nearest(queries, points, surface=True)


def test_the_fields_of_a_change(tmp_path):
    ground = np.array([[x, y, 0.0] for x in range(3) for y in range(3)])
    sizes = {"normal_radius": 5, "radius": 1, "depth": 3, "cores": [[1, 1, 0]]}
    found = rf.change(ground + [0, 0, 2], ground, towards=(0, 0, -9), **sizes)
    assert (found.distance[0], found.lod[0], found.count_after[0], found.normal.tolist()) == (-2, 0, 5, [[0, 0, -1]])
    assert not hasattr(rf.change(ground, ground, out=tmp_path / "a.npy", **sizes), "distance")


def test_a_tree_fixes_its_options_and_needs_a_point():
    with pytest.raises(ValueError, match="z_scale differs from what the tree was built with"):
        rf.nearest(POINTS, rf.Tree(SURFACE), z_scale=2)
    with pytest.raises(ValueError, match="points has no usable point"):
        rf.Tree(SURFACE * np.nan)


def test_a_tree_of_a_survey_keeps_its_classes(public_data):
    survey = public_data / "points" / "simple.las"
    expected = rf.nearest(survey, survey, classes=[2])
    assert_same_bytes(rf.nearest(survey, rf.Tree(survey, classes=2)).indices, expected.indices)
    assert expected.summary["invalid"] > 0
