#pragma once

#include <functional>
#include <vector>

#include "core/index.hpp"

namespace rankfold {

/// Cuts [0, count) into chunks of `chunk` items and shares them out as threads come free. `body` gets a chunk and the
/// thread's number, which is below `threads`. If it throws, the exception of the earliest such chunk is rethrown.
void parallel_for(int threads, Index count, Index chunk, const std::function<void(Range items, int thread)>& body);

/// While it lives, each parallel_for of this thread calls `check` between its own chunks, to let it throw.
class Interruption : NonCopyable {
 public:
  explicit Interruption(std::function<void()> check);
  ~Interruption();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

/// The CPUs among which OpenMP binds threads; none, unless OMP_PROC_BIND or OMP_PLACES tells it to.
std::vector<int> cpus_of_openmp_places();

/// Ends this thread's idle team. The next loop starts another.
void end_idle_threads();

}  // namespace rankfold
