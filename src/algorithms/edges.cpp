#include "algorithms/edges.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/axes.hpp"
#include "core/checks.hpp"
#include "kernels/histogram/weights.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index default_bins = 256;

/// The first edge that is NaN, or not above the one before it.
std::optional<Index> first_unusable(const std::vector<double>& edges) {
  for (Index i = 0; i < std::ssize(edges); ++i) {
    if (std::isnan(edges[i]) || (i > 0 && edges[i] <= edges[i - 1])) return i;
  }
  return std::nullopt;
}

/// An infinite value is in no bin, even beside an infinite edge.
Edges listed_edges(std::vector<double> edges) {
  constexpr double greatest = std::numeric_limits<double>::max();
  for (double& edge : edges) edge += 0.0;
  return {{std::max(edges.front(), -greatest), std::min(edges.back(), greatest), std::ssize(edges) - 1},
          std::move(edges)};
}

Edges edges_between(const EdgeRule& rule, Limits limits, const std::string& origin) {
  const Index bins = rule.bins.value_or(default_bins);
  const bool is_one_value = limits.first == limits.second;
  if (rule.is_logarithmic) {
    const double widening = is_one_value ? 2 : 1, low = limits.first / widening, high = limits.second * widening;
    if (low > 0 && std::isfinite(high)) {
      std::vector<double> edges = histogram::geometric_edges(low, high, bins);
      if (!first_unusable(edges)) return listed_edges(std::move(edges));
    }
  } else {
    const double widening = is_one_value ? 0.5 : 0;
    if (const histogram::Binning binning(limits.first - widening, limits.second + widening, bins); binning.usable())
      return {binning};
  }
  throw InputError("{}: {} {}bins from {} to {} have no distinct, finite edges in float64; give another {} or {}",
                   origin, bins, rule.is_logarithmic ? "logarithmic " : "", limits.first, limits.second,
                   mention(rule.prefix + "range"), mention(rule.prefix + "bins"));
}

}  // namespace

void EdgeRule::check() const {
  const std::string of_bins = prefix + "bins", of_range = prefix + "range", of_list = prefix + "bin-edges";
  for (const Given& other : {Given(of_bins, bins), Given(of_range, range), Given("log", is_logarithmic)})
    forbid_together({of_list, listed}, other);
  if (bins) require_within(of_bins, *bins, 1, histogram::most_bins);
  if (!range) return;
  const auto [low, high] = *range;
  if (low > high) throw InputError("{}: {} is above {}; give the lower limit first", mention(of_range), low, high);
  if (is_logarithmic && !(low > 0))
    throw InputError("{}: with {} the lower limit must be above 0, but is {}", mention(of_range), mention_flag("log"),
                     low);
  edges_between(*this, *range, mention(of_range));
}

/// A table of text may hold the list as one row or one column.
Index EdgeRule::open(Job& job) {
  source = job.input(whole(listed), prefix.empty() ? "bin_edges" : "y_bin_edges");
  if (!source) return bins.value_or(default_bins);
  if (source->size() < 2 || source->size() > histogram::most_bins + 1 ||
      std::ranges::count(source->shape(), source->size()) == 0) {
    throw InputError("{}: {} has shape {}, but must be a list of 2 to {} edges", mention(prefix + "bin-edges"),
                     source->name(), to_string(source->shape()), histogram::most_bins + 1);
  }
  return source->size() - 1;
}

Edges EdgeRule::edges(Job& job, std::optional<Limits> found, const std::string& name) const {
  if (range) return edges_between(*this, *range, mention(prefix + "range"));
  if (!source) return edges_between(*this, found.value_or(is_logarithmic ? Limits{1, 10} : Limits{0, 1}), name);
  std::vector<double> edges = gather_as_float64(job, *source);
  if (const std::optional<Index> odd = first_unusable(edges)) {
    throw InputError("{}: edges must increase, but edge {} of {}, counted from 0, is {}", mention(prefix + "bin-edges"),
                     *odd, source->name(), edges[*odd]);
  }
  return listed_edges(std::move(edges));
}

}  // namespace rankfold::algorithms
