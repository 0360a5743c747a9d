#include "core/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace rankfold {

void parallel_for(int threads, Index count, Index chunk, const std::function<void(Range items, int thread)>& body) {
  chunk = std::max<Index>(chunk, 1);
  const Index chunks = ceil_div(count, chunk);
  std::atomic<Index> next = 0;
  std::atomic<Index> earliest_failure = chunks;
  std::exception_ptr failure;
  std::mutex failure_mutex;

#pragma omp parallel num_threads(threads) if (threads > 1 && chunks > 1)
  for (Index i = next++; i < earliest_failure; i = next++) {
    try {
      body({i * chunk, std::min(count, (i + 1) * chunk)}, omp_get_thread_num());
    } catch (...) {
      const std::lock_guard lock(failure_mutex);
      if (i < earliest_failure) {
        earliest_failure = i;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rankfold
