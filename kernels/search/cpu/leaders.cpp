// The best of a few short rows, with a probe in each vector lane. It keeps only a probe's two leaders, in registers,
// and so takes two thirds of the time of narrow.cpp. docs/bounds.md has the proof.

#include <numeric>

#include "core/cpu/simd.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

constexpr int rows_at_once = 4;
/// Between these no float32 score overflows, and what underflows does not count.
constexpr double least_narrow_length = 0x1p-50, greatest_narrow_length = 0x1p50;

template <int lanes>
struct Leaders {
  float best[lanes], second[lanes];
  int row[lanes] = {};

  /// `probes` are dimension by dimension.
  Leaders(const float* probes, std::span<const float> rows, Index dims) {
    for (int lane = 0; lane < lanes; ++lane) best[lane] = second[lane] = -INFINITY;
    const Index pitch = dims + 1;
    int number = 0;
    for (const float* values = rows.data(); values != rows.data() + rows.size(); values += rows_at_once * pitch) {
      float scores[rows_at_once][lanes];
      each_row([&](int i, int lane) { scores[i][lane] = values[i * pitch]; });
      for (Index dim = 0; dim < dims; ++dim) {
        each_row([&](int i, int lane) {
          scores[i][lane] = std::fma(values[i * pitch + 1 + dim], probes[dim * lanes + lane], scores[i][lane]);
        });
      }
      each_row([&](int i, int lane) {
        const float own = scores[i][lane], before = best[lane], worse = own < before ? own : before;
        second[lane] = worse > second[lane] ? worse : second[lane];
        const int leads = own > before ? -1 : 0;
        row[lane] = (row[lane] & ~leads) | ((number + i) & leads);
        best[lane] = own > before ? own : before;
      });
      number += rows_at_once;
    }
  }

  template <class Step>
  static void each_row(const Step& step) {
#pragma GCC unroll 4
    for (int i = 0; i < rows_at_once; ++i) {
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) step(i, lane);
    }
  }
};

}  // namespace

FewRows::FewRows(Measure measure, Index dims, const Vectors& gallery) : measure_(measure), dims_(dims), centre_(dims) {
  const Index count = gallery.rows.size();
  std::vector<double> wide(count * dims);
  const double* stored = exact::elements_as({gallery.values, gallery.dtype}, {0, count * dims}, wide.data());
  for (Index row = 0; row < count; ++row) {
    const double *own = stored + row * dims, unit = unit_of(measure, dims, gallery, row);
    const auto square = [=](Index dim) { return (own[dim] * unit) * (own[dim] * unit); };
    const double factor = Frame{measure}.factor(sum_of<double>(dims, square));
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
    own[0] = is_l2(measure) ? static_cast<float>(squares * (error_share() - 0.5)) : 0;
    own[dims + 1] = static_cast<float>(error_share() * lengths_.back());
  }
  for (Index row = count; row % rows_at_once != 0; ++row) rows_[row * (dims + 2)] = -INFINITY;
}

template <int lanes>
void FewRows::assign_some(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                          std::vector<Index>& doubtful) const {
  const Index dims = dims_;
  const double pull = is_l2(measure_) ? 1 : 0;
  std::vector<double> room(lanes * dims);
  std::vector<float> turned(lanes * (dims + 1));
  for (Index first = some.begin; first < some.end; first += lanes) {
    const Index count = std::min<Index>(lanes, some.end - first);
    const double* values =
        exact::elements_as({probes.values, probes.dtype}, {first * dims, (first + count) * dims}, room.data());
    float squares[lanes] = {};
    for (Index dim = 0; dim < dims; ++dim) {
      float* own = &turned[dim * lanes];
      const double centre = pull * centre_[dim];
      for (Index lane = 0; lane < count; ++lane) own[lane] = static_cast<float>(values[lane * dims + dim] - centre);
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) squares[lane] = std::fma(own[lane], own[lane], squares[lane]);
    }
    float* lengths = &turned[dims * lanes];
    for (int lane = 0; lane < lanes; ++lane) lengths[lane] = std::sqrt(squares[lane]) + float{least_narrow_length};
    const Leaders<lanes> leaders(turned.data(), rows_, dims + 1);
    for (Index lane = 0; lane < count; ++lane) {
      const double length = lengths[lane], own = lengths_[leaders.row[lane]];
      const double of_float32 = 2 * error_share() * own * (length + pull * own);
      const double of_float64 = 0x1p-34 * length *
                                (is_l2(measure_)       ? length
                                 : is_cosine(measure_) ? 1
                                                       : centre_length_);
      const double lead = double{leaders.best[lane]} - leaders.second[lane];
      if (is_tame_ && length < greatest_narrow_length && lead > of_float32 + of_float64) {
        sure.push_back({static_cast<int>(first + lane), leaders.row[lane]});
      } else {
        doubtful.push_back(first + lane);
      }
    }
  }
}

void FewRows::assign(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                     std::vector<Index>& doubtful) const {
  vectorised([&](auto tag) { assign_some<tag.vector_bytes / 2>(probes, some, sure, doubtful); });
}

}  // namespace rankfold::search
