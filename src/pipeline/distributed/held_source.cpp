#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold {
namespace {

class HeldSource final : public io::Source {
 public:
  HeldSource(Job& job, std::shared_ptr<const io::Source> source, const Rectangle& part, bool by_all)
      : Source(source->name(), source->dtype(), source->shape()),
        is_everywhere(by_all),
        source_(std::move(source)),
        values_(by_all ? job.gather(*source_, part) : job.load(*source_, part)),
        copy_{const_cast<std::byte*>(values_.data), part,
              job.device().is_gpu() ? &static_cast<const Gpu&>(job.device()) : nullptr} {}

  const bool is_everywhere;

  void read(Range elements, std::byte* destination) const override { source_->read(elements, destination); }
  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    source_->read_rectangle(part, destination);
  }
  bool is_plain() const override { return source_->is_plain(); }
  bool needs_calling_thread() const override { return source_->needs_calling_thread(); }
  const io::Memory* held_copy() const override { return &copy_; }

 private:
  std::shared_ptr<const io::Source> source_;
  Resident values_;
  io::Memory copy_;
};

}  // namespace

std::shared_ptr<const io::Source> hold(Job& job, std::shared_ptr<const io::Source> source, Range rows) {
  const Rectangle part = Rectangle::of(source->elements_of(rows));
  return std::make_shared<HeldSource>(job, std::move(source), part, false);
}

std::shared_ptr<const io::Source> hold_everywhere(Job& job, const io::Source& source) {
  return std::make_shared<HeldSource>(job, std::shared_ptr<const io::Source>(std::shared_ptr<void>(), &source),
                                      Rectangle::of({0, source.size()}), true);
}

bool is_held_everywhere(const io::Source& source) {
  const auto* held = dynamic_cast<const HeldSource*>(&source);
  return held && held->is_everywhere;
}

bool lies_on(const Device& device, const io::Array& array) { return array.held_copy() || array.is_on(device); }

}  // namespace rankfold
