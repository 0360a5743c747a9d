#pragma once

#include <mutex>

#include "comm/world.hpp"

namespace rankfold::comm {

/// The right to use NCCL, which one thread of a process has at a time. NCCL's kernels wait for their peers, so two
/// communicators that ranks use at once, each rank in its own order, can wait for each other for ever.
class NcclClaim {
 public:
  /// Collective. All ranks get it or none does, so a holder never waits for a rank that is waiting for the claim.
  /// If it `must` be had, this waits for it, and heeds the thread's Interruption.
  NcclClaim(World& world, bool must);

  bool granted() const { return lock_.owns_lock(); }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

}  // namespace rankfold::comm
