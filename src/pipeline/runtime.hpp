#pragma once

#include <memory>
#include <string>
#include <vector>

#include "comm/transport.hpp"
#include "comm/world.hpp"
#include "pipeline/settings.hpp"

namespace rankfold {

class Workers;

/// A rank's device, transport, memory budget and file threads. One serves any number of commands in turn.
class Runtime {
 public:
  /// How far a command may overdraw --memory when its smallest step does not fit.
  static constexpr Index overdraft = 16 * mebibyte;

  /// Collective.
  Runtime(comm::World& world, const Resources& resources);
  ~Runtime();

  comm::World& world() const { return world_; }
  const Resources& resources() const { return resources_; }
  const Device& device() const { return *device_; }
  comm::Transport& transport() const { return *transport_; }
  Workers& readers() const { return *readers_; }
  Workers& writers() const { return *writers_; }

  /// "cuda" or "cpu".
  std::string backend_name() const { return device_->is_gpu() ? "cuda" : "cpu"; }
  /// "nccl", "mpi", or "none" for one rank.
  const std::string& comm_name() const { return comm_name_; }

  /// The budget for Buffers: in the GPU's memory, if there is one.
  Index memory() const { return memory_; }
  /// Negative when it is overdrawn.
  Index memory_left() const { return memory_ - device_->allocated(); }
  /// Throws an InputError unless `bytes` more, needed for `purpose`, fit.
  void require_memory(Index bytes, const std::string& purpose) const;

  /// What was chosen otherwise than a user might expect, with the remedies. Each is given once.
  std::vector<std::string> take_notices() { return std::exchange(notices_, {}); }

 private:
  /// Returns whether any ranks share a GPU.
  bool open_device();
  void open_transport(bool gpus_shared);

  comm::World& world_;
  Resources resources_;
  Index memory_ = 0;
  std::string comm_name_;
  std::vector<std::string> notices_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<comm::Transport> transport_;
  std::unique_ptr<Workers> readers_;
  std::unique_ptr<Workers> writers_;
};

}  // namespace rankfold
