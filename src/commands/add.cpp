#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command add_command() {
  return {.name = "add", .prepare = [](const Arguments&) -> Task { throw InputError("add is not built yet"); }};
}

}  // namespace rankfold::commands
