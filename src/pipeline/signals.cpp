#include "pipeline/signals.hpp"

#include <atomic>
#include <csignal>

#include "io/staged_file.hpp"

namespace rankfold {
namespace {

std::atomic<bool> gentle = false;
std::atomic<bool> interrupted = false;
std::atomic<bool> stop_requested = false;

void on_signal(int number) {
  const bool may_wait = number == SIGTERM || (number == SIGINT && !interrupted.exchange(true));
  if (number == SIGUSR1 || (gentle && may_wait)) {
    stop_requested = true;
    return;
  }
  io::remove_staged_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void install_signal_handlers() {
  for (const int number : {SIGUSR1, SIGTERM, SIGINT, SIGHUP}) {
    // nohup, and a shell's background jobs, rely on an ignored signal staying ignored.
    if (std::signal(number, on_signal) == SIG_IGN && number != SIGUSR1) std::signal(number, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error, like a full disk
}

void stop_gently(bool gently) { gentle = gently; }

bool take_stop_request() { return stop_requested.exchange(false); }

}  // namespace rankfold
