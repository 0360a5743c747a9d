"""Contexts are kept between calls, since starting one takes longer than a short job does."""

import atexit
import os
import weakref
from typing import Any

from . import _native

# Those for calls that are alone: as many as have ever run at once.
_idle: list[_native.Context] = []
_of_communicators: weakref.WeakSet[_native.Context] = weakref.WeakSet()
_attribute_keys: dict[type, int] = {}


def take() -> _native.Context:
    try:
        return _idle.pop()
    except IndexError:
        return _native.Context(None)


def give_back(context: _native.Context) -> None:
    _idle.append(context)


def _attribute_key(communicator_type: Any) -> int:
    if communicator_type not in _attribute_keys:
        # Threads that come at once must get one key, or one would later miss its context, on this rank alone.
        _attribute_keys.setdefault(communicator_type, communicator_type.Create_keyval())
    return _attribute_keys[communicator_type]


def of_communicator(comm: Any) -> _native.Context:
    """Collective the first time. The communicator holds the context until it is freed."""
    if not hasattr(comm, "py2f") or not comm:
        raise ValueError(f"comm must be an mpi4py communicator, not {comm!r}; transport= chooses NCCL or MPI")
    key = _attribute_key(comm.__class__)
    context = comm.Get_attr(key)
    if context is None:
        context = _native.Context(comm.py2f())
        comm.Set_attr(key, context)
        _of_communicators.add(context)
    return context


def _rest_all() -> None:
    for context in [*_idle, *_of_communicators]:
        context.rest()


def release() -> None:
    """Frees the GPU memory, at most 1 GiB on each card, and the threads that are kept between calls."""
    for context in [*_idle]:
        context.rest()
    _native.end_idle_threads()
    _native.release_cached_memory()


def _abandon_all() -> None:
    for context in [*_idle, *_of_communicators]:
        context.abandon()


atexit.register(_rest_all)  # while CUDA and MPI still run
# Python warns of a fork beside other threads.
os.register_at_fork(before=_native.end_idle_threads, after_in_child=_abandon_all)
