#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command nearest_command() {
  return {.name = "nearest", .prepare = [](const Arguments&) -> Task { throw InputError("nearest is not built yet"); }};
}

}  // namespace rankfold::commands
