#pragma once

namespace rankfold {

/// From now on SIGUSR1 asks for a stop, and SIGTERM, SIGINT and SIGHUP remove unfinished outputs and end the process.
void install_signal_handlers();

/// Whether SIGTERM and SIGINT, too, only ask for a stop, so that progress can be saved. A second SIGINT does not wait.
void stop_gently(bool gently);

/// Whether a stop was asked for since the last call.
bool take_stop_request();

}  // namespace rankfold
