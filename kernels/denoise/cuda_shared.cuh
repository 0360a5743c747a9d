#pragma once

// Shared memory, and copies between it and device memory.

#include <type_traits>

#include "core/index.hpp"

namespace rankfold::denoise {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffff;
inline constexpr int max_block_threads = 1024;

__device__ __forceinline__ int lane_number() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_number() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ __forceinline__ int warp_count() { return static_cast<int>(blockDim.x / warp_size); }

/// The block's dynamic shared memory, from a byte offset on.
template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<T*>(reinterpret_cast<char*>(shared_memory) + offset);
}

/// The most that one instruction moves, from an address that is a multiple of it.
inline constexpr int vector_bytes = 16;

template <class Real>
struct alignas(vector_bytes) Vector {
  static constexpr int width = vector_bytes / sizeof(Real);
  Real values[width];
};

/// A place in shared memory as the hardware's 32-bit address. Given ordinary pointers, the compiler merges a window's
/// plain loads with those at a boundary, and then works out every address on both paths.
template <class Real>
struct Place {
  unsigned address;

  __device__ __forceinline__ static Place of(const Real* pointer) {
    return {static_cast<unsigned>(__cvta_generic_to_shared(pointer))};
  }
  /// By a warp: the same place, which the compiler must now keep in a register rather than work out at each use.
  __device__ __forceinline__ Place pinned() const { return {__shfl_sync(whole_warp, address, lane_number())}; }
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
template <class Real>
__device__ __forceinline__ void transfer(Place<Real> to, const Real* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to.address), "l"(from), "n"(sizeof(Real)) : "memory");
}

/// Given a pointer that is not const, the copy goes the other way.
template <class Real>
__device__ __forceinline__ void transfer(Place<Real> from, Real* to) {
  *to = from.load();
}

template <class Real>
__device__ __forceinline__ void transfer(Place<Vector<Real>> to, const Vector<Real>* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to.address), "l"(from) : "memory");
}

template <class Real>
__device__ __forceinline__ void transfer(Place<Vector<Real>> from, Vector<Real>* to) {
  *reinterpret_cast<uint4*>(to) = *static_cast<const uint4*>(__cvta_shared_to_generic(from.address));
}

__device__ __forceinline__ void wait_for_own_loads() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Collective: waits for the block's copies into shared memory.
__device__ __forceinline__ void finish_loading() {
  wait_for_own_loads();
  __syncthreads();
}

/// A warp copies this many neighbouring values from one pair of addresses. Single values need no alignment.
inline constexpr int piece_length = 4 * warp_size;

/// By a block: transfers the first `width` values of some evenly spaced pieces.
template <class Real, class Global>
__device__ __forceinline__ void transfer_pieces(Place<Real> shared, int shared_step, Global* global, int global_step,
                                                int pieces, int width) {
  shared = shared + (warp_number() * shared_step + lane_number());
  global += warp_number() * global_step + lane_number();
#pragma unroll 1
  for (int piece = warp_number(); piece < pieces; piece += warp_count()) {
#pragma unroll
    for (int i = 0; i < piece_length; i += warp_size) {
      if (i + lane_number() < width) transfer(shared + i, global + i);
    }
    shared = shared + warp_count() * shared_step;
    global += warp_count() * global_step;
  }
}

/// By a block: transfers consecutive values, or vectors of them.
template <class T, class Global>
__device__ __forceinline__ void transfer_units(Place<T> shared, Global* global, int count) {
  const int first = warp_number() * piece_length + lane_number();
  const int step = warp_count() * piece_length;
  shared = shared + first;
  global += first;
#pragma unroll 1
  for (int left = count - first; left > 0; left -= step, shared = shared + step, global += step) {
#pragma unroll
    for (int i = 0; i < piece_length; i += warp_size) {
      if (i < left) transfer(shared + i, global + i);
    }
  }
}

/// By a block: transfers consecutive values, as vectors if both sides are aligned.
template <class Real, class Global>
__device__ __forceinline__ void transfer_run(Place<Real> shared, Global* global, int count) {
  using Vectors = std::conditional_t<std::is_const_v<Global>, const Vector<Real>, Vector<Real>>;
  if ((shared.address | reinterpret_cast<std::uintptr_t>(global)) % vector_bytes != 0) {
    return transfer_units(shared, global, count);
  }
  const int vectors = static_cast<unsigned>(count) / Vector<Real>::width;
  transfer_units(Place<Vector<Real>>{shared.address}, reinterpret_cast<Vectors*>(global), vectors);
  if (const int i = vectors * Vector<Real>::width + threadIdx.x; i < count) transfer(shared + i, global + i);
}

}  // namespace rankfold::denoise
