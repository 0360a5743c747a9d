#include "commands/command.hpp"
#include "core/error.hpp"

namespace rankfold::commands {

Command score_command() {
  return {.name = "score", .prepare = [](const Arguments&) -> Task { throw InputError("score is not built yet"); }};
}

}  // namespace rankfold::commands
