#include "algorithms/denoise/windows/windows.hpp"

#include <algorithm>

#include "kernels/denoise/arithmetic.hpp"

namespace rankfold::algorithms {

using denoise::Stretch;

WindowWork::WindowWork(const Device& device, const Stage& stage, DType working, Index signals, Index length,
                       Scratch scratch)
    : device_(device),
      stage_(stage),
      working_(working),
      signals_(signals),
      steps_(denoise::Steps::on(device, working)),
      approximations_{Stretch::take(scratch, working, signals, length)},
      details_(1),
      neighbours_(scratch.take<denoise::Neighbours>(signals)) {
  for (int level = 1; level <= stage.levels; ++level) {
    for (auto* bands : {&approximations_, &details_}) {
      bands->push_back(Stretch::take(scratch, working, signals, denoise::band_length(*stage.recipe, length, level),
                                     Stretch::band_slack));
    }
  }
  rest_ = scratch;
  bytes_ = scratch.used() + denoise::Steps::outline_bytes(signals, length);
}

denoise::Columns WindowWork::columns(const std::byte* values, DType dtype, Index length) const {
  return {const_cast<std::byte*>(values), dtype, 1, length, signals_, signals_};
}

void WindowWork::load(const StageWindow& window, const Tile& tile, std::size_t first_input, DType dtype,
                      int level) const {
  for (const WindowPiece& piece : window.pieces) {
    const Stretch rows = approximation(level).samples(stage_.in_window(piece, level));
    steps_->transpose_to_rows(columns(tile.inputs[first_input + piece.input], dtype, rows.length), rows);
  }
}

void WindowWork::bridge(const StageWindow& window, const Bridgeheads& bridgeheads) const {
  const std::vector<Index>& starts = bridgeheads.starts;
  for (const WindowPiece& piece : window.pieces) {
    const auto at = [&](Index signal, Index sample) {
      return bridgeheads
          .neighbours[signal * starts.size() + (std::ranges::lower_bound(starts, sample) - starts.begin())];
    };
    std::vector<denoise::Neighbours> around(signals_);
    for (Index i = 0; i < signals_; ++i)
      around[i] = {at(i, piece.samples.begin).before, at(i, piece.samples.end).after};
    device_.upload(neighbours_, around.data(), signals_ * Index{sizeof(denoise::Neighbours)});
    steps_->bridge(approximation(0).samples(stage_.in_window(piece, 0)), piece.samples.begin, neighbours_, rest_);
  }
}

void WindowWork::analyse(int levels) const {
  for (int j = 1; j <= levels; ++j) steps_->analyse(*stage_.recipe, approximation(j - 1), approximation(j), detail(j));
}

void WindowWork::synthesise(const denoise::Findings& findings) const {
  const denoise::Recipe& recipe = *stage_.recipe;
  for (int j = stage_.levels; j >= 1; --j) {
    const int level = stage_.done + j;
    const bool dropped = level == recipe.levels && recipe.drops_approximation;
    steps_->synthesise(recipe, dropped ? Stretch{} : approximation(j),
                       recipe.dropped_details.has(level) ? Stretch{} : detail(j), findings, level,
                       approximation(j - 1));
  }
}

}  // namespace rankfold::algorithms
