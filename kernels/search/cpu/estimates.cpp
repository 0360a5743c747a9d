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

enum class Terms { products, squared_differences, squares };

/// The sums of a batch of rows with each probe, and then with themselves.
template <Isa isa, class Real>
class BatchSums {
 public:
  static constexpr int width = width_of<Real, isa>;

  BatchSums(Measure measure, Index dims, std::span<const WideRow> probes)
      : measure_(measure),
        dims_(dims),
        lines_(std::ssize(probes)),
        most_rows_(round_up(ceil_div(read_values, dims), tile_rows)),
        probes_(round_up(lines_, tile_probes), dims),
        sums_((lines_ + tile_probes) * most_rows_) {
    for (Index line = 0; line < lines_; ++line) std::copy_n(probes[line].values.data(), dims, probes_[line]);
  }

  Index most_rows() const { return most_rows_; }
  const Real* with_probe(Index line) const { return &sums_[line * most_rows_]; }
  const Real* squares() const { return with_probe(lines_); }

  /// Meanwhile it fetches as many `later` rows, whose values have so many bytes.
  void add_up(const Real* values, Index count, const std::byte* later, Index bytes) {
    step_ = ceil_div(width * bytes, ceil_div(lines_, tile_probes) + !is_l2(measure_));
    for (Index row = 0; row < count; row += tile_rows) {
      const Real* rows[tile_rows];
      for (int i = 0; i < tile_rows; ++i) rows[i] = values + std::min(row + i, count - 1) * dims_;
      later_ = later + row * dims_ * bytes;
      is_l2(measure_) ? meet_probes<Terms::squared_differences>(rows, row) : meet_probes<Terms::products>(rows, row);
      if (!is_l2(measure_)) add_tile<Terms::squares, 1>(rows, row, lines_);
    }
  }

 private:
  using Vector = Register<Real, width>;
  /// Their sums fill half of the registers.
  static constexpr int tile_rows = 4, tile_probes = isa == Isa::avx512 ? 4 : 2;

  template <Terms terms>
  void meet_probes(const Real* const (&rows)[tile_rows], Index row) {
    Index line = 0;
    for (; line + 1 < lines_; line += tile_probes) add_tile<terms, tile_probes>(rows, row, line);
    if (line < lines_) add_tile<terms, 1>(rows, row, line);
  }

  template <Terms terms, int lines>
  void add_tile(const Real* const (&rows)[tile_rows], Index row, Index line) {
    Vector sums[lines * tile_rows] = {};
    const Real* probes = terms == Terms::squares ? nullptr : probes_[line];
    const Index dims = dims_, pitch = probes_.pitch(), step = step_;
    const std::byte* later = later_;
    const auto add = [&](Index dim, bool is_last) {
      Vector values[tile_rows], probe;
#pragma GCC unroll 4
      for (int i = 0; i < tile_rows; ++i) {
        __builtin_prefetch(later += step);
        std::memcpy(values + i, rows[i] + dim, sizeof probe);
        if (is_last) keep_first_lanes<isa>(values[i], dims - dim);
      }
#pragma GCC unroll 16
      for (int i = 0; i < lines * tile_rows; ++i) {
        Vector value = values[i % tile_rows];
        if (terms != Terms::squares) std::memcpy(&probe, probes + i / tile_rows * pitch + dim, sizeof probe);
        if (terms == Terms::squared_differences) value -= probe;
        Registers<isa>::add_products(sums[i], value, terms == Terms::products ? probe : value);
      }
    };
    Index dim = 0;
    for (; dim + width < dims; dim += width) add(dim, false);
    add(dim, true);
    later_ = later;
    add_up_each<width, lines * tile_rows>(sums);
    Real totals[lines * tile_rows];
    std::memcpy(totals, sums, sizeof totals);
    for (int i = 0; i < lines; ++i)
      std::copy_n(totals + i * tile_rows, tile_rows, &sums_[(line + i) * most_rows_ + row]);
  }

  Measure measure_;
  Index dims_, lines_, most_rows_;
  PaddedRows<Real> probes_;
  std::vector<Real> sums_;
  const std::byte* later_ = nullptr;
  Index step_ = 0;
};

/// What the sums tell of one probe's keys, if they were taken in so many lanes.
template <class Real>
class Estimator {
 public:
  Estimator(Measure measure, Index dims, int lanes, const WideRow& probe)
      : measure_(measure), probe_squares_(probe.squares), probe_length_(length_of(probe.squares)) {
    share_ = 0x1p-50 * static_cast<double>(dims + 3) +
             (is_narrow ? 0x1p-22 * static_cast<double>(ceil_div(dims, lanes) + 8) : 0);
  }

  /// NaN if it gives no bound.
  static double length_of(double squares) { return is_ordinary(squares) ? std::sqrt(squares) : NAN; }

  /// Calls `take(i)` for each row that may reach this key. It allows twice the error, to take no root or quotient.
  template <class Take>
  void sift(double key, std::span<const Real> sums, const double* lengths, const Take& take) const {
    if (is_l2(measure_)) {
      const double squared = measure_ == Measure::l2 ? -key * std::fabs(key) : -key;
      const double most = std::max(squared * (1 + 4 * share_), 2 * least_squares);
      for (Index i = 0; i < std::ssize(sums); ++i) {
        if (!(sums[i] > most && sums[i] <= greatest_squares)) take(i);
      }
      return;
    }
    const double cosine = is_cosine(measure_) ? key + (measure_ == Measure::cosine_distance) : 0;
    const double of_length = (2 * share_ - cosine) * probe_length_, least = is_cosine(measure_) ? 0 : key;
    for (Index i = 0; i < std::ssize(sums); ++i) {
      if (!(sums[i] + of_length * lengths[i] < least)) take(i);
    }
  }

  Estimate estimate(double sum, double row_squares) const {
    return is_l2(measure_) ? of_distance(sum) : of_product(sum, row_squares);
  }

 private:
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

  Estimate of_product(double sum, double squares) const {
    if (!is_ordinary(squares) || !is_ordinary(probe_squares_)) return {};
    return {key_of<false>(measure_, sum, squares, probe_squares_),
            is_cosine(measure_) ? share_ : share_ * std::sqrt(squares) * probe_length_};
  }

  Measure measure_;
  double probe_squares_, probe_length_, share_;
};

}  // namespace

void prefilter_stored(Measure measure, Index dims, std::span<const WideRow> probes, DType probe_type,
                      const Vectors& gallery, Range rows, std::span<const double> least_keys,
                      const topk::Prefiltering& into) {
  const auto admit = [&](Index row, Index line, Estimate estimate) {
    const auto [key, error] = estimate;
    topk::PrefilteredProbe& own = into.lines[line];
    if (line == 0 && std::isinf(error)) WideRow().load(measure, dims, gallery, row);
    own.survivors.push_back(
        {static_cast<int>(row - rows.begin), -topk::rounded_down(-key - error), topk::rounded_down(key - error)});
    if (std::ssize(own.survivors) >= own.crowd) into.thin(line);
  };
  const auto estimate_in = [&]<class Real>(Real) {
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      BatchSums<isa, Real> batch(measure, dims, probes);
      std::vector<Estimator<Real>> estimators;
      for (const WideRow& probe : probes) estimators.emplace_back(measure, dims, batch.width, probe);
      RowWidener reader(gallery, dims);
      const Index bytes = size_of(gallery.dtype);
      std::vector<double> lengths(batch.most_rows());
      for (Index first = rows.begin; first < rows.end; first += batch.most_rows()) {
        const Index count = std::min(batch.most_rows(), rows.end - first);
        batch.add_up(reader.as<Real>({first, first + count}), count,
                     static_cast<const std::byte*>(gallery.values) + (first + count) * dims * bytes, bytes);
        const Real* squares = batch.squares();
        if (!is_l2(measure)) std::transform(squares, squares + count, lengths.begin(), Estimator<Real>::length_of);
        for (Index line = 0; line < std::ssize(probes); ++line) {
          const std::span sums(batch.with_probe(line), count);
          const double least = std::max<double>(least_keys[line], into.lines[line].pruning_threshold);
          estimators[line].sift(least, sums, lengths.data(), [&](Index i) {
            admit(first + i, line, estimators[line].estimate(sums[i], squares[i]));
          });
        }
      }
    });
  };
  const bool fits = fits_float(probe_type) && fits_float(gallery.dtype) && dims <= most_float32_dims;
  fits ? estimate_in(float{}) : estimate_in(double{});
}

}  // namespace rankfold::search
