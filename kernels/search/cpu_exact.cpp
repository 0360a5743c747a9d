#include "core/magnitude.hpp"
#include "core/simd.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/common.hpp"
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

double unit_of(Measure measure, Index dims, const Vectors& vectors, Index row) {
  if (!is_scaled(measure, vectors.dtype)) return 1;
  return unit_for(greatest_magnitude(static_cast<const double*>(vectors.values) + row * dims, dims));
}

/// Part of a row, scaled.
void widen(const Vectors& vectors, Range elements, double unit, double* into) {
  const double* stored = exact::elements_as({vectors.values, vectors.dtype}, elements, into);
  for (Index i = 0; i < elements.size(); ++i) into[i] = stored[i] * unit;
}

/// Each sum must be taken in order, so several go side by side.
template <bool l2, bool cosine>
class SideBySide {
 public:
  static constexpr int count = cosine ? 4 : 8;

  template <class T>
  void add(const T* const (&probes)[count], const T* const (&rows)[count], Index dims) {
    SideBySide own = *this;
    for (Index dim = 0; dim < dims; ++dim) {
#pragma GCC unroll 8
      for (int i = 0; i < count; ++i) {
        const double probe = probes[i][dim], row = rows[i][dim];
        own.sums_[i] = add_term<l2>(own.sums_[i], row, probe);
        if (!cosine) continue;
        own.row_squares_[i] = add_product(own.row_squares_[i], row, row);
        own.probe_squares_[i] = add_product(own.probe_squares_[i], probe, probe);
      }
    }
    *this = own;
  }

  double key(Measure measure, int i) const { return key_of<l2>(measure, sums_[i], row_squares_[i], probe_squares_[i]); }

 private:
  double sums_[count] = {}, row_squares_[count] = {}, probe_squares_[count] = {};
};

template <class Sums>
void compute_some(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair> pairs) {
  constexpr int count = Sums::count;
  const auto pair = [&](int i) { return pairs[std::min<std::size_t>(i, pairs.size() - 1)]; };
  Sums sums;
  if (probes.dtype == DType::float32 && gallery.dtype == DType::float32) {
    const float *left[count], *right[count];
    for (int i = 0; i < count; ++i) {
      left[i] = static_cast<const float*>(probes.values) + pair(i).probe * dims;
      right[i] = static_cast<const float*>(gallery.values) + pair(i).row * dims;
    }
    sums.add(left, right, dims);
  } else {
    double room[count][2][turned_dims], units[count][2];
    const double *left[count], *right[count];
    for (int i = 0; i < count; ++i) {
      left[i] = room[i][0];
      right[i] = room[i][1];
      units[i][0] = unit_of(measure, dims, probes, pair(i).probe);
      units[i][1] = unit_of(measure, dims, gallery, pair(i).row);
    }
    for (Index start = 0; start < dims; start += turned_dims) {
      const Index end = std::min(start + turned_dims, dims);
      for (int i = 0; i < count; ++i) {
        widen(probes, {pair(i).probe * dims + start, pair(i).probe * dims + end}, units[i][0], room[i][0]);
        widen(gallery, {pair(i).row * dims + start, pair(i).row * dims + end}, units[i][1], room[i][1]);
      }
      sums.add(left, right, end - start);
    }
  }
  for (int i = 0; i < std::ssize(pairs); ++i) pairs[i].key = sums.key(measure, i);
}

}  // namespace

void compute_keys(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair> pairs) {
  const auto compute_all = [&]<class Sums>(Sums) {
    vectorised([&](auto) {
      for (std::size_t first = 0; first < pairs.size(); first += Sums::count) {
        compute_some<Sums>(measure, dims, probes, gallery,
                           pairs.subspan(first, std::min<std::size_t>(Sums::count, pairs.size() - first)));
      }
    });
  };
  if (is_l2(measure)) return compute_all(SideBySide<true, false>());
  is_cosine(measure) ? compute_all(SideBySide<false, true>()) : compute_all(SideBySide<false, false>());
}

void WideRow::load(Measure measure, Index dims, const Vectors& vectors, Index row) {
  values.resize(dims);
  vectorised([&](auto) {
    widen(vectors, {row * dims, (row + 1) * dims}, unit_of(measure, dims, vectors, row), values.data());
    double sum = 0;
    for (const double value : values) sum = add_product(sum, value, value);
    squares = sum;
  });
  if (!std::isfinite(squares) && !std::isfinite(greatest_magnitude(values.data(), dims))) reject_values(vectors, row);
}

void WideRows::load(const Vectors& gallery, Range rows) {
  values_.resize(dims_);
  Keys* values = values_.data();
  Keys units{};
  for (Index lane = 0; lane < rows.size(); ++lane) units[lane] = unit_of(measure_, dims_, gallery, rows.begin + lane);
  for (Index start = 0; start < dims_; start += turned_dims) {
    const Index count = std::min(turned_dims, dims_ - start);
    for (Index lane = 0; lane < rows.size(); ++lane) {
      double room[turned_dims];
      const Index element = (rows.begin + lane) * dims_ + start;
      widen(gallery, {element, element + count}, units[lane], room);
      for (Index dim = 0; dim < count; ++dim) values[start + dim][lane] = room[dim];
    }
  }
  if (!is_cosine(measure_)) return;
  squares_ = sum_in_order(
      dims_, [=](double sum, Index dim, int lane) { return add_product(sum, values[dim][lane], values[dim][lane]); });
}

WideRows::Keys WideRows::keys(const WideRow& probe) const {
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
