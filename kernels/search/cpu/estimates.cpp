// Bounds keys straight from the stored rows, at the speed of memory: the sums are in any order, and in float32
// if that holds the values. docs/bounds.md has the proof.

#include "kernels/search/cpu/reading.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

/// Beyond this, float32 sums lose too much.
constexpr Index most_float32_dims = Index{1} << 16;
/// Rows are read in batches of so many values, and fetched as far ahead.
constexpr Index read_values = 2048;

struct Estimate {
  double key = 0;
  double error = INFINITY;
};

template <Isa isa, class Real>
class Estimator {
 public:
  Estimator(Measure measure, Index dims, std::span<const WideRow> probes)
      : measure_(measure), dims_(dims), probes_(probes), values_(std::ssize(probes), dims) {
    for (Index line = 0; line < std::ssize(probes); ++line)
      std::copy_n(probes[line].values.data(), dims, values_[line]);
    share_ = 0x1p-50 * static_cast<double>(dims + 3) +
             (is_narrow ? 0x1p-22 * static_cast<double>(ceil_div(dims, Sum::width) + 8) : 0);
  }

  /// Writes the row's sum with each probe, and then with itself. Meanwhile it fetches a later row, `step` bytes for
  /// each vector that it reads.
  void add_up(const Real* row, Real* sums, const std::byte* later, Index step) const {
    const auto sum_with = [&](Index line, const auto& add) {
      each_vector_of<isa, Real>(row, dims_, [&, probe = values_[line]](Index dim, const Vector& values) {
        __builtin_prefetch(later, 0, 2);
        later += step;
        Vector own;
        std::memcpy(&own, probe + dim, sizeof own);
        add(values, own);
      });
    };
    Sum squares;
    for (Index line = 0; line < std::ssize(probes_); ++line) {
      Sum sum;
      if (is_l2(measure_)) {
        sum_with(line, [&](const Vector& a, const Vector& b) { sum.add((a - b) * (a - b)); });
      } else if (line == 0) {
        sum_with(line, [&](const Vector& a, const Vector& b) { sum.add(a * b), squares.add(a * a); });
      } else {
        sum_with(line, [&](const Vector& a, const Vector& b) { sum.add(a * b); });
      }
      sums[line] = sum.total();
    }
    if (!is_l2(measure_)) sums[probes_.size()] = squares.total();
  }

  Estimate estimate(const Real* sums, Index line) const {
    return is_l2(measure_) ? of_distance(sums[line])
                           : of_product(sums[line], sums[probes_.size()], probes_[line].squares);
  }

 private:
  using Sum = LooseSum<isa, Real>;
  using Vector = typename Sum::Vector;
  static constexpr bool is_narrow = std::is_same_v<Real, float>;
  /// Between these no sum overflows, and what underflows does not count.
  static constexpr double least_squares = is_narrow ? 0x1p-80 : 0x1p-400,
                          greatest_squares = is_narrow ? 0x1p100 : 0x1p400;

  static bool is_ordinary(double squares) { return squares >= least_squares && squares <= greatest_squares; }

  Estimate of_distance(double sum) const {
    if (sum < least_squares) return {0, -key_of<true>(measure_, 2 * least_squares, 0, 0)};
    if (!is_ordinary(sum)) return {};
    const double key = key_of<true>(measure_, sum, 0, 0);
    return {key, -key * share_};
  }

  Estimate of_product(double sum, double squares, double probe_squares) const {
    if (!is_ordinary(squares) || !is_ordinary(probe_squares)) return {};
    return {key_of<false>(measure_, sum, squares, probe_squares),
            is_cosine(measure_) ? share_ : share_ * std::sqrt(squares * probe_squares)};
  }

  Measure measure_;
  Index dims_;
  std::span<const WideRow> probes_;
  PaddedRows<Real> values_;
  double share_;
};

}  // namespace

void prefilter_stored(Measure measure, Index dims, std::span<const WideRow> probes, DType probe_type,
                      const Vectors& gallery, Range rows, std::span<const double> least_keys,
                      const topk::Prefiltering& into) {
  const auto admit = [&](Index row, Index line, Estimate estimate) {
    const auto [key, error] = estimate;
    topk::PrefilteredProbe& own = into.lines[line];
    if (key + error < least_keys[line] || key + error < own.pruning_threshold) return;
    if (line == 0 && std::isinf(error)) WideRow().load(measure, dims, gallery, row);
    own.survivors.push_back(
        {static_cast<int>(row - rows.begin), -topk::rounded_down(-key - error), topk::rounded_down(key - error)});
    if (std::ssize(own.survivors) >= own.crowd) into.thin(line);
  };
  const auto estimate_in = [&]<class Real>(Real) {
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      const Estimator<isa, Real> estimator(measure, dims, probes);
      RowWidener reader(gallery, dims);
      const Index at_once = ceil_div(read_values, dims), bytes = size_of(gallery.dtype), lines = std::ssize(probes);
      const Index step = ceil_div(width_of<Real, isa> * bytes, lines);
      std::vector<Real> sums(at_once * (lines + 1));
      for (Index first = rows.begin; first < rows.end; first += at_once) {
        const Index count = std::min(at_once, rows.end - first);
        const Real* values = reader.as<Real>({first, first + count});
        const auto* later = static_cast<const std::byte*>(gallery.values) + (first + count) * dims * bytes;
        // Step by step, so that one row's roots and branches do not hold up the next.
        for (Index i = 0; i < count; ++i)
          estimator.add_up(values + i * dims, &sums[i * (lines + 1)], later + i * dims * bytes, step);
        for (Index i = 0; i < count; ++i) {
          for (Index line = 0; line < lines; ++line)
            admit(first + i, line, estimator.estimate(&sums[i * (lines + 1)], line));
        }
      }
    });
  };
  const bool fits = fits_float(probe_type) && fits_float(gallery.dtype) && dims <= most_float32_dims;
  fits ? estimate_in(float{}) : estimate_in(double{});
}

}  // namespace rankfold::search
