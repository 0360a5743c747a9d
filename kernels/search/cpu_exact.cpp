#include "core/simd.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu_steps.hpp"

namespace rankfold::search {
namespace {

/// Dimensions that are turned at a time, so that the scattered stores stay in the nearest cache.
constexpr Index turned_dims = 128;

template <class Step>
WideRows::Keys sum_in_order(Index dims, const Step& step) {
  WideRows::Keys result;
  vectorised([&](auto) {
    WideRows::Keys sums{};
    for (Index dim = 0; dim < dims; ++dim) {
#pragma omp simd
      for (int lane = 0; lane < WideRows::lanes; ++lane) sums[lane] = step(sums[lane], dim, lane);
    }
    result = sums;
  });
  return result;
}

}  // namespace

void WideProbe::load(const Vectors& probes, Index dims, Index probe, double unit) {
  values.resize(dims);
  const double* stored =
      exact::elements_as({probes.values, probes.dtype}, {probe * dims, (probe + 1) * dims}, values.data());
  vectorised([&, wide = values.data()](auto) {
    double sum = 0;
    for (Index dim = 0; dim < dims; ++dim) {
      wide[dim] = stored[dim] * unit;
      sum = add_product(sum, wide[dim], wide[dim]);
    }
    squares = sum;
  });
}

void WideRows::load(const Vectors& gallery, Index first, const double* units, std::span<const int> rows) {
  values_.resize(dims_);
  Keys* values = values_.data();
  for (Index start = 0; start < dims_; start += turned_dims) {
    const Index count = std::min(turned_dims, dims_ - start);
    for (std::size_t lane = 0; lane < rows.size(); ++lane) {
      double room[turned_dims];
      const Index element = (first + rows[lane]) * dims_ + start;
      const double* stored = exact::elements_as({gallery.values, gallery.dtype}, {element, element + count}, room);
      const double unit = units ? units[rows[lane]] : 1;
      for (Index dim = 0; dim < count; ++dim) values[start + dim][lane] = stored[dim] * unit;
    }
  }
  if (!is_cosine(measure_)) return;
  squares_ = sum_in_order(
      dims_, [=](double sum, Index dim, int lane) { return add_product(sum, values[dim][lane], values[dim][lane]); });
}

WideRows::Keys WideRows::keys(const WideProbe& probe) const {
  const auto keys_of = [&]<bool l2>(std::bool_constant<l2>) {
    Keys sums =
        sum_in_order(dims_, [values = values_.data(), own = probe.values.data()](double sum, Index dim, int lane) {
          return add_term<l2>(sum, values[dim][lane], own[dim]);
        });
    for (int lane = 0; lane < lanes; ++lane)
      sums[lane] = key_of<l2>(measure_, sums[lane], squares_[lane], probe.squares);
    return sums;
  };
  return is_l2(measure_) ? keys_of(std::true_type{}) : keys_of(std::false_type{});
}

}  // namespace rankfold::search
