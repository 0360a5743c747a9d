#include "program/console.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "io/lines/cells.hpp"

namespace rankfold::program {
namespace {

constexpr double seconds_between_bars = 0.2;
constexpr double seconds_between_lines = 10;
constexpr int bar_width = 30;
constexpr const char* erase_line = "\r\033[K";

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string harmless(std::string_view text) {
  std::string shown;
  for (std::size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find('\n'), text.size());
    shown += io::printable(text.substr(0, end)) + (end < text.size() ? "\n" : "");
  }
  return shown;
}

void print_message(const char* heading, const std::string& message) {
  std::fprintf(stderr, "rankfold: %s%s\n", heading, harmless(spelled(message, Dialect::program)).c_str());
}

}  // namespace

Console::Console(bool enabled) : enabled_(enabled), terminal_(isatty(STDERR_FILENO)) {}

Console::~Console() { erase_bar(); }

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) std::fputs(erase_line, stderr);
}

void Console::notice(const std::string& message) {
  erase_bar();
  if (enabled_) print_message("", message);
}

void Console::progress(const std::string& activity, Index done, Index total) {
  if (done == 0) since_started_.lap();
  if (done == 0 || !enabled_ || since_shown_.seconds() < (terminal_ ? seconds_between_bars : seconds_between_lines))
    return;
  since_shown_.lap();
  const double seconds = since_started_.seconds();
  const double fraction = static_cast<double>(done) / static_cast<double>(total);
  const std::string state =
      fmt::format("{:.0f}%, {} left", 100 * fraction, format_duration(seconds / fraction - seconds));
  if (!terminal_) return notice(fmt::format("{}: {}", activity, state));
  const std::string filled(static_cast<std::size_t>(fraction * bar_width), '#');
  std::fputs(fmt::format("{}{} [{:<{}}] {}", erase_line, activity, filled, bar_width, state).c_str(), stderr);
  bar_shown_ = true;
}

void print_result(const std::string& text) {
  if (std::fputs(harmless(text).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw RunError("cannot write to standard output: {}", std::strerror(errno));
  }
}

void report(const Fault& fault) { print_message(fault.status() == Status::stopped ? "" : "error: ", fault.message()); }

void hold_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);  // which takes the lowest free number
  }
}

}  // namespace rankfold::program
