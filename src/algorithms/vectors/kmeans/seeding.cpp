#include "algorithms/vectors/kmeans/seeding.hpp"

#include <bit>
#include <queue>

#include "algorithms/vectors/kmeans/assigner.hpp"
#include "io/arrays/memory.hpp"
#include "kernels/generate/values.hpp"
#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index least_sampled_rows = 8192, sampled_rows_per_cluster = 16;
constexpr Index bytes_per_read = 4 * mebibyte;
/// So many are chosen one at a time.
constexpr Index single_choices = 32;
constexpr Index candidates_per_choice = 4, most_neighbours = 8;

/// Collective. One row from each of `count` equal runs of those that are not null.
std::vector<std::byte> sample_of(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index count,
                                 std::uint64_t seed) {
  const Index usable = data.row_count() - std::ranges::count(is_null, true), dims = data.shape()[1];
  const Range own = data.is_distributed() ? data.shares()[job.rank()] : job.share(data.row_count());
  count = std::min(count, usable);
  std::vector<Index> rows;
  for (Index i = 0, row = 0, passed = 0; i < count; ++i) {
    const Range run = balanced_part(usable, count, i);
    const Index wanted =
        run.begin + static_cast<Index>(generate::draw(seed, generate::Stream::rows, i).low % run.size());
    if (is_null.empty()) row = wanted;
    for (; !is_null.empty() && (passed < wanted || is_null[row]); ++row) passed += !is_null[row];
    if (row >= own.begin && row < own.end) rows.push_back(row);
  }

  const Index row_bytes = dims * size_of(data.dtype());
  const Index span = ceil_div(std::clamp<Index>(job.free_memory() / 4, 1, bytes_per_read), row_bytes);
  std::vector<std::byte> values(rows.size() * row_bytes);
  for (auto first = rows.begin(), end = first; first != rows.end(); first = end) {
    end = std::lower_bound(first, rows.end(), *first + span);
    const Resident loaded = job.load(data, by_rows(dims).part({*first, end[-1] + 1}));
    const Buffer<Index> listed(job.device(), std::vector(first, end));
    Buffer<std::byte> packed(job.device(), listed.size() * row_bytes);
    dispatch(job.device(), [&](const auto& on) {
      search::pack(on, {loaded.data, *first, listed.data(), listed.size(), row_bytes}, packed.data());
    });
    job.device().download(&values[(first - rows.begin()) * row_bytes], packed.data(), packed.bytes());
  }
  return job.world().join(std::move(values));
}

class Seeder {
 public:
  Seeder(Job& job, const io::Source& data, std::vector<std::byte> sample, bool is_cosine, std::uint64_t seed)
      : job_(job),
        dims_(data.shape()[1]),
        row_bytes_(dims_ * size_of(data.dtype())),
        is_cosine_(is_cosine),
        seed_(seed),
        values_(std::move(sample)),
        costs_(values_.size() / row_bytes_, INFINITY) {
    const Index count = std::ssize(costs_);
    sample_ = std::make_shared<io::MemorySource>("a sample of " + data.name(), data.dtype(), Shape{count, dims_},
                                                 io::Memory{values_.data(), by_rows(dims_).part({0, count})});
    const Range own = job.share(count);
    if (job.device().is_gpu() && own.size() * row_bytes_ <= job.free_memory() / 4) sample_ = hold(job, sample_, own);
    // On a sphere, a row of zeros is as far from one centroid as from any other.
    const search::Stored rows{values_.data(), data.dtype(), count, dims_};
    for (Index row = 0; is_cosine && row < count; ++row) {
      Index dim = 0;
      while (dim < dims_ && rows.at(row, dim) == 0) ++dim;
      if (dim == dims_) costs_[row] = 0;
    }
  }

  std::vector<std::byte> run(Index clusters) {
    std::vector<Index> chosen;
    for (Index count = 0; count < clusters; count = std::ssize(chosen)) {
      const Index batch = count < single_choices ? 1 : std::max<Index>(std::min(count / 2, (clusters - count) / 3), 1);
      const Index trials = std::min<Index>(2 + std::bit_width(static_cast<std::uint64_t>(clusters)), most_neighbours);
      std::vector<Index> rows = draw(count == 0 ? 1 : std::max(batch * candidates_per_choice, trials));
      if (rows.empty()) break;
      if (std::ssize(rows) > batch) rows = best_of(rows, batch);
      const std::vector<topk::Match> nearest = neighbours(rows, 1);
      for (std::size_t row = 0; row < costs_.size(); ++row) costs_[row] = std::min(costs_[row], nearest[row].score);
      chosen.insert(chosen.end(), rows.begin(), rows.end());
    }
    chosen.resize(clusters, chosen.empty() ? 0 : chosen.front());
    return packed(chosen);
  }

 private:
  std::vector<std::byte> packed(const std::vector<Index>& rows) const {
    std::vector<std::byte> some(rows.size() * row_bytes_);
    search::pack(Cpu(1), {values_.data(), 0, rows.data(), std::ssize(rows), row_bytes_}, some.data());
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

  /// Collective. For each row of the sample, its nearest among these rows, and what it would cost with each.
  std::vector<topk::Match> neighbours(const std::vector<Index>& rows, Index top) const {
    const Buffer<std::byte> centroids(job_.device(), packed(rows));
    const Assigner assign(job_, is_cosine_, dims_,
                          {{0, std::ssize(rows)}, centroids.data(), sample_->dtype(), sample_->name()}, top);
    const Range own = job_.share(sample_->row_count());
    const Index step = assign.tile_rows(own.size(), row_bytes_);
    std::vector<topk::Match> found;
    for (Index first = own.begin; first < own.end; first += step) {
      const Range some{first, std::min(first + step, own.end)};
      const Resident values = job_.load(*sample_, by_rows(dims_).part(some));
      std::vector<std::byte> block = assign({some, values.data, sample_->dtype(), sample_->name()}).memory.download();
      const topk::Lists lists = topk::Lists::in(block.data(), some.size(), top);
      for (Index place = 0; place < some.size() * top; ++place) {
        const auto [distance, index] = lists[place];
        found.push_back({is_cosine_ ? distance : distance * distance, index});
      }
    }
    return job_.world().join(std::move(found));
  }

  /// Collective. One after another, the candidates that lower the sum of the costs the most.
  std::vector<Index> best_of(const std::vector<Index>& candidates, Index count) {
    const Index top = std::min(std::ssize(candidates), most_neighbours);
    const std::vector<topk::Match> nearest = neighbours(candidates, top);
    std::vector<std::vector<topk::Match>> gainers(candidates.size());
    for (Index place = 0; place < std::ssize(nearest); ++place) {
      const auto [cost, candidate] = nearest[place];
      if (cost < costs_[place / top]) gainers[candidate].push_back({cost, place / top});
    }
    const auto gain_of = [&](Index candidate) {
      double gain = 0;
      for (const auto [cost, row] : gainers[candidate]) gain += std::max(costs_[row] - cost, 0.0);
      return std::pair(gain, -candidate);
    };
    std::priority_queue<std::pair<double, Index>> queue;
    for (Index candidate = 0; candidate < std::ssize(candidates); ++candidate) queue.push(gain_of(candidate));
    std::vector<Index> best;
    // Gains only fall, so one that is still the greatest once it is brought up to date is the best.
    while (std::ssize(best) < count && (best.empty() || queue.top().first > 0)) {
      const auto entry = queue.top();
      queue.pop();
      if (const auto now = gain_of(-entry.second); now != entry) {
        queue.push(now);
        continue;
      }
      best.push_back(candidates[-entry.second]);
      for (const auto [cost, row] : gainers[-entry.second]) costs_[row] = std::min(costs_[row], cost);
    }
    return best;
  }

  Job& job_;
  Index dims_, row_bytes_;
  bool is_cosine_;
  std::uint64_t seed_;
  Index draws_ = 0;
  std::vector<std::byte> values_;
  std::shared_ptr<const io::Source> sample_;
  /// What each row of the sample adds to the inertia, with the centroids so far.
  std::vector<double> costs_;
};

}  // namespace

std::vector<std::byte> choose_seeds(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index clusters,
                                    bool is_cosine, std::uint64_t seed) {
  const Index count = std::max(least_sampled_rows, sampled_rows_per_cluster * clusters);
  return Seeder(job, data, sample_of(job, data, is_null, count, seed), is_cosine, seed).run(clusters);
}

}  // namespace rankfold::algorithms
