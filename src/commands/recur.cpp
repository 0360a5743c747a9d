#include "algorithms/recur.hpp"

#include <fmt/ranges.h>

#include "commands/command.hpp"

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

decltype(RecurOptions::permutation) permutation_of(const Arguments& arguments) {
  const bool is_array = arguments.inputs.contains("permutation");
  if (!is_array && arguments.text("permutation") == "shuffle") return RecurOptions::Permutation::shuffle;
  if (!is_array && arguments.text("permutation") == "identity") return RecurOptions::Permutation::identity;
  return arguments.input("permutation");
}

Task prepare(const Arguments& arguments) {
  RecurOptions options{.out = arguments.output("output"),
                       .history = arguments.output("history"),
                       .lanes = arguments.integer("lanes"),
                       .steps = arguments.integer("steps"),
                       .chains = arguments.integer("chains"),
                       .permutation = permutation_of(arguments),
                       .initial = arguments.input("initial"),
                       .increments = arguments.input("increments"),
                       .every = arguments.integer("every")};
  if (arguments.has("seed")) options.seed = parse_unsigned("seed", arguments.text("seed"));
  algorithms::check(options);
  return [options](Job& job, Summary& summary) { summarise(summary, algorithms::recur(job, options)); };
}

}  // namespace

Command recur_command() {
  using Defaults = algorithms::RecurDefaults;
  return {
      .name = "recur",
      .purpose = "A loop that adds to lanes and permutes them, run in parallel over time",
      .options = {{"output", "FILE", "where to write the final states, (chains, lanes)"},
                  {"lanes", "N", "values in a state, unless a file's shape says", std::to_string(Defaults::lanes)},
                  {"steps", "N", "steps in a chain, unless a file's shape says", std::to_string(Defaults::steps)},
                  {"chains", "N", "independent chains, unless a file's shape says", std::to_string(Defaults::chains)},
                  {"seed", "N", "the key of the random increments", std::to_string(Defaults::seed)},
                  {"permutation", "shuffle|identity|FILE", "the lane that each lane takes its value from", "shuffle"},
                  {"initial", "FILE", "the state to start from, (lanes) or (chains, lanes)"},
                  {"increments", "FILE", "integers to use instead, (steps, lanes) or (chains, steps, lanes)"},
                  {"history", "FILE", "where to write the states along the way, (chains, steps / N, lanes)"},
                  {"every", "N", "keep the state after every Nth step in the history",
                   std::to_string(Defaults::every)}},
      .example = "rankfold recur --steps 1000000 --history states.npy --every 1000",
      .prepare = prepare};
}

}  // namespace rankfold::commands
