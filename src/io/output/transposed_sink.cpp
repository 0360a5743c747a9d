#include "io/arrays/memory.hpp"
#include "io/arrays/raw.hpp"
#include "io/arrays/views.hpp"
#include "io/output/file_sink.hpp"

namespace rankfold::io {
namespace {

constexpr Index piece_bytes = 16 * mebibyte;

class TransposedSink final : public Sink {
 public:
  TransposedSink(std::unique_ptr<Sink> destination, const Shape& shape, int rank, int ranks)
      : Sink(destination->name(), destination->dtype(), shape,
             std::vector<Range>(ranks > 1 ? ranks : 0, {0, shape.empty() ? 1 : shape.front()})),
        destination_(std::move(destination)),
        rank_(rank) {
    if (destination_->memory()) {
      memory_ = allocate_memory(Rectangle::of({0, size()}), dtype(), nullptr);
    } else {
      file_ = File::temporary(name());
      file_->reserve(size() * size_of(dtype()));
    }
  }

  const Memory* memory() const override { return file_ ? nullptr : &memory_; }

  void write(const Rectangle& part, const std::byte* source) override {
    if (!file_) return copy_in(*this, part, source);
    for_each_run(part, size_of(dtype()), source,
                 [&](Index offset, const std::byte* run, Index bytes) { file_->write(offset, run, bytes); });
  }

  void finish(int /*threads*/) override {
    const auto source = transposed(file_ ? packed_source(std::move(*file_), 0, dtype(), shape())
                                         : std::make_unique<MemorySource>(name(), dtype(), shape(), memory_));
    std::vector<std::byte> values;
    for (const Rectangle& piece : cut(Rectangle::of(destination_->reach_of(rank_)), piece_bytes / size_of(dtype()))) {
      values.resize(piece.size() * size_of(dtype()));
      source->read_rectangle(piece, values.data());
      destination_->write(piece, values.data());
    }
  }

 private:
  std::unique_ptr<Sink> destination_;
  int rank_;
  Memory memory_;
  std::optional<File> file_;
};

}  // namespace

std::unique_ptr<Sink> transposed_sink(std::unique_ptr<Sink> destination, int rank, int ranks) {
  const Shape shape(destination->shape().rbegin(), destination->shape().rend());
  return std::make_unique<TransposedSink>(std::move(destination), shape, rank, ranks);
}

}  // namespace rankfold::io
