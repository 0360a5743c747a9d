// Bounds pairs in float32, with a probe in each vector lane. It serves where either side is too small to repay the
// other's codes. docs/bounds.md has the proof.

#include "kernels/search/cpu/contenders.hpp"
#include "kernels/search/cpu/framing.hpp"
#include "kernels/search/cpu/panel.hpp"

namespace rankfold::search {
namespace {

using topk::RowBound;

/// What a turn holds of its probes, and a batch of its rows, stay in the L2 cache.
constexpr Index most_held_values = Index{1} << 16, most_batch_rows = 1024;
/// These keep the rest of its room to a few mebibytes.
constexpr Index most_narrow_top = 1024, most_crowd = Index{1} << 17;

/// Gives the bounds of rows that are in the frame and rounded to float32.
class NarrowBound {
 public:
  NarrowBound(const Frame& frame, Side side)
      : of_squares_(frame.offset_of({.squares = 1})),
        of_along_(frame.offset_of({.along = 1})),
        longest_(frame.greatest_reach() - frame.reach(side, {})) {
    const auto dims = static_cast<double>(frame.dims);
    const double rest = frame.rest_share();
    share_ = (std::sqrt((dims + 20) * 0x1p-24) + rest) * (1 + 0x1p-18);
    least_ = (rest * frame.reach(side, {}) + topk::least_length) * (1 + 0x1p-18);
  }

  /// Its slack is infinite if the row is too long, or not finite.
  RowBound operator()(const RowSums& sums) const {
    const double length = std::sqrt(sums.squares), offset = of_squares_ * sums.squares + of_along_ * sums.along;
    const auto slack = static_cast<float>(share_ * length + least_);
    const auto raised = static_cast<float>(offset + 0x1p-20 * std::fabs(offset));
    return {1, length <= longest_ ? slack : INFINITY, length <= longest_ ? raised : 0};
  }

 private:
  double of_squares_, of_along_, longest_, share_, least_;
};

/// A batch of rows, and their bounds bundle by bundle.
template <int size>
class NarrowRows {
 public:
  struct Bundle {
    float slacks[size], offsets[size];
    /// The greatest in magnitude, whose lower bound holds for any of the rows.
    float slack, offset;
  };

  NarrowRows(const Frame& frame, const Vectors& gallery, Index most)
      : dims_(frame.dims),
        framer_(frame, Side::gallery, gallery),
        bound_(frame, Side::gallery),
        values_(most * frame.dims + row_vector) {}

  void load(Range rows) {
    const Index count = ceil_div(rows.size(), size);
    bundles_.assign(count, {});
    sums_.resize(rows.size());
    framer_.move(rows, values_.data(), dims_, sums_.data());
    for (Index i = 0, row = rows.begin; i < size; ++i) {
      for (Index number = 0; number < count; ++number, ++row) {
        Bundle& bundle = bundles_[number];
        const RowBound bound = row < rows.end ? bound_(sums_[row - rows.begin]) : RowBound{1, 0, NAN};
        if (std::isinf(bound.slack)) {
          framer_.check(row);
          std::fill_n(&values_[(row - rows.begin) * dims_], dims_, 0);
        }
        bundle.slacks[i] = bound.slack;
        bundle.offsets[i] = bound.offset;
        bundle.slack = std::max(bundle.slack, bound.slack);
        bundle.offset = std::max(bundle.offset, std::fabs(bound.offset));
      }
    }
  }

  /// From one of a bundle's rows to the next.
  Index pitch() const { return std::ssize(bundles_) * dims_; }
  std::span<const float> values() const { return values_; }
  std::span<const Bundle> bundles() const { return bundles_; }

 private:
  Index dims_;
  RowFramer framer_;
  NarrowBound bound_;
  std::vector<float> values_;
  std::vector<RowSums> sums_;
  std::vector<Bundle> bundles_;
};

template <Isa isa, int lanes>
class NarrowSweep {
 public:
  NarrowSweep(const NarrowTurn& turn, std::vector<ScatteredPair>& survivors, std::vector<Index>& crowded)
      : turn_(turn),
        dims_(turn.plan.dims),
        batch_rows_(
            round_up(std::min({most_held_values / dims_ + 1, most_batch_rows, turn.some_rows.size()}), rows_at_once)),
        rows_(turn.frame, turn.gallery, batch_rows_),
        panel_(turn.probes, dims_),
        bundles_(batch_rows_),
        survivors_(survivors),
        crowded_(crowded) {}

  void run() {
    const Range all = turn_.some_rows, probes = turn_.some_probes;
    const Index rank = sure_rank(turn_.plan, turn_.plan.selection), count = ceil_div(probes.size(), lanes);
    const Index groups = std::clamp<Index>(4 * rank, 1, ceil_div(all.size(), rows_at_once));
    // With one batch, each block is done with before the next.
    std::vector<Block> blocks(all.size() > batch_rows_ ? count : 1, {{rank, groups}, std::vector<Floats>(dims_)});
    const Index most = std::min(most_survivors(turn_.plan, all.size()), 4 * rank + most_crowd / probes.size());
    Index raised_at = 0;
    for (Index first = all.begin; first < all.end && std::ssize(crowded_) < probes.size(); first += batch_rows_) {
      const Range batch{first, std::min(first + batch_rows_, all.end)};
      const Index seen = batch.end - all.begin;
      const bool raises = batch.end == all.end || seen >= std::max(2 * raised_at, 2 * rank * rows_at_once);
      if (raises) raised_at = seen;
      for (Index i = 0; i < count; ++i) {
        Block& block = blocks[i % blocks.size()];
        const Index probe = probes.begin + i * lanes;
        if (first == all.begin) load(block, {probe, std::min(probe + lanes, probes.end)});
        if (i == 0) rows_.load(batch);
        bound_above(block, batch);
        if (rank > 0) bound_below(block, batch);
        if (raises) block.contenders.raise();
        for (unsigned crowded = block.contenders.admit(bundles_, batch, most); crowded != 0; crowded &= crowded - 1)
          crowded_.push_back(probe + std::countr_zero(crowded));
        if (batch.end == all.end) block.contenders.list(probe, survivors_);
      }
    }
  }

 private:
  using Floats = typename Contenders<isa, lanes>::Floats;
  static constexpr int rows_at_once = 8 * IsaTag<isa>::vector_bytes / sizeof(Floats);

  /// Some probes, dimension by dimension.
  struct Block {
    Contenders<isa, lanes> contenders;
    std::vector<Floats> values;
    Floats slacks{}, offsets{};
  };

  void load(Block& block, Range probes) {
    constexpr int at_once = std::min(lanes, Panel::lanes);
    const Frame& frame = turn_.frame;
    const NarrowBound bound_of(frame, Side::probes);
    const double pull = frame.centres(Side::probes) ? -1 : 0;
    block.contenders.restart();
    for (Index first = 0; first < probes.size(); first += at_once) {
      const Range some{probes.begin + first, std::min(probes.begin + first + at_once, probes.end)};
      panel_.load<isa>(frame.measure, some);
      Lanes factors, squares{}, along{};
      for (int lane = 0; lane < at_once; ++lane) factors.at[lane] = frame.factor(panel_.squares.at[lane]);
      for (Index dim = 0; dim < dims_; ++dim) {
        const double centre = frame.centre[dim];
#pragma omp simd
        for (int lane = 0; lane < at_once; ++lane) {
          const double value = std::fma(panel_.values[dim].at[lane], factors.at[lane], pull * centre);
          block.values[dim].at[first + lane] = static_cast<float>(value);
          squares.at[lane] = add_product(squares.at[lane], value, value);
          along.at[lane] = add_product(along.at[lane], value, centre);
        }
      }
#pragma omp simd
      for (int lane = 0; lane < at_once; ++lane) {
        const RowBound bound = bound_of({squares.at[lane], along.at[lane]});
        block.slacks.at[first + lane] = bound.slack;
        block.offsets.at[first + lane] = bound.offset;
      }
      for (Index lane = 0; lane < some.size(); ++lane) {
        const double key = turn_.least_keys[some.begin + lane - turn_.some_probes.begin];
        float& threshold = block.contenders.pruning_thresholds.at[first + lane];
        if (std::isinf(block.slacks.at[first + lane])) {
          crowded_.push_back(some.begin + lane);
        } else {
          threshold = key == -INFINITY
                          ? -INFINITY
                          : frame.pruning_threshold_for(key, frame.probe_term({squares.at[lane], along.at[lane]}));
        }
      }
    }
  }

  /// Meanwhile it fetches the next batch.
  void bound_above(const Block& block, Range batch) {
    using Vector [[gnu::vector_size(IsaTag<isa>::vector_bytes), gnu::may_alias]] = float;
    constexpr int vectors = sizeof(Floats) / sizeof(Vector), sums = vectors * rows_at_once;
    // NOLINTBEGIN(modernize-use-auto): GCC would deduce a plain float
    const Vector* probes = reinterpret_cast<const Vector*>(block.values.data());
    const Vector* slacks = reinterpret_cast<const Vector*>(&block.slacks);
    Vector* uppers = reinterpret_cast<Vector*>(bundles_.uppers.data());
    Vector* greatest = reinterpret_cast<Vector*>(bundles_.greatest.data());
    // NOLINTEND(modernize-use-auto)
    const Index dims = dims_, pitch = rows_.pitch(), bytes = size_of(turn_.gallery.dtype);
    const auto* next_batch = static_cast<const std::byte*>(turn_.gallery.values) + batch.end * dims * bytes;
    const float* values = rows_.values().data();
    for (const auto& bundle : rows_.bundles()) {
      Vector products[sums];
#pragma GCC unroll 8
      for (int i = 0; i < sums; ++i) products[i] = probes[i % vectors] * values[i / vectors * pitch];
      for (Index dim = 1; dim < dims; ++dim) {
        __builtin_prefetch(next_batch + dim * rows_at_once * bytes, 0, 2);
#pragma GCC unroll 8
        for (int i = 0; i < sums; ++i)
          Registers<isa>::add_product(products[i], probes[dim * vectors + i % vectors],
                                      values[i / vectors * pitch + dim]);
      }
      Vector best[vectors];
#pragma GCC unroll 8
      for (int i = 0; i < sums; ++i) {
        Vector upper = products[i] + bundle.offsets[i / vectors];
        Registers<isa>::add_product(upper, slacks[i % vectors], bundle.slacks[i / vectors]);
        uppers[i] = upper;
        best[i % vectors] = i < vectors ? upper : upper > best[i % vectors] ? upper : best[i % vectors];
      }
      for (int i = 0; i < vectors; ++i) *greatest++ = best[i];
      uppers += sums;
      values += dims;
      next_batch += rows_at_once * dims * bytes;
    }
  }

  /// Each bundle joins a group, with the lower bound of its best row.
  void bound_below(Block& block, Range batch) const {
    const std::span maxima = block.contenders.maxima();
    const Floats slacks = block.slacks, offsets = block.offsets, *greatest = bundles_.greatest.data();
    std::size_t group = (batch.begin - turn_.some_rows.begin) / rows_at_once % maxima.size();
    for (const auto& bundle : rows_.bundles()) {
      const RowBound loosest{1, bundle.slack, bundle.offset};
      float* maximum = maxima[group].at;
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        const float lower = topk::lower_bound(greatest->at[lane], loosest, {1, slacks.at[lane], offsets.at[lane]});
        const float before = maximum[lane];
        maximum[lane] = lower > before ? lower : before;
      }
      ++greatest;
      group = group + 1 == maxima.size() ? 0 : group + 1;
    }
  }

  const NarrowTurn& turn_;
  Index dims_, batch_rows_;
  NarrowRows<rows_at_once> rows_;
  Panel panel_;
  typename Contenders<isa, lanes>::template Bundles<rows_at_once> bundles_;
  std::vector<ScatteredPair>& survivors_;
  std::vector<Index>& crowded_;
};

}  // namespace

Index most_narrow_probes(const Plan& plan) {
  const Index matches = plan.top > 0 ? plan.top : 64;  // a guess
  return round_up(std::clamp<Index>(2 * most_held_values / (plan.dims + 8 * matches), 1, 1024), 32);
}

bool can_narrow(const Plan& plan, const topk::Selection& selection) {
  return plan.dims <= most_narrow_dims && plan.top <= most_narrow_top &&
         (plan.top == 0 || sure_rank(plan, selection) > 0);
}

void prefilter_narrow(const NarrowTurn& turn, std::vector<ScatteredPair>& survivors, std::vector<Index>& crowded) {
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    constexpr int width = IsaTag<isa>::vector_bytes / sizeof(float);
    turn.some_probes.size() > width ? NarrowSweep<isa, 2 * width>(turn, survivors, crowded).run()
                                    : NarrowSweep<isa, width>(turn, survivors, crowded).run();
  });
}

}  // namespace rankfold::search
