// Works on blocks that fit the first-level cache.

#include "kernels/exact/products.hpp"

#include <algorithm>

#include "core/cpu/simd.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/cuts.hpp"

namespace rankfold::exact {
namespace {

constexpr Index block_size = 1024;

/// The sweep asks for the next block this many values at a time, so that memory works while it does.
constexpr Index strip_size = 128;
constexpr Index cache_line_floats = 64 / sizeof(float);

static_assert(block_size <= most_cut_values && block_size <= partial_sum_terms);

// The finite values are below 2 to this power.
int limit_exponent_of(const float* values, Index count) {
  return (bits_as<std::int32_t>(greatest_magnitude(values, count)) >> 23) - 126;
}

// Adds the block without storing its products, or adds nothing if two cuts leave anything over, as they do of a
// product that is not finite.
bool add_in_one_sweep(const float* a, const float* b, Index count, Accumulator& total) {
  bool whole = false;
  vectorised([&](auto tag) {
    const int limit_exponent = limit_exponent_of(a, count) + limit_exponent_of(b, count);
    Cut upper(limit_exponent - piece_bits + 1);
    Cut lower(limit_exponent - 2 * piece_bits + 1);
    std::uint64_t left = 0;
    const auto sweep = [&](Index first, Index length) {
      for (Index i = 0; i < length; ++i) {
        left |= bits_as<std::uint64_t>(
            lower.take(upper.take_product<tag.isa != Isa::baseline>(a[first + i], b[first + i])));
      }
    };
    Index first = 0;
    for (; first + strip_size <= count; first += strip_size) {
      for (Index i = first; i < first + strip_size; i += cache_line_floats) {
        __builtin_prefetch(a + block_size + i);
        __builtin_prefetch(b + block_size + i);
      }
      sweep(first, strip_size);
    }
    sweep(first, count - first);
    whole = left << 1 == 0;
    if (!whole) return;
    upper.flush(count, total);
    lower.flush(count, total);
  });
  return whole;
}

template <class A, class B>
void add_float_block(const A* a, const B* b, Index count, Accumulator& total) {
  using Product = FloatProduct<A, B>;
  if constexpr (!Product::has_error) {
    if (add_in_one_sweep(a, b, count, total)) return;
  }
  alignas(64) double rounded[block_size];
  alignas(64) double errors[block_size];
  std::int32_t peak = 0;
  std::int64_t unusual = 0;
  vectorised([&](auto) {
    std::int32_t largest = 0;
    std::int64_t others = 0;
    for (Index i = 0; i < count; ++i) {
      const Product product(a[i], b[i]);
      rounded[i] = product.rounded;
      if constexpr (Product::has_error) errors[i] = product.error;
      largest = std::max(largest, high_word(product.rounded));
      others += product.ordinary ? 0 : 1;
    }
    peak = largest;
    unusual = others;
  });
  for (Index i = 0; unusual > 0; ++i) {
    if (Product(a[i], b[i]).ordinary) continue;
    add_product(total, static_cast<Widest<A>>(a[i]), static_cast<Widest<B>>(b[i]));
    rounded[i] = errors[i] = 0;
    --unusual;
  }
  peak = std::min(peak, high_word(ordinary_product_limit));
  vectorised([&](auto) {
    drain(rounded, count, peak, total);
    if constexpr (Product::has_error) drain(errors, count, std::max(peak - (53 << 20), 0), total);
  });
}

template <class A, class B>
void add_integer_block(const A* a, const B* b, Index count, Accumulator& total) {
  vectorised([&](auto) {
    IntegerSum<A, B> sum;
    for (Index i = 0; i < count; ++i) sum.add(a[i], b[i], total);
    sum.flush(total);
  });
}

template <class A, class B>
Accumulator sum_by_blocks(Operand a, Operand b, Range elements) {
  Accumulator total{};
  alignas(64) A a_room[block_size];
  alignas(64) B b_room[block_size];
  for (Index first = elements.begin; first < elements.end; first += block_size) {
    const Range block{first, std::min(first + block_size, elements.end)};
    const A* x = elements_as(a, block, a_room);
    const B* y = elements_as(b, block, b_room);
    if constexpr (std::is_integral_v<B>) {
      add_integer_block(x, y, block.size(), total);
    } else {
      add_float_block(x, y, block.size(), total);
    }
  }
  return total;
}

// Float16 is widened once, rather than in each sweep.
template <class T>
using Native = std::conditional_t<std::is_same_v<T, Half>, float, T>;

}  // namespace

Accumulator sum_of_products(Operand a, Operand b, Range elements) {
  Accumulator total{};
  with_working_types(a, b, [&]<class A, class B>(A, B, Operand x, Operand y) {
    total = sum_by_blocks<Native<A>, Native<B>>(x, y, elements);
  });
  total.carry();
  return total;
}

}  // namespace rankfold::exact
