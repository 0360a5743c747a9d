import inspect
import os
import re
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import LAYOUTS, ROOT, Rankfold, need_gpu  # noqa: E402
from reading import skip_without_library  # noqa: E402


def pytest_collection_modifyitems(items):
    # The longest go first, so that no worker is left with them at the end.
    items.sort(key=lambda item: item.path.name != "test_ranks.py")
    for item in items:
        if re.search("cuda|nccl|cupy", item.name.partition("[")[2]) or re.search(
            r'need_gpu|need\("(cupy|\w+-cuda)', inspect.getsource(item.function)
        ):
            item.add_marker("gpu")


@pytest.fixture
def rankfold(tmp_path):
    return Rankfold(tmp_path)


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        need_gpu()
    return request.param


@pytest.fixture(params=["avx2", "avx512"])
def isa(request, rankfold):
    """An instruction set that this CPU has."""
    if rankfold.json("doctor", env={"RANKFOLD_ISA": request.param})["members"][0]["vectors"] != request.param:
        pytest.skip(f"this CPU has no {request.param}")
    return request.param


@pytest.fixture(params=LAYOUTS, ids=str)
def layout(request):
    if request.param.backend == "cuda":
        need_gpu()
    return request.param


@pytest.fixture
def public_data():
    """The folder of public data files, which are not part of the project."""
    folder = Path(os.environ.get("RANKFOLD_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public data: set RANKFOLD_DATA to its folder")
    return folder.resolve()


@pytest.fixture
def laspy(rankfold):
    pytest.importorskip("lazrs")
    skip_without_library(rankfold, ROOT / "tests" / "io" / "ramp.laz", "laszip")
    return pytest.importorskip("laspy")


@pytest.fixture
def create(rankfold):
    """Creates an HDF5 file in the test's folder."""
    h5py = pytest.importorskip("h5py")
    skip_without_library(rankfold, "probe.h5", "libhdf5-dev")
    return lambda name, **options: h5py.File(rankfold.folder / name, "w", **options)
