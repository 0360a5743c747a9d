// Quantises rows for the prefilter. Some lanes of a warp take a row, and hold it in registers or, if it is long, read
// it again a part at a time.
//
// The rotation of a part is random signs, a Hadamard transform over the lanes' quads, and a Hartley transform over a
// lane's own, whose number need not be a power of two.

#include <cuda_fp16.h>

#include <numbers>

#include "core/gpu/cuda_launch.cuh"
#include "core/math/magnitude.hpp"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

using topk::Precision;

constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_size;
constexpr int held_quads = 8;

template <int lanes>
__global__ void __launch_bounds__(block_threads)
    inspect_kernel(Stored rows, double* units, unsigned long long* bad_row) {
  const Index row = (Index{blockIdx.x} * block_threads + threadIdx.x) / lanes;
  MagnitudeKey<double> key = 0;
  visit(rows.dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.dims;
    for (Index dim = lane_number() % lanes; row < rows.count && dim < rows.dims; dim += lanes)
      key = max(key, magnitude_key(static_cast<double>(values[dim])));
  });
  const auto peak = bits_as<double>(warp_max<lanes>(key));
  if (row >= rows.count || lane_number() % lanes > 0) return;
  if (!isfinite(peak)) atomicMin(bad_row, row);
  if (units) units[row] = unit_for(peak);
}

/// The Hartley matrices of the last part and of any before it, with the Hadamard transform's scale.
struct Mixes {
  float of_part[2][held_quads][held_quads] = {};

  Mixes(int last_quads, int lanes) {
    for (int whole = 0; whole < 2; ++whole) {
      const int size = whole ? held_quads : last_quads;
      for (int i = 0; i < size * size; ++i) {
        const double angle = 2 * std::numbers::pi * (i / size) * (i % size) / size;
        of_part[whole][i / size][i % size] =
            static_cast<float>((std::cos(angle) + std::sin(angle)) / std::sqrt(size * quad * lanes));
      }
    }
  }
  Mixes() = default;
};

template <int lanes>
__device__ __forceinline__ void rotate(float (&values)[held_quads][quad], const float (&mix)[held_quads][held_quads],
                                       int quads) {
  unsigned signs = (lane_number() % lanes + 1) * 0x9e3779b9;
  signs = (signs ^ signs >> 15) * 0x85ebca6b;
  signs ^= signs >> 13;
#pragma unroll
  for (int q = 0; q < held_quads; ++q) {
    if (q >= quads) break;
    float(&own)[quad] = values[q];
#pragma unroll
    for (int i = 0; i < quad; ++i)
      own[i] = __uint_as_float(__float_as_uint(own[i]) ^ (signs << (q * quad + i) & 1U << 31));
    const float a = own[0] + own[1], b = own[0] - own[1], c = own[2] + own[3], d = own[2] - own[3];
    own[0] = a + c, own[1] = b + d, own[2] = a - c, own[3] = b - d;
#pragma unroll
    for (int distance = 1; distance < lanes; distance *= 2) {
      for (float& value : own)
        value = fmaf(value, lane_number() & distance ? -1.0F : 1.0F, from_partner(value, distance));
    }
  }
#pragma unroll
  for (int i = 0; i < quad; ++i) {
    float mixed[held_quads] = {};
#pragma unroll
    for (int k = 0; k < held_quads * held_quads; ++k)
      mixed[k / held_quads] =
          fmaf(mix[k / held_quads][k % held_quads], values[k % held_quads][i], mixed[k / held_quads]);
#pragma unroll
    for (int q = 0; q < held_quads; ++q) values[q][i] = mixed[q];
  }
}

// Rounds four values, writes them, and returns the sum of the squares of what they lost.
__device__ __forceinline__ float write_rounded(const topk::QuantisedCodes& into, std::byte* first_slab, int row,
                                               int dim, const float (&values)[quad]) {
  const auto address = [&](unsigned byte) {
    return first_slab + byte / topk::slab_row_bytes * topk::slab_bytes +
           topk::place_in_slab(row, byte % topk::slab_row_bytes);
  };
  float losses = 0;
  if (into.precision == Precision::int8) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    unsigned words[quad];
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      const float sum = values[i] + rounder;
      const float loss = values[i] - (sum - rounder);
      losses = fmaf(loss, loss, losses);
      words[i] = __float_as_uint(sum);
    }
    *reinterpret_cast<unsigned*>(address(dim)) =
        __byte_perm(__byte_perm(words[0], words[1], 0x40), __byte_perm(words[2], words[3], 0x40), 0x5410);
    return losses;
  }
  const auto normal = [](float value) { return fabsf(value) < 0x1p-14F ? 0 : value; };
  alignas(8) __half2 halves[quad / 2];
#pragma unroll
  for (int i = 0; i < quad; i += 2) {
    halves[i / 2] = __floats2half2_rn(normal(values[i]), normal(values[i + 1]));
    const float low = values[i] - __low2float(halves[i / 2]);
    const float high = values[i + 1] - __high2float(halves[i / 2]);
    losses = fmaf(low, low, fmaf(high, high, losses));
  }
  *reinterpret_cast<uint2*>(address(2 * dim)) = bits_as<uint2>(halves);
  return losses;
}

/// The shape of a kernel: how many lanes take a row, and whether that may have several parts.
template <class OfRows, int lane_count, bool has_parts = false>
struct Shape {
  using Reader = OfRows;
  static constexpr int lanes = lane_count, step_dims = lanes * quad, part_dims = step_dims * held_quads;
  static constexpr bool is_long = has_parts;
  static constexpr int least_blocks =
      blocks_that_fit(block_threads, is_long || sizeof(typename Reader::Held) > 4 ? 4 : 6);
};

/// What a row's bound is made of.
struct Quantised {
  RowSums sums;
  double factor;
  float scale, losses;
};

template <class Shape>
class RowQuantiser {
  static constexpr int lanes = Shape::lanes, step_dims = Shape::step_dims, part_dims = Shape::part_dims;

 public:
  __device__ RowQuantiser(const QuantiseTask& task, const Mixes& mixes, const topk::QuantisedCodes& into,
                          const double* centre, int row)
      : task_(task), mixes_(mixes), into_(into), centre_(centre), reader_(task.rows, row, own_dim()) {}

  /// Writes the codes of a row that is real and of a usable length, and otherwise zeros.
  __device__ __forceinline__ Quantised quantise(Index place, bool is_real) {
    const bool normalises = is_cosine(task_.frame.measure);
    double squares = 0;
    for (int first = 0; first < (normalises ? end() : 1); first += part_dims) {
      load(first);
      if (normalises) squares += squares_of(first);
    }
    factor_ = task_.frame.factor(normalises ? warp_sum<lanes>(squares) : 0);
    RowSums own;
    for (int first = 0; first < end(); first += part_dims) {
      if (Shape::is_long) load(first);
      move_into_frame(first, own);
    }
    const RowSums sums{warp_sum<lanes>(own.squares), warp_sum<lanes>(own.along), warp_max<lanes>(own.peak)};
    const bool is_usable = is_real && sums.squares <= topk::greatest_length * topk::greatest_length;
    const float scale = is_usable ? max(Frame::scale_for(into_.precision, sums), task_.least_scale) : 0;
    return {sums, factor_, scale, write(place, scale)};
  }

 private:
  static __device__ int own_dim() { return lane_number() % lanes * quad; }
  __device__ int dims() const { return static_cast<int>(task_.rows.dims); }
  __device__ int padded_dims() const {
    return static_cast<int>(into_.row_bytes) >> (into_.precision != Precision::int8);
  }
  __device__ int end() const { return Shape::is_long ? padded_dims() : 1; }

  __device__ __forceinline__ void load(int first) {
    Shape::Reader::with_type(task_.rows, [&](auto type) {
#pragma unroll
      for (int q = 0; q < held_quads; ++q) stored_[q] = reader_.read(type, first + q * step_dims);
    });
  }

  __device__ __forceinline__ double squares_of(int first) const {
    double squares[2] = {};
#pragma unroll
    for (int q = 0; q < held_quads; ++q) {
      if (first + q * step_dims >= dims()) break;
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        const auto value = static_cast<double>(stored_[q].at[i]);
        squares[i % 2] = fma(value, value, squares[i % 2]);
      }
    }
    return squares[0] + squares[1];
  }

  __device__ __forceinline__ void move_into_frame(int first, RowSums& sums) {
    const bool moves = task_.frame.centres(task_.side);
#pragma unroll
    for (int q = 0; q < held_quads; ++q) {
      for (float& value : narrow_[q]) value = 0;
      if (first + q * step_dims >= dims()) continue;
      const Quad<double> centre =
          centre_quad<typename Shape::Reader>(centre_, dims(), first + q * step_dims + own_dim());
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        const auto stored = static_cast<double>(stored_[q].at[i]);
        const double value = moves ? fma(stored, factor_, -centre.at[i]) : stored * factor_;
        sums.squares = fma(value, value, sums.squares);
        sums.along = fma(value, centre.at[i], sums.along);
        narrow_[q][i] = static_cast<float>(value);
      }
    }
    if (task_.frame.rotates && into_.precision == Precision::int8) {
      const int quads = min((padded_dims() - first) / step_dims, held_quads);
      rotate<lanes>(narrow_, mixes_.of_part[Shape::is_long && quads == held_quads], quads);
    }
#pragma unroll
    for (int i = 0; i < held_quads * quad; ++i) sums.peak = fmaxf(sums.peak, fabsf(narrow_[i / quad][i % quad]));
  }

  __device__ __forceinline__ float write(Index place, float scale) {
    const float inverse = 1 / scale;
    std::byte* first_slab = topk::slab_of(into_, place, 0);
    float losses = 0;
    for (int first = 0; first < end(); first += part_dims) {
      if (RowSums unused; Shape::is_long) {
        load(first);
        move_into_frame(first, unused);
      }
#pragma unroll
      for (int q = 0; q < held_quads; ++q) {
        const int dim = first + q * step_dims + own_dim();
        if (dim >= (task_.keeps_padding ? dims() : padded_dims())) break;
        for (float& value : narrow_[q]) value = scale > 0 ? value * inverse : 0;
        losses += write_rounded(into_, first_slab, static_cast<unsigned>(place) % topk::slab_rows, dim, narrow_[q]);
      }
    }
    return warp_sum<lanes>(losses);
  }

  const QuantiseTask& task_;
  const Mixes& mixes_;
  const topk::QuantisedCodes& into_;
  const double* centre_;
  typename Shape::Reader reader_;
  double factor_;
  typename Shape::Reader::Loaded stored_[held_quads];
  float narrow_[held_quads][quad];
};

__device__ void write_bound(const QuantiseTask& task, const topk::QuantisedCodes& into, Index place, int row, int group,
                            Quantised made) {
  if (row < 0) return into.bounds.set(place, topk::absent_row());
  const bool is_local = task.groups.count > 0;
  const Frame frame = is_local ? task.groups.frame_of(group, task.frame) : task.frame;
  RowSums& sums = made.sums;
  if (is_local && is_cosine(frame.measure)) sums.along = along_on_sphere(sums.squares, made.factor == 0);
  const bool bounded = frame.can_bound(task.side, sums);
  if (!bounded) check_values(task.rows, row, task.bad_row);
  into.bounds.set(
      place, bounded ? frame.bound(task.side, into.precision, sums, made.scale, made.losses) : topk::unbounded_row());
  if (task.terms) task.terms[is_local ? row : place] = bounded ? frame.probe_term(sums) : 0;
  if (task.factors) task.factors[place] = made.factor;
  if (is_local) task.groups.radii[place] = bounded ? frame.distance_from_centre(sums) : INFINITY;
}

// A row's lanes take so many rows in turn. Each of the first lanes does for one of them what needs only one.
template <class Shape>
__global__ void __launch_bounds__(block_threads, Shape::least_blocks)
    quantise_kernel(const __grid_constant__ QuantiseTask task, const __grid_constant__ Mixes mixes,
                    const __grid_constant__ topk::QuantisedCodes into, int turns) {
  __shared__ std::array<double, sizeof(Quantised) / sizeof(double)> made[block_threads];
  constexpr int lanes = Shape::lanes;
  const int own_turn = lane_number() % lanes;
  const auto place_of = [&](int turn) {
    return (Index{blockIdx.x} * turns + turn) * (block_threads / lanes) + threadIdx.x / lanes;
  };
  const Index own_place = place_of(own_turn);
  const bool is_real = own_turn < turns && task.first + own_place < task.order.count;
  const int own_row = !is_real      ? -1
                      : task.listed ? task.listed[own_place]
                                    : static_cast<int>(task.order[task.first + own_place]);
  const int own_group = is_real && task.groups.count > 0 ? task.groups.group_of[own_place] : 0;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    const int row = from_lane(own_row, turn, lanes), group = from_lane(own_group, turn, lanes);
    const double* centre = task.groups.count > 0 ? task.groups.centres + group * task.rows.dims : task.frame.centre;
    const Quantised one = RowQuantiser<Shape>(task, mixes, into, centre, row).quantise(place_of(turn), row >= 0);
    if (turn == own_turn) made[threadIdx.x] = bits_as<std::remove_extent_t<decltype(made)>>(one);
  }
  if (own_turn < turns) write_bound(task, into, own_place, own_row, own_group, bits_as<Quantised>(made[threadIdx.x]));
}

template <class Shape>
void quantise_as(const Gpu& gpu, const QuantiseTask& task, const topk::QuantisedCodes& into) {
  const bool rotates = task.frame.rotates && into.precision == Precision::int8;
  const int last_quads = static_cast<int>((into.row_bytes / Shape::step_dims - 1) % held_quads) + 1;
  const Index blocks = into.rows * Shape::lanes / block_threads;
  const int turns = blocks >= 64 * gpu.info().multiprocessors ? 4 : 1;
  launch(gpu, "quantising rows", quantise_kernel<Shape>, {blocks / turns, block_threads}, task,
         rotates ? Mixes(last_quads, Shape::lanes) : Mixes(), into, turns);
}

}  // namespace

void inspect(const Gpu& gpu, const Stored& rows, double* units, unsigned long long* bad_row) {
  constexpr int few_lanes = 4;
  const bool are_short = rows.dims <= 2 * warp_size;
  launch(gpu, "checking rows", are_short ? inspect_kernel<few_lanes> : inspect_kernel<warp_size>,
         {ceil_div(rows.count * (are_short ? few_lanes : warp_size), block_threads), block_threads}, rows, units,
         bad_row);
}

void quantise(const Gpu& gpu, const QuantiseTask& task, const topk::QuantisedCodes& into) {
  with_reader(task.rows, [&]<class Reader>(Reader) {
    if (task.rows.dims <= Shape<Reader, 4>::part_dims) return quantise_as<Shape<Reader, 4>>(gpu, task, into);
    if (task.rows.dims <= Shape<Reader, 16>::part_dims) return quantise_as<Shape<Reader, 16>>(gpu, task, into);
    if (task.rows.dims <= Shape<Reader, 32>::part_dims) return quantise_as<Shape<Reader, 32>>(gpu, task, into);
    quantise_as<Shape<Reader, 32, true>>(gpu, task, into);
  });
}

}  // namespace rankfold::search
