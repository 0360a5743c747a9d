#pragma once

// Histograms with any edges, or with weights. A bin's weights add up as the digits of a fixed-point number, which is
// just wide enough for the weights that there are.

#include <span>
#include <vector>

#include "core/device.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/exact/terms.hpp"
#include "kernels/histogram/binning.hpp"

namespace rankfold::histogram {

/// The slots of `outer`. With `edges`, which are in device memory and increase, those part the bins.
struct Slots {
  Binning outer;
  const double* edges = nullptr;

  RANKFOLD_HD int of(double x) const {
    if (edges == nullptr) return outer.slot(x);
    if (!(x >= outer.lo && x <= outer.hi))
      return x < outer.lo ? outer.below() : x > outer.hi ? outer.above() : outer.nan();
    int bin = 0;
    for (int left = outer.bins; left > 1; left -= left / 2) bin += edges[bin + left / 2] <= x ? left / 2 : 0;
    return bin;
  }
};

/// `bins` + 1 edges in equal ratios, from `low` to `high`, which are positive and finite. Each is worked out to 113
/// bits and then rounded, so that powers of ten come out as they are written.
std::vector<double> geometric_edges(double low, double high, Index bins);

/// What some weights need, as numbers that merge by their minimum: the exponent of their lowest bit, minus that above
/// their highest, and -1 if one is not finite. With no weight they are as they start here.
struct Reach {
  static constexpr int size = 3;
  static constexpr int none = 1 << 20;
  std::int64_t least[size] = {none, none, 0};

  RANKFOLD_HD void lower(int which, std::int64_t value) { least[which] = value < least[which] ? value : least[which]; }

  RANKFOLD_HD void add(exact::Factor weight) {
    if (!weight.finite) lower(2, -1);
    if (!weight.finite || weight.magnitude == 0) return;
#ifdef __CUDA_ARCH__
    const int trailing = __ffsll(weight.magnitude) - 1;
#else
    const int trailing = __builtin_ctzll(weight.magnitude);
#endif
    lower(0, weight.exponent + trailing);
    lower(1, -(weight.exponent + 64 - exact::leading_zeros(weight.magnitude)));
  }
};

/// How a slot's int64 limbs hold its sum. They are never carried: digits are so short that all the weights together
/// cannot overflow a limb. A slot that is no bin only counts, in its first limb. As it starts, this is a plain count.
struct Digits {
  int lowest = 0;  ///< the first limb weighs 2 to this power
  int bits = 1;
  int count = 1;
  /// Whether two more limbs count the positive and the negative infinities. NaN counts as both.
  bool not_finite = false;

  /// For `terms` weights, whose Reach is given.
  static Digits of(std::span<const std::int64_t> reach, Index terms);

  RANKFOLD_HD int limbs() const { return count + (not_finite ? 2 : 0); }

  /// Calls `add(limb, amount)` for each digit.
  template <class Add>
  RANKFOLD_HD void split(exact::Factor weight, const Add& add) const {
    if (!weight.finite) {
      if (not_finite && (weight.magnitude == 0 || !weight.negative)) add(count, 1);
      if (not_finite && (weight.magnitude == 0 || weight.negative)) add(count + 1, 1);
      return;
    }
    const int place = weight.exponent - lowest;
    std::uint64_t rest = place >= 0 ? weight.magnitude : place > -64 ? weight.magnitude >> -place : 0;
    int limb = place > 0 ? place / bits : 0;
    for (int shift = place > 0 ? place - limb * bits : 0; rest != 0 && limb < count; ++limb, shift = 0) {
      const auto digit = static_cast<std::int64_t>(rest << shift & ((std::uint64_t{1} << bits) - 1));
      if (digit != 0) add(limb, weight.negative ? -digit : digit);
      rest >>= bits - shift;
    }
  }

  /// A bin's sum, rounded once.
  double value(const std::int64_t* own) const;
};

/// Adds one value to its slot's limbs, through `add(limb, amount)`.
template <class Add>
RANKFOLD_HD void tally_one(const Slots& slots, const Digits& digits, double value, exact::Factor weight,
                           const Add& add) {
  const int slot = slots.of(value);
  const Index first = Index{slot} * digits.limbs();
  if (slot >= slots.outer.bins) return add(first, 1);
  digits.split(weight, [&](int limb, std::int64_t amount) { add(first + limb, amount); });
}

/// Calls `body` with a zero of a type that holds every weight of this type, and that exact::factor takes.
template <class Body>
void visit_weight(DType dtype, const Body& body) {
  if (dtype == DType::uint64) return body(std::uint64_t{});
  dtype == DType::int64 ? body(std::int64_t{}) : body(double{});
}

/// Widens a Reach, which is in device memory.
void widen(const Cpu& cpu, exact::Operand weights, Index size, std::int64_t* reach);
void widen(const Gpu& gpu, exact::Operand weights, Index size, std::int64_t* reach);

/// What `tally` does with no weights, between listed edges, unless it returns false.
bool try_counting(const Gpu& gpu, exact::Operand values, Index size, const Slots& slots, std::int64_t* counts);

/// Adds each value's weight to the `digits.limbs()` limbs of its slot. Weights with no data are ones.
void tally(const Cpu& cpu, exact::Operand values, exact::Operand weights, Index size, const Slots& slots,
           const Digits& digits, std::int64_t* limbs);
void tally(const Gpu& gpu, exact::Operand values, exact::Operand weights, Index size, const Slots& slots,
           const Digits& digits, std::int64_t* limbs);

}  // namespace rankfold::histogram
