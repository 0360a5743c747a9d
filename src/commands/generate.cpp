#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command generate_command() {
  return {.name = "generate",
          .prepare = [](const Arguments&) -> Task { throw InputError("generate is not built yet"); }};
}

}  // namespace rankfold::commands
