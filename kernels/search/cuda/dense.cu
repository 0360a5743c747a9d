// The keys of all pairs, in float64, for where the prefilter is no use. A block widens some dimensions of its probes
// and rows into shared memory, and each of its warps adds their terms for 32 probes and 32 rows.
//
// Hopper's float64 tensor cores add in the order of arithmetic.hpp, at twice the speed: see docs/bounds.md.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/dense_steps.cuh"

namespace rankfold::search {
namespace {

using namespace dense;

/// A lane has one probe in every 8 of its warp's, and two rows in every 8.
constexpr int own_probes = warp_probes / 8, own_rows = warp_size / 4;

enum class Terms { matrix_products, products, differences };

/// A Hopper card may be running code that was built for an earlier one.
#if __CUDA_ARCH__ >= 900
constexpr bool has_matrix_products = true;
#else
constexpr bool has_matrix_products = false;
#endif

__device__ int warp_first_probe() { return warp_number() / row_warps * warp_probes; }

template <Terms terms>
class WarpSums {
 public:
  /// Of the first so many probes and dimensions, at least.
  __device__ __forceinline__ void add(Step& step, int probes, int dims) {
    if constexpr (terms == Terms::matrix_products && has_matrix_products) {
#pragma unroll
      for (int first = 0; first < step_dims; first += product_dims) multiply(step, first, probes);
    } else {
      add_in_turn<0>(step, dims);
      if (probes > warp_probes / 2) add_in_turn<own_probes / 2>(step, dims);
    }
  }

  /// Of the dimensions of one product, from `first` on.
  __device__ __forceinline__ void multiply(Step& step, int first, int probes = warp_probes) {
#if __CUDA_ARCH__ >= 900
    const int dim = first + across();
    double right[own_rows / 2];
#pragma unroll
    for (int j = 0; j < own_rows / 2; ++j) right[j] = step.at(first_row() + 8 * j, down(), dim);
#pragma unroll
    for (int i = 0; i < own_probes; i += 2) {
      if (8 * i >= probes) break;
      const double low = step.at(warp_first_probe() + 8 * i, down(), dim);
      const double high = step.at(warp_first_probe() + 8 * i + 8, down(), dim);
#pragma unroll
      for (int j = 0; j < own_rows; j += 2) {
        asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+d"(sums_[i][j]), "+d"(sums_[i][j + 1]), "+d"(sums_[i + 1][j]), "+d"(sums_[i + 1][j + 1])
            : "d"(low), "d"(high), "d"(right[j / 2]));
      }
    }
#endif
  }

  /// Those of one product's probes, by probe and row.
  __device__ __forceinline__ void show(int product, double (&table)[product_probes][warp_size + 8]) const {
#pragma unroll
    for (int i = 0; i < own_probes; ++i) {
      if (i / 2 != product) continue;
#pragma unroll
      for (int j = 0; j < own_rows; j += 2)
        reinterpret_cast<double2&>(table[i % 2 * 8 + down()][4 * j + 2 * across()]) = {sums_[i][j], sums_[i][j + 1]};
    }
  }

 private:
  // A wide read of shared memory takes half as long if lanes that are 1 apart, or 2 apart, read the same place.
  static __device__ int down() {
    return terms == Terms::matrix_products ? lane_number() / 4 : lane_number() / 2 % 2 + lane_number() / 8 * 2;
  }
  static __device__ int across() {
    return terms == Terms::matrix_products ? lane_number() % 4 : lane_number() % 2 + lane_number() / 4 % 2 * 2;
  }
  static __device__ int first_row() { return tile_probes + warp_number() % row_warps * warp_size; }

  /// For half the probes.
  template <int first>
  __device__ __forceinline__ void add_in_turn(Step& step, int dims) {
#pragma unroll 1
    for (int pair = 0; pair < min((dims + 1) / 2, step_pairs); ++pair) {
      double2 left[own_probes / 2];
#pragma unroll
      for (int i = 0; i < own_probes / 2; ++i)
        left[i] = step.pair_at(warp_first_probe() + 8 * (first + i), down(), pair);
#pragma unroll
      for (int j = 0; j < own_rows; ++j) {
        const double2 right = step.pair_at(first_row() + j / 2 * 8, 2 * across() + j % 2, pair);
#pragma unroll
        for (int i = 0; i < own_probes; ++i) {
          const int probe = i % (own_probes / 2);
          const bool is_second = i >= own_probes / 2;
          double& sum = sums_[first + probe][j];
          sum = add_term<terms == Terms::differences>(sum, is_second ? right.y : right.x,
                                                      is_second ? left[probe].y : left[probe].x);
        }
      }
    }
  }

  double sums_[own_probes][own_rows] = {};
};

/// Of a warp's probes, from `line` on, with this lane's row.
template <Terms terms>
__device__ __forceinline__ void write_keys(const DenseTask& task, DenseMemory& memory, const WarpSums<terms>& sums,
                                           Index line, int probes, Index column) {
  const int own_keys = column < task.rows.count ? probes : 0;
  const double row_squares = memory.scales[tile_probes + threadIdx.x % tile_rows];
  auto& table = memory.sums[warp_number()];
  double* keys = task.keys + line * task.rows.count + column;
  unsigned overflowing = 0;
#pragma unroll 1
  for (int first = 0; first < probes; first += product_probes) {
    __syncwarp();
    sums.show(first / product_probes, table);
    __syncwarp();
    const auto write = [&](Measure measure) {
#pragma unroll 2
      for (int i = 0; i < min(own_keys - first, product_probes); ++i, keys += task.rows.count) {
        const double probe_squares = memory.scales[warp_first_probe() + first + i];
        const double key = *keys =
            key_of_sums<terms == Terms::differences>(measure, table[i][lane_number()], row_squares, probe_squares);
        if (key == overflowed) overflowing |= 1U << (first + i);
      }
    };
    // Each gets a loop without the others' tests.
    if (task.measure == Measure::l2) {
      write(Measure::l2);
    } else if (task.measure == Measure::l2sq || terms == Terms::differences) {
      write(Measure::l2sq);
    } else {
      task.measure == Measure::ip ? write(Measure::ip)
                                  : write(task.measure == Measure::cosine ? Measure::cosine : Measure::cosine_distance);
    }
  }
  for (; overflowing != 0; overflowing &= overflowing - 1)
    explain_overflow(task, line + __ffs(overflowing) - 1, column);
}

/// Both sides have the type `T`, unless that is void.
template <Terms terms, class T>
__global__ void __launch_bounds__(block_threads, 2) dense_kernel(const __grid_constant__ DenseTask task) {
  extern __shared__ int4 shared[];
  auto& memory = *reinterpret_cast<DenseMemory*>(shared);
  const Corner corner = corner_of_block(task, tile_probes, tile_rows);
  const auto [first_probe, first_row] = corner;
  if (const int line = threadIdx.x; line < tile_lines) {
    const Index number = corner.number_at(task, line, tile_probes);
    memory.numbers[line % lines_at_once][line / lines_at_once] = static_cast<unsigned>(number);
    memory.scales[line] = (line < tile_probes ? task.probes : task.gallery).unit(number);
  }
  __syncthreads();

  const auto dims = static_cast<int>(task.gallery.dims);
  const bool has_rows = first_row + warp_number() % row_warps * warp_size < task.rows.count;
  const Index line = first_probe + warp_first_probe();
  const int probes = has_rows ? static_cast<int>(min(task.chosen.count - line, Index{warp_probes})) : 0;
  const bool needs_squares = terms != Terms::differences && task.measure != Measure::ip;
  WarpSums<terms> sums;
  double squares = 0;
  Loads<T, 0, tile_probes> of_probes;
  Loads<T, tile_probes, tile_rows> of_rows;
  // The last threads look after a line each.
  const int own_line = block_threads - 1 - threadIdx.x;
  of_probes.fetch(task.probes, memory, 0);
  of_rows.fetch(task.gallery, memory, 0);
  // Each writes the step at `start`, and asks for the one after.
  const auto advance = [&](auto& loads, const Stored& rows, int start, Step& step) {
    loads.widen(rows, memory, step);
    loads.fetch(rows, memory, start + step_dims);
  };
  const auto advance_both = [&](int start, Step& step) {
    of_probes.pad(task.probes, start);
    of_rows.pad(task.gallery, start);
    advance(of_probes, task.probes, start, step);
    advance(of_rows, task.gallery, start, step);
  };
  advance_both(0, memory.steps[0]);
  __syncthreads();
  const auto take_steps = [&](int& start, int end, const auto& take) {
#pragma unroll 1
    for (; start < end; start += step_dims) {
      const unsigned parity = static_cast<unsigned>(start) / step_dims % 2;
      take(memory.steps[parity], memory.steps[parity ^ 1], start + step_dims);
      if (own_line < tile_lines && start + lead_dims < dims) prefetch<T>(task, memory, own_line, start + lead_dims);
      if (own_line < tile_lines && needs_squares) squares = add_squares(squares, memory.steps[parity], own_line);
      __syncthreads();
    }
  };
  int start = 0;
  // With no branch between them, the loads take the turns that the products leave.
  if (terms == Terms::matrix_products && has_matrix_products &&
      task.chosen.count - first_probe > tile_probes - product_probes &&
      task.rows.count - first_row > tile_rows - warp_size) {
    take_steps(start, (dims / step_dims - 1) * step_dims, [&](Step& step, Step& next_step, int next) {
      sums.multiply(step, 0);
      advance(of_probes, task.probes, next, next_step);
      sums.multiply(step, product_dims);
      advance(of_rows, task.gallery, next, next_step);
      sums.multiply(step, 2 * product_dims);
      sums.multiply(step, 3 * product_dims);
    });
  }
  take_steps(start, dims, [&](Step& step, Step& next_step, int next) {
    if (next < dims) advance_both(next, next_step);
    if (probes > 0) sums.add(step, probes, dims - start);
  });
  if (own_line < tile_lines) memory.scales[own_line] = squares;
  __syncthreads();

  write_keys(task, memory, sums, line, probes, first_row + threadIdx.x % tile_rows);
}

/// Their squared distances are exact however they are summed.
bool are_small_integers(const Stored& rows) {
  return !is_float(rows.dtype) && size_of(rows.dtype) <= 2 && rows.dims <= 1 << 18;
}

}  // namespace

bool multiplies_matrices(const Gpu& gpu, Measure measure, const Stored& probes, const Stored& gallery) {
  return gpu.info().compute_capability == 90 && gallery.dims > step_dims / 2 &&
         (!is_l2(measure) || (are_small_integers(probes) && are_small_integers(gallery)));
}

void compute_all(const Gpu& gpu, const DenseTask& task) {
  if (multiplies_bytes(task.probes, task.gallery)) return compute_all_bytes(gpu, task);
  const auto kernel_for = [&]<class T>(T) {
    using Usual = std::conditional_t<std::is_integral_v<T> && (sizeof(T) > 1), void, T>;
    if (multiplies_matrices(gpu, task.measure, task.probes, task.gallery))
      return dense_kernel<Terms::matrix_products, Usual>;
    return is_l2(task.measure) ? dense_kernel<Terms::differences, Usual> : dense_kernel<Terms::products, Usual>;
  };
  const auto kernel = visit(task.probes.dtype == task.gallery.dtype ? task.probes.dtype : DType::int64, kernel_for);
  const Index tiles = ceil_div(task.chosen.count, tile_probes) * ceil_div(task.rows.count, tile_rows);
  launch(gpu, "computing pairs", kernel, {tiles, block_threads, sizeof(DenseMemory)}, task);
}

}  // namespace rankfold::search
