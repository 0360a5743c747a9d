#pragma once

// Exact products in machine words, which keep most terms away from the slow long accumulator.

#include <cmath>
#include <type_traits>
#include <utility>

#include "kernels/exact/operand.hpp"
#include "kernels/exact/terms.hpp"

namespace rankfold::exact {

/// The carried sum of some elements' products, on one CPU thread.
Accumulator sum_of_products(Operand a, Operand b, Range elements);

/// Calls `body(A{}, B{}, a, b)` with the operands, perhaps swapped, and two types of one size that hold their values.
template <class Body>
void with_working_types(Operand a, Operand b, Body&& body) {
  if (b.dtype == DType::uint64 || (b.dtype == DType::int64 && is_float(a.dtype))) std::swap(a, b);
  const DType common = promoted(a.dtype, b.dtype);
  if (common == DType::float64 && a.dtype == DType::int64) return body(std::int64_t{}, double{}, a, b);
  if (common == DType::float64 && a.dtype == DType::uint64) {
    return is_float(b.dtype) ? body(std::uint64_t{}, double{}, a, b) : body(std::uint64_t{}, std::int64_t{}, a, b);
  }
  visit(common, [&](auto zero) { body(zero, zero, a, b); });
}

/// The most products that an IntegerSum may take.
inline constexpr Index partial_sum_terms = 1 << 14;

template <class A, class B>
class IntegerSum {
 public:
  template <class Limbs>
  RANKFOLD_HD void add(A a, B b, Limbs& /*overflow*/) {
    const Product product = static_cast<Product>(a) * b;
    if constexpr (in_halves) {
      low_ += static_cast<std::make_unsigned_t<A>>(product);
      high_ += static_cast<Sum>(product >> factor_bits);
    } else {
      low_ += product;
    }
  }

  template <class Limbs>
  RANKFOLD_HD void flush(Limbs& total) const {
    add_integer(total, low_);
    add_integer(total, high_, factor_bits);
  }

 private:
  static constexpr int factor_bits = 8 * sizeof(A);
  static constexpr bool in_halves = factor_bits >= 32;

  template <class Small, class Medium, class Large>
  using BySize = std::conditional_t<factor_bits <= 16, Small, std::conditional_t<factor_bits == 32, Medium, Large>>;
  using Product = std::conditional_t<std::is_unsigned_v<B>, BySize<std::uint32_t, std::uint64_t, Uint128>,
                                     BySize<std::int32_t, std::int64_t, Int128>>;
  using Sum = std::conditional_t<factor_bits == 8, std::int32_t, BySize<std::int64_t, std::int64_t, Int128>>;

  Sum low_ = 0;
  Sum high_ = 0;
};

/// Between these, a product's rounding error is a normal double or zero, and no partial sum can overflow.
inline constexpr double least_ordinary_product = 0x1p-900;
inline constexpr double ordinary_product_limit = 0x1p+900;

/// A product with a floating-point factor. If it is `ordinary`, it equals rounded + error.
template <class A, class B>
struct FloatProduct {
  /// Two float32 significands fit in one of float64.
  static constexpr bool has_error = sizeof(B) == 8;

  double rounded;
  double error = 0;
  bool ordinary;

  RANKFOLD_HD FloatProduct(A a, B b) {
    const auto x = static_cast<double>(a);
    const auto y = static_cast<double>(b);
    rounded = x * y;
    ordinary = std::fabs(rounded) < ordinary_product_limit;
    if constexpr (has_error) {
      error = std::fma(x, y, -rounded);
      ordinary &= (std::fabs(rounded) >= least_ordinary_product) | (x == 0) | (y == 0);
    }
    if constexpr (std::is_integral_v<A>) ordinary &= std::fabs(x) < 0x1p53;
  }
};

/// The type in which add_product takes a factor of a FloatProduct.
template <class T>
using Widest = std::conditional_t<std::is_integral_v<T>, T, double>;

}  // namespace rankfold::exact
