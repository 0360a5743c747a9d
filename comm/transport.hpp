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

/// One rank's side of an exchange. Between two ranks, or a rank and itself, messages pair up in the order given.
struct Messages {
  std::vector<Message> outgoing, incoming;
};

/// The ways in which ranks talk. NCCL makes the connections for each only when it first needs them.
enum class Traffic { reduction, exchange };

inline Traffic traffic_of(const Merge& how) { return combine_of(how) ? Traffic::exchange : Traffic::reduction; }

class Transport;

/// An exchange that has started. Its memory must outlive it, and is not to be touched before `wait`.
class [[nodiscard]] Exchange {
 public:
  Exchange() = default;
  Exchange(Exchange&& other) noexcept { *this = std::move(other); }
  Exchange& operator=(Exchange&& other) noexcept;
  ~Exchange();

  void wait();

 private:
  friend Transport;
  Transport* transport_ = nullptr;
  Index number_ = 0;
};

/// Moves and merges buffers in device memory across the ranks. Each call follows the device's earlier work.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Collective. Posts all the messages at once. Kernels may run meanwhile, and the next call here first ends it.
  Exchange start(Messages messages);
  /// Collective. Leaves the merge of all ranks' states in each.
  void merge(std::byte* state, Index bytes, const Merge& how);
  /// Collective. Moves a few bytes, so that a fault shows now and not after the work.
  void rehearse(Traffic traffic);

 protected:
  Transport(World& world, const Device& device) : world_(world), device_(device) {}

  /// Collective. A barrier, after which the rest may be called.
  virtual void connect() { world_.barrier(); }
  /// No message is empty, or to this rank.
  virtual void post(const Messages& messages) = 0;
  virtual void complete() = 0;
  /// The same for a rank that has failed, and so must not meet the others.
  virtual void abandon() noexcept = 0;
  virtual void all_reduce(std::int64_t* values, Index count, Reduction reduction) = 0;

  World& world_;
  const Device& device_;

 private:
  friend Exchange;

  void prepare();
  void finish();
  void merge_up_a_tree(std::byte* state, Index bytes, const Combine& combine);
  void reduce_scatter(std::byte* state, const ReduceScatter& how);

  Index started_ = 0;
  bool is_under_way_ = false;
};

/// Rank r has the bytes `parts[r]` of `data`, and is to get the others'.
Messages all_gather(std::byte* data, const std::vector<Range>& parts, int rank);

/// The same for what a reduce-scatter has left.
Messages all_gather(std::byte* state, const ReduceScatter& how, int rank);

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device);

/// Starts NCCL at its first use, so a job that moves nothing does not pay for it.
std::unique_ptr<Transport> nccl_transport(World& world, const Gpu& gpu);

/// Empty if NCCL can be loaded.
std::string why_no_nccl();

}  // namespace rankfold::comm
