#include "comm/nccl_claim.hpp"

#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "core/cpu/parallel.hpp"

namespace rankfold::comm {
namespace {

std::future<bool> claim_on_another_thread(bool must, const std::function<void()>& while_waiting) {
  return std::async(std::launch::async, [=] {
    World world;
    const Interruption interruption(while_waiting);
    return NcclClaim(world, must).granted();
  });
}

TEST(NcclClaim, IsOneThreadsAtATime) {
  World world;
  std::optional<NcclClaim> held(std::in_place, world, false);
  EXPECT_TRUE(held->granted());
  EXPECT_TRUE(NcclClaim(world, true).granted());
  EXPECT_FALSE(claim_on_another_thread(false, [] {}).get());
  EXPECT_THROW(claim_on_another_thread(true, [] { throw RunError("stopped"); }).get(), RunError);

  std::atomic<bool> waiting = false;
  std::future<bool> next = claim_on_another_thread(true, [&] { waiting = true; });
  while (!waiting) std::this_thread::yield();
  held.reset();
  EXPECT_TRUE(next.get());
}

}  // namespace
}  // namespace rankfold::comm
