// A prefilter with no codes of the gallery: a warp reads 16 stored rows, moves them to its probes' centre, and rounds
// them to float16 in the registers from which the tensor cores take them. It reads each row once, which suits few
// probes, and can take another centre for each block, which suits groups. The probes are in shared memory, since in
// the L1 cache they would queue behind the rows.

#include <cuda_fp16.h>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/direct_rows.cuh"
#include "kernels/topk/cuda_mma.cuh"

namespace rankfold::search {
namespace {

using topk::Precision;

/// A multiprocessor takes one large block, or a few small ones. Those have short rows or few, and gain more from a
/// fourth block than they lose with its registers.
constexpr int large_block_warps = 12, small_block_warps = 4, most_warps = 16;
/// A product takes a quad from each lane.
constexpr int product_dims = row_lanes * quad, step_dims = topk::slab_row_bytes / 2;
constexpr int step_quads = step_dims / product_dims;
/// A product takes so many probes, of which a lane has two.
constexpr int tile_probes = 8, most_probes = most_direct_probes / 2, tiles = most_probes / tile_probes;
/// A usual row becomes about 2 to this power long, well inside float16's normal numbers.
constexpr int usual_exponent = 6;

/// What a block keeps of a probe.
struct alignas(16) Member {
  float pruning_threshold, scale, slack;
  /// For a cosine about a local centre: `x . z`.
  float along;
};

struct Members {
  Member of[most_probes];
  float sure_thresholds[most_probes];
  int probes[most_probes];
  int collected[most_probes];
};

/// A tile of probes' codes for a step, as the lanes read them: two products' at a time.
struct alignas(16) TileStep {
  uint2 quads[step_quads / 2][warp_size][2];
};

/// Each lane's upper bounds of one row.
using Uppers = float[2 * tiles][warp_size];

/// Shared memory has the warps' uppers, the centre, and the probes' codes.
Index shared_bytes_for(Index probes, Index dims, Index warps) {
  return warps * Index{sizeof(Uppers)} + round_up(dims, step_dims) * Index{sizeof(double)} +
         ceil_div(probes, tile_probes) * ceil_div(dims, step_dims) * Index{sizeof(TileStep)};
}

template <class Reader>
class DirectFilter {
  using Held = typename Reader::Held;
  using Bits = std::conditional_t<sizeof(Held) == 4, std::uint32_t, std::uint64_t>;

 public:
  /// By the block.
  __device__ DirectFilter(const DirectTask& task, const DirectTurn& turn, Members& members, std::byte* shared)
      : task_(task),
        members_(members),
        group_(turn.group),
        count_(turn.count),
        steps_(ceil_div(task.gallery.dims, step_dims)),
        uppers_(reinterpret_cast<Uppers*>(shared)[warp_number()]),
        moves_(reinterpret_cast<Quad<Held>*>(shared + warp_count() * sizeof(Uppers))),
        codes_(reinterpret_cast<TileStep*>(moves_ + steps_ * step_dims / quad)) {
    const Filtering& filtering = task.filtering;
    const bool is_local = task.groups.count > 0;
    const double usual = is_local ? task.groups.usual_lengths[group_] : filtering.frame.usual_length;
    exponent_ = usual_exponent - max(min(ilogb(usual), 100), -50);
    bool is_open = false;
    if (const int i = threadIdx.x; i < most_probes) {
      Member own{NAN};
      if (i < count_) {
        const int probe = members.probes[i] = is_local ? task.groups.members[turn.first + i] : turn.first + i;
        const double term = filtering.probe_terms[probe];
        own = {__ldcg(filtering.survivors.pruning_thresholds + probe), task.probes.bounds.scales[turn.first + i],
               task.probes.bounds.slacks[turn.first + i],
               is_on_sphere() ? static_cast<float>(term - (1 + task.groups.centre_squares[group_]) / 2) : 0};
        members.sure_thresholds[i] = task.sure == SurePairs::survive
                                         ? NAN
                                         : filtering.frame.sure_threshold_for(filtering.selection.min_score, term);
      }
      members.of[i] = own;
      members.collected[i] = 0;
      is_open = !isnan(own.pruning_threshold);
    }
    is_needed_ = __syncthreads_or(is_open || !task.has_made_codes);
    if (is_needed_)
      stage(turn.first, is_local ? task.groups.centres + group_ * task.gallery.dims : filtering.frame.centre);
  }

  __device__ bool is_needed() const { return is_needed_; }

  /// Which of the 16 rows a lane looks after.
  static __device__ int own_number() { return lane_number() / row_lanes + lane_number() % 2 * 8; }

  __device__ int row_at(int place) const {
    return place < 0 ? -1 : static_cast<int>(task_.filtering.order[task_.places.begin + place]);
  }

  __device__ __forceinline__ void filter(int own_place) {
    const int own_row = row_at(own_place);
    std::uint32_t products[tiles * 4] = {};
    CodedSums sums[2];
    task_.groups.count > 0 ? multiply<true>(own_place, own_row, products, sums)
                           : multiply<false>(own_place, own_row, products, sums);
    const Bounded own = bound_of(task_, group_, exponent_, own_row, lane_number() % 2 == 1 ? sums[1] : sums[0]);
    if (isinf(own.bound.slack)) answer_for_long_row();
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half)
      sift(products + 2 * half, of_half(own, half), of_half(own_place, half), of_half(own_row, half));
  }

  /// By the block.
  __device__ void finish() const {
    __syncthreads();
    const int i = threadIdx.x;
    if (i >= count_ || members_.collected[i] == 0) return;
    if (task_.sure == SurePairs::alone_are_collected) task_.pairs.reserve(members_.probes[i], members_.collected[i]);
    if (task_.sure == SurePairs::are_left_out) task_.report->has_sure_pairs = true;
  }

 private:
  template <class T>
  static __device__ T of_half(T own, int half) {
    return from_lane(own, half, row_lanes);
  }

  __device__ bool is_on_sphere() const { return task_.groups.count > 0 && is_cosine(task_.filtering.frame.measure); }

  /// Its distances may overflow, which is an error even for the groups that its leading dimensions are far from.
  __device__ void answer_for_long_row() const {
    const Filtering& filtering = task_.filtering;
    if (!is_l2(filtering.frame.measure) || !task_.marked.marks || task_.has_made_codes) return;
    for (Index i = 0; i < filtering.open.count; ++i) filtering.survivors.pruning_thresholds[filtering.open[i]] = NAN;
  }

  __device__ void stage(int first, const double* centre) const {
    constexpr int step_pieces = step_dims / quad;
    for (int i = warp_number(); i < round_up(count_, tile_probes); i += warp_count()) {
      const int member = first + min(i, count_ - 1);
      const std::byte* slab = topk::slab_of(task_.probes, member, 0);
      for (int piece = lane_number(); piece < steps_ * step_pieces; piece += warp_size) {
        const int step = piece / step_pieces, q = piece % step_pieces / row_lanes;
        __pipeline_memcpy_async(&codes_[i / tile_probes * steps_ + step]
                                     .quads[q / 2][i % tile_probes * row_lanes + piece % row_lanes][q % 2],
                                slab + step * topk::slab_bytes +
                                    topk::place_in_slab(member % topk::slab_rows, piece % step_pieces * sizeof(uint2)),
                                sizeof(uint2));
      }
    }
    __pipeline_commit();
    const double pull = -ldexp(1.0, exponent_);
    for (int dim = threadIdx.x; dim < steps_ * step_dims; dim += blockDim.x)
      moves_[dim / quad].at[dim % quad] = dim < task_.gallery.dims ? static_cast<Held>(centre[dim] * pull) : 0;
    __pipeline_wait_prior(0);
    __syncthreads();
  }

  using Step = typename Reader::Loaded[step_quads];

  /// What takes a row's stored values to its codes. On a sphere any factor is right, and one near the row's own is
  /// best. If that is not known, its first step gets the length of the centre's.
  __device__ __forceinline__ Held factor_of(int place, const Step& first) const {
    if (task_.factors) return static_cast<Held>(ldexp(place >= 0 ? task_.factors[place] : 0, exponent_));
    const double factor = ldexp(task_.filtering.frame.shrink, exponent_);
    if (!is_on_sphere()) return static_cast<Held>(factor) == factor ? factor : NAN;
    Held of_row = 0, of_centre = 0;
#pragma unroll
    for (int i = 0; i < step_quads * quad; ++i) {
      const auto value = static_cast<Held>(first[i / quad].at[i % quad]);
      const Held move = moves_[i / quad * row_lanes + lane_number() % row_lanes].at[i % quad];
      of_row = fma(value, value, of_row);
      of_centre = fma(move, move, of_centre);
    }
    of_row = warp_sum<row_lanes>(of_row);
    of_centre = warp_sum<row_lanes>(of_centre);
    return of_row > 0 ? sqrt(of_centre) * rsqrt(of_row) : static_cast<Held>(factor);
  }

  /// Both sides give the tensor cores their dimensions in the same unusual order. About a local centre the losses
  /// are not worth measuring, and count as the most that they can be.
  template <bool is_local>
  __device__ __forceinline__ void multiply(int own_place, int own_row, std::uint32_t (&products)[tiles * 4],
                                           CodedSums (&sums)[2]) const {
    const int own_quad = lane_number() % row_lanes;
    const Reader readers[] = {{task_.gallery, of_half(own_row, 0), own_quad * quad},
                              {task_.gallery, of_half(own_row, 1), own_quad * quad}};
    Step stored[2];
    const auto fetch = [&](int step) {
      Reader::with_type(task_.gallery, [&](auto type) {
#pragma unroll
        for (int i = 0; i < 2 * step_quads; ++i)
          stored[i / step_quads][i % step_quads] =
              readers[i / step_quads].read(type, step * step_dims + i % step_quads * product_dims);
      });
    };
    fetch(0);
    const Held factors[] = {factor_of(of_half(own_place, 0), stored[0]), factor_of(of_half(own_place, 1), stored[1])};
    Bits set_bits[2] = {};
    Held against[2] = {};
    float squares[2] = {}, losses[2] = {};
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      topk::Fragment rows[step_quads];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int q = 0; q < step_quads; ++q) {
          const Quad<Held> moves = moves_[(step * step_quads + q) * row_lanes + own_quad];
          float moved[quad];
#pragma unroll
          for (int i = 0; i < quad; ++i) {
            const auto value = static_cast<Held>(stored[half][q].at[i]);
            const Held wide = fma(value, factors[half], moves.at[i]);
            moved[i] = static_cast<float>(wide);
            squares[half] = fmaf(moved[i], moved[i], squares[half]);
            if (is_local) against[half] = fma(wide, moves.at[i], against[half]);
            set_bits[half] |= bits_as<Bits>(value);
          }
          for (int i = 0; i < quad; i += 2) {
            const __half2 codes = __floats2half2_rn(moved[i], moved[i + 1]);
            const float low = moved[i] - __low2float(codes), high = moved[i + 1] - __high2float(codes);
            if (!is_local) losses[half] = fmaf(low, low, fmaf(high, high, losses[half]));
            rows[q].quarters[half + i] = bits_as<std::uint32_t>(codes);
          }
        }
      }
      // To prefetch later steps would only slow these.
      fetch(step + 1);
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        if (tile * tile_probes >= count_) break;
#pragma unroll
        for (int q = 0; q < step_quads; q += 2) {
          const uint4 two = reinterpret_cast<const uint4&>(codes_[tile * steps_ + step].quads[q / 2][lane_number()]);
          topk::multiply<Precision::float16>(products + tile * 4, rows[q], two.x, two.y);
          topk::multiply<Precision::float16>(products + tile * 4, rows[q + 1], two.z, two.w);
        }
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float all = warp_sum<row_lanes>(squares[half]);
      sums[half] = {all, is_local ? 0x1p-22F * all : warp_sum<row_lanes>(losses[half]),
                    is_local ? -static_cast<float>(warp_sum<row_lanes>(against[half])) : 0,
                    warp_max<row_lanes>(set_bits[half] << 1) == 0};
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
      const topk::RowBound tilted{row.bound.scale, row.bound.slack, fmaf(row.tilt, member.along, row.bound.offset)};
      const float upper = topk::upper_bound(product, tilted, {member.scale, member.slack});
      if (upper >= member.pruning_threshold) uppers_[value][lane_number()] = upper;
      reaching |= (upper >= member.pruning_threshold) << value;
    }
#pragma unroll 1
    for (; reaching != 0; reaching &= reaching - 1) {
      const int value = __ffs(reaching) - 1, i = member_of(value);
      const float upper = uppers_[value][lane_number()];
      file(i, place, number, upper, upper - fmaf(row.bound.slack, 2.25F * members_.of[i].slack, row.doubt));
    }
    __syncwarp();
  }

  __device__ __forceinline__ void file(int i, int place, int row, float upper, float lower) const {
    const Filtering& filtering = task_.filtering;
    const int probe = members_.probes[i];
    if (lower >= members_.sure_thresholds[i]) {
      if (filtering.selection.passes_over(probe, filtering.first_row + row)) return;
      atomicAdd(members_.collected + i, 1);
      if (task_.sure == SurePairs::alone_are_collected) task_.pairs.put(0, probe, filtering.first_row + row, 0);
      return;
    }
    if (task_.sure == SurePairs::alone_are_collected) return;
    const topk::Survivors& survivors = filtering.survivors;
    const int slot = atomicAdd(survivors.counts + probe, 1);
    if (slot >= survivors.capacity) {
      survivors.pruning_thresholds[probe] = NAN;
      atomicExch(&members_.of[i].pruning_threshold, NAN);
      return;
    }
    survivors.rows[probe * survivors.capacity + slot] = place;
    survivors.uppers[probe * survivors.capacity + slot] = upper;
    filtering.likely[probe * survivors.capacity + slot] = lower;
  }

  const DirectTask& task_;
  Members& members_;
  int group_, count_, steps_, exponent_;
  bool is_needed_;
  Uppers& uppers_;
  /// Minus the centre, at the codes' scale.
  Quad<Held>* moves_;
  TileStep* codes_;
};

template <class Reader, int resident_warps>
__global__ void __launch_bounds__(resident_warps* warp_size, 1)
    direct_kernel(const __grid_constant__ DirectTask task, int most_shares) {
  extern __shared__ int4 shared[];
  __shared__ Members members;
  const auto probes = static_cast<int>(task.filtering.open.count), number = static_cast<int>(blockIdx.x);
  const int parts = ceil_div(probes, task.shape.probes), first = number % parts * task.shape.probes;
  DirectTurn turn = task.turns ? task.turns[number]
                               : DirectTurn{0, first, min(probes - first, task.shape.probes), number / parts,
                                            static_cast<int>(gridDim.x) / parts};
  turn.shares = min(turn.shares, most_shares);
  if (turn.share >= turn.shares) return;
  DirectFilter<Reader> filter(task, turn, members, reinterpret_cast<std::byte*>(shared));
  if (!filter.is_needed()) return;
  MarkedPlaces places(task, turn);
  for (int place; place = places.next(filter.own_number()), __any_sync(whole_warp, place >= 0);) filter.filter(place);
  filter.finish();
}

}  // namespace

DirectShape direct_shape(const Gpu& gpu, Index probes, Index dims) {
  // The L1 cache has what this leaves, and needs room for the rows that are on their way.
  const Index room = std::min<Index>(gpu.info().shared_bytes_per_block - sizeof(Members), 168 * kibibyte);
  auto count = static_cast<int>(std::min<Index>(round_up(probes, tile_probes), most_probes));
  while (count > 0 && shared_bytes_for(count, dims, large_block_warps) > room) count -= tile_probes;
  if (dims > topk::slice_columns) count = 0;
  const Index together = large_block_warps / small_block_warps * shared_bytes_for(count, dims, small_block_warps);
  return {count, together <= room ? small_block_warps : large_block_warps};
}

void prefilter_directly(const Gpu& gpu, const DirectTask& task) {
  const int threads = task.shape.warps * warp_size;
  const Index bytes = shared_bytes_for(task.shape.probes, task.gallery.dims, task.shape.warps);
  with_reader(task.gallery, [&]<class Reader>(Reader) {
    constexpr int in_small_blocks = Reader::has_whole_quads ? most_warps : large_block_warps;
    const auto kernel = task.shape.warps == small_block_warps ? direct_kernel<Reader, in_small_blocks>
                                                              : direct_kernel<Reader, large_block_warps>;
    const Index parts = task.turns ? task.groups.count : ceil_div(task.filtering.open.count, task.shape.probes);
    const Index at_once = std::max<Index>(resident_blocks(gpu, kernel, threads, bytes) / parts, 1);
    // A short round is spread over the multiprocessors, even if most of their warps then have no rows.
    const Index words = ceil_div(task.places.size(), word_rows), spread = std::min(words, at_once);
    launch(gpu, "prefiltering pairs", kernel, {task.turns ? task.turn_count : parts * spread, threads, bytes}, task,
           static_cast<int>(std::max<Index>(spread, ceil_div(words, task.shape.warps))));
  });
}

}  // namespace rankfold::search
