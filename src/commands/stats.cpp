#include "algorithms/stats/stats.hpp"

#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const StatsOptions& options, const StatsResult& result) {
  const auto report = [&](const char* key, const auto& value) {
    summary.set(key, value);
    summary.say("{:<15}{}", key, value);
  };
  report("count", result.count);
  if (!result.shape.empty()) {
    summary.set("axes", result.axes);
    summary.set("shape", result.shape);
    if (options.by) summary.set("labels", result.labels);
    return summary.say("{:<15}{}", "cells", to_string(result.shape));
  }
  report("nan", result.nan);
  report("infinite", result.infinite);
  report("min", result.min);
  report("max", result.max);
  result.integer_sum ? report("sum", *result.integer_sum) : report("sum", result.sum);
  report("mean", result.mean);
  report("variance", result.variance);
  report("std", result.std);
  summary.set("quantiles", result.quantiles);
  for (std::size_t i = 0; i < result.quantiles.size(); ++i) {
    summary.say("quantile {:<5} {}", options.quantiles[i], result.quantiles[i]);
  }
}

void read_quantiles(Value value, StatsOptions& options) {
  value.text() == "none" ? options.quantiles.clear() : value >> options.quantiles;
}

const OptionTable<StatsOptions> stats_table{
    {&StatsOptions::out,
     {"output", "FILE", "each cell's figures: a variable for each in NetCDF or HDF5, or else a column"}},
    {&StatsOptions::axis, {"axis", "LIST", "the axes to reduce, by number or by name; by default, all"}},
    {&StatsOptions::weights, {"weights", "FILE", "for the sum, mean and variance; they broadcast to the data's shape"}},
    {&StatsOptions::by,
     {"by", "FILE", "an integer for each place on the one reduced axis; each label gets its own figures"}},
    {&StatsOptions::scratch, {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}},
    {read_quantiles, {"quantiles", "LIST", "shares from 0 to 1, or none to read the data only once", "0.25,0.5,0.75"}}};

Task prepare_stats(const Arguments& arguments) {
  const StatsOptions options = stats_table.read(arguments);
  forbid_together({"weights", options.weights},
                  {"quantiles", arguments.has("quantiles") && !options.quantiles.empty()});
  algorithms::check(options);
  return [options, data = arguments.operand(0)](Job& job, Summary& summary) {
    summarise(summary, options, algorithms::stats(job, data, options));
  };
}

}  // namespace

Command stats_command() {
  return {.name = "stats",
          .purpose = "The exact mean, variance and quantiles of an array, or along some of its axes",
          .operands = {"DATA"},
          .options = stats_table.options(),
          .example = "rankfold stats samples.npy --quantiles 0.05,0.5,0.95",
          .prepare = prepare_stats};
}

}  // namespace rankfold::commands
