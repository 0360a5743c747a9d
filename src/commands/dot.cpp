#include "algorithms/small_jobs.hpp"
#include "commands/command.hpp"

namespace rankfold::commands {
namespace {

Task prepare_dot(const Arguments& arguments) {
  return [a = arguments.operand(0), b = arguments.operand(1)](Job& job, Summary& summary) {
    const DotResult result = algorithms::dot(job, a, b);
    const auto report = [&](const auto& value) {
      summary.set("count", result.count);
      summary.set("value", value);
      summary.say("{}", value);
    };
    result.integer ? report(*result.integer) : report(result.value);
  };
}

}  // namespace

Command dot_command() {
  return {.name = "dot",
          .purpose = "The exact dot product of two arrays",
          .operands = {"A", "B"},
          .example = "rankfold dot a.npy b.npy",
          .prepare = prepare_dot};
}

}  // namespace rankfold::commands
