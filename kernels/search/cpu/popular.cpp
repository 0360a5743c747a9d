#include "kernels/search/cpu/popular.hpp"

namespace rankfold::search {
namespace {

/// A shorter pair costs little more than counting it.
constexpr Index least_popular_dims = 24;
/// So much of a panel stays in the nearest cache.
constexpr Index panel_slice_dims = 128;

}  // namespace

void PopularRows::compute(std::span<ScatteredPair> pairs, std::vector<ScatteredPair*>& others) {
  others.resize(pairs.size());
  std::ranges::transform(pairs, others.begin(), [](ScatteredPair& pair) { return &pair; });
  if (!choose(pairs)) return;
  add_up();
  others.clear();
  std::size_t probe = 0;
  for (ScatteredPair& pair : pairs) {
    probe += pair.probe != listed_probes_[probe];
    const int place = places_[pair.row - first_row_];
    if (place < 0) {
      others.push_back(&pair);
      continue;
    }
    const int panel = place / Lanes::count, lane = place % Lanes::count;
    const double sum = sums_[panel * listed_probes_.size() + probe].at[lane];
    pair.key = is_l2(plan_.measure)
                   ? key_of<true>(plan_.measure, sum, 0, 0)
                   : key_of<false>(plan_.measure, sum, squares_[panel].at[lane], wide_probes_[probe].squares);
  }
}

/// Whether any rows are worth it. Costs count in scattered pairs.
bool PopularRows::choose(std::span<const ScatteredPair> pairs) {
  if (plan_.dims < least_popular_dims || pairs.empty() || are_bytes(plan_.dims, probes_.dtype, gallery_.dtype))
    return false;
  listed_probes_.assign(1, pairs.front().probe);
  for (const ScatteredPair& pair : pairs) {
    if (pair.probe != listed_probes_.back()) listed_probes_.push_back(pair.probe);
  }
  const Index probes = std::ssize(listed_probes_), of_row = probes / 5 + 3;
  const Index of_probes = probes * (is_cosine(plan_.measure) ? 10 : 1);
  const auto [first, last] = std::ranges::minmax(pairs, {}, &ScatteredPair::row);
  if (std::ssize(pairs) <= of_probes + Lanes::count * of_row || last.row - first.row > 8 * std::ssize(pairs))
    return false;

  first_row_ = first.row;
  places_.assign(last.row - first.row + 1, 0);
  for (const ScatteredPair& pair : pairs) ++places_[pair.row - first_row_];
  chosen_rows_.clear();
  Index spared = 0;
  for (int row = first.row; int& place : places_) {
    const int wanted = std::exchange(place, -1);
    if (wanted > of_row) {
      place = static_cast<int>(chosen_rows_.size());
      chosen_rows_.push_back(row);
      spared += wanted;
    }
    ++row;
  }
  return spared > of_probes + round_up(std::ssize(chosen_rows_), Lanes::count) * of_row;
}

template <Isa isa, bool l2>
void PopularRows::meet_panel(Lanes* sums) const {
  constexpr int at_once = Registers<isa>::probes_at_once;
  const Index probes = std::ssize(listed_probes_);
  for (Index dim = 0; dim < plan_.dims; dim += panel_slice_dims) {
    const std::span slice = std::span(panel_->values).subspan(dim, std::min(panel_slice_dims, plan_.dims - dim));
    const auto meet = [&]<int count>(Index first) {
      const double* values[count];
      for (int i = 0; i < count; ++i) values[i] = &wide_probes_[first + i].values[dim];
      Registers<isa>::template add_up<l2>(slice, values, sums + first);
    };
    Index done = 0;
    for (; done + at_once <= probes; done += at_once) meet.template operator()<at_once>(done);
    for (; done < probes; ++done) meet.template operator()<1>(done);
  }
}

void PopularRows::add_up() {
  const Index dims = plan_.dims, row_bytes = dims * size_of(gallery_.dtype);
  const Index probes = std::ssize(listed_probes_), rows = std::ssize(chosen_rows_);
  if (!panel_) {
    // One row more, so that a reader may pass the last one's end.
    packed_values_.resize(ceil_div((Lanes::count + 1) * row_bytes, sizeof(double)));
    packed_ = {{0, Lanes::count + 1}, packed_values_.data(), gallery_.dtype};
    panel_.emplace(packed_, dims);
  }
  wide_probes_.resize(std::max(std::ssize(wide_probes_), probes));
  for (Index i = 0; i < probes; ++i) wide_probes_[i].load(plan_.measure, dims, probes_, listed_probes_[i]);
  squares_.resize(ceil_div(rows, Lanes::count));
  sums_.assign(squares_.size() * probes, {});
  for (Index panel = 0; panel < std::ssize(squares_); ++panel) {
    for (Index lane = 0; lane < Lanes::count; ++lane) {
      const Index row = chosen_rows_[std::min(panel * Lanes::count + lane, rows - 1)];
      std::memcpy(reinterpret_cast<std::byte*>(packed_values_.data()) + lane * row_bytes,
                  static_cast<const std::byte*>(gallery_.values) + row * row_bytes, row_bytes);
    }
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      panel_->load<isa>(plan_.measure, {0, Lanes::count});
      Lanes* sums = &sums_[panel * probes];
      is_l2(plan_.measure) ? meet_panel<isa, true>(sums) : meet_panel<isa, false>(sums);
    });
    squares_[panel] = panel_->squares;
  }
}

}  // namespace rankfold::search
