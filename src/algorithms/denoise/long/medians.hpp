#pragma once

#include "algorithms/denoise/long/cutting.hpp"
#include "algorithms/denoise/windows/windows.hpp"
#include "kernels/quantile/selection.hpp"

namespace rankfold::algorithms {

/// The middle sizes in one band of each long signal. The first pass over the band only counts. The second also
/// shortlists the few sizes that are still in question, and later rounds read those alone. Many ties can overflow the
/// shortlist, and then it takes another pass.
class BandMedians {
 public:
  /// `level` counts within the stage. Only each signal's `sizes` count, which are above zero.
  BandMedians(Job& job, const Cutting& cutting, const Stage& stage, int level, DType working,
              const std::vector<quantile::Interval>& sizes);

  /// Collective. Adds folds, and perhaps an output, to a pass over the stage's blocks.
  void join(Pass& pass);
  void add(const Tile& tile, const WindowWork& held, const denoise::Stretch& band);
  /// Collective. For when that pass is over.
  void narrow();

  const quantile::Selection& selection() const { return selection_; }

 private:
  void count(const denoise::Stretch& sizes);
  void count_shortlist();
  /// Where some blocks are in the shortlist.
  Range places_of(Range blocks) const;

  Job& job_;
  const ScratchPlace& place_;
  const Stage& stage_;
  int level_;
  DType working_;
  Index signals_;
  quantile::Selection selection_;
  /// A table with a column for each signal.
  std::unique_ptr<SpillArray> shortlist_;
  std::size_t output_ = 0;
  Buffer<double> bounds_;
  Buffer<std::byte> block_shortlist_;
};

}  // namespace rankfold::algorithms
