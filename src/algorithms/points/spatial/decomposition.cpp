#include "algorithms/points/spatial/decomposition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/tree/routing.hpp"

namespace rankfold::algorithms {
namespace {

// A region's size is then known to about 1.6% at each stage of the cutting.
constexpr Index samples_per_rank = 4096;
// One in so many is enough to judge the domains as they are.
constexpr std::size_t thinning = 4;
// One rank makes so many levels of a group's cuts, so what it receives does not grow with the ranks.
constexpr int levels_per_stage = 3;

// Domains stay unless the busiest rank has more than this many times its share of the rows, or the mean row lies in
// more other domains than this, or has more of them within its domain's margin.
constexpr double most_load = 1.15, most_overlap = 0.15, most_neighbours = 0.6;
// Of the width of the middle half of a domain's rows. A quarter of a cube's volume is then near other cubes.
constexpr double margin_share = 0.08;

template <class T>
T squared_margin_of(std::vector<tree::Sample<T>> samples) {
  T widest = 0;
  for (int axis = 0; axis < 3 && !samples.empty(); ++axis) {
    const auto quartile = [&](std::size_t which) {
      const auto place = samples.begin() + which * samples.size() / 4;
      std::ranges::nth_element(samples, place, {},
                               [&](const tree::Sample<T>& sample) { return sample.at.along(axis); });
      return place->at.along(axis) * static_cast<T>(margin_share);
    };
    widest = std::max(widest, quartile(3) - quartile(1));
  }
  return widest * widest;
}

template <class T>
std::vector<tree::TopNode<T>> top_tree_of(const std::vector<tree::Box<T>>& boxes) {
  std::vector<tree::TopNode<T>> leaves;
  leaves.reserve(boxes.size());
  for (int rank = 0; rank < std::ssize(boxes); ++rank) leaves.push_back({boxes[rank], 0, rank});
  return tree::build_top_tree(std::move(leaves));
}

template <class T>
bool can_stay(Job& job, const std::vector<tree::Sample<T>>& samples, const Decomposition<T>& as_given) {
  const tree::TopTree<T> domains{as_given.domains.data(), static_cast<int>(as_given.domains.size())};
  const tree::Homes<T> homes{{}, domains, job.rank(), as_given.own_domain, as_given.squared_margin};
  std::vector<Index> counts(job.ranks() + 3);
  Index &all = counts.rbegin()[0], &overlaps = counts.rbegin()[1], &neighbours = counts.rbegin()[2];
  // Where all domains overlap, a few samples show it, and each costs as much as there are ranks.
  const Index enough = 4 * std::ssize(samples);
  for (const tree::Sample<T>& sample : samples) {
    const int home = homes.of(sample.at, sample.index);
    counts[home] += std::llround(16 * sample.weight);
    ++all;
    if (neighbours > enough) continue;
    domains.for_each_leaf(
        [&](const tree::TopNode<T>& node) { return least_squared(node.box, sample.at) <= as_given.squared_margin; },
        [&](const tree::TopNode<T>& leaf) {
          neighbours += leaf.rank != home;
          overlaps += leaf.rank != home && least_squared(leaf.box, sample.at) == 0;
        });
  }
  std::ranges::copy(job.world().sum(counts), counts.begin());
  const auto is_within = [](Index count, double share, Index of) {
    return static_cast<double>(count) <= share * static_cast<double>(of);
  };
  const std::span loads(counts.data(), job.ranks());
  return is_within(std::ranges::max(loads) * job.ranks(), most_load, std::reduce(loads.begin(), loads.end())) &&
         is_within(overlaps, most_overlap, all) && is_within(neighbours, most_neighbours, all);
}

/// Collective. At each stage the middle rank of each group gets some of the samples in the group's cell, and cuts it.
template <class T>
std::vector<tree::Cut<T>> cut_space(const Sampler<T>& sampler, const Reach& reach) {
  Job& job = sampler.job;
  const std::vector<tree::Sample<T>>& samples = sampler.samples;
  struct Numbered {
    Index number;
    tree::Cut<T> cut;
  };
  std::vector<tree::Cut<T>> cuts(job.ranks());
  const auto middle_of = [](Range group) { return (group.begin + group.end) / 2; };
  const auto descend = [&](Range& group, const auto& is_upper) {
    for (int level = 0; level < levels_per_stage && group.size() > 1; ++level)
      (is_upper(middle_of(group)) ? group.begin : group.end) = middle_of(group);
  };
  Range own{0, job.ranks()};
  std::vector<Range> groups(samples.size(), own);
  for (Index largest = job.ranks(); largest > 1; largest = ceil_div(largest, 1 << levels_per_stage)) {
    std::vector<std::vector<tree::Sample<T>>> sent(job.ranks());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Index size = groups[i].size();
      if (size > 1 && tree::scrambled(samples[i].index + largest) % size < 1 << levels_per_stage)
        sent[middle_of(groups[i])].push_back(samples[i]);
    }
    std::vector<tree::Sample<T>> received = job.world().all_to_all(sent);
    const double unsent = std::max(1.0, static_cast<double>(own.size()) / (1 << levels_per_stage));
    if (reach.has_lists)
      tree::weigh_by_neighbours<T>(received, *reach.radius, unsent * static_cast<double>(sampler.stride));
    std::vector<tree::Cut<T>> made(job.ranks(), {.axis = -1});
    tree::cut_up<T>(made, received, static_cast<int>(own.begin), static_cast<int>(own.end), levels_per_stage);
    std::vector<Numbered> news;
    for (Index number = own.begin; number < own.end; ++number) {
      if (made[number].axis >= 0) news.push_back({number, made[number]});
    }
    for (const std::vector<Numbered>& some : job.world().gather_values(news)) {
      for (const auto& [number, cut] : some) cuts[number] = cut;
    }
    descend(own, [&](Index middle) { return job.rank() >= middle; });
    for (std::size_t i = 0; i < samples.size(); ++i)
      descend(groups[i], [&](Index middle) {
        return cuts[middle].is_upper(samples[i].at.along(cuts[middle].axis), samples[i].index);
      });
  }
  return cuts;
}

}  // namespace

template <class T>
Sampler<T>::Sampler(Job& for_job, Index all_rows)
    : job(for_job), stride(std::max<Index>(all_rows / (job.ranks() * samples_per_rank), 1)) {}

template <class T>
void Sampler<T>::add(const tree::Rows<T>& rows, Index first_index, bool shapes) {
  // Counted on from the samples so far, so that two equal clouds do not give the same points.
  const Index skipped = std::ssize(samples);
  auto words = Buffer<Index>::zeros(job.device(), 4 * (skipped + ceil_div(rows.count, stride)));
  dispatch(job.device(), [&](const auto& on) {
    take_samples(on, tree::Sampling<T>{rows, skipped * stride, stride, words.data()});
  });
  if (shapes) domain.include(box_around(job.device(), rows));
  for (tree::Sample<T> sample : samples_in<T>(words)) {
    sample.index += first_index - skipped * stride;
    samples.push_back(sample);
  }
}

template <class T>
Decomposition<T> decompose(const Sampler<T>& sampler, const Reach& reach) {
  std::vector<tree::Box<T>> parts;
  for (const auto& one : sampler.job.world().gather_values(std::vector{sampler.domain})) parts.push_back(one.front());
  std::vector<tree::Sample<T>> some;
  for (std::size_t i = 0; i < sampler.samples.size(); i += thinning) some.push_back(sampler.samples[i]);
  if (reach.has_lists)
    tree::weigh_by_neighbours<T>(some, *reach.radius, static_cast<double>(thinning * sampler.stride));
  Decomposition<T> decomposition{{}, top_tree_of(parts), sampler.domain, squared_margin_of(some)};
  if (!can_stay(sampler.job, some, decomposition)) {
    decomposition = {cut_space(sampler, reach)};
    tree::Box<T> all = tree::Box<T>::empty();
    for (const tree::Box<T>& part : parts) all.include(part);
    parts = tree::cells_of(decomposition.cuts, all);
  }
  if (!reach.radius) return decomposition;
  decomposition.squared_margin = 0;  // a halo serves only the queries that are within the domain
  for (tree::Box<T>& part : parts) {
    if (part.low.x <= part.high.x) part = tree::grown(part, {0, reach.radius, reach.in_plan});
  }
  decomposition.covers = top_tree_of(parts);
  return decomposition;
}

template struct Sampler<float>;
template struct Sampler<double>;
template Decomposition<float> decompose(const Sampler<float>&, const Reach&);
template Decomposition<double> decompose(const Sampler<double>&, const Reach&);

}  // namespace rankfold::algorithms
