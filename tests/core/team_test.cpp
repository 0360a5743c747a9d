#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "core/cpu/parallel.hpp"

namespace rankfold {
namespace {

constexpr int threads = 3;

/// A loop that ends only if all of its threads take part. Returns them by their numbers.
std::array<pthread_t, threads> gather_team() {
  std::array<pthread_t, threads> members{};
  std::atomic<int> arrived = 0;
  parallel_for(threads, threads, 1, [&](Range, int thread) {
    members.at(thread) = pthread_self();
    for (++arrived; arrived < threads;) std::this_thread::yield();
  });
  return members;
}

Index sum_below(Index count) {
  std::atomic<Index> sum = 0;
  parallel_for(threads, count, 1, [&](Range one, int) { sum += one.begin; });
  return sum;
}

TEST(Team, ALoopDoesNotWaitForAHelperThatHasNoCore) {
  static std::atomic<int> held = 0;
  const pthread_t helper = gather_team()[1];
  usleep(100'000);  // so that it is asleep, and holds no lock
  std::signal(SIGUSR1, [](int) {
    for (held = 1; held == 1;) usleep(1000);
  });
  pthread_kill(helper, SIGUSR1);
  while (held == 0) std::this_thread::yield();
  EXPECT_EQ(sum_below(100), 4950);
  held = 2;
}

TEST(Team, ManyShortLoopsLoseNothing) {
  for (Index count = 0; count < 100'000; ++count) ASSERT_EQ(sum_below(count % 5), count % 5 * (count % 5 - 1) / 2);
}

TEST(Team, ALoopWithinALoopStaysOnItsThread) {
  parallel_for(threads, 20, 1, [](Range, int) {
    const pthread_t outer = pthread_self();
    end_idle_threads();  // as a fork from a callback does
    parallel_for(threads, 20, 1, [&](Range, int thread) {
      EXPECT_EQ(thread, 0);
      EXPECT_EQ(pthread_self(), outer);
    });
  });
}

TEST(Team, AForkedChildGetsItsOwn) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in a forked child";
#endif
  gather_team();
  EXPECT_EXIT((gather_team(), end_idle_threads(), _exit(0)), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rankfold
