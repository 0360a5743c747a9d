#include "kernels/recur/recur.hpp"

#include <fmt/format.h>

#include <numeric>

#include "commands/command.hpp"
#include "commands/recur_passes.hpp"
#include "core/error.hpp"

namespace rankfold::commands {
namespace {

constexpr Index lanes_shown = 32;

// A count that an option or a file's shape may give. All that give it must agree.
class Extent {
 public:
  Extent(const Arguments& arguments, const std::string& name, Index least, Index most)
      : name_(name), least_(least), most_(most), value_(arguments.integer(name, least, most)) {
    if (arguments.has(name)) origin_ = "--" + name;
  }

  Index value() const { return value_; }

  void take(Index value, const io::Source& source) {
    const std::string origin = fmt::format("{}, of shape {},", source.name(), to_string(source.shape()));
    if (!origin_.empty() && value != value_) {
      throw InputError("{} gives {} {}, but {} gives {}; they must agree", origin, value, name_, origin_, value_);
    }
    if (value < least_ || value > most_) {
      throw InputError("{} gives {} {}, but there must be from {} to {}", origin, value, name_, least_, most_);
    }
    value_ = value;
    if (origin_.empty()) origin_ = origin;
  }

 private:
  std::string name_;
  Index least_;
  Index most_;
  Index value_;
  std::string origin_;
};

struct Options {
  Extent chains;
  Extent steps;
  Extent lanes;
  std::uint64_t seed;
  Index every;
  std::string permutation;
  std::optional<std::string> initial;
  std::optional<std::string> increments;
  std::optional<std::string> output;
  std::optional<std::string> history;
};

// Opens integers with `axes` axes, and perhaps one more in front. `shapes` says so in words.
std::shared_ptr<const io::Source> open_integers(Job& job, const std::string& name, std::string_view option, Index axes,
                                                std::string_view shapes) {
  auto source = job.input(name);
  if (is_float(source->dtype())) {
    throw InputError("{} holds {}, but --{} needs integers", name, name_of(source->dtype()), option);
  }
  const Index found = std::ssize(source->shape());
  if (found != axes && found != axes + 1) {
    throw InputError("{} has shape {}, but --{} needs {}", name, to_string(source->shape()), option, shapes);
  }
  return source;
}

// As in NumPy, a first extent of 1 stands for any number of chains.
ChainInput per_chain(std::shared_ptr<const io::Source> source, Index axes, Options& options) {
  const Shape& shape = source->shape();
  const bool shared = std::ssize(shape) == axes || shape.front() == 1;
  if (!shared) options.chains.take(shape.front(), *source);
  if (axes == 2) options.steps.take(shape[shape.size() - 2], *source);
  options.lanes.take(shape.back(), *source);
  const Index width = element_count({shape.end() - axes, shape.end()}, source->name());
  return {std::move(source), width, shared};
}

std::vector<int> read_permutation(Job& job, Options& options) {
  const auto source = open_integers(job, options.permutation, "permutation", 1, "one row or column");
  const Index lanes = source->size();
  if (source->shape().front() != lanes && source->shape().back() != lanes) {
    throw InputError("{} has shape {}, but --permutation needs one row or column", source->name(),
                     to_string(source->shape()));
  }
  options.lanes.take(lanes, *source);
  std::vector<int> permutation;
  std::vector<bool> taken(lanes);
  visit(source->dtype(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      std::vector<T> values(lanes);
      source->read({0, lanes}, reinterpret_cast<std::byte*>(values.data()));
      for (const T value : values) {
        const bool is_lane = std::cmp_greater_equal(value, 0) && std::cmp_less(value, lanes);
        if (!is_lane || taken[value]) {
          throw InputError("{} is not a permutation: element {} {} {}, and each of 0 to {} must appear once",
                           source->name(), permutation.size(), is_lane ? "repeats" : "is", value, lanes - 1);
        }
        taken[value] = true;
        permutation.push_back(static_cast<int>(value));
      }
    }
  });
  return permutation;
}

void check_shuffle(Index lanes) {
  if (lanes % 2 == 0) return;
  throw InputError("the perfect shuffle needs an even number of lanes, not {}; give another --permutation", lanes);
}

std::vector<int> choose_permutation(Job& job, Options& options) {
  const auto lanes = static_cast<int>(options.lanes.value());
  if (options.permutation == "shuffle") {
    check_shuffle(lanes);
    return recur::perfect_shuffle(lanes);
  }
  if (options.permutation != "identity") return read_permutation(job, options);
  std::vector<int> identity(lanes);
  std::iota(identity.begin(), identity.end(), 0);
  return identity;
}

Recurrence open_files(Job& job, Options options) {
  Recurrence r{.seed = options.seed};
  if (options.increments) {
    const auto* shapes = "(steps, lanes) or (chains, steps, lanes)";
    r.increments = per_chain(open_integers(job, *options.increments, "increments", 2, shapes), 2, options);
  }
  if (options.initial) {
    r.initial = per_chain(open_integers(job, *options.initial, "initial", 1, "(lanes) or (chains, lanes)"), 1, options);
  }
  r.permutation = choose_permutation(job, options);
  r.chains = options.chains.value();
  r.steps = options.steps.value();
  r.lanes = options.lanes.value();
  element_count({r.steps, r.lanes}, "--steps and --lanes");
  element_count({r.chains, r.lanes}, "--chains and --lanes");
  r.every = options.history ? options.every : std::max<Index>(r.steps, 1);
  if (options.output) r.states = job.output({*options.output, DType::int64, {r.chains, r.lanes}});
  if (options.history) r.history = job.output({*options.history, DType::int64, {r.chains, r.steps / r.every, r.lanes}});
  return r;
}

void summarise(Summary& summary, const Recurrence& r, const FinalStates& states) {
  const std::string sum = exact::to_decimal(states.sum);
  summary.set("chains", r.chains);
  summary.set("steps", r.steps);
  summary.set("lanes", r.lanes);
  summary.set("sum", sum);
  summary.say("Chains: {}, steps: {}, lanes: {}", r.chains, r.steps, r.lanes);
  if (r.chains == 0) return summary.set("state", std::vector<double>{});
  for (Index lane = 0; lane < r.lanes; ++lane) summary.set(fmt::format("state/{}", lane), states.first_chain[lane]);
  const auto first = states.first_chain.begin();
  summary.say("Final state of chain 0: {}{}", fmt::join(first, first + std::min(r.lanes, lanes_shown), " "),
              r.lanes > lanes_shown ? " ..." : "");
  summary.say("Sum of all final states: {}", sum);
}

Task prepare(const Arguments& arguments) {
  arguments.require_with("every", "history");
  arguments.forbid_together("seed", "increments");
  const Options options{.chains = {arguments, "chains", 0, element_limit},
                        .steps = {arguments, "steps", 0, element_limit},
                        .lanes = {arguments, "lanes", 1, recur::lane_limit},
                        .seed = parse_unsigned("seed", arguments.text("seed")),
                        .every = arguments.integer("every", 1, element_limit),
                        .permutation = arguments.text("permutation"),
                        .initial = arguments.text_if_given("initial"),
                        .increments = arguments.text_if_given("increments"),
                        .output = arguments.text_if_given("output"),
                        .history = arguments.text_if_given("history")};
  if (options.permutation == "shuffle") check_shuffle(options.lanes.value());
  return [options](Job& job) {
    const Recurrence recurrence = open_files(job, options);
    summarise(job.summary(), recurrence, run_passes(job, recurrence));
  };
}

}  // namespace

Command recur_command() {
  return {
      .name = "recur",
      .purpose = "A loop that adds to lanes and permutes them, run in parallel over time",
      .options = {{"output", "FILE", "where to write the final states, (chains, lanes)"},
                  {"lanes", "N", "values in a state, unless a file's shape says", "32"},
                  {"steps", "N", "steps in a chain, unless a file's shape says", "1024"},
                  {"chains", "N", "independent chains, unless a file's shape says", "1"},
                  {"seed", "N", "the key of the random increments", "0"},
                  {"permutation", "shuffle|identity|FILE", "the lane that each lane takes its value from", "shuffle"},
                  {"initial", "FILE", "the state to start from, (lanes) or (chains, lanes)"},
                  {"increments", "FILE", "integers to use instead, (steps, lanes) or (chains, steps, lanes)"},
                  {"history", "FILE", "where to write the states along the way, (chains, steps / N, lanes)"},
                  {"every", "N", "keep the state after every Nth step in the history", "1"}},
      .example = "rankfold recur --steps 1000000 --history states.npy --every 1000",
      .prepare = prepare};
}

}  // namespace rankfold::commands
