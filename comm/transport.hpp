#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "comm/reduction.hpp"
#include "comm/world.hpp"
#include "core/device.hpp"

namespace rankfold::comm {

/// Some device memory on its way to or from another rank. With no bytes, nothing moves.
struct Message {
  std::byte* data = nullptr;
  Index bytes = 0;
  int peer = 0;
};

/// The ways in which ranks talk. NCCL makes the connections for each only when it first needs them.
enum class Traffic { reduction, tree, gathering, exchange };

inline Traffic traffic_of(const Merge& how) {
  return std::holds_alternative<Reduction>(how) ? Traffic::reduction : Traffic::tree;
}

/// Moves and merges buffers in device memory across the ranks. Each call follows the device's earlier work, and is
/// complete when it returns.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Collective. Leaves the merge of all ranks' states in each.
  void merge(std::byte* state, Index bytes, const Merge& how);
  /// Collective. Rank r has the bytes `parts[r]` of `data`, and afterwards every rank has them all. The parts ascend.
  void gather(std::byte* data, const std::vector<Range>& parts);
  /// Sends and receives at once. The ranks must have met since anything that could fail.
  void exchange(const Message& outgoing, const Message& incoming);

  /// Collective. Moves a few bytes, so that a fault shows now and not after the work.
  void rehearse(Traffic traffic);

  /// The bytes that have reached this rank since the last call. A reduction counts as its result.
  Index take_received() { return std::exchange(received_, 0); }

 protected:
  Transport(World& world, const Device& device) : world_(world), device_(device) {}

  /// Collective, and called before anything else.
  virtual void connect() {}
  virtual void send_and_receive(const Message& outgoing, const Message& incoming) = 0;
  virtual void all_reduce(std::int64_t* values, Index count, Reduction reduction) = 0;
  virtual void all_gather(std::byte* data, const std::vector<Range>& parts) = 0;

  World& world_;
  const Device& device_;

 private:
  void barrier();
  void share_parts(std::byte* data, const std::vector<Range>& parts);

  Index received_ = 0;
};

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device);

/// Starts NCCL at its first use, so a job that moves nothing does not pay for it.
std::unique_ptr<Transport> nccl_transport(World& world, const Gpu& gpu);

/// Empty if NCCL can be loaded.
std::string why_no_nccl();

}  // namespace rankfold::comm
