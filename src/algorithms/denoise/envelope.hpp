#pragma once

#include <vector>

#include "kernels/denoise/steps/steps.hpp"

namespace rankfold::algorithms {

/// One signal before and after, as little of it as a plot shows: the least and the greatest value in each of some
/// columns.
class Envelope {
 public:
  struct Traces {
    /// The samples that the first value, and each step to the next, stand for.
    Index first = 0;
    double step = 1;
    std::vector<double> before, after, removed;
  };

  Envelope(Index signal, Range samples);

  Index signal() const { return signal_; }
  /// The samples that are shown.
  Range samples() const { return views_.front().samples; }
  /// Envelopees of any parts merge by the minimum of these.
  std::vector<std::int64_t>& keys() { return keys_; }
  /// Takes in one row each, which starts at sample `origin`.
  void add(const Device& device, Index origin, const denoise::Stretch& before, const denoise::Stretch& after);

  /// Of all the samples and then, if those are too many to tell apart, of a few in their middle.
  std::vector<Traces> traces() const;

 private:
  struct View {
    Range samples;
    Index per_column;
  };

  std::size_t place_of(std::size_t view, int series, Index column) const;

  Index signal_;
  std::vector<View> views_;
  std::vector<std::int64_t> keys_;
};

}  // namespace rankfold::algorithms
