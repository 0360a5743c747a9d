#include "comm/nccl_claim.hpp"

#include <chrono>
#include <random>
#include <thread>

#include "core/cpu/parallel.hpp"

namespace rankfold::comm {
namespace {

// Recursive, since a job's callback may run another job. It does so between transfers.
std::recursive_mutex in_use;

/// For a random time, so that two threads that each got the claim on some ranks do not do so again.
void back_off() {
  constexpr unsigned most_microseconds = 2000;
  std::random_device random;
  const std::chrono::microseconds pause(random() % most_microseconds);
  parallel_for(1, 1, 1, [&](Range, int) { std::this_thread::sleep_for(pause); });  // which checks for an interruption
}

}  // namespace

NcclClaim::NcclClaim(World& world, bool must) {
  while (true) {
    world.barrier();
    std::unique_lock attempt(in_use, std::try_to_lock);
    if (world.least(attempt.owns_lock())) lock_ = std::move(attempt);
    if (granted() || !must) return;
    attempt = {};
    back_off();
  }
}

}  // namespace rankfold::comm
