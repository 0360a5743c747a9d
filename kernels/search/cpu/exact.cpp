#include "kernels/search/common.hpp"
#include "kernels/search/cpu/lanes.hpp"
#include "kernels/search/cpu/reading.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

/// Dimensions that are widened at a time, so that they stay in the nearest cache.
constexpr Index widened_dims = 64;

struct Operands {
  Measure measure;
  Index dims;
  const Vectors &probes, &gallery;
};

template <class T>
const T* row_of(const Vectors& vectors, Index row, Index dims) {
  return static_cast<const T*>(vectors.values) + row * dims;
}

/// Each sum must be taken in order, so each pair has a vector lane. Several vectors hide an addition's latency.
template <Isa isa, bool l2, bool cosine>
class SideBySide {
 public:
  static constexpr int width = Square<isa>::width, vectors = 4, count = vectors * width;

  template <class T>
  struct Rows {
    const T *probes[count], *gallery[count];
  };

  explicit SideBySide(std::size_t pairs) : used_(static_cast<int>(std::min<Index>(ceil_div(pairs, width), vectors))) {}

  void set_units(int pair, double of_probe, double of_row) {
    sums_[pair / width].probe_units[pair % width] = of_probe;
    sums_[pair / width].row_units[pair % width] = of_row;
  }

  template <class T>
  void add(const Rows<T>& rows, Index dims) {
    bool shares_probe[vectors];
    for (int vector = 0; vector < vectors; ++vector) {
      const T* const* probes = rows.probes + vector * width;
      shares_probe[vector] = std::count(probes, probes + width, probes[0]) == width;
    }
    const auto each_vector = [&](const auto& step) {
#pragma GCC unroll 1
      for (int vector = 0; vector < used_; ++vector) step(sums_[vector], vector * width, shares_probe[vector]);
    };
    Index dim = 0;
    for (; dim + width <= dims; dim += width) {
      each_vector([&](Sums& sums, int first, bool shares) {
        sums.add_square(rows.probes + first, rows.gallery + first, dim, 0, shares);
      });
    }
    if (dims > width && dim < dims) {
      each_vector([&](Sums& sums, int first, bool shares) {
        sums.add_square(rows.probes + first, rows.gallery + first, dims - width, dim + width - dims, shares);
      });
    }
    for (; dims < width && dim < dims; ++dim) {
      each_vector([&](Sums& sums, int first, bool) {
        sums.template add<T>([&](int i) { return static_cast<double>(rows.probes[first + i][dim]); },
                             [&](int i) { return static_cast<double>(rows.gallery[first + i][dim]); });
      });
    }
  }

  double key(Measure measure, int pair) const {
    const Sums& own = sums_[pair / width];
    const int i = pair % width;
    return key_of<l2>(measure, own.terms[i], own.row_squares[i], own.probe_squares[i]);
  }

 private:
  using Vector = typename Square<isa>::Vector;

  struct alignas(64) Sums {
    /// The first `skipped` dimensions have been added already.
    template <class T>
    void add_square(const T* const* probes, const T* const* rows, Index dim, Index skipped, bool shares_probe) {
      const auto add_each = [&](const auto& probe_at) {
        const Square<isa> of_rows([&](int i) { return rows[i] + dim; });
#pragma GCC unroll 8
        for (int step = 0; step < width; ++step) {
          if (step >= skipped)
            add<T>([&](int i) { return probe_at(step, i); }, [&](int i) { return of_rows.dims[step][i]; });
        }
      };
      if (shares_probe) {
        Vector probe;
        Square<isa>::load_wide(probes[0] + dim, probe);
        double values[width];
        std::memcpy(values, &probe, sizeof values);
        asm("" : "+m"(values));  // from memory, a value fills a vector with no shuffle
        add_each([&](int step, int) { return values[step]; });
      } else {
        const Square<isa> of_probes([&](int i) { return probes[i] + dim; });
        add_each([&](int step, int i) { return of_probes.dims[step][i]; });
      }
    }

    template <class T, class Probe, class Row>
    void add(const Probe& probe_at, const Row& row_at) {
      constexpr bool has_units = cosine && std::is_same_v<T, double>;
#pragma omp simd
      for (int i = 0; i < width; ++i) {
        const double probe = probe_at(i) * (has_units ? probe_units[i] : 1);
        const double row = row_at(i) * (has_units ? row_units[i] : 1);
        terms[i] = add_term<l2>(terms[i], row, probe);
        if (!cosine) continue;
        row_squares[i] = add_product(row_squares[i], row, row);
        probe_squares[i] = add_product(probe_squares[i], probe, probe);
      }
    }

    double terms[width] = {}, row_squares[width] = {}, probe_squares[width] = {};
    double row_units[width] = {}, probe_units[width] = {};
  };

  Sums sums_[vectors];
  int used_;
};

/// Puts first as many of each probe's pairs as fill whole vectors, since those need not turn their probes.
void arrange_in_vectors(std::span<ScatteredPair*> pairs, std::size_t width) {
  for (std::size_t next = 0, whole = 0; next + width <= pairs.size();) {
    if (pairs[next]->probe != pairs[next + width - 1]->probe) {
      ++next;
    } else {
      for (std::size_t i = 0; i < width; ++i) std::swap(pairs[whole++], pairs[next++]);
    }
  }
}

/// Both sides are read as T, which is their own type or else float64.
template <Isa isa, bool l2, bool cosine, class T>
void compute_in_order(const Operands& in, std::span<ScatteredPair*> pairs) {
  using Sums = SideBySide<isa, l2, cosine>;
  constexpr int count = Sums::count;
  arrange_in_vectors(pairs, Sums::width);
  const auto pair = [&](std::size_t place) { return *pairs[std::min(place, pairs.size() - 1)]; };
  const bool is_stored = in.probes.dtype == dtype_of<T> && in.gallery.dtype == dtype_of<T>;
  // Finding a unit reads the whole row, and the rows of a small gallery recur.
  constexpr int known_units = 1024;
  std::vector<std::pair<int, double>> units(cosine && std::is_same_v<T, double> ? known_units : 0, {-1, 0});
  const auto row_unit = [&](int row) {
    auto& known = units[row % known_units];
    if (known.first != row) known = {row, unit_of(in.measure, in.dims, in.gallery, row)};
    return known.second;
  };
  for (std::size_t first = 0; first < pairs.size(); first += count) {
    Sums sums(pairs.size() - first);
    const auto repeats_probe = [&](int i) { return i > 0 && pair(first + i).probe == pair(first + i - 1).probe; };
    double probe_unit = 1;
    for (int i = 0; cosine && std::is_same_v<T, double> && i < count; ++i) {
      if (!repeats_probe(i)) probe_unit = unit_of(in.measure, in.dims, in.probes, pair(first + i).probe);
      sums.set_units(i, probe_unit, row_unit(pair(first + i).row));
    }
    typename Sums::template Rows<T> rows;
    if (is_stored) {
      for (int i = 0; i < count; ++i) {
        rows.probes[i] = row_of<T>(in.probes, pair(first + i).probe, in.dims);
        rows.gallery[i] = row_of<T>(in.gallery, pair(first + i).row, in.dims);
      }
      sums.add(rows, in.dims);
    } else if constexpr (std::is_same_v<T, double>) {
      double room[count][2][widened_dims];
      for (Index start = 0; start < in.dims; start += widened_dims) {
        const Index end = std::min(start + widened_dims, in.dims);
        const auto widen = [&](const Vectors& side, Index row, double* into) {
          return exact::elements_as({side.values, side.dtype}, {row * in.dims + start, row * in.dims + end}, into);
        };
        for (int i = 0; i < count; ++i) {
          rows.probes[i] = repeats_probe(i) ? rows.probes[i - 1] : widen(in.probes, pair(first + i).probe, room[i][0]);
          rows.gallery[i] = widen(in.gallery, pair(first + i).row, room[i][1]);
        }
        sums.add(rows, end - start);
      }
    }
    for (int i = 0; i < count && first + i < pairs.size(); ++i) pairs[first + i]->key = sums.key(in.measure, i);
  }
}

/// No sum over bytes is rounded, so any order gives the same.
template <bool l2, bool cosine, class T>
void compute_as_integers(const Operands& in, std::span<ScatteredPair*> pairs) {
  const auto sum_over = [dims = in.dims](const T* a, const T* b) {
    constexpr std::int16_t block = 32;
    const auto term = [=](Index dim, std::int16_t mask) {
      const auto left = static_cast<std::int16_t>(l2 ? a[dim] - b[dim] : a[dim]);
      return static_cast<std::int16_t>(left & mask) * (l2 ? left : static_cast<std::int16_t>(b[dim]));
    };
    // The first block overlaps the next, so that no term is left to be taken alone.
    const auto lead = static_cast<std::int16_t>(dims < block ? 0 : dims % block);
    int sum = 0;
    if (lead > 0) {
#pragma GCC unroll 1
      for (std::int16_t dim = 0; dim < block; ++dim) sum += term(dim, dim < lead ? -1 : 0);
    }
    for (Index dim = lead; dim < dims; ++dim) sum += term(dim, -1);
    return sum;
  };
  int probe_squares = 0;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const T *probe = row_of<T>(in.probes, pairs[i]->probe, in.dims),
            *row = row_of<T>(in.gallery, pairs[i]->row, in.dims);
    if (cosine && (i == 0 || pairs[i]->probe != pairs[i - 1]->probe)) probe_squares = sum_over(probe, probe);
    pairs[i]->key = key_of<l2>(in.measure, sum_over(row, probe), cosine ? sum_over(row, row) : 0, probe_squares);
  }
}

template <bool l2, bool cosine>
void compute_all(const Operands& in, std::span<ScatteredPair*> pairs) {
  const auto in_order = [&]<class T>(T) {
    vectorised([&]<Isa isa>(IsaTag<isa>) { compute_in_order<isa, l2, cosine, T>(in, pairs); });
  };
  const auto as_integers = [&]<class T>(T) {
    vectorised([&](auto) { compute_as_integers<l2, cosine, T>(in, pairs); });
  };
  const DType dtype = in.probes.dtype == in.gallery.dtype ? in.probes.dtype : DType::float64;
  if (dtype == DType::float32) return in_order(float{});
  if (dtype == DType::float16) return in_order(Half{});
  if (!are_bytes(in.dims, in.probes, in.gallery)) return in_order(double{});
  dtype == DType::int8 ? as_integers(std::int8_t{}) : as_integers(std::uint8_t{});
}

}  // namespace

void compute_keys(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair*> pairs) {
  if (pairs.empty()) return;
  const Operands in{measure, dims, probes, gallery};
  if (is_l2(measure)) return compute_all<true, false>(in, pairs);
  is_cosine(measure) ? compute_all<false, true>(in, pairs) : compute_all<false, false>(in, pairs);
}

void WideRow::load(Measure measure, Index dims, const Vectors& vectors, Index row) {
  values.resize(round_up(dims, row_vector));
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    const double unit = unit_of(measure, dims, vectors, row);
    double* own = values.data();
    const double* stored = exact::elements_as({vectors.values, vectors.dtype}, {row * dims, (row + 1) * dims}, own);
    if (stored != own) std::transform(stored, stored + dims, own, [=](double value) { return value * unit; });
    // Only a cosine's are part of a key, and must be added in order.
    LooseSum<isa> loose;
    if (!is_cosine(measure))
      each_vector_of<isa, double>(own, dims, [&](Index, const auto& some) { loose.add(some * some); });
    double sum = loose.total();
    for (Index dim = 0; is_cosine(measure) && dim < dims; ++dim) sum = add_product(sum, own[dim], own[dim]);
    squares = sum;
  });
  if (!std::isfinite(squares) && !std::isfinite(greatest_magnitude(values.data(), dims))) reject_values(vectors, row);
}

}  // namespace rankfold::search
