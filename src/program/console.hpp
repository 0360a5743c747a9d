#pragma once

// All that the program prints. Control characters in it, which a file or its name may hold, are dropped.

#include <string>

#include "core/error.hpp"
#include "core/index.hpp"
#include "core/stopwatch.hpp"

namespace rankfold::program {

/// Notices and progress on standard error: a bar on a terminal, and an occasional plain line in a log.
class Console : NonCopyable {
 public:
  explicit Console(bool enabled);
  ~Console();

  void notice(const std::string& message);
  /// An activity starts with nothing done.
  void progress(const std::string& activity, Index done, Index total);

 private:
  void erase_bar();

  bool enabled_;
  bool terminal_;
  bool bar_shown_ = false;
  Stopwatch since_started_;
  Stopwatch since_shown_;
};

/// Writes to standard output at once. A failure, such as a full disk, is a RunError.
void print_result(const std::string& text);

/// Prints to standard error.
void report(const Fault& fault);

/// Fills the place of any standard stream that is closed, so that no file or socket gets its number and its messages.
/// Writing to it still fails.
void hold_standard_streams();

}  // namespace rankfold::program
