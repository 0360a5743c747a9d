#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command denoise_command() {
  return {.name = "denoise", .prepare = [](const Arguments&) -> Task { throw InputError("denoise is not built yet"); }};
}

}  // namespace rankfold::commands
