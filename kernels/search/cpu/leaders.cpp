// The best of a few short rows, with a probe in each vector lane. It keeps only a probe's two leaders, in registers,
// and so takes two thirds of the time of narrow.cpp. docs/bounds.md has the proof.

#include <array>
#include <numeric>
#include <string_view>
#include <unordered_set>

#include "kernels/search/cpu/panel.hpp"

namespace rankfold::search {
namespace {

constexpr int rows_at_once = 4;
/// A score of bytes is a multiple of a half, and up to here below 2^23.
constexpr Index most_exact_dims = 80;
/// Between these no float32 score overflows, and what underflows does not count.
constexpr double least_narrow_length = 0x1p-50, greatest_narrow_length = 0x1p50;

/// In each lane, the two greatest scores so far, and the number that came with the first.
template <Isa isa>
struct Leaders {
  static constexpr int width = width_of<float, isa>;
  using Floats = Register<float, width>;
  using Numbers = Register<int, width>;

  static Floats greater(const Floats& a, const Floats& b) { return a > b ? a : b; }

  void offer(const Floats& scores, const Numbers& numbers) {
    second = greater(scores < best ? scores : best, second);
    number = scores > best ? numbers : number;
    best = greater(scores, best);
  }

  Floats best = Floats{} - INFINITY, second = best;
  Numbers number{};
};

/// The scores form a table with `rows_at_once` columns. The best is where the best line and the best column meet, and
/// the second is in another line or another column. `probes` are two vectors for each dimension.
template <Isa isa>
std::array<Leaders<isa>, 2> leaders_of(const float* probes, std::span<const float> rows, Index pitch, Index dims) {
  using Floats = typename Leaders<isa>::Floats;
  constexpr int width = Leaders<isa>::width;
  const auto each_score = [](const auto& step) {
#pragma GCC unroll 8
    for (int i = 0; i < 2 * rows_at_once; ++i) step(i % 2, i / 2);
  };
  Leaders<isa> lines[2];
  Floats columns[2][rows_at_once]{}, scores[2][rows_at_once]{};
  each_score([&](int half, int i) { columns[half][i] = lines[half].best; });
  typename Leaders<isa>::Numbers numbers{};
  for (const float* values = rows.data(); values != rows.data() + rows.size(); values += rows_at_once * pitch) {
    each_score([&](int half, int i) { Registers<isa>::fill(scores[half][i], values[i * pitch]); });
    for (Index dim = 0; dim < dims; ++dim) {
      each_score([&](int half, int i) {
        Floats own;
        std::memcpy(&own, probes + (2 * dim + half) * width, sizeof own);
        Registers<isa>::add_product(scores[half][i], own, values[i * pitch + 1 + dim]);
      });
    }
    each_score([&](int half, int i) {
      columns[half][i] = Leaders<isa>::greater(scores[half][i], columns[half][i]);
      if (i > 0) scores[half][0] = Leaders<isa>::greater(scores[half][i], scores[half][0]);
      if (i == rows_at_once - 1) lines[half].offer(scores[half][0], numbers);
    });
    numbers += rows_at_once;
  }
  std::array<Leaders<isa>, 2> all{{{.second = lines[0].second}, {.second = lines[1].second}}};
  each_score([&](int half, int i) { all[half].offer(columns[half][i], lines[half].number + i); });
  return all;
}

}  // namespace

FewRows::FewRows(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery)
    : measure_(measure),
      dims_(dims),
      is_exact_(are_bytes(dims, probes.dtype, gallery.dtype) && !is_cosine(measure) && dims <= most_exact_dims),
      centre_(dims) {
  const Index row_bytes = dims * size_of(gallery.dtype);
  std::unordered_set<std::string_view> seen(gallery.rows.size());
  for (int row = 0; row < gallery.rows.size(); ++row) {
    if (seen.emplace(static_cast<const char*>(gallery.values) + row * row_bytes, row_bytes).second)
      numbers_.push_back(row);
  }
  const Index count = std::ssize(numbers_);
  std::vector<double> wide(count * dims);
  for (Index row = 0; row < count; ++row) {
    const Range elements{numbers_[row] * dims, (numbers_[row] + 1) * dims};
    const double* own = exact::elements_as({gallery.values, gallery.dtype}, elements, &wide[row * dims]);
    const double unit = unit_of(measure, dims, gallery, numbers_[row]);
    const auto square = [unit](double value) { return (value * unit) * (value * unit); };
    const double factor = Frame{measure}.factor(std::transform_reduce(own, own + dims, 0.0, std::plus(), square));
    for (Index dim = 0; dim < dims; ++dim) {
      wide[row * dims + dim] = own[dim] * unit * factor;
      centre_[dim] += wide[row * dims + dim] / static_cast<double>(count);
    }
  }
  for (double& value : centre_) value = is_exact_ ? std::round(value) : value;
  centre_length_ = std::sqrt(std::inner_product(centre_.begin(), centre_.end(), centre_.begin(), 0.0));
  rows_.resize(round_up(count, rows_at_once) * (dims + 2));
  for (Index row = 0; row < count; ++row) {
    float* own = &rows_[row * (dims + 2)];
    double squares = 0;
    for (Index dim = 0; dim < dims; ++dim) {
      const double value = wide[row * dims + dim] - centre_[dim];
      own[1 + dim] = static_cast<float>(value);
      squares += value * value;
    }
    lengths_.push_back(std::sqrt(squares) + least_narrow_length);
    is_tame_ = is_tame_ && lengths_.back() + centre_length_ < greatest_narrow_length;
    own[0] = is_l2(measure) ? static_cast<float>(squares * (1.5 * error_share() - 0.5)) : 0;
    own[dims + 1] = static_cast<float>(error_share() * lengths_.back());
  }
  for (Index row = count; row % rows_at_once != 0; ++row) rows_[row * (dims + 2)] = -INFINITY;
  lengths_.resize(round_up(count, rows_at_once));
}

template <Isa isa>
void FewRows::assign_some(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                          std::vector<Index>& doubtful) const {
  constexpr int width = Leaders<isa>::width, lanes = 2 * width, at_once = std::min(lanes, Panel::lanes);
  const Index dims = dims_;
  const double pull = is_l2(measure_) ? 1 : 0;
  Panel panel(probes, dims);
  PaddedRows<float> room(1, lanes * (dims + 1));
  float *turned = room[0], *lengths = turned + dims * lanes;
  for (Index first = some.begin; first < some.end; first += lanes) {
    const Index count = std::min<Index>(lanes, some.end - first);
    for (Index part = 0; part < count; part += at_once) {
      panel.turn<isa>({first + part, first + std::min(part + at_once, count)});
      float squares[at_once] = {};
      for (Index dim = 0; dim < dims; ++dim) {
        float* own = &turned[dim * lanes + part];
        const double centre = pull * centre_[dim], *values = panel.values[dim].at;
#pragma omp simd
        for (int lane = 0; lane < at_once; ++lane) {
          own[lane] = static_cast<float>(values[lane] - centre);
          squares[lane] += own[lane] * own[lane];
        }
      }
#pragma omp simd
      for (int lane = 0; lane < at_once; ++lane)
        lengths[part + lane] = std::sqrt(squares[lane]) + float{least_narrow_length};
    }
    const std::array leaders = leaders_of<isa>(turned, rows_, dims + 2, is_l2(measure_) ? dims : dims + 1);
    for (Index lane = 0; lane < count; ++lane) {
      const Leaders<isa>& half = leaders[lane / width];
      const int row = half.number[lane % width];
      const double length = lengths[lane], own = lengths_[row];
      const double of_float32 = error_share() * (is_l2(measure_) ? 3 * own * own + length * length : 2 * own * length);
      const double of_float64 = 0x1p-34 * length *
                                (is_l2(measure_)       ? length
                                 : is_cosine(measure_) ? 1
                                                       : centre_length_);
      const double lead = double{half.best[lane % width]} - half.second[lane % width];
      if (is_tame_ && length < greatest_narrow_length && lead > of_float32 + of_float64) {
        sure.push_back({static_cast<int>(first + lane), numbers_[row]});
      } else if (is_exact_) {
        // The first of those that tie is in the first best line.
        const Index line = row - row % rows_at_once;
        for (Index i = line; i < std::min(line + rows_at_once, std::ssize(numbers_)); ++i)
          sure.push_back({static_cast<int>(first + lane), numbers_[i]});
      } else {
        doubtful.push_back(first + lane);
      }
    }
  }
}

void FewRows::assign(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                     std::vector<Index>& doubtful) const {
  vectorised([&](auto tag) { assign_some<tag.isa>(probes, some, sure, doubtful); });
}

}  // namespace rankfold::search
