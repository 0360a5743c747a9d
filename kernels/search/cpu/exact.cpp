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

/// Each sum must be taken in order, so each pair has a vector lane. The vectors take turns, which hides an addition's
/// latency.
template <Isa isa, bool l2, bool cosine, class T>
class SideBySide {
 public:
  static constexpr int width = Square<isa>::width, vectors = isa == Isa::avx512 ? 2 : 4, count = vectors * width;

  struct Rows {
    const T *probes[count], *gallery[count];
    double probe_units[count], row_units[count];
  };

  void add(const Rows& rows, Index dims) {
    bool shares_probes = true;
    for (int i = 0; i < count; ++i) shares_probes &= rows.probes[i] == rows.probes[i / width * width];
    const auto add_squares = [&]<bool shares>() {
      Index dim = 0;
      for (; dim + width <= dims; dim += width) add_square<shares>(rows, dim, 0);
      if (dim < dims) add_square<shares>(rows, dims - width, dim + width - dims);
    };
    if (dims >= width)
      return shares_probes ? add_squares.template operator()<true>() : add_squares.template operator()<false>();
    for (Index dim = 0; dim < dims; ++dim) {
#pragma GCC unroll 4
      for (int vector = 0; vector < vectors; ++vector) {
        add_step(
            rows, vector, [&](int i) { return static_cast<double>(rows.probes[vector * width + i][dim]); },
            [&](int i) { return static_cast<double>(rows.gallery[vector * width + i][dim]); });
      }
    }
  }

  double key(Measure measure, int pair) const {
    return key_of<l2>(measure, terms_[pair], row_squares_[pair], probe_squares_[pair]);
  }

 private:
  using Vector = typename Square<isa>::Vector;

  /// The first `skipped` dimensions have been added already. `shares` if each vector has only one probe.
  template <bool shares>
  void add_square(const Rows& rows, Index dim, Index skipped) {
    typename Square<isa>::template Turned<T> of_rows[vectors], of_probes[vectors];
    alignas(64) double shared[vectors][width];
#pragma GCC unroll 4
    for (int vector = 0; vector < vectors; ++vector) {
      Square<isa>::turn([&](int i) { return rows.gallery[vector * width + i] + dim; }, of_rows[vector]);
      if constexpr (shares) {
        Vector probe;
        Square<isa>::load_wide(rows.probes[vector * width] + dim, probe);
        std::memcpy(shared[vector], &probe, sizeof probe);
      } else {
        Square<isa>::turn([&](int i) { return rows.probes[vector * width + i] + dim; }, of_probes[vector]);
      }
    }
    if constexpr (shares) asm("" : "+m"(shared));  // from memory, a value fills a vector with no shuffle
#pragma GCC unroll 32
    for (int turn = 0; turn < count; ++turn) {
      const int step = turn / vectors, vector = turn % vectors;
      if (step < skipped) continue;
      Vector row, probe{};
      Square<isa>::widen(of_rows[vector][step], row);
      if constexpr (!shares) Square<isa>::widen(of_probes[vector][step], probe);
      add_step(
          rows, vector, [&](int i) { return shares ? shared[vector][step] : probe[i]; }, [&](int i) { return row[i]; });
    }
  }

  template <class Probe, class Row>
  void add_step(const Rows& rows, int vector, const Probe& probe_at, const Row& row_at) {
    constexpr bool has_units = cosine && std::is_same_v<T, double>;
#pragma omp simd
    for (int i = 0; i < width; ++i) {
      const int pair = vector * width + i;
      const double probe = probe_at(i) * (has_units ? rows.probe_units[pair] : 1);
      const double row = row_at(i) * (has_units ? rows.row_units[pair] : 1);
      terms_[pair] = add_term<l2>(terms_[pair], row, probe);
      if (!cosine) continue;
      row_squares_[pair] = add_product(row_squares_[pair], row, row);
      probe_squares_[pair] = add_product(probe_squares_[pair], probe, probe);
    }
  }

  alignas(64) double terms_[count] = {}, row_squares_[count] = {}, probe_squares_[count] = {};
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
  using Sums = SideBySide<isa, l2, cosine, T>;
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
    Sums sums;
    typename Sums::Rows rows;
    const auto repeats_probe = [&](int i) { return i > 0 && pair(first + i).probe == pair(first + i - 1).probe; };
    for (int i = 0; cosine && std::is_same_v<T, double> && i < count; ++i) {
      rows.probe_units[i] =
          repeats_probe(i) ? rows.probe_units[i - 1] : unit_of(in.measure, in.dims, in.probes, pair(first + i).probe);
      rows.row_units[i] = row_unit(pair(first + i).row);
    }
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
  if (!are_bytes(in.dims, in.probes.dtype, in.gallery.dtype)) return in_order(double{});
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
