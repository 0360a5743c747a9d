#pragma once

// Runs a library that may crash, or clash with the host's, out of reach of the process that has loaded rankfold.

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file/file.hpp"

namespace rankfold::io {

/// A program that is spoken to through a socket. It starts with all signals blocked, and with
/// /dev/null as its outputs. helper_side.hpp has what it must do itself.
///
/// It is spawned and not forked. A fork would run the host's fork handlers, some of which wait for busy threads, and
/// would keep a copy of each page that the host changes afterwards.
class HelperProcess {
 public:
  /// The helper's own descriptors.
  static constexpr int socket_descriptor = 0;
  static constexpr int file_descriptor = 3;

  /// `image` is an executable. With none, the first word names one. `file` is left open for it. A failure is a
  /// RunError.
  HelperProcess(const char* title, std::string_view image, std::vector<std::string> words, const File& file);
  HelperProcess(const HelperProcess&) = delete;
  /// Waits until the helper has ended.
  ~HelperProcess();

  std::string_view title() const { return title_; }
  /// False in a fork of the process that started it, which must not speak to it.
  bool is_ours() const;

  /// If the helper has ended, the next receive says so.
  void send(std::span<const std::byte> bytes) const;
  /// False if the helper ends before it has sent that much.
  bool receive(std::span<std::byte> bytes) const;

 private:
  const char* title_;
  pid_t owner_;
  pid_t id_ = 0;
  int socket_ = -1;
};

}  // namespace rankfold::io
