#include "core/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "core/cpu/team.hpp"

namespace rankfold {
namespace {

thread_local const std::function<void()>* interruption = nullptr;
thread_local std::unique_ptr<Team> team;
/// Whether this thread is at work in a loop that others share. A loop within it is not shared again.
thread_local bool sharing = false;

Team& own_team() {
  // A forked child has none of the helpers, and would wait for them for ever if it destroyed their team.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { [[maybe_unused]] const Team* leaked = team.release(); });
  // The caller's OpenMP may have bound this thread to one core, which the helpers would inherit.
  if (!team) team = std::make_unique<Team>(cpus_of_openmp_places());
  return *team;
}

}  // namespace

Interruption::Interruption(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(interruption, &check_)) {}

Interruption::~Interruption() { interruption = outer_; }

std::vector<int> cpus_of_openmp_places() {
  std::vector<int> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const std::size_t first = cpus.size();
    cpus.resize(first + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + first);
  }
  return cpus;
}

void end_idle_threads() {
  if (!sharing) team.reset();
}

void parallel_for(int threads, Index count, Index chunk, const std::function<void(Range items, int thread)>& body) {
  chunk = std::max<Index>(chunk, 1);
  const Index chunks = ceil_div(count, chunk);
  std::atomic<Index> next = 0;
  std::atomic<Index> earliest_failure = chunks;
  std::exception_ptr failure;
  std::mutex failure_mutex;

  const auto take_chunks = [&](int thread) {
    for (Index i = next++; i < earliest_failure; i = next++) {
      try {
        if (interruption) (*interruption)();
        body({i * chunk, std::min(count, (i + 1) * chunk)}, thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex);
        if (i < earliest_failure) {
          earliest_failure = i;
          failure = std::current_exception();
        }
      }
    }
  };

  if (threads <= 1 || chunks <= 1 || sharing || omp_in_parallel()) {
    take_chunks(0);
  } else {
    own_team().share(static_cast<int>(std::min<Index>(threads, chunks)), [&](int thread) {
      sharing = true;
      take_chunks(thread);
      sharing = false;
    });
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rankfold
