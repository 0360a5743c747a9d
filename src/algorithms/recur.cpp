#include "kernels/recur/recur.hpp"

#include <numeric>

#include "algorithms/recur_passes.hpp"
#include "algorithms/small_jobs.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

using Permutation = RecurOptions::Permutation;

// A count that an option or an input's shape may give. All that give it must agree.
class Extent {
 public:
  Extent(const char* name, std::optional<Index> given, Index fallback, Index least, Index most)
      : name_(name), least_(least), most_(most), value_(given.value_or(fallback)) {
    require_within(name, value_, least, most);
    if (given) origin_ = mention(name);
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

struct Extents {
  explicit Extents(const RecurOptions& options)
      : chains("chains", options.chains, RecurDefaults::chains, 0, element_limit),
        steps("steps", options.steps, RecurDefaults::steps, 0, element_limit),
        lanes("lanes", options.lanes, RecurDefaults::lanes, 1, recur::lane_limit) {}

  Extent chains;
  Extent steps;
  Extent lanes;
};

// Opens integers with `axes` axes, and perhaps one more in front. `shapes` says so in words.
std::shared_ptr<const io::Source> open_integers(Job& job, const Input& input, const char* option, Index axes,
                                                std::string_view shapes) {
  auto source = job.input(input, option);
  if (!source) return nullptr;
  if (is_float(source->dtype())) {
    throw InputError("{} holds {}, but {} needs integers", source->name(), name_of(source->dtype()), mention(option));
  }
  const Index found = std::ssize(source->shape());
  if (found != axes && found != axes + 1) {
    throw InputError("{} has shape {}, but {} needs {}", source->name(), to_string(source->shape()), mention(option),
                     shapes);
  }
  return source;
}

// One state for all chains is a small table, which every rank gives whole.
Input whole_if_one_state(const Input& initial) {
  const auto* array = std::get_if<ConstView>(&initial.origin);
  return array && array->shape.size() == 1 && array->shape.front() > 0 ? whole(initial) : initial;
}

// As in NumPy, a first extent of 1 stands for any number of chains.
ChainInput per_chain(std::shared_ptr<const io::Source> source, Index axes, Extents& extents) {
  if (!source) return {};
  const Shape& shape = source->shape();
  const bool shared = std::ssize(shape) == axes || shape.front() == 1;
  if (!shared) extents.chains.take(shape.front(), *source);
  if (axes == 2) extents.steps.take(shape[shape.size() - 2], *source);
  extents.lanes.take(shape.back(), *source);
  const Index width = element_count({shape.end() - axes, shape.end()}, source->name());
  return {std::move(source), width, shared};
}

// The input whose rows are the chains and are distributed over the ranks, if there is one.
const io::Source* holder_of_chains(const Recurrence& r) {
  for (const auto& [source, axes] : {std::pair{r.increments.source.get(), 3U}, std::pair{r.initial.source.get(), 2U}}) {
    if (source && source->is_distributed() && source->shape().size() == axes && source->row_count() == r.chains)
      return source;
  }
  return nullptr;
}

std::vector<int> read_permutation(Job& job, const Input& input, Extents& extents) {
  require({"permutation", input});
  const auto source = open_integers(job, whole(input), "permutation", 1, "one row or column");
  const Index lanes = source->size();
  if (source->shape().front() != lanes && source->shape().back() != lanes) {
    throw InputError("{} has shape {}, but {} needs one row or column", source->name(), to_string(source->shape()),
                     mention("permutation"));
  }
  extents.lanes.take(lanes, *source);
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
  throw InputError("the perfect shuffle needs an even number of lanes, not {}; give another {}", lanes,
                   mention("permutation"));
}

std::vector<int> choose_permutation(Job& job, const RecurOptions& options, Extents& extents) {
  if (const auto* input = std::get_if<Input>(&options.permutation)) return read_permutation(job, *input, extents);
  const auto lanes = static_cast<int>(extents.lanes.value());
  if (std::get<Permutation>(options.permutation) == Permutation::shuffle) {
    check_shuffle(lanes);
    return recur::perfect_shuffle(lanes);
  }
  std::vector<int> identity(lanes);
  std::iota(identity.begin(), identity.end(), 0);
  return identity;
}

Recurrence open_arrays(Job& job, const RecurOptions& options) {
  Extents extents(options);
  Recurrence r{.seed = options.seed.value_or(RecurDefaults::seed)};
  r.increments = per_chain(
      open_integers(job, options.increments, "increments", 2, "(steps, lanes) or (chains, steps, lanes)"), 2, extents);
  r.initial = per_chain(
      open_integers(job, whole_if_one_state(options.initial), "initial", 1, "(lanes) or (chains, lanes)"), 1, extents);
  r.permutation = choose_permutation(job, options, extents);
  r.chains = extents.chains.value();
  r.steps = extents.steps.value();
  r.lanes = extents.lanes.value();
  element_count({r.steps, r.lanes}, fmt::format("{} and {}", mention("steps"), mention("lanes")));
  element_count({r.chains, r.lanes}, fmt::format("{} and {}", mention("chains"), mention("lanes")));
  r.every = options.history ? options.every.value_or(RecurDefaults::every) : std::max<Index>(r.steps, 1);
  const io::Source* holder = holder_of_chains(r);
  r.states = job.output(options.out, {"out", DType::int64, {r.chains, r.lanes}, holder});
  r.history = job.output(options.history, {"history", DType::int64, {r.chains, r.steps / r.every, r.lanes}, holder});
  return r;
}

}  // namespace

void check(const RecurOptions& options) {
  require_with({"every", options.every}, {"history", options.history});
  forbid_together({"seed", options.seed}, {"increments", options.increments});
  const Extents extents(options);
  if (options.every) require_within("every", *options.every, 1, element_limit);
  const auto* pattern = std::get_if<Permutation>(&options.permutation);
  if (pattern && *pattern == Permutation::shuffle) check_shuffle(extents.lanes.value());
}

RecurResult recur(Job& job, const RecurOptions& options) {
  check(options);
  const Recurrence r = open_arrays(job, options);
  FinalStates states = run_passes(job, r);
  if (r.chains == 0) states.first_chain.clear();
  return {r.chains, r.steps, r.lanes, std::move(states.first_chain), exact::to_decimal(states.sum)};
}

}  // namespace rankfold::algorithms
