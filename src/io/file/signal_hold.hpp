#pragma once

#include "core/index.hpp"

namespace rankfold::io {

/// While one lives, on any thread, a signal does not end the process: it covers steps on the disk that belong together.
/// A signal mask would not do, since any thread of MPI or CUDA may take the signal.
class SignalHold : NonCopyable {
 public:
  SignalHold();
  ~SignalHold();
};

/// For a signal handler: calls `end(signal)`, which ends the process, as soon as no hold lives.
void end_when_unheld(void (*end)(int), int signal);

}  // namespace rankfold::io
