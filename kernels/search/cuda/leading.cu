// What rows' leading dimensions tell, at the cost of one cache line each: no two rows are nearer than they are there.
// That finds tight crowds, and the rows that each needs. A thread takes a row. docs/bounds.md has the proof.

#include <cuda_fp16.h>

#include "core/gpu/cuda_block.cuh"
#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr const char* doing = "grouping probes";
constexpr int leading_dims = 32, marking_threads = 256;
/// A squared distance in a crowd is below this share of the usual one.
constexpr double crowded_share = 1.0 / 16;

/// A row's leading values in the frame, before it is moved.
template <class Reader>
class LeadingValues {
 public:
  __device__ LeadingValues(const Frame& frame, const Stored& rows, int row)
      : is_a_direction_(is_cosine(frame.measure)) {
    const Reader reader(rows, row, 0);
    typename Reader::Loaded stored[leading_dims / quad];
    Reader::with_type(rows, [&](auto type) {
#pragma unroll
      for (int q = 0; q < leading_dims / quad; ++q) stored[q] = reader.read(type, q * quad);
    });
    double squares = 0;
#pragma unroll
    for (int i = 0; i < leading_dims; ++i) {
      values_[i] = static_cast<double>(stored[i / quad].at[i % quad]);
      squares = fma(values_[i], values_[i], squares);
    }
    const double factor = is_a_direction_ && squares < 0x1p-900 ? NAN : frame.factor(squares);
    for (double& value : values_) value *= factor;
  }

  /// For a cosine, it is the least at any length of the row. NaN tells nothing.
  __device__ double squared_distance(const double (&from)[leading_dims]) const {
    double along = 0, sums[2] = {};
    if (is_a_direction_) {
#pragma unroll
      for (int i = 0; i < leading_dims; ++i) along = fma(values_[i], from[i], along);
    }
    const double stretch = !is_a_direction_ ? 1 : along < 0 ? 0 : along;
#pragma unroll
    for (int i = 0; i < leading_dims; ++i) {
      const double difference = fma(values_[i], stretch, -from[i]);
      sums[i % 2] = fma(difference, difference, sums[i % 2]);
    }
    return sums[0] + sums[1];
  }

 private:
  bool is_a_direction_;
  double values_[leading_dims];
};

/// By the block: `term(dim)` over all dimensions.
template <class Term>
__device__ double sum_over(Index dims, const Term& term) {
  double sum = 0;
  for (Index dim = threadIdx.x; dim < dims; dim += blockDim.x) sum += term(dim);
  return block_total(sum);
}

__device__ double factor_of(const Frame& frame, const Stored& rows, Index row) {
  const auto square = [&](Index dim) { return rows.at(row, dim) * rows.at(row, dim); };
  return frame.factor(is_cosine(frame.measure) ? sum_over(frame.dims, square) : 0);
}

template <class Reader>
__global__ void __launch_bounds__(crowd_sample_rows) sample_kernel(const __grid_constant__ CrowdSample task) {
  __shared__ double of_probe[leading_dims];
  const Frame& frame = task.frame;
  const int probe = blockIdx.x, place = threadIdx.x;
  const LeadingValues<Reader> own(frame, task.gallery, static_cast<int>(task.order[place]));
  const double factor = factor_of(frame, task.probes, probe);
  if (place < leading_dims) of_probe[place] = place < frame.dims ? task.probes.at(probe, place) * factor : 0;
  __syncthreads();
  const double squared = own.squared_distance(of_probe);
  // A cosine needs a centre even where all the rows are one crowd.
  const double own_value = place < leading_dims ? of_probe[place] : 0;
  const double usual = block_total(is_cosine(frame.measure) ? 2 * own_value * own_value : squared / crowd_sample_rows);
  const bool is_in = squared < crowded_share * usual;
  const auto first = static_cast<int>(block_min(is_in ? place : ~0U));
  if (place == 0) task.crowds[probe] = {-1};
  if (first < 0) return;

  const Index last = task.order[block_max(is_in ? place : 0)];
  const double of_last = factor_of(frame, task.gallery, last);
  const auto squared_distance_to = [&](const auto& value_at) {
    return sum_over(frame.dims, [&](Index dim) {
      const double difference = value_at(dim) - task.probes.at(probe, dim) * factor;
      return difference * difference;
    });
  };
  const double whole = squared_distance_to([&](Index dim) { return task.gallery.at(last, dim) * of_last; });
  const double of_centre = squared_distance_to([&](Index dim) { return frame.centre[dim]; });
  const float widest = from_unsigned_key(block_max(unsigned_key(is_in ? static_cast<float>(squared) : 0)));
  const double reach = sqrt(whole) + sqrtf(widest);
  const Crowd crowd{first, static_cast<int>(block_sum(is_in)), static_cast<int>(block_sum(!(squared > reach * reach))),
                    static_cast<float>(of_centre / whole)};
  const bool is_tight_throughout = whole * leading_dims < crowded_share * usual * max(frame.dims, Index{leading_dims});
  // No centre tells ties apart.
  if (place == 0 && is_tight_throughout && whole > frame.rest_share() * frame.rest_share()) task.crowds[probe] = crowd;
}

/// How far from its centre a row's leading values can be, if a member is to want it. NaN if it wants none.
__device__ double reach_of(const DirectTask& task, int member) {
  const Filtering& filtering = task.filtering;
  const Frame& frame = filtering.frame;
  double codes = 0;
#pragma unroll
  for (int dim = 0; dim < leading_dims; ++dim) {
    const double code = __half2float(*reinterpret_cast<const __half*>(topk::address_in(task.probes, member, 2 * dim)));
    codes = fma(code, code, codes);
  }
  const topk::RowBound bound = task.probes.bounds[member];
  const double own = bound.scale * sqrt(codes) + bound.slack * sqrt(topk::usual_loss(task.probes.precision, 0));
  const int probe = task.groups.members[member];
  const double least = filtering.survivors.pruning_thresholds[probe], term = filtering.probe_terms[probe];
  const double halved = is_cosine(frame.measure) - least - term + frame.rest_share() * frame.rest_share();
  return (own + sqrt(halved < 0 ? 0 : 2 * halved)) * (1 + 0x1p-20);
}

struct alignas(16) GroupReach {
  double centre[leading_dims];
  /// Of a distance that is not negative, and so in its order.
  unsigned long long squared_bits;
};

template <class Reader>
__global__ void __launch_bounds__(marking_threads, 2) mark_kernel(const __grid_constant__ DirectTask task) {
  extern __shared__ GroupReach reaches[];
  const ProbeGroups& groups = task.groups;
  const Index dims = task.gallery.dims, rows = task.places.size();
  const auto count = static_cast<int>(groups.count);
  for (int group = warp_number(); group < count; group += warp_count()) {
    reaches[group].centre[lane_number()] = lane_number() < dims ? groups.centres[group * dims + lane_number()] : 0;
    reaches[group].squared_bits = 0;
  }
  __syncthreads();
  for (int member = threadIdx.x; member < groups.starts[count]; member += marking_threads) {
    if (const double reach = reach_of(task, member); !isnan(reach))
      atomicMax(&reaches[groups.group_of[member]].squared_bits, bits_as<unsigned long long>(reach * reach));
  }
  __syncthreads();
  auto* words = reinterpret_cast<unsigned*>(task.marked.marks);
  for (int word = blockIdx.x * warp_count() + warp_number(); word * warp_size < rows;
       word += gridDim.x * warp_count()) {
    const Index place = word * warp_size + lane_number();
    const int row = place < rows ? static_cast<int>(task.filtering.order[task.places.begin + place]) : -1;
    const LeadingValues<Reader> own(task.filtering.frame, task.gallery, row);
    // Some group must read each row, since that checks it. They take turns to come last, and have the rest.
    unsigned unmarked = whole_warp;
    for (int turn = 1, group = word % count; turn <= count; ++turn) {
      group = group + 1 == count ? 0 : group + 1;
      const bool is_far = own.squared_distance(reaches[group].centre) > bits_as<double>(reaches[group].squared_bits);
      const bool is_left = turn == count && (unmarked >> lane_number() & 1) != 0;
      const unsigned marks = __ballot_sync(whole_warp, row >= 0 && (!is_far || is_left));
      unmarked &= ~marks;
      if (lane_number() == 0) words[group * task.marked.capacity / warp_size + word] = marks;
    }
  }
}

}  // namespace

void sample_crowds(const Gpu& gpu, const CrowdSample& task) {
  with_reader(task.gallery, [&]<class Reader>(Reader) {
    launch(gpu, doing, sample_kernel<Reader>, {task.probes.count, crowd_sample_rows}, task);
  });
}

void mark_near_rows(const Gpu& gpu, const DirectTask& task) {
  static_assert(leading_dims == warp_size);
  const Index bytes = task.groups.count * Index{sizeof(GroupReach)};
  with_reader(task.gallery, [&]<class Reader>(Reader) {
    const Index blocks = std::min<Index>(ceil_div(task.places.size(), marking_threads),
                                         resident_blocks(gpu, mark_kernel<Reader>, marking_threads, bytes));
    launch(gpu, doing, mark_kernel<Reader>, {blocks, marking_threads, bytes}, task);
  });
}

}  // namespace rankfold::search
