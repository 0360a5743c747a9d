#include "algorithms/denoise/long/continued.hpp"

#include <algorithm>

namespace rankfold::algorithms {

ContinuedSignals::ContinuedSignals(const io::Source& table, Index length, denoise::Extension<Index> extension,
                                   Index origin, Index samples)
    : Source(table.name(), table.dtype(), {samples, table.shape()[1]}),
      table_(table),
      length_(length),
      extension_(extension),
      origin_(origin % extension.period + extension.period) {}

void ContinuedSignals::read(Range elements, std::byte* destination) const {
  while (!elements.empty()) {
    const Index count = read_some(elements, destination);
    elements.begin += count;
    destination += count * size_of(dtype());
  }
}

Index ContinuedSignals::read_some(Range elements, std::byte* destination) const {
  const Index width = shape()[1];
  const Index column = elements.begin % width;
  const Index place = (origin_ + elements.begin / width) % extension_.period;
  const Index sample = extension_.sample_at(place);
  if (place < length_ || column > 0 || elements.size() < width) {
    const Index count = std::min(elements.size(), (place < length_ ? length_ - place : 1) * width - column);
    table_.read({sample * width + column, sample * width + column + count}, destination);
    return count;
  }

  // The mirror image runs backwards.
  const Index samples = std::min(elements.size() / width, extension_.period - place);
  table_.read({(sample + 1 - samples) * width, (sample + 1) * width}, destination);
  const Index bytes = width * size_of(dtype());
  for (Index i = 0; i < samples / 2; ++i)
    std::swap_ranges(destination + i * bytes, destination + (i + 1) * bytes, destination + (samples - 1 - i) * bytes);
  return samples * width;
}

}  // namespace rankfold::algorithms
