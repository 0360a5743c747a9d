#pragma once

// Adding a piece of a slice to its cell's sums, by a team: one CPU thread, or a warp.

#include "core/atomics.hpp"
#include "kernels/exact/cuts.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::stats {

/// One of a cell's sums, as exact::add_integer needs it. Digits beyond the limbs are zeros.
struct CellSum {
  Index* limbs;
  int first;

  RANKFOLD_HD CellSum(const Sums& sums, Index state, int power)
      : limbs(sums.words + state * sums.width() + sums.powers[power].word),
        first(sums.powers[power].low + exact::units_digit) {}

  RANKFOLD_HD void add_to_limb(int limb, Index amount) const {
    if (amount != 0) fetch_add(limbs + (limb - first), amount);
  }
};

/// A Team is as exact::Alone, with `load(lists, cell, piece, into)`, which gives each lane its share as float64.
template <class Team>
class PieceAdder {
 public:
  RANKFOLD_HD PieceAdder(const Adding& job, Index cell, const Segment& piece)
      : job_(job),
        cell_(cell),
        piece_(piece),
        state_(piece.label * job.sums.cells + cell),
        words_(job.sums.words + state_ * job.sums.width()) {}

  RANKFOLD_HD void run() {
    load(job_.values, values_);
    const bool is_weighted = job_.weights.values.data != nullptr;
    if (is_weighted) load(job_.weights, weights_);
    survey();
    if (is_weighted) {
      for (int i = 0; i < count(); ++i) weights_[i] = is_finite(values_[i]) ? weights_[i] : 0;
    }
    for (int i = 0; i < count(); ++i) values_[i] = is_finite(values_[i]) ? values_[i] : 0;
    add_extreme_values(is_weighted);
    if (!is_weighted) {
      add(1, [&](int i) { return values_[i]; });
      return add_products(
          2, [&](int i) { return values_[i]; }, job_.values.values.dtype);
    }
    const auto product = [&](int i) { return weights_[i] * values_[i]; };
    const auto error = [&](int i) { return std::fma(weights_[i], values_[i], -product(i)); };
    add(0, [&](int i) { return weights_[i]; });
    add_products(
        1, [&](int i) { return weights_[i]; }, job_.weights.values.dtype);
    add_products(2, product, DType::float64);
    add_products(2, error, DType::float64);
  }

 private:
  static constexpr int capacity = most_piece_values / Team::size;

  static RANKFOLD_HD bool is_finite(double value) { return std::fabs(value) <= 0x1.fffffffffffffp1023; }
  static RANKFOLD_HD double limit_of(DType dtype) {
    return dtype == DType::int64 || dtype == DType::uint64 ? 0x1p53 : 0x1p200;
  }
  /// Then it is exact in float64, and no product of three overflows or loses bits.
  static RANKFOLD_HD bool is_ordinary(double value, double limit) {
    return (std::fabs(value) < limit) & ((std::fabs(value) >= 0x1p-200) | (value == 0));
  }

  /// A warp pads its shares with zeros, so that they stay in registers.
  RANKFOLD_HD int count() const { return Team::size == 1 ? static_cast<int>(piece_.count) : capacity; }
  RANKFOLD_HD Index place(int i) const { return i * Team::size + team_.lane(); }
  RANKFOLD_HD void load(const Lists& lists, double* into) const { team_.load(lists, cell_, piece_, into); }
  RANKFOLD_HD CellSum sum(int power) const { return {job_.sums, state_, power}; }

  RANKFOLD_HD void survey() const {
    Index nan = 0, others = 0, greatest = Sums::no_key, least = Sums::no_key;
    for (int i = 0; i < count(); ++i) {
      const double value = values_[i];
      const bool finite = is_finite(value), real = Team::size == 1 || place(i) < piece_.count, counts = finite & real;
      const Index key = ordered_key(value), mask = counts ? -1 : 0;
      const Index up = (key & mask) | (Sums::no_key & ~mask), down = (~key & mask) | (Sums::no_key & ~mask);
      nan += std::isnan(value) ? 1 : 0;
      others += finite ? 0 : 1;
      greatest = up > greatest ? up : greatest;
      least = down > least ? down : least;
    }
    if (team_.max(others) > 0) {
      if (nan > 0) fetch_add(words_ + Sums::nan_word, nan);
      if (others > nan) fetch_add(words_ + Sums::infinity_word, others - nan);
    }
    greatest = team_.max(greatest);
    least = team_.max(least);
    if (team_.lane() != 0) return;
    raise_to(job_.sums.keys + 2 * state_, greatest);
    raise_to(job_.sums.keys + 2 * state_ + 1, least);
  }

  /// Those that float64 cannot multiply exactly go one by one, and leave zeros.
  RANKFOLD_HD void add_extreme_values(bool is_weighted) {
    const double limit = limit_of(job_.values.values.dtype), weight_limit = limit_of(job_.weights.values.dtype);
    if (!is_weighted && is_short(job_.values.values.dtype)) return;
    Index extreme = 0;
    for (int i = 0; i < count(); ++i) extreme += is_ordinary(values_[i], limit) ? 0 : 1;
    if (is_weighted) {
      for (int i = 0; i < count(); ++i) extreme += is_ordinary(weights_[i], weight_limit) ? 0 : 1;
    }
    if (extreme == 0) return;
    for (int i = 0; i < count(); ++i) {
      if (is_ordinary(values_[i], limit) && (!is_weighted || is_ordinary(weights_[i], weight_limit))) continue;
      add_one(factor_at(job_.values, i), is_weighted ? factor_at(job_.weights, i) : exact::factor(1.0), is_weighted);
      values_[i] = weights_[i] = 0;
    }
  }

  RANKFOLD_HD exact::Factor factor_at(const Lists& lists, int i) const {
    const Index at = lists.offset_of(cell_, piece_.begin + place(i));
    if (lists.values.dtype == DType::int64)
      return exact::factor(static_cast<const std::int64_t*>(lists.values.data)[at]);
    if (lists.values.dtype == DType::uint64)
      return exact::factor(static_cast<const std::uint64_t*>(lists.values.data)[at]);
    return exact::factor(exact::element_as<double>(lists.values, at));
  }

  RANKFOLD_HD void add_one(const exact::Factor& value, const exact::Factor& weight, bool is_weighted) const {
    if (!weight.finite) {
      fetch_add(words_ + Sums::unweighed_word, 1);
      return;
    }
    const CellSum weights = sum(0), values = sum(1), squares = sum(2);
    if (is_weighted) exact::add_magnitude(weights, weight.negative, weight.magnitude, weight.exponent);
    const exact::Uint128 product = exact::Uint128{weight.magnitude} * value.magnitude;
    exact::add_magnitude(values, weight.negative != value.negative, product, weight.exponent + value.exponent);
    for (int half = 0; half < 128; half += 64) {
      exact::add_magnitude(squares, weight.negative,
                           exact::Uint128{static_cast<std::uint64_t>(product >> half)} * value.magnitude,
                           weight.exponent + 2 * value.exponent + half);
    }
  }

  template <class Term>
  RANKFOLD_HD void add(int power, const Term& term) const {
    double terms[capacity];
    std::int32_t peak = 0;
    for (int i = 0; i < count(); ++i) {
      terms[i] = term(i);
      const std::int32_t word = exact::high_word(terms[i]);
      peak = word > peak ? word : peak;
    }
    const CellSum total = sum(power);
    exact::drain(terms, count(), team_.max(peak), total, team_);
  }

  /// Of each value with a factor, which is of that type.
  template <class Factor>
  RANKFOLD_HD void add_products(int power, const Factor& factor, DType dtype) const {
    add(power, [&](int i) { return factor(i) * values_[i]; });
    if (is_short(dtype) && is_short(job_.values.values.dtype)) return;
    add(power, [&](int i) { return std::fma(factor(i), values_[i], -(factor(i) * values_[i])); });
  }

  const Adding& job_;
  Index cell_;
  Segment piece_;
  Index state_;
  Index* words_;
  Team team_;
  double values_[capacity], weights_[capacity];
};

}  // namespace rankfold::stats
