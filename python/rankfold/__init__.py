"""Big array jobs on many GPUs, with the same bytes on any number of ranks, on CPU or GPU.

Each job is a function with the command's name, its operands in order, and its options as keywords:

    distances, indices = rankfold.nearest(particles, "surface.ply")

An input is a NumPy, PyTorch, CuPy or JAX array, a path, or anything with `shape`, `dtype` and slicing, which is
streamed. Results are of the first array's kind, and on its device. `Common` has the keywords that every job takes.
"""

from . import _native
from ._align import Alignment, align
from ._call import Common, Notice
from ._change import Change, change
from ._contexts import release
from ._denoise import denoise
from ._jobs import add, dot, generate, recur, score
from ._kmeans import Clusters, kmeans
from ._mesh import Mesh
from ._nearest import nearest
from ._operands import whole
from ._results import Denoised, Full, Histogram, JointHistogram, Matches, Nearest, Pairs, Recurrence, Result, Statistics
from ._search import Gallery, search
from ._stats import histogram, stats
from ._tree import Tree

__version__: str = _native.version

__all__ = [
    "Alignment",
    "Change",
    "Clusters",
    "Common",
    "Denoised",
    "Full",
    "Gallery",
    "Histogram",
    "JointHistogram",
    "Matches",
    "Mesh",
    "Nearest",
    "Notice",
    "Pairs",
    "Recurrence",
    "Result",
    "Statistics",
    "Tree",
    "add",
    "align",
    "change",
    "denoise",
    "dot",
    "generate",
    "histogram",
    "kmeans",
    "nearest",
    "recur",
    "release",
    "score",
    "search",
    "stats",
    "whole",
]
