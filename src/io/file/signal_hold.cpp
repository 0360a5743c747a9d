#include "io/file/signal_hold.hpp"

#include <atomic>
#include <limits>

namespace rankfold::io {
namespace {

/// Negative once the end has begun.
std::atomic<int> holds = 0;
std::atomic<int> waiting_signal = 0;
std::atomic<void (*)(int)> ending = nullptr;

void end_now() { ending.load()(waiting_signal); }

void end_if_due() {
  int none = 0;
  if (waiting_signal != 0 && holds.compare_exchange_strong(none, std::numeric_limits<int>::min())) end_now();
}

}  // namespace

SignalHold::SignalHold() {
  if (holds++ < 0) end_now();  // another thread is clearing up, and would miss what this one makes
}

SignalHold::~SignalHold() {
  --holds;
  end_if_due();
}

void end_when_unheld(void (*end)(int), int signal) {
  ending = end;
  waiting_signal = signal;
  end_if_due();
}

}  // namespace rankfold::io
