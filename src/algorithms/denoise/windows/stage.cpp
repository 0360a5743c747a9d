#include "algorithms/denoise/windows/stage.hpp"

#include <algorithm>

#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::algorithms {

std::vector<Stage> Stage::all(const denoise::Recipe& recipe, int levels, Index block, Index reach) {
  std::vector<Stage> stages;
  for (int done = 0; done < recipe.levels; done += stages.back().levels) {
    const Index length = denoise::band_length(recipe, recipe.samples, done);
    const int own = length <= block ? recipe.levels - done : std::min(levels, recipe.levels - done);
    const Index halo =
        std::max(Index{recipe.wavelet.taps() + 2} << own, done == 0 ? round_up(reach, Index{1} << own) : 0);
    stages.push_back({&recipe, done, own, length, std::min(block, length), length <= block ? 0 : halo});
  }
  return stages;
}

Index Stage::least_block(int levels, Index reach) {
  return round_up(2 * reach + 1, Index{denoise::leaf_length} << levels);
}

bool Stage::wraps() const { return blocks() > 1 && denoise::is_periodic(recipe->boundary); }

Range Stage::with_halos(Range blocks) const {
  const Range own = samples_of(blocks);
  return Range{own.begin - halo, own.end + halo}.within({0, length});
}

StageWindow Stage::window(Index number) const {
  StageWindow window;
  const auto append = [&](Range samples, std::size_t input) {
    window.pieces.push_back({samples, window.length, input});
    window.length += samples.size();
  };
  const Range own = samples_of({number, number + 1});
  const Range middle = with_halos({number, number + 1});
  if (wraps() && middle.begin > 0 && middle.end == length) append(head(), 1);
  window.block = {own, window.length + own.begin - middle.begin};
  append(middle, 0);
  if (wraps() && middle.begin == 0 && middle.end < length) append(tail(), 2);
  return window;
}

Range Stage::at_level(Range samples, int level) const {
  return {samples.begin >> level,
          samples.end == length ? denoise::band_length(*recipe, length, level) : samples.end >> level};
}

Range Stage::in_window(const WindowPiece& piece, int level) const {
  return {piece.at >> level, (piece.at >> level) + at_level(piece.samples, level).size()};
}

Slicing Stage::block_slicing(const SignalColumns& signals, int level) const {
  return {denoise::band_length(*recipe, block, level) * signals.width,
          [*this, signals, level](Range blocks) { return signals.part(at_level(samples_of(blocks), level)); },
          signals.width == signals.pitch};
}

std::vector<PassInput> Stage::window_inputs(const io::Source& source, const SignalColumns& signals, int level) const {
  const auto part = [*this, signals, level](Range samples) { return signals.part(at_level(samples, level)); };
  const Index most = denoise::band_length(*recipe, block + 2 * halo, level) * signals.width;
  std::vector<PassInput> inputs{{&source, {most, [*this, part](Range blocks) { return part(with_halos(blocks)); }}}};
  if (!wraps()) return inputs;
  for (const Range end : {head(), tail()}) {
    inputs.push_back({&source, {part(end).size(), [fixed = part(end)](Range) { return fixed; }}});
  }
  return inputs;
}

std::vector<Index> Stage::segment_starts() const {
  std::vector<Index> starts;
  for (Index first = 0; first < length; first += block) {
    for (const Index start : {first, first + halo, first + block - halo, wraps() ? tail().begin : first}) {
      starts.push_back(std::clamp(start, first, std::min(first + block, length)));
    }
  }
  starts.push_back(length);
  std::ranges::sort(starts);
  return starts;
}

}  // namespace rankfold::algorithms
