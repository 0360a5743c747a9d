#pragma once

// How a block of the dense kernel brings its probes and rows, its lines, into shared memory a few dimensions at a time,
// and makes their keys.

#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search::dense {

inline constexpr int tile_probes = dense_block_probes, tile_rows = dense_block_rows,
                     tile_lines = tile_probes + tile_rows;
inline constexpr int warp_probes = 32, row_warps = tile_rows / warp_size;
inline constexpr int block_threads = tile_rows * tile_probes / warp_probes;
inline constexpr int step_dims = 16, step_pairs = step_dims / 2;
/// The block loads a step of so many lines together, and asks for them so many dimensions earlier.
inline constexpr int lines_at_once = block_threads / step_dims, lead_dims = 80;
/// What a matrix product takes.
inline constexpr int product_probes = 16, product_dims = 4;

/// Some dimensions of the probes, and then of the rows.
struct Step {
  double2 lines[tile_lines][step_pairs];

  /// Pairs of dimensions are permuted, so that no way of reading them meets a bank twice.
  static __device__ int place_of(int line, int pair) { return pair ^ (line % 4 * 2 + line / 4 % 2); }
  /// Lines that are a multiple of 8 apart have their places in common, so that part is given apart.
  __device__ double2& pair_at(int eights, int line, int pair) { return lines[eights + line][place_of(line, pair)]; }
  __device__ double& at(int eights, int line, int dim) { return (&pair_at(eights, line, dim / 2).x)[dim % 2]; }
};

struct DenseMemory {
  union {
    Step steps[2];
    /// Each warp's sums with some probes, on their way out.
    double sums[block_threads / warp_size][product_probes][warp_size + 8];
  };
  /// Each line's unit, and in the end its sum of squares.
  double scales[tile_lines];
  /// In the order in which the threads load them.
  alignas(16) unsigned numbers[lines_at_once][tile_lines / lines_at_once];
};

/// A thread's part of a step of one side: one dimension of some lines. If their type `T` is not void, it waits for no
/// load before `widen`.
template <class T, int first_line, int lines>
class Loads {
 public:
  __device__ __forceinline__ void fetch(const Stored& rows, const DenseMemory& memory, int start) {
    const unsigned dim = start + own_dim(), dims = static_cast<unsigned>(rows.dims);
    const auto load = [&]<class Value>(Value) {
      const unsigned row_bytes = dims * unsigned{sizeof(Value)};
      const auto* values = static_cast<const std::byte*>(rows.values) + min(dim, dims - 1) * sizeof(Value);
      asm volatile("" : "+l"(values));  // or each load adds the dimension anew
      __builtin_assume(__isGlobal(values));
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const std::uint64_t row = memory.numbers[own_line()][first_line / lines_at_once + i];
        held_[i] = static_cast<Held>(*reinterpret_cast<const Value*>(values + row * row_bytes));
      }
    };
    if constexpr (std::is_void_v<T>) {
      visit(rows.dtype, load);
    } else {
      load(T{});
    }
  }

  /// For a step that may pass the end. Zeros change no key.
  __device__ __forceinline__ void pad(const Stored& rows, int start) {
    if (start + own_dim() < static_cast<int>(rows.dims)) return;
    for (Held& value : held_) value = {};
  }

  __device__ __forceinline__ void widen(const Stored& rows, const DenseMemory& memory, Step& step) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int first = first_line + lines_at_once * i;
      auto value = static_cast<double>(held_[i]);
      if (std::is_same_v<Held, double> && rows.units) value *= memory.scales[first + own_line()];
      step.at(first, own_line(), own_dim()) = value;
    }
  }

 private:
  using Held = std::conditional_t<std::is_void_v<T>, double, std::conditional_t<std::is_integral_v<T>, int, T>>;
  static constexpr int count = lines / lines_at_once;
  static __device__ int own_line() { return threadIdx.x / step_dims; }
  static __device__ int own_dim() { return threadIdx.x % step_dims; }

  Held held_[count];
};

/// Only the larger side comes from beyond the caches.
template <class T>
__device__ __forceinline__ void prefetch(const DenseTask& task, const DenseMemory& memory, int line, int dim) {
  if ((line >= tile_probes) != (task.rows.count > task.chosen.count)) return;
  const Stored& rows = line < tile_probes ? task.probes : task.gallery;
  const Index row = memory.numbers[line % lines_at_once][line / lines_at_once];
  if constexpr (std::is_void_v<T>) {
    prefetch_line(static_cast<const std::byte*>(rows.values) + (row * rows.dims + dim) * size_of(rows.dtype));
  } else {
    prefetch_line(static_cast<const T*>(rows.values) + row * rows.dims + dim);
  }
}

__device__ __forceinline__ double add_squares(double squares, Step& step, int line) {
#pragma unroll
  for (int pair = 0; pair < step_pairs; ++pair) {
    const double2 two = step.pair_at(line / 8 * 8, line % 8, pair);
    squares = add_product(add_product(squares, two.x, two.x), two.y, two.y);
  }
  return squares;
}

/// Where a block's keys begin.
struct Corner {
  Index line, column;

  /// Of its probes, which are so many, and then of its rows. Those beyond the last repeat it.
  __device__ Index number_at(const DenseTask& task, int place, int probes) const {
    return place < probes ? task.chosen[min(line + place, task.chosen.count - 1)]
                          : task.rows[min(column + place - probes, task.rows.count - 1)];
  }
};

/// Neighbouring blocks share their part of the larger side.
__device__ __forceinline__ Corner corner_of_block(const DenseTask& task, int probes, int rows) {
  const auto probe_tiles = static_cast<unsigned>(ceil_div(task.chosen.count, probes));
  const auto row_tiles = static_cast<unsigned>(ceil_div(task.rows.count, rows));
  const bool has_more_rows = task.rows.count > task.chosen.count;
  return {Index{has_more_rows ? blockIdx.x % probe_tiles : blockIdx.x / row_tiles} * probes,
          Index{has_more_rows ? blockIdx.x / probe_tiles : blockIdx.x % row_tiles} * rows};
}

/// Unless the sum is `of_differences`, it is a product, which gives a distance only if it is exact.
template <bool of_differences>
__device__ __forceinline__ double key_of_sums(Measure measure, double sum, double row_squares, double probe_squares) {
  const bool l2 = of_differences || is_l2(measure);
  if (l2 && !of_differences) sum = row_squares + probe_squares - 2 * sum;
  // Sparse rows give many zeros, whose roots and quotients take a slow path.
  const bool is_zero = sum == 0 && measure != Measure::ip && measure != Measure::l2sq;
  if (is_zero) sum = row_squares = probe_squares = 1;
  const double key = l2 ? key_of<true>(measure, sum, 0, 0) : key_of<false>(measure, sum, row_squares, probe_squares);
  return !is_zero ? key : l2 ? -0.0 : measure == Measure::cosine_distance ? -1.0 : 0.0;
}

}  // namespace rankfold::search::dense
