#include "commands/session.hpp"
#include "pipeline/signals.hpp"

int main(int argc, char** argv) {
  using namespace rankfold;
  using namespace rankfold::commands;

  install_signal_handlers();
  try {
    Session session({score_command(), nearest_command(), denoise_command(), histogram_command(), dot_command(),
                     add_command(), recur_command(), batch_command(), generate_command(), doctor_command()});
    const char* version = built_with_cuda ? "rankfold " RANKFOLD_VERSION : "rankfold " RANKFOLD_VERSION " (CPU only)";
    return static_cast<int>(session.run({argv + 1, argv + argc}, version));
  } catch (const std::exception&) {  // before the ranks have met, so each must speak for itself
    const Error error = current_error();
    report(error);
    return static_cast<int>(error.status());
  }
}
