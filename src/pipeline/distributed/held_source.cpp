#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold {
namespace {

class HeldSource final : public io::Source {
 public:
  HeldSource(Job& job, std::shared_ptr<const io::Source> source, const Rectangle& part)
      : Source(source->name(), source->dtype(), source->shape()),
        source_(std::move(source)),
        values_(job.device(), part.size() * size_of(dtype())),
        copy_{values_.data(), part, job.device().is_gpu() ? &static_cast<const Gpu&>(job.device()) : nullptr} {
    job.read(*source_, part, values_.data());
  }

  void read(Range elements, std::byte* destination) const override { source_->read(elements, destination); }
  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    source_->read_rectangle(part, destination);
  }
  bool is_plain() const override { return source_->is_plain(); }
  bool needs_calling_thread() const override { return source_->needs_calling_thread(); }
  const io::Memory* held_copy() const override { return &copy_; }

 private:
  std::shared_ptr<const io::Source> source_;
  Buffer<std::byte> values_;
  io::Memory copy_;
};

}  // namespace

std::shared_ptr<const io::Source> hold(Job& job, std::shared_ptr<const io::Source> source, Range rows) {
  const Rectangle part = Rectangle::of(source->elements_of(rows));
  return std::make_shared<HeldSource>(job, std::move(source), part);
}

bool lies_on(const Device& device, const io::Array& array) {
  return array.held_copy() || (array.memory() && (array.memory()->gpu != nullptr) == device.is_gpu());
}

}  // namespace rankfold
