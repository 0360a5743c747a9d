#pragma once

// Shared memory, and copies between it and device memory.

#include <type_traits>

#include "core/gpu/cuda_packet.hpp"
#include "core/gpu/cuda_warp.cuh"
#include "core/index.hpp"

namespace rankfold::denoise {

inline constexpr int max_block_threads = 1024;

/// The block's dynamic shared memory, from a byte offset on.
template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<T*>(reinterpret_cast<char*>(shared_memory) + offset);
}

/// A place in shared memory as the hardware's 32-bit address. Given ordinary pointers, the compiler merges a window's
/// plain loads with those at a boundary, and then works out every address on both paths.
template <class Real>
struct Place {
  unsigned address;

  __device__ __forceinline__ static Place of(const Real* pointer) {
    return {static_cast<unsigned>(__cvta_generic_to_shared(pointer))};
  }
  __device__ __forceinline__ Place operator+(int values) const { return {address + values * unsigned{sizeof(Real)}}; }

  __device__ __forceinline__ Real load() const {
    Real value;
    if constexpr (sizeof(Real) == 4) {
      asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
    } else {
      asm volatile("ld.shared.f64 %0, [%1];" : "=d"(value) : "r"(address));
    }
    return value;
  }

  /// This value and the next, from an even place.
  __device__ __forceinline__ void load_pair(Real& first, Real& second) const {
    if constexpr (sizeof(Real) == 4) {
      asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(first), "=f"(second) : "r"(address));
    } else {
      asm volatile("ld.shared.v2.f64 {%0, %1}, [%2];" : "=d"(first), "=d"(second) : "r"(address));
    }
  }

  /// From an aligned place. Given a Packet to copy, the compiler may move its values one by one.
  __device__ __forceinline__ void load_packet(Real* values) const {
    if constexpr (sizeof(Real) == 4) {
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
                   : "r"(address));
    } else {
      load_pair(values[0], values[1]);
    }
  }

  __device__ __forceinline__ void store_packet(const Real* values) const {
    if constexpr (sizeof(Real) == 4) {
      asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(values[0]), "f"(values[1]),
                   "f"(values[2]), "f"(values[3])
                   : "memory");
    } else {
      store_pair(values[0], values[1]);
    }
  }

  __device__ __forceinline__ void store_pair(Real first, Real second) const {
    if constexpr (sizeof(Real) == 4) {
      asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(first), "f"(second) : "memory");
    } else {
      asm volatile("st.shared.v2.f64 [%0], {%1, %2};" ::"r"(address), "d"(first), "d"(second) : "memory");
    }
  }

  __device__ __forceinline__ void store(Real value) const {
    if constexpr (sizeof(Real) == 4) {
      asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
    } else {
      asm volatile("st.shared.f64 [%0], %1;" ::"r"(address), "d"(value) : "memory");
    }
  }
};

/// Starts a copy into shared memory that passes through no register, so that a thread can have any number under way.
/// Before sm_80 there is no such instruction, and the copy is a load and a store.
template <class Real>
__device__ __forceinline__ void transfer(Place<Real> to, const Real* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to.address), "l"(from), "n"(sizeof(Real)) : "memory");
#else
  to.store(*from);
#endif
}

/// Given a pointer that is not const, the copy goes the other way.
template <class Real>
__device__ __forceinline__ void transfer(Place<Real> from, Real* to) {
  *to = from.load();
}

template <class Real>
__device__ __forceinline__ void transfer(Place<Packet<Real>> to, const Packet<Real>* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to.address), "l"(from) : "memory");
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to.address)) = *reinterpret_cast<const uint4*>(from);
#endif
}

template <class Real>
__device__ __forceinline__ void transfer(Place<Packet<Real>> from, Packet<Real>* to) {
  *reinterpret_cast<uint4*>(to) = *static_cast<const uint4*>(__cvta_shared_to_generic(from.address));
}

__device__ __forceinline__ void wait_for_own_loads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Collective: waits for the block's copies into shared memory.
__device__ __forceinline__ void finish_loading() {
  wait_for_own_loads();
  __syncthreads();
}

/// A warp copies this many neighbouring values from one pair of addresses. Single values need no alignment.
inline constexpr int piece_length = 4 * warp_size;

/// By a warp: transfers the first `width` values, or packets, of some evenly spaced pieces.
template <class T, class Global>
__device__ __forceinline__ void transfer_pieces(Place<T> shared, int shared_step, Global* global, int global_step,
                                                int pieces, int width) {
  shared = shared + lane_number();
  global += lane_number();
#pragma unroll 1
  for (; pieces > 0; --pieces, shared = shared + shared_step, global += global_step) {
    // Hides where the addresses came from, or the compiler works each one out from the start.
    asm("" : "+r"(shared.address), "+l"(global));
    __builtin_assume(__isGlobal(global));
#pragma unroll
    for (int i = 0; i < piece_length; i += warp_size) {
      if (width >= piece_length || i + lane_number() < width) transfer(shared + i, global + i);
    }
  }
}

/// By a warp: transfers consecutive values, as packets if both sides are aligned.
template <class Real, class Global>
__device__ __forceinline__ void transfer_run(Place<Real> shared, Global* global, unsigned count) {
  const auto in_pieces = [](auto from, auto* to, unsigned units) {
    const int whole = units / piece_length;
    transfer_pieces(from, piece_length, to, piece_length, whole, piece_length);
    transfer_pieces(from + whole * piece_length, 0, to + whole * piece_length, 0, 1, units % piece_length);
  };
  if ((shared.address | reinterpret_cast<std::uintptr_t>(global)) % packet_bytes != 0) {
    return in_pieces(shared, global, count);
  }
  using Packets = std::conditional_t<std::is_const_v<Global>, const Packet<Real>, Packet<Real>>;
  in_pieces(Place<Packet<Real>>{shared.address}, reinterpret_cast<Packets*>(global), count / Packet<Real>::size);
  const unsigned last = count - count % Packet<Real>::size + lane_number();
  if (last < count) transfer(shared + last, global + last);
}

/// Each warp of a block has this much of a signal to transfer, and then each of its threads has enough to compute.
inline constexpr int signal_bytes_per_warp = 4096;

/// By a block: transfers consecutive values.
template <class Real, class Global>
__device__ __forceinline__ void transfer_signal(Place<Real> shared, Global* global, int count) {
  constexpr int part = signal_bytes_per_warp / sizeof(Real);
#pragma unroll 1
  for (int first = warp_number() * part; first < count; first += warp_count() * part) {
    transfer_run(shared + first, global + first, min(count - first, part));
  }
}

}  // namespace rankfold::denoise
