#pragma once

// What each rank gets of its host: a GPU, cores and memory.

#include <optional>
#include <string>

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
  /// GPUs that this rank can see, and no rank uses.
  int idle_gpus = 0;
};

/// Collective. Deals the host's visible GPUs out to its ranks in turn.
GpuBinding bind_gpu(World& world);

struct HostShare {
  int threads = 1;
  Index memory = 0;
  /// The launcher has bound the host's ranks to one core each, and left most of its cores idle.
  bool starved = false;
};

/// Collective. Divides the cores and the free memory, within the cgroup's limits, among the ranks that share them.
HostShare share_host(World& world);

}  // namespace rankfold::comm
