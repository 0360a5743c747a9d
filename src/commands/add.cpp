#include "algorithms/small_jobs.hpp"
#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

const OptionTable<AddOptions> add_table{{&AddOptions::out, {"output", "FILE", "where to write the sums"}}};

Task prepare_add(const Arguments& arguments) {
  const AddOptions options = add_table.read(arguments);
  algorithms::check(options);
  return [options, a = arguments.operand(0), b = arguments.operand(1), path = arguments.text_if_given("output")](
             Job& job, Summary& summary) {
    const algorithms::Added sums = algorithms::add(job, a, b, options);
    summary.set("count", sums.count);
    summary.set("dtype", std::string(name_of(sums.dtype)));
    summary.say("Added {} and {} into {}: {} of shape {}", name_of(sums.first), name_of(sums.second),
                path.value_or("an array"), name_of(sums.dtype), to_string(sums.shape));
  };
}

}  // namespace

Command add_command() {
  return {.name = "add",
          .purpose = "The sum of two arrays, element by element",
          .operands = {"A", "B"},
          .options = add_table.options(),
          .example = "rankfold add a.npy b.npy -o sum.npy",
          .prepare = prepare_add};
}

}  // namespace rankfold::commands
