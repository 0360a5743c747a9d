#include "io/source.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold::io {
namespace {

// Reading this much and dropping it costs about as much as one more system call.
constexpr Index widest_gap_swept = 4 * kibibyte;
constexpr Index sweep_bytes = 256 * kibibyte;

}  // namespace

void Source::read_rectangle(const Rectangle& part, std::byte* destination) const {
  if (part.size() == 0) return;
  if (part.contiguous()) return read({part.first, part.first + part.size()}, destination);

  const Index element = size_of(dtype());
  const Index run_bytes = part.columns * element;
  const Index pitch_bytes = part.pitch * element;
  const Index sweep_rows = sweep_bytes / pitch_bytes;
  if (pitch_bytes - run_bytes > widest_gap_swept || sweep_rows < 2) {
    for (Index row = 0; row < part.rows; ++row) read(part.run(row), destination + row * run_bytes);
    return;
  }
  std::vector<std::byte> sweep(std::min(sweep_rows, part.rows) * pitch_bytes);
  for (Index first = 0; first < part.rows; first += sweep_rows) {
    const Index rows = std::min(sweep_rows, part.rows - first);
    read({part.run(first).begin, part.run(first + rows - 1).end}, sweep.data());
    for (Index row = 0; row < rows; ++row) {
      std::memcpy(destination + (first + row) * run_bytes, sweep.data() + row * pitch_bytes, run_bytes);
    }
  }
}

void Source::read_box(const Box& box, std::byte* destination) const {
  for_each_rectangle(shape(), box, [&](const Rectangle& part, Index place) {
    read_rectangle(part, destination + place * size_of(dtype()));
  });
}

Shape Source::chunk() const {
  Shape extents = meaning_.chunk.size() == shape().size() ? meaning_.chunk : Shape(shape().size());
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    extents[axis] = std::max<Index>(std::min(extents[axis], shape()[axis]), 1);
  return extents;
}

Description Source::description() const {
  return files_ ? describe(model_of(files_->members).path, files_->options) : Description{};
}

void reject_shapes(std::string_view problem, const Source& first, const Source& second) {
  const std::size_t width = std::max(first.name().size(), second.name().size());
  throw InputError("{}\n  {:{}}  {}\n  {:{}}  {}", problem, first.name(), width, to_string(first.shape()),
                   second.name(), width, to_string(second.shape()));
}

}  // namespace rankfold::io
