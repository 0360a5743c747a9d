#pragma once

#include <string>

#include "core/index.hpp"
#include "core/stopwatch.hpp"

namespace rankfold {

/// Notices and progress on standard error: a bar on a terminal, and an occasional plain line in a log.
class Console {
 public:
  explicit Console(bool enabled);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void notice(const std::string& message);
  /// `seconds` is how long the `done` rows took.
  void progress(const std::string& activity, Index done, Index total, double seconds);

 private:
  void erase_bar();

  bool enabled_;
  bool terminal_;
  bool bar_shown_ = false;
  Stopwatch since_shown_;
};

/// Writes to standard output at once. A failure, such as a full disk, is a RunError.
void print_result(const std::string& text);

}  // namespace rankfold
