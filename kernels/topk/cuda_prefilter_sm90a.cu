// The prefilter on Hopper. One thread of a block copies slabs into a ring, and two warp groups each multiply 64 probes
// by 256 rows. Nothing keeps them in step, so one can filter its products while the other has the tensor cores.
//
// The blocks of a cluster take different probes and the same rows. Each fetches half of those for both, which spares
// the L2 cache and so saves power.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/topk/cuda_hopper.cuh"
#include "kernels/topk/cuda_prefilter_leaders.cuh"

namespace rankfold::topk {
namespace {

using namespace hopper;

constexpr int group_threads = 4 * warp_size;
constexpr int filtering_warps = slab_rows / warp_probes;
constexpr int block_threads = group_threads + filtering_warps * warp_size;
constexpr int cluster_blocks = 2;
constexpr int block_rows = cluster_blocks * slab_rows;
constexpr int stages = 4;
/// Bounds come with a turn's first stage. By the time that is free, the turn this many before it has been filtered.
constexpr int bound_slots = stages + 1;

struct Stage {
  std::byte probes[slab_bytes];
  std::byte gallery[cluster_blocks][slab_bytes];
};

struct Memory {
  Stage ring[stages];
  float bounds[bound_slots][3][block_rows];
  Tray trays[filtering_warps];
  Barrier filled[stages];
  Barrier freed[stages];
};

struct RingPlace {
  unsigned count = 0;

  __device__ unsigned stage() const { return count % stages; }
  __device__ unsigned parity() const { return count / stages % 2; }
};

struct Task {
  QuantisedCodes probes;
  QuantisedCodes gallery;
  Sweep sweep;

  __device__ int member() const { return blockIdx.x % cluster_blocks; }
  __device__ int steps() const { return static_cast<int>(probes.row_bytes / slab_row_bytes); }

  /// Calls `work(first probe, first row, slot of the bounds)` for each of this block's turns.
  template <bool keeps_probes, class Work>
  __device__ void take_turns(Work work) const {
    int slot = 0;
    sweep.take_turns<keeps_probes>(
        blockIdx.x / cluster_blocks, gridDim.x / cluster_blocks, [&](int probe_block, int row_block) {
          work((probe_block * cluster_blocks + member()) * slab_rows, row_block * block_rows, slot);
          slot = slot + 1 == bound_slots ? 0 : slot + 1;
        });
  }
};

template <bool keeps_probes>
__device__ __forceinline__ void fetch_slabs(const Task& task, Memory& memory) {
  RingPlace at;
  task.take_turns<keeps_probes>([&](int first_probe, int first_row, int slot) {
    for (int step = 0; step < task.steps(); ++step, ++at.count) {
      Stage& stage = memory.ring[at.stage()];
      Barrier& filled = memory.filled[at.stage()];
      memory.freed[at.stage()].wait(at.parity() ^ 1);
      filled.arrive_expecting(sizeof(Stage) + (step == 0 ? sizeof(memory.bounds[0]) : 0));
      copy(stage.probes, slab_of(task.probes, first_probe, step), slab_bytes, filled);
      const std::byte* own_rows = slab_of(task.gallery, first_row + task.member() * slab_rows, step);
      copy_to_all<cluster_blocks>(stage.gallery[task.member()], own_rows, slab_bytes, filled);
      if (step > 0) continue;
      const RowBounds bounds = task.gallery.bounds.from(first_row);
      const float* const arrays[] = {bounds.scales, bounds.slacks, bounds.offsets};
#pragma unroll
      for (int i = 0; i < 3; ++i) copy(memory.bounds[slot][i], arrays[i], sizeof(memory.bounds[0][0]), filled);
    }
  });
}

template <class Filter>
__device__ __forceinline__ void multiply_and_filter(const Task& task, Memory& memory, const Survivors& survivors) {
  const int warp = from_lane(warp_number(), 0) - group_threads / warp_size;
  constexpr Precision precision = Filter::precision;
  Filter warp_filter(memory.trays[warp], survivors, task.gallery.bounds);
  RingPlace at;
  // A turn's last arrival also frees earlier bounds. Each lane has read those, and a race checker wants each to say so.
  const auto free_previous_stage = [&](bool is_last) {
    __syncwarp();
    Barrier& freed = memory.freed[(at.count - 1) % stages];
    if (is_last || lane_number() == 0) freed.arrive(is_last ? 1 : warp_size);
    if (lane_number() == 0) freed.arrive_in(task.member() ^ 1);
  };
  std::uint32_t products[lane_products];
  const auto multiply_slabs = [&]<bool fresh>(std::bool_constant<fresh>) {
    const Stage& stage = memory.ring[at.stage()];
    const std::uint64_t probes = describe(stage.probes + warp / 4 * (slab_bytes / 2));
    const std::uint64_t rows = describe(stage.gallery);
    memory.filled[at.stage()].wait(at.parity());
    const auto multiply_bytes = [&](auto bytes) {
      begin_batch();
      multiply<precision, fresh>(products, probes, rows);
#pragma unroll
      for (int byte = 32; byte < bytes.value; byte += 32)
        multiply<precision, false>(products, probes + byte / 16, rows + byte / 16);
      end_batch();
    };
    if (std::is_same_v<Filter, LeaderFilter> && fresh && survivors.leader_bytes <= 32) {
      multiply_bytes(std::integral_constant<int, 32>());
    } else {
      multiply_bytes(std::integral_constant<int, slab_row_bytes>());
    }
  };
  const auto multiply_slice = [&](int steps) {
    multiply_slabs(std::true_type());
#pragma unroll 1
    for (++at.count; --steps > 0; ++at.count) {
      multiply_slabs(std::false_type());
      wait_for_all_but_last_batch();
      free_previous_stage(false);
    }
    wait_for_products(products);
    free_previous_stage(true);
  };
  Slices<precision, lane_products> slices;
  task.take_turns<Filter::keeps_probes>([&](int first_probe, int first_row, int slot) {
    warp_filter.begin(task.probes.bounds, first_probe + warp * warp_probes, first_row);
    int left = task.steps();
    do {
      multiply_slice(min(left, slices.steps));
      slices.add_up(products, left == task.steps(), left <= slices.steps);
    } while ((left -= slices.steps) > 0);
    auto& [scales, slacks, offsets] = memory.bounds[slot];
    warp_filter.filter(products, {scales, slacks, offsets}, first_row);
  });
  warp_filter.finish();
}

template <class Filter>
__global__ void __cluster_dims__(cluster_blocks) __launch_bounds__(block_threads, 1)
    prefilter_kernel(Task task, Survivors survivors) {
  extern __shared__ __align__(1024) std::byte shared[];
  auto& memory = *reinterpret_cast<Memory*>(shared);
  if (threadIdx.x < stages) {
    memory.filled[threadIdx.x].open(1);
    memory.freed[threadIdx.x].open(filtering_warps * (warp_size + 1));
  }
  cluster_barrier();
  if (threadIdx.x < group_threads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) fetch_slabs<Filter::keeps_probes>(task, memory);
    cluster_barrier();  // a block must outlive the other's signals to it
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply_and_filter<Filter>(task, memory, survivors);
    cluster_barrier();
  }
}

}  // namespace

bool prefilter_on_sm90a(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
                        const Survivors& survivors) {
  if (gpu.info().compute_capability != 90 || gpu.info().shared_bytes_per_block < Index{sizeof(Memory)}) return false;
  const auto kernel = with_filter(probes.precision, survivors,
                                  []<class Filter>(std::type_identity<Filter>) { return prefilter_kernel<Filter>; });
  const Sweep sweep{static_cast<int>(probes.rows / (cluster_blocks * slab_rows)),
                    static_cast<int>(gallery.rows / block_rows), band_slabs / cluster_blocks};
  const int clusters = std::min(sweep.size(), gpu.info().multiprocessors / cluster_blocks);
  launch(gpu, "prefiltering pairs", kernel, {clusters * cluster_blocks, block_threads, sizeof(Memory)},
         {probes, gallery, sweep}, survivors);
  return true;
}

}  // namespace rankfold::topk
