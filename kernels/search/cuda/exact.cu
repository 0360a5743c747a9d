// The keys of the prefilter's survivors, or of all the pairs of a few probes, in float64. Each lane takes one row, and
// the warp reads those together, through shared memory. A block is one warp, since most probes would leave a second
// idle.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr const char* doing = "computing pairs";
constexpr int rows_at_once = 16;
/// A lane reads one by itself.
constexpr int short_row = 16;

/// `Held` holds the gallery's values exactly. Memory serves scattered rows at full speed in pieces of 256 bytes.
template <class Held, int probe_count>
struct Chunk {
  static constexpr int dims = 256 / sizeof(Held);
  static constexpr int per_lane = dims / warp_size;

  static constexpr int word_dims = sizeof(std::uint64_t) / sizeof(Held);

  /// A word more keeps the lanes' reads in different banks.
  alignas(std::uint64_t) Held rows[warp_size][dims + word_dims];
  /// Two more keep the lanes' writes in different banks.
  alignas(16) double probes[dims][probe_count > 1 ? probe_count + 2 : 1];

  /// Of the first `wanted` of some probes, and of the first `count` lanes' rows, from dimension `start` on.
  __device__ __forceinline__ void read(const Stored& stored, ProbeSet some, int wanted, const Stored& gallery,
                                       int own_row, int count, Index start) {
    Index own_dims[per_lane];
    for (int k = 0; k < per_lane; ++k) own_dims[k] = min(start + k * warp_size + lane_number(), gallery.dims - 1);
    // These are on their way while the rows are.
    double of_probes[probe_count][per_lane] = {};
    visit(stored.dtype, [&]<class T>(T) {
#pragma unroll
      for (int i = 0; i < probe_count; ++i) {
        if (i >= wanted) break;
        const T* probe = static_cast<const T*>(stored.values) + some[i] * stored.dims;
        for (int k = 0; k < per_lane; ++k) of_probes[i][k] = static_cast<double>(probe[own_dims[k]]);
      }
    });
    visit(gallery.dtype, [&]<class T>(T) {
      if constexpr (std::is_same_v<T, Held> || (sizeof(T) <= sizeof(Held) && std::is_floating_point_v<Held>)) {
        if (gallery.dims <= short_row)
          return read_own(static_cast<const T*>(gallery.values) + own_row * gallery.dims, gallery.dims);
        if (std::is_same_v<T, Held> && gallery.dims % word_dims == 0)
          return copy_words<std::uint64_t>(gallery, own_row, count, start);
        if (std::is_same_v<T, Held> && gallery.dims * sizeof(T) % sizeof(std::uint32_t) == 0)
          return copy_words<std::uint32_t>(gallery, own_row, count, start);
#pragma unroll 1
        for (int first = 0; first < count; first += rows_at_once) {
          T values[rows_at_once][per_lane];
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            const T* row = static_cast<const T*>(gallery.values) + from_lane(own_row, first + i) * gallery.dims;
            for (int k = 0; k < per_lane; ++k) values[i][k] = row[own_dims[k]];
          }
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            for (int k = 0; k < per_lane; ++k)
              rows[first + i][k * warp_size + lane_number()] = static_cast<Held>(values[i][k]);
          }
        }
      }
    });
#pragma unroll
    for (int i = 0; i < probe_count; ++i) {
      if (i >= wanted) break;
      for (int k = 0; k < per_lane; ++k)
        probes[k * warp_size + lane_number()][i] = of_probes[i][k] * stored.unit(some[i]);
    }
    __pipeline_wait_prior(0);
  }

 private:
  template <class T>
  __device__ __forceinline__ void read_own(const T* row, Index count) {
#pragma unroll 4
    for (int dim = 0; dim < count; ++dim) rows[lane_number()][dim] = static_cast<Held>(row[dim]);
  }

  template <class Word>
  __device__ __forceinline__ void copy_words(const Stored& gallery, int own_row, int count, Index start) {
    const auto words_in = [](Index values) { return static_cast<unsigned>(values * sizeof(Held) / sizeof(Word)); };
    const unsigned row_words = words_in(gallery.dims), first = words_in(start) + lane_number();
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const Word* words = static_cast<const Word*>(gallery.values) + first +
                          std::uint64_t{static_cast<unsigned>(from_lane(own_row, i))} * row_words;
#pragma unroll
      for (int k = 0; k < words_in(dims); k += warp_size) {
        if (first + k < row_words)
          __pipeline_memcpy_async(reinterpret_cast<Word*>(rows[i]) + k + lane_number(), words + k, sizeof(Word));
      }
    }
    __pipeline_commit();
  }
};

/// Calls `take(i, key)` with this lane's row and each of some probes. The first `count` lanes have rows of their own,
/// and the others repeat the last. Short probes stay from one call to the next. Sums beyond the probes are not used.
template <bool l2, class Held, int probe_count, class Take>
__device__ __forceinline__ void compute_keys(Measure measure, const Stored& probes, ProbeSet some, bool are_fresh,
                                             const Stored& gallery, int row, int count, const Take& take) {
  __shared__ Chunk<Held, probe_count> chunk;
  const int own = min(lane_number(), count - 1);
  const double unit = !l2 && std::is_same_v<Held, double> ? gallery.unit(row) : 1;
  double sums[probe_count] = {}, row_squares = 0, probe_squares = 0;
  for (Index start = 0; start < gallery.dims; start += chunk.dims) {
    const int dims = static_cast<int>(min(gallery.dims - start, Index{chunk.dims}));
    chunk.read(probes, some, are_fresh || gallery.dims > chunk.dims ? static_cast<int>(some.count) : 0, gallery, row,
               count, start);
    __syncwarp();
    const auto add = [&](Held held, int dim) {
      const double value = static_cast<double>(held) * unit;
#pragma unroll
      for (int i = 0; i < probe_count; ++i) sums[i] = add_term<l2>(sums[i], value, chunk.probes[dim][i]);
      if (l2) return;
      const double of_probe = chunk.probes[dim][lane_number() % probe_count];
      row_squares = add_product(row_squares, value, value);
      probe_squares = add_product(probe_squares, of_probe, of_probe);
    };
    constexpr int word_dims = chunk.word_dims;
    int dim = 0;
#pragma unroll((probe_count > 1 ? 2 : 16) / word_dims)
    for (; dim + word_dims <= dims; dim += word_dims) {
      const auto word =
          bits_as<std::array<Held, word_dims>>(reinterpret_cast<const std::uint64_t&>(chunk.rows[own][dim]));
#pragma unroll
      for (int i = 0; i < word_dims; ++i) add(word[i], dim + i);
    }
#pragma unroll 1
    for (; dim < dims; ++dim) add(chunk.rows[own][dim], dim);
    __syncwarp();
  }
#pragma unroll
  for (int i = 0; i < probe_count; ++i) {
    const double key =
        key_of<l2>(measure, sums[i], row_squares, probe_count > 1 ? from_lane(probe_squares, i) : probe_squares);
    if (lane_number() < count && i < some.count) take(i, key);
  }
}

template <bool l2, class Held>
__global__ void __launch_bounds__(warp_size)
    survivors_kernel(Filtering filtering, Stored probes, Stored gallery, Report* report) {
  const Index probe = filtering.open[blockIdx.x];
  const int survivors = filtering.survivors.counts[probe];
  for (int first = blockIdx.y * warp_size; first < survivors; first += gridDim.y * warp_size) {
    const int count = min(survivors - first, warp_size);
    const Index place = probe * filtering.survivors.capacity + first + min(lane_number(), count - 1);
    compute_keys<l2, Held, 1>(filtering.frame.measure, probes, {1, nullptr, probe}, true, gallery,
                              filtering.survivors.rows[place], count, [&](int, double key) {
                                filtering.keys[place] = key;
                                if (key == overflowed) report->are_all_finite = false;
                              });
  }
}

/// Blocks that share their rows are neighbours.
template <bool l2, class Held>
__global__ void __launch_bounds__(warp_size, 16) few_probes_kernel(const __grid_constant__ DenseTask task) {
  const Index line = Index{blockIdx.x} * probes_at_once;
  const ProbeSet some = task.chosen.part({line, min(line + probes_at_once, task.chosen.count)});
  const auto end = static_cast<int>(task.rows.count), own_first = static_cast<int>(blockIdx.y * warp_size);
  for (int first = own_first; first < end; first += gridDim.y * warp_size) {
    const int column = min(first + lane_number(), end - 1);
    const auto write = [&](int i, double key) {
      task.keys[(line + i) * end + column] = key;
      if (key == overflowed) explain_overflow(task, line + i, column);
    };
    compute_keys<l2, Held, probes_at_once>(task.measure, task.probes, some, first == own_first, task.gallery,
                                           static_cast<int>(task.rows[column]), min(end - first, warp_size), write);
  }
}

template <bool l2>
auto few_probes_kernel_for(DType gallery) {
  return fits_float(gallery) ? few_probes_kernel<l2, float> : few_probes_kernel<l2, double>;
}

template <bool l2>
auto survivors_kernel_for(DType gallery) {
  if (gallery == DType::float16) return survivors_kernel<l2, Half>;
  return fits_float(gallery) ? survivors_kernel<l2, float> : survivors_kernel<l2, double>;
}

}  // namespace

void compute_survivors(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery,
                       Report* report) {
  const Index lines = filtering.open.count, wave = 32 * gpu.info().multiprocessors;
  // Lines that are known to be long are shared out further, so that the last wave is a small part of all.
  const Index wanted = std::max(ceil_div(wave, lines),
                                std::min(ceil_div(8 * wave, lines), ceil_div(filtering.lists.top * 5 / 4, warp_size)));
  const Index shares = std::min(wanted, ceil_div(filtering.survivors.capacity, warp_size));
  launch(gpu, doing,
         is_l2(filtering.frame.measure) ? survivors_kernel_for<true>(gallery.dtype)
                                        : survivors_kernel_for<false>(gallery.dtype),
         {.blocks = filtering.open.count, .block_threads = warp_size, .block_rows = shares}, filtering, probes, gallery,
         report);
}

void compute_few(const Gpu& gpu, const DenseTask& task) {
  const Index groups = ceil_div(task.chosen.count, probes_at_once), rows = task.rows.count;
  const Index shares = std::min(ceil_div(64 * gpu.info().multiprocessors, groups), ceil_div(rows, warp_size));
  const DType dtype = task.gallery.dtype;
  launch(gpu, doing, is_l2(task.measure) ? few_probes_kernel_for<true>(dtype) : few_probes_kernel_for<false>(dtype),
         {.blocks = groups, .block_threads = warp_size, .block_rows = shares}, task);
}

}  // namespace rankfold::search
