#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "comm/reduction.hpp"
#include "comm/world.hpp"
#include "core/device.hpp"

namespace rankfold::comm {

/// Merges buffers in device memory across the ranks.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Collective. Leaves the merge of all ranks' states in each.
  void merge(std::byte* state, Index bytes, const Merge& how);

 protected:
  Transport(World& world, const Device& device) : world_(world), device_(device) {}

  /// Collective, and called before each merge.
  virtual void connect() {}

  // These follow the device's earlier work, and are complete when they return.
  virtual void all_reduce(std::int64_t* values, Index count, Reduction reduction) = 0;
  virtual void send(const std::byte* data, Index bytes, int receiver) = 0;
  virtual void receive(std::byte* data, Index bytes, int sender) = 0;
  virtual void broadcast_from_leader(std::byte* data, Index bytes) = 0;

  World& world_;
  const Device& device_;
};

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device);

/// Starts NCCL at its first merge, so a command that merges nothing does not pay for it.
std::unique_ptr<Transport> nccl_transport(World& world, const Gpu& gpu);

/// Empty if NCCL can be loaded.
std::string why_no_nccl();

}  // namespace rankfold::comm
