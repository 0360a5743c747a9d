#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command dot_command() {
  return {.name = "dot", .prepare = [](const Arguments&) -> Task { throw InputError("dot is not built yet"); }};
}

}  // namespace rankfold::commands
