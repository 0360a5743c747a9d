#include <fmt/ranges.h>

#include "algorithms/small_jobs.hpp"
#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

constexpr Index lanes_shown = 32;

void summarise(Summary& summary, const RecurResult& result) {
  summary.set("chains", result.chains);
  summary.set("steps", result.steps);
  summary.set("lanes", result.lanes);
  summary.set("sum", result.sum);
  summary.set("state", result.state);
  summary.say("Chains: {}, steps: {}, lanes: {}", result.chains, result.steps, result.lanes);
  if (result.chains == 0) return;
  const auto first = result.state.begin();
  summary.say("Final state of chain 0: {}{}", fmt::join(first, first + std::min(result.lanes, lanes_shown), " "),
              result.lanes > lanes_shown ? " ..." : "");
  summary.say("Sum of all final states: {}", result.sum);
}

void read_permutation(Value value, RecurOptions& options) {
  const std::string word = value.arguments.text_if_given(value.name).value_or("");
  if (word == "identity") {
    options.permutation = RecurOptions::Permutation::identity;
  } else if (word != "shuffle") {
    value >> options.permutation.emplace<Input>();
  }
}

using Defaults = algorithms::RecurDefaults;
const OptionTable<RecurOptions> recur_table{
    {&RecurOptions::out, {"output", "FILE", "where to write the final states, (chains, lanes)"}},
    {&RecurOptions::lanes,
     {"lanes", "N", "values in a state, unless a file's shape says", std::to_string(Defaults::lanes)}},
    {&RecurOptions::steps,
     {"steps", "N", "steps in a chain, unless a file's shape says", std::to_string(Defaults::steps)}},
    {&RecurOptions::chains,
     {"chains", "N", "independent chains, unless a file's shape says", std::to_string(Defaults::chains)}},
    {&RecurOptions::seed, {"seed", "N", "the key of the random increments", std::to_string(Defaults::seed)}},
    {read_permutation,
     {.name = "permutation",
      .values = "shuffle|identity|FILE",
      .help = "the lane that each lane takes its value from",
      .fallback = "shuffle",
      .role = Option::Role::input}},
    {&RecurOptions::initial, {"initial", "FILE", "the state to start from, (lanes) or (chains, lanes)"}},
    {&RecurOptions::increments,
     {"increments", "FILE", "integers to use instead, (steps, lanes) or (chains, steps, lanes)"}},
    {&RecurOptions::history,
     {"history", "FILE", "where to write the states along the way, (chains, steps / N, lanes)"}},
    {&RecurOptions::every,
     {"every", "N", "keep the state after every Nth step in the history", std::to_string(Defaults::every)}}};

Task prepare_recur(const Arguments& arguments) {
  const RecurOptions options = recur_table.read(arguments);
  algorithms::check(options);
  return [options](Job& job, Summary& summary) { summarise(summary, algorithms::recur(job, options)); };
}

}  // namespace

Command recur_command() {
  return {.name = "recur",
          .purpose = "A loop that adds to lanes and permutes them, run in parallel over time",
          .options = recur_table.options(),
          .example = "rankfold recur --steps 1000000 --history states.npy --every 1000",
          .prepare = prepare_recur};
}

}  // namespace rankfold::commands
