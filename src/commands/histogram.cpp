#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command histogram_command() {
  return {.name = "histogram",
          .prepare = [](const Arguments&) -> Task { throw InputError("histogram is not built yet"); }};
}

}  // namespace rankfold::commands
