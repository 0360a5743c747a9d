#include "io/hdf5/chunks.hpp"

#include <algorithm>

namespace rankfold::io {
namespace {

constexpr Index most_chunk_cache = 256 * mebibyte;
/// The library holds several kibibytes for each chunk that one read touches.
constexpr Index most_chunks_a_read = 256;

}  // namespace

Index chunk_cache_bytes(const Shape& chunk, DType dtype, const Shape& shape) {
  if (chunk.empty()) return mebibyte;
  auto one = static_cast<double>(size_of(dtype));
  double layers = 2 * one;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index extent = chunk[axis];
    one *= static_cast<double>(extent);
    layers *= static_cast<double>(axis == 0 ? extent : round_up(shape[axis], extent));
  }
  return static_cast<Index>(std::max(one, std::min<double>(layers, most_chunk_cache)));
}

void for_each_batch(const Box& box, const Shape& chunk, const std::function<void(const Box&)>& visit) {
  Box chunks{Shape(chunk.size()), Shape(chunk.size())};
  for (std::size_t axis = 0; axis < chunk.size(); ++axis) {
    chunks.start[axis] = box.start[axis] / chunk[axis];
    chunks.extent[axis] = ceil_div(box.start[axis] + box.extent[axis], chunk[axis]) - chunks.start[axis];
  }
  if (chunks.size() <= most_chunks_a_read) return visit(box);
  std::size_t axis = 0;
  while (chunks.extent[axis] == 1) ++axis;
  Box first = box;
  Box second = box;
  second.start[axis] = (chunks.start[axis] + chunks.extent[axis] / 2) * chunk[axis];
  first.extent[axis] = second.start[axis] - box.start[axis];
  second.extent[axis] -= first.extent[axis];
  for_each_batch(first, chunk, visit);
  for_each_batch(second, chunk, visit);
}

void BoxSource::read(Range elements, std::byte* destination) const { read_boxes(Rectangle::of(elements), destination); }

void BoxSource::read_rectangle(const Rectangle& part, std::byte* destination) const {
  if (part.size() == 0 || shape().size() != 2 || part.pitch != shape()[1] ||
      part.first % part.pitch + part.columns > part.pitch) {
    return Source::read_rectangle(part, destination);
  }
  read_boxes(part, destination);
}

void BoxSource::read_boxes(const Rectangle& part, std::byte* destination) const {
  for (const Box& box : boxes_of(shape(), part)) {
    read_box(box, destination);
    destination += box.size() * size_of(dtype());
  }
}

}  // namespace rankfold::io
