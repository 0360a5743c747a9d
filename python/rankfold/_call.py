"""The one way in which every job is called."""

import functools
import operator
import os
import reprlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from . import _contexts, _native
from ._operands import UNASKED, Operands

FilePath = str | os.PathLike[str]


class Notice(UserWarning):
    """rankfold guessed, or passed over something, that could change the answer."""


class Common(TypedDict, total=False):
    """The keywords of every job. Only the last six can change a result.

    comm: An mpi4py communicator. The call is then collective, and an array is this rank's rows.
    transport: How ranks exchange data. "auto" takes NCCL if each has its own GPU.
    backend: "auto" takes a GPU if there is one.
    device: The GPU's ordinal, if no array says. By default the current one, or each of a host's ranks in turn.
    memory: A rank's working memory, in bytes or as "512M", besides the arrays. Larger inputs stream.
    threads: By default, the rank's share of the cores.
    progress: Called with an activity, and this rank's rows that are done and in all.
    checkpoint, checkpoint_every: A folder for saving progress, and the seconds between saves. Only for files.
    sources: A CSV file to list each input file in, with its first row and its count.
    dtype, shape: How to read raw files.
    stored: Read values as they are stored, without their fill values, scale and offset.
    header: A table's first line is a header, even if it holds numbers.
    comments: What a line is that starts with #, % or // and could be a row of its table.
    ignore_metadata: Heed no names of columns or axes, units, coordinates or coordinate system.
    """

    comm: Any
    transport: Literal["auto", "nccl", "mpi"] | None
    backend: Literal["auto", "cuda", "cpu"] | None
    device: int | None
    memory: int | str | None
    threads: int | None
    progress: Callable[[str, int, int], object] | None
    checkpoint: FilePath | None
    checkpoint_every: float | None
    sources: FilePath | None
    dtype: Any
    shape: int | Sequence[int] | None
    stored: bool
    header: bool
    comments: Literal["skip", "data"] | None
    ignore_metadata: bool


def wanted(out: Any) -> Any:
    """For an output that is made unless the caller declines it."""
    return UNASKED if out is None else out


def number_in(value: str | float) -> int | float:
    """A summary holds an exact integer as text, and so it does a float that is not finite."""
    return int(value) if isinstance(value, str) and value[-1].isdigit() else float(value)


def _word(value: Any, name: str) -> str:
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    try:
        return str(operator.index(value))
    except TypeError:
        if not hasattr(value, "__float__") or getattr(value, "ndim", 0) > 0:
            raise ValueError(f"{name} takes numbers or text, not {reprlib.repr(value)}") from None
        return repr(float(value))


def _words(value: Any, name: str) -> str | list[str] | bool:
    """As text, which the command reads just as it reads its command line."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if name == "dtype":
        try:
            return np.dtype(value).name
        except TypeError:
            return str(value)
    if isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0:
        return [repr(item) if type(item) is float else _word(item, name) for item in value]
    return _word(value, name)


@functools.cache
def _roles(job: str) -> dict[str, str]:
    """Of the keywords that are not plain options."""
    operands, inputs, outputs = _native.array_keywords(job)
    roles = {name.strip("[]").lower(): "optional" if name.startswith("[") else "operand" for name in operands}
    roles |= {"points": "operand", "rows": "operand"}  # of a Tree and of a Gallery
    roles |= dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output")
    return roles | dict.fromkeys(["self", "full", "common", "comm", "device", "progress"], "own")


def _convert(job: str, keywords: dict[str, Any], common: Any) -> tuple[Operands, tuple[Any, ...]]:
    gpu = progress = None
    if common:
        if unknown := common.keys() - Common.__optional_keys__:
            raise TypeError(f"{job}() got an unexpected keyword argument {min(unknown)!r}")
        gpu, progress = common.get("device"), common.get("progress")
        if not (gpu is None or isinstance(gpu, int | np.integer) and 0 <= gpu < 2**31):
            raise ValueError(f"device must be a GPU's ordinal, not {reprlib.repr(gpu)}")
        keywords |= common

    arrays = Operands(None if gpu is None else int(gpu), bool(common.get("stored")))
    roles = _roles(job)
    operands: list[Any] = []
    words: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    wanted_outputs = []
    for name, value in keywords.items():
        role = roles.get(name)
        if role == "operand" or role == "optional" and value is not None:
            operands.append(arrays.input(value, name))
        elif value is None or value is False or role == "own":
            continue
        elif role == "input":
            source = arrays.input(value, name)
            (words if type(source) is str else inputs)[name] = source
        elif role == "output":
            wanted_outputs.append(name)
        elif (text := value if type(value) is str else _words(value, name)) is not False:
            words[name] = text
    for name in wanted_outputs:  # after the inputs, which choose the GPU and the kind of array
        sink = arrays.output(keywords[name], name)
        (words if type(sink) is str else outputs)[name] = sink
    return arrays, (job, operands, words, inputs, outputs, arrays.gpu, arrays.stream, progress)


def run(job: str, parameters: dict[str, Any], **changed: Any) -> tuple[dict[str, Any], _native.Report]:
    """Takes a function's `locals()`, and returns the outputs by their keywords. None and False count as not given."""
    common = parameters["common"]
    comm = common.get("comm")
    context = _contexts.take() if comm is None else _contexts.of_communicator(comm)
    try:
        try:
            arrays, arguments = _convert(job, parameters | changed, common)
        except BaseException as error:
            context.fail(error)
            raise
        report = context.run(*arguments)
    finally:
        if comm is None:
            _contexts.give_back(context)
    results = arrays.finish()
    for notice in report.notices:
        warnings.warn(notice, Notice, stacklevel=3)
    return results, report
