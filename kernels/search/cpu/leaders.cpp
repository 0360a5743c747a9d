// The best of a few short rows, with a probe in each vector lane. It keeps only a probe's two leaders, in registers,
// and so takes two thirds of the time of narrow.cpp. docs/bounds.md has the proof.

#include <array>
#include <limits>
#include <numeric>
#include <string_view>
#include <unordered_set>

#include "kernels/search/cpu/panel.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::search {
namespace {

constexpr int rows_at_once = 4;
/// Between these no float32 score overflows, and what underflows does not count.
constexpr double least_narrow_length = 0x1p-50, greatest_narrow_length = 0x1p50;

/// An integer holds an even dimension in its low half, and the next in its high one.
int in_half(int value, Index dim) { return (value & 0xffff) << (dim % 2 * 16); }

/// In each lane, the two greatest scores so far, and the number that came with the first.
template <Isa isa, class Score = float>
struct Leaders {
  static constexpr int width = width_of<float, isa>;
  using Scores = Register<Score, width>;
  using Numbers = Register<int, width>;

  static Scores greater(const Scores& a, const Scores& b) { return a > b ? a : b; }

  void offer(const Scores& scores, const Numbers& numbers) {
    second = greater(scores < best ? scores : best, second);
    number = scores > best ? numbers : number;
    best = greater(scores, best);
  }

  Scores best = Scores{} + (std::is_integral_v<Score> ? std::numeric_limits<Score>::min()
                                                      : -std::numeric_limits<Score>::infinity()),
         second = best;
  Numbers number{};
};

/// The scores form a table with `rows_at_once` columns. The best is where the best line and the best column meet, and
/// the second is in another line or another column. `probes` are two vectors for each dimension.
template <Isa isa, class Score>
std::array<Leaders<isa, Score>, 2> leaders_of(const Score* probes, const std::vector<Score>& rows, Index pitch,
                                              Index dims) {
  using Scores = typename Leaders<isa, Score>::Scores;
  constexpr int width = Leaders<isa, Score>::width;
  const auto each_score = [](const auto& step) {
#pragma GCC unroll 8
    for (int i = 0; i < 2 * rows_at_once; ++i) step(i % 2, i / 2);
  };
  Leaders<isa, Score> lines[2];
  Scores columns[2][rows_at_once]{}, scores[2][rows_at_once]{};
  each_score([&](int half, int i) { columns[half][i] = lines[half].best; });
  typename Leaders<isa, Score>::Numbers numbers{};
  for (const Score* values = rows.data(); values != rows.data() + rows.size(); values += rows_at_once * pitch) {
    each_score([&](int half, int i) { Registers<isa>::fill(scores[half][i], values[i * pitch]); });
    for (Index dim = 0; dim < dims; ++dim) {
      each_score([&](int half, int i) {
        Scores own;
        std::memcpy(&own, probes + (2 * dim + half) * width, sizeof own);
        Registers<isa>::add_product(scores[half][i], own, values[i * pitch + 1 + dim]);
      });
    }
    each_score([&](int half, int i) {
      columns[half][i] = Leaders<isa, Score>::greater(scores[half][i], columns[half][i]);
      if (i > 0) scores[half][0] = Leaders<isa, Score>::greater(scores[half][i], scores[half][0]);
      if (i == rows_at_once - 1) lines[half].offer(scores[half][0], numbers);
    });
    numbers += rows_at_once;
  }
  std::array<Leaders<isa, Score>, 2> all{{{.second = lines[0].second}, {.second = lines[1].second}}};
  each_score([&](int half, int i) { all[half].offer(columns[half][i], lines[half].number + i); });
  return all;
}

}  // namespace

FewRows::FewRows(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery)
    : measure_(measure), dims_(dims), centre_(dims) {
  const Index row_bytes = dims * size_of(gallery.dtype);
  std::unordered_set<std::string_view> seen(gallery.rows.size());
  for (int row = 0; row < gallery.rows.size(); ++row) {
    if (seen.emplace(static_cast<const char*>(gallery.values) + row * row_bytes, row_bytes).second)
      numbers_.push_back(row);
  }
  if (are_bytes(dims, probes.dtype, gallery.dtype) && !is_cosine(measure)) {
    pair_up(gallery);
    return;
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
      } else {
        doubtful.push_back(first + lane);
      }
    }
  }
}

/// A score is 2 g . p - |g|^2 for a distance, and otherwise g . p.
void FewRows::pair_up(const Vectors& gallery) {
  const Index count = std::ssize(numbers_), pitch = 1 + ceil_div(dims_, 2);
  const Stored rows{gallery.values, gallery.dtype, gallery.rows.size(), dims_};
  const int factor = is_l2(measure_) ? 2 : 1;
  paired_rows_.resize(round_up(count, rows_at_once) * pitch);
  for (Index row = 0; row < count; ++row) {
    int* own = &paired_rows_[row * pitch];
    for (Index dim = 0; dim < dims_; ++dim) {
      const auto value = static_cast<int>(rows.at(numbers_[row], dim));
      own[0] -= (factor - 1) * value * value;
      own[1 + dim / 2] |= in_half(factor * value, dim);
    }
  }
  for (Index row = count; row % rows_at_once != 0; ++row) paired_rows_[row * pitch] = std::numeric_limits<int>::min();
}

/// No score is rounded, so the first of the rows that tie is in the first best line.
template <Isa isa>
void FewRows::assign_bytes(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure) const {
  constexpr int width = Leaders<isa>::width, lanes = 2 * width;
  const Index dims = dims_, pairs = ceil_div(dims, 2);
  const int signs = probes.dtype == DType::int8 ? 0x80 : 0;
  PaddedRows<int> room(1, lanes * pairs);
  int* turned = room[0];
  for (Index first = some.begin; first < some.end; first += lanes) {
    const Index count = std::min<Index>(lanes, some.end - first);
    const auto* bytes = static_cast<const std::uint8_t*>(probes.values) + first * dims;
    for (Index lane = 0; lane < count; ++lane) {
      const auto value_at = [&](Index dim) { return dim < dims ? (bytes[lane * dims + dim] ^ signs) - signs : 0; };
      for (Index pair = 0; pair < pairs; ++pair)
        turned[pair * lanes + lane] = in_half(value_at(2 * pair), 0) | in_half(value_at(2 * pair + 1), 1);
    }
    const std::array leaders = leaders_of<isa>(turned, paired_rows_, 1 + pairs, pairs);
    for (Index lane = 0; lane < count; ++lane) {
      const auto& half = leaders[lane / width];
      const Index row = half.number[lane % width], line = row - row % rows_at_once;
      const Range best = half.best[lane % width] > half.second[lane % width]
                             ? Range{row, row + 1}
                             : Range{line, std::min(line + rows_at_once, std::ssize(numbers_))};
      for (Index i = best.begin; i < best.end; ++i) sure.push_back({static_cast<int>(first + lane), numbers_[i]});
    }
  }
}

void FewRows::assign(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                     std::vector<Index>& doubtful) const {
  vectorised([&](auto tag) {
    paired_rows_.empty() ? assign_some<tag.isa>(probes, some, sure, doubtful)
                         : assign_bytes<tag.isa>(probes, some, sure);
  });
}

}  // namespace rankfold::search
