#include "kernels/histogram/weights.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "core/atomics.hpp"
#include "core/cpu/parallel.hpp"

namespace rankfold::histogram {
namespace {

constexpr Index chunk_values = 256 * kibibyte;
constexpr Index batch_values = 1024;

// IEEE 754's binary128, whose operations round alike everywhere. On ARM that is long double.
#ifdef __SIZEOF_FLOAT128__
using Quad = __float128;
#else
using Quad = long double;
#endif

Quad power(Quad base, Index exponent) {
  Quad result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return result;
}

/// The greatest number whose power is no more than this one: two steps of Newton's method, and then bisection.
Quad root(Quad number, Index degree) {
  Quad near = std::pow(static_cast<long double>(number), 1.0L / static_cast<long double>(degree));
  for (int step = 0; step < 2; ++step) near += near * (number / power(near, degree) - 1) / static_cast<Quad>(degree);
  Quad low = near - near * 0x1p-104, high = near + near * 0x1p-104;
  while (near > low && near < high) {
    (power(near, degree) <= number ? low : high) = near;
    near = (low + high) / 2;
  }
  return low;
}

/// Calls `body(batch, weights)`, with the weights of each batch in a type that exact::factor takes.
template <class Body>
void for_each_batch(exact::Operand weights, Range chunk, const Body& body) {
  visit_weight(weights.dtype, [&]<class Weight>(Weight) {
    Weight room[batch_values];
    for (Index first = chunk.begin; first < chunk.end; first += batch_values) {
      const Range batch{first, std::min(first + batch_values, chunk.end)};
      body(batch, exact::elements_as(weights, batch, room));
    }
  });
}

}  // namespace

std::vector<double> geometric_edges(double low, double high, Index bins) {
  const Quad ratio = root(Quad{high} / low, bins);
  std::vector<double> edges(bins + 1, high);
  Quad edge = low;
  for (Index i = 0; i < bins; ++i, edge *= ratio) edges[i] = static_cast<double>(edge);
  return edges;
}

Digits Digits::of(std::span<const std::int64_t> reach, Index terms) {
  Digits digits{.bits = 63 - static_cast<int>(std::bit_width<std::uint64_t>(terms | 1)), .not_finite = reach[2] != 0};
  if (reach[0] == Reach::none) return digits;
  digits.lowest = static_cast<int>(reach[0]);
  digits.count = static_cast<int>(ceil_div(-reach[1] - reach[0], digits.bits));
  return digits;
}

double Digits::value(const std::int64_t* own) const {
  if (not_finite && own[count] != 0) return own[count + 1] != 0 ? quiet_nan<double>() : HUGE_VAL;
  if (not_finite && own[count + 1] != 0) return -HUGE_VAL;
  if ((count - 1) * bits < 63) {
    // The conversion rounds. Scaling cannot, since every weight is a whole number of the least subnormal.
    exact::Int128 sum = 0;
    for (int limb = 0; limb < count; ++limb) sum += own[limb] * (exact::Int128{1} << limb * bits);
    return std::ldexp(static_cast<double>(sum), lowest);
  }
  if (std::all_of(own, own + count, [](std::int64_t limb) { return limb == 0; })) return 0;
  exact::Accumulator sum{};
  for (int limb = 0; limb < count; ++limb) exact::add_integer(sum, own[limb], lowest + limb * bits);
  return exact::to_double(sum);
}

void widen(const Cpu& cpu, exact::Operand weights, Index size, std::int64_t* reach) {
  std::mutex turn;
  parallel_for(cpu.threads(), size, chunk_values, [&](Range chunk, int) {
    Reach own;
    for_each_batch(weights, chunk, [&](Range batch, const auto* wide) {
      Reach seen = own;  // a copy that the weights cannot alias
      for (Index i = 0; i < batch.size(); ++i) seen.add(exact::factor(wide[i]));
      own = seen;
    });
    const std::lock_guard lock(turn);
    for (int i = 0; i < Reach::size; ++i) reach[i] = std::min(reach[i], own.least[i]);
  });
}

void tally(const Cpu& cpu, exact::Operand values, exact::Operand weights, Index size, const Slots& slots,
           const Digits& digits, std::int64_t* limbs) {
  const Index limb_count = Index{slots.outer.slots()} * digits.limbs();
  const auto add_to_all = [&](Index limb, std::int64_t amount) {
    if (amount != 0) fetch_add(&limbs[limb], amount);
  };
  parallel_for(cpu.threads(), size, chunk_values, [&](Range chunk, int) {
    std::vector<std::int64_t> own(limb_count <= chunk.size() ? limb_count : 0);
    const auto add = [&](Index limb, std::int64_t amount) {
      if (own.empty()) return add_to_all(limb, amount);
      own[limb] += amount;
    };
    for_each_batch(weights, chunk, [&](Range batch, const auto* wide) {
      double room[batch_values];
      const double* numbers = exact::elements_as(values, batch, room);
      for (Index i = 0; i < batch.size(); ++i) tally_one(slots, digits, numbers[i], exact::factor(wide[i]), add);
    });
    for (Index limb = 0; limb < std::ssize(own); ++limb) add_to_all(limb, own[limb]);
  });
}

}  // namespace rankfold::histogram
