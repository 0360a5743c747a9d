"""What differs between the libraries of arrays. None of them is imported unless the caller has done so."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native

_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and managed memory
_DLPACK_DEFAULT_STREAM = 1
_DLPACK_PER_THREAD_STREAM = 2
_DLPACK_NO_WAIT = -1


def library_of(array: object) -> str:
    return type(array).__module__.partition(".")[0]


def read_as(dtype: np.dtype, is_masked: bool) -> np.dtype:
    """Integers need floats for NaN, and float32 holds any bfloat16."""
    if dtype.name == "bfloat16":
        return np.dtype(np.float32)
    return np.dtype(np.float64) if is_masked and dtype.kind in "iu" else dtype


def filled(values: Any) -> Any:
    """With NaN for what is masked, in lists of arrays too."""
    if isinstance(values, list | tuple) and values and not isinstance(values[0], int | float):
        return [filled(item) for item in values]
    return values.astype(read_as(values.dtype, True)).filled(np.nan) if np.ma.is_masked(values) else values


def plain_numpy(values: Any, role: str) -> np.ndarray:
    """Packed, aligned and in the host's byte order. What is masked becomes NaN."""
    array = np.asarray(filled(values))
    if array.dtype.kind == "V":
        array = array.astype(read_as(array.dtype, False))
    _native.check_dtype(array.dtype.name, role)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


class Kind:
    """Any library that speaks DLPack."""

    def gpu(self, array: Any) -> int | None:
        device, ordinal = array.__dlpack_device__()
        return int(ordinal) if device in _DLPACK_GPUS else None

    def current_stream(self, gpu: int) -> int | None:
        """None if the library does not say."""
        return None

    def packed(self, array: Any, role: str) -> Any:
        """The array itself if it is contiguous, and otherwise a copy."""
        return array if self.gpu(array) is not None else plain_numpy(np.from_dlpack(array), role)

    def export(self, array: Any, stream: int | None) -> object:
        """What the module can take, ready for work on `stream`: None for host memory, and for the current stream."""
        # PyTorch refuses the per-thread stream. But that waits for whatever the default one does.
        if stream in (0, _DLPACK_PER_THREAD_STREAM):
            stream = _DLPACK_DEFAULT_STREAM
        return array if stream is None else array.__dlpack__(stream=stream)

    def empty(self, like: Any, dtype: str, shape: Sequence[int]) -> Any:
        """Room for a result, to be exported and then given to `adopt`."""
        gpu = self.gpu(like)
        return np.empty(shape, dtype) if gpu is None else _native.allocate_on_gpu(gpu, dtype, shape)

    def adopt(self, like: Any, result: Any) -> Any:
        return like.__array_namespace__().from_dlpack(result) if hasattr(like, "__array_namespace__") else result

    def writable(self, array: Any, role: str) -> Any:
        """Where to write an output that is meant for `array`: that itself, or a packed stand-in."""
        return array


class NumPy(Kind):
    def gpu(self, array: Any) -> int | None:
        return None

    def packed(self, array: Any, role: str) -> Any:
        return plain_numpy(array, role)

    def adopt(self, like: Any, result: Any) -> Any:
        return result

    def writable(self, array: Any, role: str) -> Any:
        if not array.flags.writeable:
            raise ValueError(f"{role} is read-only")
        _native.check_dtype(array.dtype.name, role)
        return plain_numpy(np.asarray(array), role)


class Torch(Kind):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.to_dlpack = self.torch.utils.dlpack.to_dlpack

    def gpu(self, array: Any) -> int | None:
        ordinal = array.get_device()
        return None if ordinal < 0 else ordinal

    def current_stream(self, gpu: int) -> int:
        # As torch.cuda.current_stream(gpu).cuda_stream, which takes a tenth of a short job's time.
        return self.torch._C._cuda_getCurrentRawStream(gpu)

    def packed(self, array: Any, role: str) -> Any:
        if array.layout is not self.torch.strided or not (array.is_cuda or array.is_cpu):
            raise ValueError(f"{role} is not a dense tensor on the CPU or a CUDA device")
        if array.dtype is self.torch.bfloat16:
            array = array.detach().float()
        return array if array.is_contiguous() and not array.is_neg() else array.detach().resolve_neg().contiguous()

    def export(self, array: Any, stream: int | None) -> object:
        if stream is None:
            return self.to_dlpack(array)
        with self.torch.cuda.device(array.device):
            return super().export(array.detach(), stream)

    def empty(self, like: Any, dtype: str, shape: Sequence[int]) -> Any:
        wanted = getattr(self.torch, dtype)
        if like.dtype is wanted and like.shape == tuple(shape):
            return self.torch.empty_like(like)  # which is quicker
        return like.new_empty(shape, dtype=wanted)

    def adopt(self, like: Any, result: Any) -> Any:
        return result

    def writable(self, array: Any, role: str) -> Any:
        if array.requires_grad:
            raise ValueError(f"{role} requires a gradient, which rankfold does not give")
        if array.dtype is self.torch.bfloat16:
            _native.check_dtype("bfloat16", role)
        packed = self.packed(array, role)
        if not array.is_inference():
            # Any write raises the version, by which autograd knows that what it has saved is gone.
            array.as_strided((0,), (1,)).zero_()
        return packed


class CuPy(Kind):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def gpu(self, array: Any) -> int | None:
        return array.device.id

    def current_stream(self, gpu: int) -> int:
        return self.cupy.cuda.get_current_stream(gpu).ptr

    def packed(self, array: Any, role: str) -> Any:
        if array.flags.c_contiguous and array.dtype.kind != "V":
            return array
        with array.device:
            return array.astype(read_as(array.dtype, False), order="C")

    def export(self, array: Any, stream: int | None) -> object:
        with array.device:
            return array.__dlpack__(stream=_DLPACK_NO_WAIT) if stream is None else super().export(array, stream)

    def empty(self, like: Any, dtype: str, shape: Sequence[int]) -> Any:
        with like.device:
            return self.cupy.empty(shape, dtype)

    def adopt(self, like: Any, result: Any) -> Any:
        return result

    def writable(self, array: Any, role: str) -> Any:
        _native.check_dtype(array.dtype.name, role)
        return self.packed(array, role)


class Jax(Kind):
    def packed(self, array: Any, role: str) -> Any:
        # Even to its own type, `astype` would narrow 64 bits.
        return super().packed(array.astype(np.float32) if array.dtype.name == "bfloat16" else array, role)

    def adopt(self, like: Any, result: Any) -> Any:
        jax = sys.modules["jax"]
        # Or 64-bit results would be narrowed.
        with jax.enable_x64(True) if hasattr(jax, "enable_x64") else jax.experimental.enable_x64():
            return (
                jax.device_put(result, like.device)
                if isinstance(result, np.ndarray)
                else jax.dlpack.from_dlpack(result)
            )

    def writable(self, array: Any, role: str) -> Any:
        raise ValueError(f"{role} is a JAX array, which cannot be written to; take the result instead")


NUMPY = NumPy()


@functools.lru_cache(maxsize=64)
def kind_of(array_type: Any) -> Kind | None:
    """None for a type that does not hold its values in memory, or does not say where."""
    if issubclass(array_type, np.ndarray | np.number | np.bool_):
        return NUMPY
    libraries = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if not hasattr(array_type, "__dlpack__"):
        return None
    for library, kind in {"torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}.items():
        if library in libraries:
            return kind()
    return Kind()
