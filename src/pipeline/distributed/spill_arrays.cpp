#include <algorithm>

#include "core/stopwatch.hpp"
#include "io/arrays/memory.hpp"
#include "io/arrays/raw.hpp"
#include "pipeline/distributed/held_arrays.hpp"
#include "pipeline/tiles.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold {
namespace {

constexpr const char* array_name = "scratch";

/// Ranges of an array's elements, as if they were packed.
class Slices {
 public:
  Slices(const io::Array& array, const std::vector<Range>& rows) {
    for (const Range some : rows) {
      slices_.push_back(array.elements_of(some));
      starts_.push_back(size() + slices_.back().size());
    }
  }

  Index size() const { return starts_.back(); }

  /// Calls `move(elements, offset)` for the array's elements at each `offset` within `packed`.
  template <class Move>
  void for_each_in(Range packed, const Move& move) const {
    auto slice = std::ranges::upper_bound(starts_, packed.begin) - starts_.begin() - 1;
    for (; slice < std::ssize(slices_) && starts_[slice] < packed.end; ++slice) {
      const Range part = packed.within({starts_[slice], starts_[slice + 1]});
      const Index first = slices_[slice].begin + part.begin - starts_[slice];
      move(Range{first, first + part.size()}, part.begin - packed.begin);
    }
  }

 private:
  std::vector<Range> slices_;
  std::vector<Index> starts_{0};
};

/// Lets the threads move many short slices in a few large pieces.
class SliceSource final : public io::Source {
 public:
  SliceSource(const io::Source& whole, const Slices& slices)
      : Source(array_name, whole.dtype(), {slices.size()}), whole_(whole), slices_(slices) {}

  bool is_plain() const override { return true; }
  void read(Range elements, std::byte* destination) const override {
    slices_.for_each_in(elements,
                        [&](Range part, Index offset) { whole_.read(part, destination + offset * size_of(dtype())); });
  }

 private:
  const io::Source& whole_;
  const Slices& slices_;
};

class SliceSink final : public io::Sink {
 public:
  SliceSink(io::Sink& whole, const Slices& slices)
      : Sink(array_name, whole.dtype(), {slices.size()}), whole_(whole), slices_(slices) {}

  void write(const Rectangle& packed, const std::byte* source) override {
    slices_.for_each_in({packed.first, packed.first + packed.size()}, [&](Range part, Index offset) {
      whole_.write(Rectangle::of(part), source + offset * size_of(dtype()));
    });
  }

 private:
  io::Sink& whole_;
  const Slices& slices_;
};

class InFile final : public SpillArray {
 public:
  InFile(Runtime& runtime, PhaseSeconds& seconds, DType dtype, const Shape& shape, ScratchFile file)
      : runtime_(runtime),
        seconds_(seconds),
        held_(std::move(file)),
        source_(*this, dtype, shape),
        sink_(*this, dtype, shape) {
    locks_ranges_ = held_.staged && runtime.world().spans_hosts() && !opened().is_coherent_across_hosts();
  }

  ~InFile() override {
    const bool awaits_resume = held_.is_resumable && std::uncaught_exceptions() > earlier_exceptions_;
    if (held_.staged && runtime_.world().leads()) held_.staged->set_kept(awaits_resume);
  }

  io::Sink& sink() override { return sink_; }
  const io::Source& source() const override { return source_; }

  void seal() override {
    sink_.flush(false);
    runtime_.world().barrier();
    if (held_.staged && runtime_.world().spans_hosts()) reopened_ = held_.staged->reopen();
  }

  void read(const std::vector<Range>& rows, void* destination) override {
    runtime_.device().synchronize();
    const Stopwatch clock;
    const Slices slices(source_, rows);
    read_now(runtime_, SliceSource(source_, slices), Rectangle::of({0, slices.size()}),
             static_cast<std::byte*>(destination));
    charge(seconds_.read, clock);
  }

  void write(const std::vector<Range>& rows, const void* source) override {
    runtime_.device().synchronize();
    const Stopwatch clock;
    const Slices slices(sink_, rows);
    SliceSink packed(sink_, slices);
    write_now(runtime_, packed, Rectangle::of({0, slices.size()}), static_cast<const std::byte*>(source));
    charge(seconds_.write, clock);
  }

 private:
  struct Reading final : io::Source {
    Reading(const InFile& array, DType dtype, const Shape& shape) : Source(array_name, dtype, shape), owner(array) {}
    bool is_plain() const override { return true; }
    void read(Range elements, std::byte* destination) const override {
      owner.opened().read(elements.begin * size_of(dtype()), destination, elements.size() * size_of(dtype()));
    }
    const InFile& owner;
  };

  struct Writing final : io::Sink {
    Writing(const InFile& array, DType dtype, const Shape& shape) : Sink(array_name, dtype, shape), owner(array) {}
    void write(const Rectangle& part, const std::byte* source) override {
      io::for_each_run(part, size_of(dtype()), source, [&](Index offset, const std::byte* run, Index bytes) {
        if (bytes == 0) return;
        owner.locks_ranges_ ? owner.opened().write_under_lock(offset, run, bytes)
                            : owner.opened().write(offset, run, bytes);
      });
    }
    void flush(bool durable) override {
      if (owner.held_.staged && (durable || owner.runtime_.world().spans_hosts())) owner.opened().sync();
    }
    const InFile& owner;
  };

  const io::File& opened() const {
    if (held_.staged) return reopened_ ? *reopened_ : held_.staged->file();
    throw InputError("cannot resume: the {} is gone; remove the checkpoint's folder to start again", held_.name);
  }

  /// These calls come from within a pass, which counts all of its own time as computing.
  void charge(double& phase, const Stopwatch& clock) {
    const double seconds = clock.seconds();
    phase += seconds;
    seconds_.compute -= seconds;
  }

  Runtime& runtime_;
  PhaseSeconds& seconds_;
  ScratchFile held_;
  std::optional<io::File> reopened_;
  Reading source_;
  Writing sink_;
  bool locks_ranges_ = false;
  int earlier_exceptions_ = std::uncaught_exceptions();
};

class InMemory final : public SpillArray {
 public:
  InMemory(Runtime& runtime, DType dtype, const Shape& shape, const std::vector<Range>& shares)
      : runtime_(runtime), own_(shares[runtime.world().rank()]) {
    const Index row_size = element_count({shape.begin() + 1, shape.end()}, array_name);
    row_bytes_ = row_size * size_of(dtype);
    runtime.require_memory(own_.size() * row_bytes_, "scratch space");
    const Device& device = runtime.device();
    values_ = {device, own_.size() * row_bytes_};
    const io::Memory memory{values_.data(), by_rows(row_size).part(own_), device.is_gpu() ? &runtime.gpu() : nullptr};
    const std::vector<Range> distributed = shares.size() > 1 ? shares : std::vector<Range>{};
    source_.emplace(array_name, dtype, shape, memory, distributed);
    sink_.emplace(array_name, dtype, shape, memory, distributed);
  }

  io::Sink& sink() override { return *sink_; }
  const io::Source& source() const override { return *source_; }
  void seal() override {}

  void read(const std::vector<Range>& rows, void* destination) override {
    copy(rows, static_cast<std::byte*>(destination), false);
  }
  void write(const std::vector<Range>& rows, const void* source) override {
    copy(rows, static_cast<std::byte*>(const_cast<void*>(source)), true);
  }

 private:
  void copy(const std::vector<Range>& rows, std::byte* packed, bool writes) {
    if (source_->is_distributed()) throw std::logic_error("one rank took rows of an array that all hold");
    for (const Range some : rows) {
      std::byte* at = values_.data() + some.begin * row_bytes_;
      runtime_.device().copy(writes ? at : packed, writes ? packed : at, some.size() * row_bytes_);
      packed += some.size() * row_bytes_;
    }
  }

  Runtime& runtime_;
  Range own_;
  Index row_bytes_ = 0;
  Buffer<std::byte> values_;
  std::optional<io::MemorySource> source_;
  std::optional<io::MemorySink> sink_;
};

}  // namespace

std::unique_ptr<SpillArray> scratch_in_memory(Runtime& runtime, DType dtype, const Shape& shape,
                                              const std::vector<Range>& shares) {
  return std::make_unique<InMemory>(runtime, dtype, shape, shares);
}

std::unique_ptr<SpillArray> scratch_in_file(Runtime& runtime, PhaseSeconds& seconds, DType dtype, const Shape& shape,
                                            ScratchFile file) {
  return std::make_unique<InFile>(runtime, seconds, dtype, shape, std::move(file));
}

}  // namespace rankfold
