#include "algorithms/vectors/kmeans/seeding.hpp"

#include <bit>
#include <queue>

#include "algorithms/distributor.hpp"
#include "algorithms/vectors/kmeans/assigner.hpp"
#include "algorithms/vectors/kmeans/sample.hpp"
#include "kernels/generate/values.hpp"

namespace rankfold::algorithms {
namespace {

using search::Gain;

constexpr Index least_sampled_rows = 8192, sampled_rows_per_cluster = 16;
constexpr Index candidates_per_choice = 4, most_neighbours = 8;

/// A quarter at most. The last uncovered clusters are drawn least often, so the batches shrink and their candidates
/// do not.
Index batch_for(Index clusters, Index left) {
  return left <= clusters / 64 ? left : std::max<Index>(std::min(clusters / 4, left / 2), 1);
}

/// Chooses a round's centroids among its candidates, on the host.
class Selector {
 public:
  Selector(const std::vector<Index>& candidates, const std::vector<double>& costs, const std::vector<Gain>& gains)
      : greatest_(std::ranges::max(costs)), starts_(candidates.size() + 2), parents_(candidates.size()) {
    weights_.reserve(costs.size());
    for (const double cost : costs) weights_.push_back(weight_of(cost));
    for (const Gain& gain : gains) ++starts_[gain.candidate + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    gainers_.resize(gains.size());
    for (const Gain& gain : gains) gainers_[starts_[gain.candidate + 1]++] = {gain.row, weight_of(gain.cost)};

    std::vector<int> candidate_at(costs.size(), -1);
    for (int candidate = 0; const Index row : candidates) candidate_at[row] = candidate++;
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Gain& gain : gains) {
      if (candidate_at[gain.row] >= 0 && gain.cost < costs[gain.row] / 4)
        crowds().join(candidate_at[gain.row], gain.candidate);
    }
  }

  /// One after another, those that lower the sum of the costs the most.
  std::vector<Index> best(Index most) {
    std::vector<std::pair<Index, Index>> entries;
    Index crowd_count = 0;
    for (Index candidate = 0; candidate < std::ssize(parents_); ++candidate) {
      entries.emplace_back(gain_of(candidate), -candidate);
      crowd_count += parents_[candidate] == candidate;
    }
    // Where a few crowds have drawn most candidates, the next round will have better ones than the rest are.
    most = std::min(most, ceil_div(crowd_count, 2));
    std::priority_queue queue{std::less(), std::move(entries)};
    std::vector<bool> is_served(parents_.size());
    std::vector<Index> chosen;
    // Gains only fall, so one that is still the greatest once it is brought up to date is the best.
    while (std::ssize(chosen) < most && (chosen.empty() || queue.top().first > 0)) {
      const Index promised = queue.top().first, candidate = -queue.top().second, crowd = crowds().root_of(candidate);
      queue.pop();
      if (is_served[crowd]) continue;
      if (const Index gain = gain_of(candidate); gain < promised) {
        queue.emplace(gain, -candidate);
        continue;
      }
      is_served[crowd] = true;
      chosen.push_back(candidate);
      for (const auto [row, weight] : gainers_of(candidate)) weights_[row] = std::min(weights_[row], weight);
    }
    return chosen;
  }

 private:
  struct Gainer {
    int row, weight;
  };

  /// Integers, so that their sums do not depend on the order of the gains.
  int weight_of(double cost) const { return static_cast<int>(cost / greatest_ * 0x1p30); }

  std::span<const Gainer> gainers_of(Index candidate) const {
    return {gainers_.begin() + starts_[candidate], gainers_.begin() + starts_[candidate + 1]};
  }

  Index gain_of(Index candidate) const {
    Index gain = 0;
    for (const auto [row, weight] : gainers_of(candidate)) gain += std::max(weights_[row] - weight, 0);
    return gain;
  }

  /// Of candidates that lie within half of their distance to any centroid. A row lists too few of those for one's
  /// choice to lower the others' gains, so a round takes only one.
  topk::Forest crowds() { return {parents_.data()}; }

  double greatest_;
  std::vector<int> weights_;
  std::vector<Index> starts_;
  std::vector<Gainer> gainers_;
  std::vector<Index> parents_;
};

class Seeder {
 public:
  Seeder(Job& job, const RowSample& sample, bool is_cosine, std::uint64_t seed)
      : job_(job), sample_(sample), is_cosine_(is_cosine), seed_(seed), costs_(sample.source().row_count(), INFINITY) {
    if (!is_cosine) return;
    // On a sphere, a row of zeros is as far from one centroid as from any other.
    for (const Index row : sample.rows_of_zeros()) costs_[row] = 0;
  }

  Buffer<std::byte> run(Index clusters) {
    const Index row_bytes = sample_.row_bytes();
    const Index trials = std::min<Index>(2 + std::bit_width(static_cast<std::uint64_t>(clusters)), most_neighbours);
    const Index least_candidates = std::max(trials, clusters / 4);
    Buffer<std::byte> seeds(job_.device(), clusters * row_bytes);
    Index count = 0;
    const auto append = [&](const Buffer<std::byte>& rows) {
      job_.device().copy(seeds.data() + count * row_bytes, rows.data(), rows.bytes());
      count += rows.bytes() / row_bytes;
    };
    while (count < clusters) {
      const Index batch = batch_for(clusters, clusters - count);
      const std::vector<Index> rows = draw(count == 0 ? 1 : std::max(batch * candidates_per_choice, least_candidates));
      if (rows.empty()) break;
      const Buffer<std::byte> candidates = sample_.gather(rows);
      find_gains(candidates, most_neighbours);
      const std::vector<Index> chosen = count == 0 ? std::vector<Index>{0} : Selector(rows, costs_, gains_).best(batch);
      const Buffer<std::byte> fresh = packed(candidates, chosen);
      append(fresh);
      if (count == clusters) break;
      if (std::ssize(rows) > most_neighbours) {
        find_gains(fresh, 1);
      } else {
        std::erase_if(gains_, [&](const Gain& gain) { return std::ranges::count(chosen, gain.candidate) == 0; });
      }
      for (const Gain& gain : gains_) costs_[gain.row] = std::min(costs_[gain.row], gain.cost);
    }
    if (count == 0) append(sample_.gather({0}));
    if (count < clusters) append(packed(seeds, std::vector<Index>(clusters - count)));
    return seeds;
  }

 private:
  Buffer<std::byte> packed(const Buffer<std::byte>& rows, const std::vector<Index>& listed) const {
    Buffer<std::byte> some(job_.device(), std::ssize(listed) * sample_.row_bytes());
    search::pack_rows(job_.device(), rows.data(), 0, listed, sample_.row_bytes(), some.data());
    return some;
  }

  /// Rows, in proportion to their costs. Those that are drawn twice count once, and with no cost there are none.
  std::vector<Index> draw(Index count) {
    const double greatest = std::ranges::max(costs_);
    if (greatest == 0) return {};
    std::vector<double> ends;
    ends.reserve(costs_.size());
    double total = 0;
    for (const double cost : costs_) ends.push_back(total += cost == greatest ? 1 : cost / greatest);
    std::vector<Index> rows(count);
    for (Index& row : rows) {
      const double place = generate::draw(seed_, generate::Stream::centres, draws_++).uniform() * total;
      row = std::ranges::upper_bound(ends, std::min(place, std::nextafter(total, 0))) - ends.begin();
    }
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
  }

  /// Collective. Those of each sampled row with up to `top` of the candidates, its nearest.
  void find_gains(const Buffer<std::byte>& candidates, Index top) {
    const Device& device = job_.device();
    const io::Source& source = sample_.source();
    const Index dims = source.shape()[1], count = candidates.bytes() / sample_.row_bytes();
    top = std::min(top, count);
    const Assigner assign(job_, is_cosine_, dims, {{0, count}, candidates.data(), source.dtype(), source.name()}, top);
    const Range own = sample_.own();
    const Index step = assign.tile_rows(own.size(), sample_.row_bytes() + (top + 1) * Index{sizeof(Gain)});
    gains_.clear();
    gains_.reserve(own.size() * top);
    for (Index first = own.begin; first < own.end; first += step) {
      const Range some{first, std::min(first + step, own.end)};
      const Resident values = job_.load(source, by_rows(dims).part(some));
      Buffer<double> costs(device, some.size());
      device.upload(costs.data(), &costs_[first], costs.bytes());
      Buffer<Gain> found(device, some.size() * top);
      auto found_count = Buffer<Index>::zeros(device, 1);
      const Assigner::Result nearest = assign({some, values.data, source.dtype(), source.name()});
      take_steps(job_, some.size(),
                 search::ListGains{nearest.lists, is_cosine_, first, costs.data(), found.data(), found_count.data()});
      const Index earlier = std::ssize(gains_), more = found_count.download().front();
      gains_.resize(earlier + more);
      if (more > 0) device.download(&gains_[earlier], found.data(), more * Index{sizeof(Gain)});
    }
    gains_ = job_.world().join(std::move(gains_));
  }

  Job& job_;
  const RowSample& sample_;
  bool is_cosine_;
  std::uint64_t seed_;
  Index draws_ = 0;
  /// What each row of the sample adds to the inertia, with the centroids so far.
  std::vector<double> costs_;
  /// Fresh pages for each round's would take longer than its search.
  std::vector<Gain> gains_;
};

}  // namespace

Buffer<std::byte> choose_seeds(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index clusters,
                               bool is_cosine, std::uint64_t seed) {
  const Index count = std::clamp<Index>(sampled_rows_per_cluster * clusters, least_sampled_rows, INT32_MAX);
  const RowSample sample(job, data, is_null, count, seed);
  return Seeder(job, sample, is_cosine, seed).run(clusters);
}

}  // namespace rankfold::algorithms
