#pragma once

// Reading operands in a CUDA kernel: one element of any type, or the 16-byte packets that it takes to keep up with
// device memory.

#include <cstdint>

#include "core/gpu/cuda_packet.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::exact {

template <class T, class From>
__device__ T load_as(Operand operand, Index i) {
  if constexpr (promotes_to<From, T>) {
    return widened<T>(static_cast<const From*>(operand.data)[i]);
  } else {
    __builtin_unreachable();
  }
}

/// One element of an operand whose type promotes to T.
template <class T>
__device__ T element_as(Operand operand, Index i) {
  if (operand.data == nullptr) return widened<T>(1);
  // clang-format off
  switch (operand.dtype) {
    case DType::int8: return load_as<T, std::int8_t>(operand, i);
    case DType::uint8: return load_as<T, std::uint8_t>(operand, i);
    case DType::int16: return load_as<T, std::int16_t>(operand, i);
    case DType::uint16: return load_as<T, std::uint16_t>(operand, i);
    case DType::int32: return load_as<T, std::int32_t>(operand, i);
    case DType::uint32: return load_as<T, std::uint32_t>(operand, i);
    case DType::int64: return load_as<T, std::int64_t>(operand, i);
    case DType::uint64: return load_as<T, std::uint64_t>(operand, i);
    case DType::float16: return load_as<T, Half>(operand, i);
    case DType::float32: return load_as<T, float>(operand, i);
    default: return load_as<T, double>(operand, i);
  }
  // clang-format on
}

/// How many whole packets of T can be read in place from the first `count` elements of an operand.
template <class T>
Index whole_packets(Operand operand, Index count) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(operand.data) % packet_bytes == 0;
  return operand.data != nullptr && operand.dtype == dtype_of<T> && aligned ? count / Packet<T>::size : 0;
}

template <class T>
__device__ Packet<T> load_packet(Operand operand, Index packet) {
  return bits_as<Packet<T>>(__ldg(static_cast<const uint4*>(operand.data) + packet));
}

}  // namespace rankfold::exact
