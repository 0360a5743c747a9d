#include "core/cpu/simd.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/lanes.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

/// Dimensions that are widened at a time, so that they stay in the nearest cache.
constexpr Index widened_dims = 128;

/// Part of a row, scaled: where it lies, or else in `room`.
const double* widened(const Vectors& vectors, Range elements, double unit, double* room) {
  const double* stored = exact::elements_as({vectors.values, vectors.dtype}, elements, room);
  if (unit == 1) return stored;
  for (Index i = 0; i < elements.size(); ++i) room[i] = stored[i] * unit;
  return room;
}

/// Each sum must be taken in order, so each pair has a vector lane. Two vectors hide an addition's latency.
template <Isa isa, bool l2, bool cosine>
class SideBySide {
 public:
  static constexpr int width = Square<isa>::width, count = 2 * width;

  template <class T>
  void add(const T* const (&probes)[count], const T* const (&rows)[count], Index dims) {
    Sums low = sums_[0], high = sums_[1];
    const bool low_shares = std::count(probes, probes + width, probes[0]) == width;
    const bool high_shares = std::count(probes + width, probes + count, probes[width]) == width;
    Index dim = 0;
    for (; dim + width <= dims; dim += width) {
      low.add_square(probes, rows, dim, low_shares);
      high.add_square(probes + width, rows + width, dim, high_shares);
    }
    for (; dim < dims; ++dim) {
      low.add([&](int i) { return probes[i][dim]; }, [&](int i) { return rows[i][dim]; });
      high.add([&](int i) { return probes[width + i][dim]; }, [&](int i) { return rows[width + i][dim]; });
    }
    sums_[0] = low;
    sums_[1] = high;
  }

  double key(Measure measure, int pair) const {
    const Sums& own = sums_[pair / width];
    const int i = pair % width;
    return key_of<l2>(measure, own.terms[i], own.row_squares[i], own.probe_squares[i]);
  }

 private:
  struct Sums {
    template <class T>
    void add_square(const T* const* probes, const T* const* rows, Index dim, bool shares_probe) {
      const Square<isa> of_rows([&](int i) { return rows[i] + dim; });
      const auto add_each = [&](const auto& probe_at) {
#pragma GCC unroll 8
        for (int step = 0; step < width; ++step)
          add([&](int i) { return probe_at(step, i); }, [&](int i) { return of_rows.dims[step][i]; });
      };
      if (shares_probe) {
        typename Square<isa>::Vector probe;
        Square<isa>::load(probes[0] + dim, probe);
        add_each([&](int step, int) { return probe[step]; });
      } else {
        const Square<isa> of_probes([&](int i) { return probes[i] + dim; });
        add_each([&](int step, int i) { return of_probes.dims[step][i]; });
      }
    }

    template <class Probe, class Row>
    void add(const Probe& probe_at, const Row& row_at) {
#pragma omp simd
      for (int i = 0; i < width; ++i) {
        const double probe = probe_at(i), row = row_at(i);
        terms[i] = add_term<l2>(terms[i], row, probe);
        if (!cosine) continue;
        row_squares[i] = add_product(row_squares[i], row, row);
        probe_squares[i] = add_product(probe_squares[i], probe, probe);
      }
    }

    double terms[width] = {}, row_squares[width] = {}, probe_squares[width] = {};
  };

  Sums sums_[2];
};

template <Isa isa, bool l2, bool cosine>
void compute_some(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair> pairs) {
  constexpr int count = SideBySide<isa, l2, cosine>::count;
  const auto pair = [&](int i) { return pairs[std::min<std::size_t>(i, pairs.size() - 1)]; };
  SideBySide<isa, l2, cosine> sums;
  if (probes.dtype == DType::float32 && gallery.dtype == DType::float32) {
    const float *left[count], *right[count];
    for (int i = 0; i < count; ++i) {
      left[i] = static_cast<const float*>(probes.values) + pair(i).probe * dims;
      right[i] = static_cast<const float*>(gallery.values) + pair(i).row * dims;
    }
    sums.add(left, right, dims);
  } else {
    double room[count][2][widened_dims], units[count][2];
    const auto repeats_probe = [&](int i) { return i > 0 && pair(i).probe == pair(i - 1).probe; };
    for (int i = 0; i < count; ++i) {
      units[i][0] = repeats_probe(i) ? units[i - 1][0] : unit_of(measure, dims, probes, pair(i).probe);
      units[i][1] = unit_of(measure, dims, gallery, pair(i).row);
    }
    for (Index start = 0; start < dims; start += widened_dims) {
      const Index end = std::min(start + widened_dims, dims);
      const auto part_of = [&](Index row) { return Range{row * dims + start, row * dims + end}; };
      const double *left[count], *right[count];
      for (int i = 0; i < count; ++i) {
        left[i] = repeats_probe(i) ? left[i - 1] : widened(probes, part_of(pair(i).probe), units[i][0], room[i][0]);
        right[i] = widened(gallery, part_of(pair(i).row), units[i][1], room[i][1]);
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
  const auto compute_all = [&]<bool l2, bool cosine>() {
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      constexpr std::size_t count = SideBySide<isa, l2, cosine>::count;
      for (std::size_t first = 0; first < pairs.size(); first += count) {
        compute_some<isa, l2, cosine>(measure, dims, probes, gallery,
                                      pairs.subspan(first, std::min(count, pairs.size() - first)));
      }
    });
  };
  if (is_l2(measure)) return compute_all.operator()<true, false>();
  is_cosine(measure) ? compute_all.operator()<false, true>() : compute_all.operator()<false, false>();
}

void WideRow::load(Measure measure, Index dims, const Vectors& vectors, Index row) {
  values.resize(dims);
  vectorised([&](auto) {
    const double* own =
        widened(vectors, {row * dims, (row + 1) * dims}, unit_of(measure, dims, vectors, row), values.data());
    if (own != values.data()) std::copy_n(own, dims, values.begin());
    // Only a cosine's are part of a key, and must be added in order.
    double sum = is_cosine(measure) ? 0 : sum_of<double>(dims, [=](Index dim) { return own[dim] * own[dim]; });
    for (Index dim = 0; is_cosine(measure) && dim < dims; ++dim) sum = add_product(sum, own[dim], own[dim]);
    squares = sum;
  });
  if (!std::isfinite(squares) && !std::isfinite(greatest_magnitude(values.data(), dims))) reject_values(vectors, row);
}

}  // namespace rankfold::search
