#pragma once

// What each rank gets of its host: a GPU, cores and memory.

#include <optional>
#include <string>
#include <vector>

#include "comm/cores.hpp"
#include "comm/world.hpp"
#include "core/device.hpp"

namespace rankfold::comm {

struct GpuBinding {
  /// Set on every rank, or on none.
  std::optional<GpuInfo> gpu;
  std::string why_none;
  /// How many ranks use this rank's GPU.
  int sharers = 1;
  /// Whether any two ranks share a GPU.
  bool any_shared = false;
  /// GPUs that this rank can see, and no rank uses. A part of a launch cannot know of any.
  int idle_gpus = 0;
};

/// Collective. Deals the host's visible GPUs out in turn to the ranks that do not name an `ordinal`. If any rank does
/// not want one, none gets one.
GpuBinding bind_gpu(World& world, bool wanted, std::optional<int> ordinal);

/// Which of a host's `gpus` each of a world's ranks takes, given their World::place_on_host. A rank takes the one at
/// its place, so that the parts of a split communicator keep apart, or the next if earlier ranks use that one more.
std::vector<int> deal_gpus(const std::vector<int>& places, int gpus);

/// The usable GPU with this ordinal or else, of those, the one whose turn it is. With none, it is an InputError.
const GpuInfo& choose_gpu(std::optional<int> ordinal, int turn);

/// CUDA may show a process only the first of several MIG instances. So if CUDA_VISIBLE_DEVICES lists any, this narrows
/// it to one, by the rank's turn. It changes the environment, and must come before CUDA starts.
void take_own_mig_instance(int rank_on_host);

struct HostShare {
  Cpus cpus;
  int threads = 1;
  Index memory = 0;
  /// The launcher has bound the host's ranks to one core each, and left most of its cores idle.
  bool starved = false;
};

/// Collective. Divides the cores and the free memory, within the cgroup's limits, among the ranks that share them.
HostShare share_host(World& world);

}  // namespace rankfold::comm
