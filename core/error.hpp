#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace rankfold {

enum class Status { done = 0, failed = 1, bad_input = 2, stopped = 75 };

/// What ends a command. The message names the file or option, the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

/// Bad usage or input.
class InputError : public Error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : Error(Status::bad_input, fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A failure while running.
class RunError : public Error {
 public:
  template <class... Args>
  explicit RunError(fmt::format_string<Args...> format, Args&&... args)
      : Error(Status::failed, fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The exception being handled, as an Error.
Error current_error();

/// Prints to standard error.
void report(const Error& error);

}  // namespace rankfold
