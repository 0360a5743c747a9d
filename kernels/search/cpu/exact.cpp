#include "core/cpu/simd.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

/// Dimensions that are widened at a time, so that they stay in the nearest cache.
constexpr Index widened_dims = 128;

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
    double room[count][2][widened_dims], units[count][2];
    const double *left[count], *right[count];
    for (int i = 0; i < count; ++i) {
      left[i] = room[i][0];
      right[i] = room[i][1];
      units[i][0] = unit_of(measure, dims, probes, pair(i).probe);
      units[i][1] = unit_of(measure, dims, gallery, pair(i).row);
    }
    for (Index start = 0; start < dims; start += widened_dims) {
      const Index end = std::min(start + widened_dims, dims);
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

double unit_of(Measure measure, Index dims, const Vectors& vectors, Index row) {
  if (!is_scaled(measure, vectors.dtype)) return 1;
  return unit_for(greatest_magnitude(static_cast<const double*>(vectors.values) + row * dims, dims));
}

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
    const double* own = values.data();
    // Only a cosine's are part of a key, and must be added in order.
    double sum = is_cosine(measure) ? 0 : sum_of<double>(dims, [=](Index dim) { return own[dim] * own[dim]; });
    for (Index dim = 0; is_cosine(measure) && dim < dims; ++dim) sum = add_product(sum, own[dim], own[dim]);
    squares = sum;
  });
  if (!std::isfinite(squares) && !std::isfinite(greatest_magnitude(values.data(), dims))) reject_values(vectors, row);
}

}  // namespace rankfold::search
