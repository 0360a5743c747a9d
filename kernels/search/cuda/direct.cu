// A prefilter with no codes of the gallery: a warp reads 16 stored rows, moves them to its probes' centre, and rounds
// them to float16 in the registers from which the tensor cores take them. It reads each row once, which suits few
// probes, and can take another centre for each warp, which suits groups.

#include <cuda_fp16.h>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"
#include "kernels/topk/cuda_mma.cuh"
#include "kernels/topk/cuda_prefilter_warps.cuh"

namespace rankfold::search {
namespace {

using topk::Precision;

constexpr int block_warps = 4, block_threads = block_warps * warp_size;
constexpr int warp_rows = 16, word_rows = 32;
/// Four lanes share two rows, 8 apart. In a step each has two runs of 8 dimensions, as 16 bytes of a probe's codes are.
constexpr int row_lanes = 4, step_dims = topk::slab_row_bytes / 2, run_dims = 8, step_runs = 2;
/// A product takes so many probes, of which a lane has two.
constexpr int tile_probes = 8, tiles = direct_probes / tile_probes;
/// Rows are asked for so many steps before they are read.
constexpr int lead_steps = 3;
/// A usual row becomes about 2 to this power long, well inside float16's normal numbers.
constexpr int usual_exponent = 6;

/// What a warp keeps of a probe.
struct alignas(16) Member {
  float pruning_threshold, sure_threshold, scale, slack;
};

struct Members {
  Member of[direct_probes];
  int probes[direct_probes];
  int collected[direct_probes];
  /// Each lane's, of one row.
  float uppers[2 * tiles][warp_size];
};

/// A row's bound, and what a lower bound takes off for its offset.
struct Bounded {
  topk::RowBound bound;
  float doubt;
};

/// Of a row whose codes have these squares, after a multiplication by 2^exponent. docs/bounds.md has the allowances.
__device__ __forceinline__ Bounded bound_of(const DirectTask& task, int group, int exponent, int row, double squares,
                                            bool is_zero) {
  if (row < 0) return {topk::absent_row()};
  const bool is_local = task.groups.count > 0;
  const Frame frame = is_local ? task.groups.frame_of(group, task.filtering.frame) : task.filtering.frame;
  const bool normalises = is_cosine(frame.measure) && !is_local;
  const double error = static_cast<double>(frame.dims / row_lanes + 24) * 0x1p-24;
  const double scale = !normalises ? ldexp(1.0, -exponent) : is_zero ? 1 : rsqrt(squares);
  const double length = sqrt(squares) * (1 + error), of_factor = task.factors ? 0x1p-45 : 0;
  RowSums sums{length * length * scale * scale};
  if (task.factors) sums.along = along_on_sphere(sums.squares, is_zero);
  if (!(scale < topk::greatest_length && frame.can_bound(Side::gallery, sums))) {
    check_values(task.gallery, row, &task.report->bad_row);
    return {topk::unbounded_row()};
  }
  // Codes that may have overflowed count as zeros.
  const bool has_codes = length < 0x1p15;
  const double of_subnormals = normalises && is_zero ? 0 : 0x1p-13 * sqrtf(static_cast<float>(frame.dims));
  const double lost = (error + (has_codes ? 0x1p-11 : 1)) * length + of_subnormals + ldexp(of_factor, exponent);
  topk::RowBound bound =
      frame.bound(Side::gallery, Precision::float16, sums, static_cast<float>(scale), static_cast<float>(lost * lost));
  const bool has_offset = is_l2(frame.measure) || task.factors;
  const auto raise = static_cast<float>(has_offset ? 2 * error * sums.squares + 2 * of_factor * length * scale : 0);
  bound.offset += raise;
  if (!has_codes) bound.scale = 0;
  return {bound, 2 * raise + 0x1p-18F * fabsf(bound.offset)};
}

/// The places that a warp is to take, which it deals to its lanes.
class MarkedPlaces {
 public:
  __device__ MarkedPlaces(const DirectTask& task, const DirectTurn& turn)
      : rows_(static_cast<int>(task.places.size())) {
    const Range words = balanced_part(ceil_div(rows_, word_rows), turn.shares, turn.share);
    word_ = static_cast<int>(words.begin) - warp_size;
    end_ = static_cast<int>(words.end);
    if (task.turns)
      marks_ = reinterpret_cast<const unsigned*>(task.marked.marks) + turn.group * task.marked.capacity / word_rows;
  }

  /// Takes up to 16, and returns the one of this number, or -1.
  __device__ int next(int number) {
    int place = -1;
    for (int dealt = 0; dealt < warp_rows;) {
      if (taken_ == total_) {
        if (word_ + warp_size >= end_) break;
        read_words();
        continue;
      }
      const int count = min(warp_rows - dealt, total_ - taken_), found = place_of(taken_ + number - dealt);
      if (number >= dealt && number < dealt + count) place = found;
      dealt += count;
      taken_ += count;
    }
    return place;
  }

 private:
  __device__ void read_words() {
    word_ += warp_size;
    const int word = word_ + lane_number(), left = word < end_ ? rows_ - word * word_rows : 0;
    bits_ = left == 0 ? 0 : marks_ ? marks_[word] : left < word_rows ? (1U << left) - 1 : ~0U;
    taken_ = total_ = 0;
    if (__any_sync(whole_warp, bits_ != 0)) before_ = sum_before(__popc(bits_), total_);
  }

  /// Of the mark of this rank among the words in hand.
  __device__ int place_of(int rank) const {
    int lane = 0, bit = 0;
#pragma unroll
    for (int step = warp_size / 2; step > 0; step /= 2) lane += from_lane(before_, lane + step) <= rank ? step : 0;
    rank -= from_lane(before_, lane);
    const unsigned bits = from_lane(bits_, lane);
#pragma unroll
    for (int step = word_rows / 2; step > 0; step /= 2)
      bit += __popc(bits & ((1U << (bit + step)) - 1)) <= rank ? step : 0;
    return (word_ + lane) * word_rows + bit;
  }

  const unsigned* marks_ = nullptr;
  int rows_, word_, end_, taken_ = 0, total_ = 0, before_ = 0;
  unsigned bits_ = 0;
};

template <class Reader>
class DirectFilter {
  using Held = typename Reader::Held;

 public:
  __device__ DirectFilter(const DirectTask& task, const DirectTurn& turn, Members& members)
      : task_(task), members_(members), group_(turn.group), first_(turn.first), count_(turn.count) {
    const Filtering& filtering = task.filtering;
    const bool is_local = task.groups.count > 0;
    const double usual = is_local ? task.groups.usual_lengths[group_] : filtering.frame.usual_length;
    exponent_ = usual_exponent - max(min(ilogb(usual), 100), -50);
    for (int i = lane_number(); i < direct_probes; i += warp_size) {
      members.of[i] = {NAN, NAN};
      members.collected[i] = 0;
      if (i >= count_) continue;
      const int probe = members.probes[i] = is_local ? task.groups.members[first_ + i] : first_ + i;
      const float sure =
          task.sure == SurePairs::survive
              ? NAN
              : filtering.frame.sure_threshold_for(filtering.selection.min_score, filtering.probe_terms[probe]);
      members.of[i] = {__ldcg(filtering.survivors.pruning_thresholds + probe), sure,
                       task.probes.bounds.scales[first_ + i], task.probes.bounds.slacks[first_ + i]};
    }
    __syncwarp();
  }

  __device__ bool has_open_line() const {
    bool is_open = false;
    for (int i = lane_number(); i < count_; i += warp_size) is_open |= !isnan(members_.of[i].pruning_threshold);
    return __any_sync(whole_warp, is_open);
  }

  /// Which of the 16 rows a lane looks after.
  static __device__ int own_number() { return lane_number() / row_lanes + lane_number() % 2 * 8; }

  /// The row at a place, if there is one, which it starts to prefetch.
  __device__ int row_at(int place) const {
    const int row = place < 0 ? -1 : static_cast<int>(task_.filtering.order[task_.places.begin + place]);
    for (int step = 0; step < lead_steps; ++step) prefetch(row, step);
    return row;
  }

  __device__ __forceinline__ void filter(int own_place, int own_row) {
    std::uint32_t products[tiles * 4];
    float squares[2];
    bool is_zero[2];
    multiply(own_place, own_row, products, squares, is_zero);
    const bool is_high = lane_number() % 2 == 1;
    const Bounded own = bound_of(task_, group_, exponent_, own_row, is_high ? squares[1] : squares[0],
                                 is_high ? is_zero[1] : is_zero[0]);
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half)
      sift(products + 2 * half, of_half(own, half), of_half(own_place, half), of_half(own_row, half));
  }

  __device__ void finish() const {
    __syncwarp();
    for (int i = lane_number(); i < count_; i += warp_size) {
      if (members_.collected[i] == 0) continue;
      if (task_.sure == SurePairs::alone_are_collected) task_.pairs.reserve(members_.probes[i], members_.collected[i]);
      if (task_.sure == SurePairs::are_left_out) task_.report->has_sure_pairs = true;
    }
  }

 private:
  template <class T>
  static __device__ T of_half(T own, int half) {
    return from_lane(own, half, row_lanes);
  }

  /// The two lanes that look after a row take half of its step each.
  __device__ void prefetch(int own_row, int step) const {
    Reader(task_.gallery, own_row, lane_number() % row_lanes / 2 * (step_dims / 2)).prefetch(step * step_dims);
  }

  /// What takes a stored value to a code: the sum of two parts, of which the second is for float32 only.
  struct Factor {
    Held high, low;
  };

  __device__ Factor factor_at(int place) const {
    const double factor =
        ldexp(task_.factors && place >= 0 ? task_.factors[place] : task_.filtering.frame.shrink, exponent_);
    // Beyond this, two float32 numbers do not hold it, and the row gets no bound.
    const bool fits = sizeof(Held) > sizeof(float) || factor == 0 || (factor > 0x1p-90 && factor < 0x1p120);
    const auto high = static_cast<Held>(fits ? factor : NAN);
    return {high, static_cast<Held>(factor - high)};
  }

  static __device__ int dim_of(int q) { return q / 2 * row_lanes * run_dims + q % 2 * quad; }

  __device__ __forceinline__ void multiply(int own_place, int own_row, std::uint32_t (&products)[tiles * 4],
                                           float (&squares)[2], bool (&is_zero)[2]) const {
    constexpr int quads = step_runs * run_dims / quad;
    const int dims = static_cast<int>(task_.gallery.dims), steps = ceil_div(dims, step_dims),
              own_dim = lane_number() % row_lanes * run_dims;
    const Reader readers[] = {{task_.gallery, of_half(own_row, 0), own_dim},
                              {task_.gallery, of_half(own_row, 1), own_dim}};
    typename Reader::Loaded stored[2][quads];
    const auto fetch = [&](int step) {
#pragma unroll
      for (int i = 0; i < 2 * quads; ++i)
        stored[i / quads][i % quads] = readers[i / quads][step * step_dims + dim_of(i % quads)];
    };
    fetch(0);
    const Factor own_factor = factor_at(own_place), factors[] = {of_half(own_factor, 0), of_half(own_factor, 1)};
    const double* centre =
        task_.groups.count > 0 ? task_.groups.centres + Index{group_} * dims : task_.filtering.frame.centre;
    const auto pull = static_cast<Held>(-ldexp(1.0, exponent_));
    Held peaks[2] = {};
    squares[0] = squares[1] = 0;
    topk::Slices<Precision::float16, tiles * 4> slices;
    for (int first = 0; first < steps; first += slices.steps) {
      for (std::uint32_t& product : products) product = 0;
      const int end = min(first + slices.steps, steps);
#pragma unroll 1
      for (int step = first; step < end; ++step) {
        topk::Fragment codes[quads];
#pragma unroll
        for (int q = 0; q < quads; ++q) {
          const Quad<double> wide = centre_quad<Reader>(centre, dims, step * step_dims + own_dim + dim_of(q));
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            float moved[quad];
#pragma unroll
            for (int i = 0; i < quad; ++i) {
              const auto value = static_cast<Held>(stored[half][q].at[i]);
              const Held high = fma(value, factors[half].high, static_cast<Held>(wide.at[i]) * pull);
              moved[i] = static_cast<float>(sizeof(Held) > sizeof(float) ? high : fma(value, factors[half].low, high));
              squares[half] = fmaf(moved[i], moved[i], squares[half]);
              peaks[half] = max(peaks[half], abs(value));
            }
            for (int i = 0; i < quad; i += 2)
              codes[q].quarters[half + i] = bits_as<std::uint32_t>(__floats2half2_rn(moved[i], moved[i + 1]));
          }
        }
        prefetch(own_row, step + lead_steps);
        fetch(step + 1);
        multiply_step(step, codes, products);
      }
      slices.add_up(products, first == 0, end == steps);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      squares[half] = warp_sum<row_lanes>(squares[half]);
      is_zero[half] = warp_max<row_lanes>(peaks[half]) == 0 && !isnan(squares[half]);
    }
  }

  /// Both sides give the tensor cores their dimensions in the same unusual order.
  __device__ __forceinline__ void multiply_step(int step, const topk::Fragment* codes, std::uint32_t* products) const {
    const std::byte* slabs = task_.probes.values + step * topk::slab_bytes;
    const auto slab_pitch = static_cast<unsigned>(task_.probes.row_bytes) * topk::slab_rows;
#pragma unroll
    for (int pair = 0; pair < tiles; pair += 2) {
      if (pair * tile_probes >= count_) break;
      uint4 runs[2][step_runs];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const unsigned member = first_ + min((pair + i) * tile_probes + lane_number() / row_lanes, count_ - 1);
        const std::byte* slab = slabs + std::size_t{member / topk::slab_rows} * slab_pitch;
        for (int run = 0; run < step_runs; ++run) {
          const int byte = 2 * run_dims * (run * row_lanes + lane_number() % row_lanes);
          runs[i][run] =
              __ldg(reinterpret_cast<const uint4*>(slab + topk::place_in_slab(member % topk::slab_rows, byte)));
        }
      }
#pragma unroll
      for (int i = 0; i < 2 * step_runs; ++i) {
        const uint4 run = runs[i % 2][i / 2];
        topk::multiply<Precision::float16>(products + (pair + i % 2) * 4, codes[i / 2 * 2], run.x, run.y);
        topk::multiply<Precision::float16>(products + (pair + i % 2) * 4, codes[i / 2 * 2 + 1], run.z, run.w);
      }
    }
  }

  /// Of one row, whose products are two in every four.
  __device__ __forceinline__ void sift(const std::uint32_t* products, Bounded row, int place, int number) const {
    const auto member_of = [](int value) {
      return value / 2 * tile_probes + lane_number() % row_lanes * 2 + value % 2;
    };
    unsigned reaching = 0;
#pragma unroll
    for (int value = 0; value < 2 * tiles; ++value) {
      if (value % 4 == 0 && value / 2 * tile_probes >= count_) break;
      const Member member = members_.of[member_of(value)];
      const float product = row.bound.scale > 0 ? __uint_as_float(products[value / 2 * 4 + value % 2]) : 0;
      const float upper = topk::upper_bound(product, row.bound, {member.scale, member.slack});
      if (upper >= member.pruning_threshold) members_.uppers[value][lane_number()] = upper;
      reaching |= (upper >= member.pruning_threshold) << value;
    }
#pragma unroll 1
    for (; reaching != 0; reaching &= reaching - 1) {
      const int value = __ffs(reaching) - 1, i = member_of(value);
      const float upper = members_.uppers[value][lane_number()];
      file(task_, members_, i, place, number, upper,
           upper - fmaf(row.bound.slack, 2.25F * members_.of[i].slack, row.doubt));
    }
    __syncwarp();
  }

  static __device__ __forceinline__ void file(const DirectTask& task, Members& members, int i, int place, int row,
                                              float upper, float lower) {
    const Filtering& filtering = task.filtering;
    const int probe = members.probes[i];
    if (lower >= members.of[i].sure_threshold) {
      if (filtering.selection.passes_over(probe, filtering.first_row + row)) return;
      atomicAdd(members.collected + i, 1);
      if (task.sure == SurePairs::alone_are_collected) task.pairs.put(0, probe, filtering.first_row + row, 0);
      return;
    }
    if (task.sure == SurePairs::alone_are_collected) return;
    const topk::Survivors& survivors = filtering.survivors;
    const int slot = atomicAdd(survivors.counts + probe, 1);
    if (slot >= survivors.capacity) {
      survivors.pruning_thresholds[probe] = NAN;
      atomicExch(&members.of[i].pruning_threshold, NAN);
      return;
    }
    survivors.rows[probe * survivors.capacity + slot] = place;
    survivors.uppers[probe * survivors.capacity + slot] = upper;
    filtering.likely[probe * survivors.capacity + slot] = lower;
  }

  const DirectTask& task_;
  Members& members_;
  int group_, first_, count_, exponent_;
};

template <class Reader>
__global__ void __launch_bounds__(block_threads, sizeof(typename Reader::Held) > sizeof(float) ? 2 : 3)
    direct_kernel(const __grid_constant__ DirectTask task) {
  __shared__ Members members[block_warps];
  const int number = from_lane(static_cast<int>(blockIdx.x) * block_warps + warp_number(), 0);
  if (number >= task.turn_count) return;
  const auto probes = static_cast<int>(task.filtering.open.count);
  const int parts = ceil_div(probes, direct_probes), first = number % parts * direct_probes;
  const DirectTurn turn = task.turns ? task.turns[number]
                                     : DirectTurn{0, first, min(probes - first, direct_probes), number / parts,
                                                  static_cast<int>(task.turn_count) / parts};
  DirectFilter<Reader> filter(task, turn, members[warp_number()]);
  // Rows that were marked have been checked.
  if (task.turns && !filter.has_open_line()) return;
  MarkedPlaces places(task, turn);
  for (int place = -1, row = -1;;) {
    const int next_place = places.next(filter.own_number()), next_row = filter.row_at(next_place);
    if (__any_sync(whole_warp, place >= 0)) filter.filter(place, row);
    if (!__any_sync(whole_warp, next_place >= 0)) break;
    place = next_place;
    row = next_row;
  }
  filter.finish();
}

}  // namespace

void prefilter_directly(const Gpu& gpu, DirectTask task) {
  with_reader(task.gallery, [&]<class Reader>(Reader) {
    if (!task.turns) {
      const Index parts = ceil_div(task.filtering.open.count, direct_probes);
      const Index warps = block_warps * resident_blocks(gpu, direct_kernel<Reader>, block_threads);
      task.turn_count = parts * std::min(ceil_div(task.places.size(), word_rows), std::max<Index>(warps / parts, 1));
    }
    launch(gpu, "prefiltering pairs", direct_kernel<Reader>, {ceil_div(task.turn_count, block_warps), block_threads},
           task);
  });
}

}  // namespace rankfold::search
