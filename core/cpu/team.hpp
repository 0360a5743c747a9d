#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/index.hpp"

namespace rankfold {

/// Threads that help the one that owns them, and sleep in between.
///
/// OpenMP's would spin for milliseconds, which only the environment can change, and then for the caller's own loops
/// too. It also waits for every thread to arrive, however long a busy host keeps one from its core.
class Team : NonCopyable {
 public:
  /// The helpers run on `cpus` or, if there are none, wherever their owner may.
  explicit Team(std::vector<int> cpus);
  ~Team();

  /// Calls `work(0)` on this thread, and `work` with each higher number below `threads` on a helper, unless that helper
  /// has not begun when `work(0)` returns. `work` must not throw.
  void share(int threads, const std::function<void(int thread)>& work);

 private:
  class Helper;

  std::vector<int> cpus_;
  std::vector<std::unique_ptr<Helper>> helpers_;
};

}  // namespace rankfold
