#include <algorithm>

#include "io/arrays/boxes.hpp"
#include "io/arrays/views.hpp"

namespace rankfold::io {
namespace {

template <class Byte, class Move>
void box_by_box(const Array& array, const Rectangle& part, Byte* packed, const Move& move) {
  for (const Box& box : boxes_of(array.shape(), part)) {
    move(box.start, box.extent, packed);
    packed += box.size() * size_of(array.dtype());
  }
}

class StreamedSource final : public Source {
 public:
  StreamedSource(std::string name, Reader reader)
      : Source(std::move(name), reader.dtype, reader.shape), reader_(std::move(reader)) {}

  void read(Range elements, std::byte* destination) const override {
    read_rectangle(Rectangle::of(elements), destination);
  }
  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    box_by_box(*this, part, destination, reader_.read);
  }
  void read_box(const Box& box, std::byte* destination) const override {
    reader_.read(box.start, box.extent, destination);
  }
  bool needs_calling_thread() const override { return true; }

 private:
  Reader reader_;
};

std::vector<Range> whole_chunks(const Writer& writer, int ranks) {
  if (ranks == 1) return {};
  const Index rows = writer.shape.empty() ? 1 : writer.shape.front();
  const Index chunk = std::clamp<Index>(writer.chunk_rows, 1, std::max<Index>(rows, 1));
  std::vector<Range> shares(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Range chunks = balanced_part(ceil_div(rows, chunk), ranks, rank);
    shares[rank] = {std::min(chunks.begin * chunk, rows), std::min(chunks.end * chunk, rows)};
  }
  return shares;
}

class StreamedSink final : public Sink {
 public:
  StreamedSink(std::string name, Writer writer, int ranks)
      : Sink(std::move(name), writer.dtype, writer.shape, whole_chunks(writer, ranks)), writer_(std::move(writer)) {}

  void write(const Rectangle& part, const std::byte* source) override {
    box_by_box(*this, part, source, writer_.write);
  }
  bool needs_calling_thread() const override { return true; }

 private:
  Writer writer_;
};

}  // namespace

std::unique_ptr<Source> streamed_source(std::string name, Reader reader) {
  return std::make_unique<StreamedSource>(std::move(name), std::move(reader));
}

std::unique_ptr<Sink> streamed_sink(std::string name, Writer writer, int ranks) {
  return std::make_unique<StreamedSink>(std::move(name), std::move(writer), ranks);
}

}  // namespace rankfold::io
