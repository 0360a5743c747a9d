#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "io/formats.hpp"
#include "io/helpers/helper_process.hpp"

namespace rankfold::io {

/// The idle helpers of one input. Its files share them, so that their number does not grow with that of the files.
class HelperPool {
 public:
  struct Helper {
    /// Null if there was none to take.
    std::unique_ptr<HelperProcess> process;
    /// The file that it read last, and the row from which it can go on without a seek.
    std::string path;
    Index row = 0;
  };

  explicit HelperPool(int threads) : most_(threads + 1) {}

  /// That of the options, or else a new one.
  static std::shared_ptr<HelperPool> of(const ReadOptions& options) {
    return options.helpers ? options.helpers : std::make_shared<HelperPool>(options.threads);
  }

  /// The one that stands nearest before `row` of this file. Failing that, one of another file if `may_change_files`.
  Helper take(std::string_view title, const std::string& path, Index row, bool may_change_files);
  /// Not after a failure. It may end the one that has been idle longest.
  void give_back(Helper helper);

 private:
  std::size_t most_;
  std::mutex mutex_;
  std::list<Helper> idle_;
};

}  // namespace rankfold::io
