#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command recur_command() {
  return {.name = "recur", .prepare = [](const Arguments&) -> Task { throw InputError("recur is not built yet"); }};
}

}  // namespace rankfold::commands
