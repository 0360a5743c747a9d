#include "program/signals.hpp"

#include <atomic>
#include <csignal>

#include "io/file/signal_hold.hpp"
#include "io/file/staged_file.hpp"

namespace rankfold::program {
namespace {

std::atomic<bool> gentle = true;
std::atomic<bool> interrupted = false;
std::atomic<bool> stop_requested = false;
/// The signal that would have ended the process.
std::atomic<int> postponed = 0;

void end_by(int number) {
  io::remove_staged_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_signal(int number) {
  const bool may_wait = number == SIGTERM || number == SIGXCPU || (number == SIGINT && !interrupted.exchange(true));
  if (number != SIGUSR1) postponed = number;
  if (number != SIGUSR1 && !(gentle && may_wait)) return io::end_when_unheld(end_by, number);
  stop_requested = true;
}

}  // namespace

void install_signal_handlers() {
  std::signal(SIGUSR1, on_signal);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU, SIGALRM, SIGVTALRM, SIGUSR2}) {
    // nohup, and a shell's background jobs, rely on an ignored signal staying ignored, and a profiler on its handler.
    if (const auto earlier = std::signal(number, on_signal); earlier != SIG_DFL) std::signal(number, earlier);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error, like a full disk
}

void stop_gently(bool gently) {
  gentle = gently;
  if (!gently && postponed != 0) end_by(postponed);
}

bool take_stop_request() { return stop_requested.exchange(false); }

}  // namespace rankfold::program
