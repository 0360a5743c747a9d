#pragma once

// Reading operands in a CUDA kernel: the 16-byte packets that it takes to keep up with device memory.

#include <cstdint>

#include "core/gpu/cuda_packet.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::exact {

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
