#include "algorithms/small_jobs.hpp"
#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void read_shape(Value value, GenerateOptions& options) { options.shape = parse_shape(value.name, value.text()); }

const OptionTable<GenerateOptions> generate_table{
    {&GenerateOptions::out, {"output", "FILE", "where to write it"}},
    {read_shape, {"shape", "N,N,...", "its extents"}},
    {&GenerateOptions::dtype,
     {"dtype", "TYPE", "int8 to int64, uint8 to uint64, or float16 to float64",
      std::string(name_of(GenerateOptions().dtype))}},
    {&GenerateOptions::seed,
     {"seed", "N", "the same seed gives the same bytes", std::to_string(GenerateOptions().seed)}},
    {&GenerateOptions::noise,
     {"noise", "SIGMA", "add normal noise; by default 0.5 for clusters, 0.2 for signals, else none"}}};

Task prepare_generate(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const auto kind = parse_choice<Pattern>("KIND", name);
  require(arguments.given("shape"));
  const GenerateOptions options = generate_table.read(arguments);
  algorithms::check(kind, options);
  return [=, path = arguments.text_if_given("output")](Job& job, Summary& summary) {
    summary.set("count", algorithms::generate(job, kind, options).count);
    summary.say("Wrote {} {} of shape {} to {}", name, name_of(options.dtype), to_string(options.shape),
                path.value_or("an array"));
  };
}

}  // namespace

Command generate_command() {
  return {.name = "generate",
          .purpose = "Write test data: uniform, normal, ramp, clusters, signals, sphere or sheet",
          .operands = {"KIND"},
          .options = generate_table.options(),
          .example = "rankfold generate ramp --shape 160000,128 --dtype float32 -o ramp.npy",
          .prepare = prepare_generate};
}

}  // namespace rankfold::commands
