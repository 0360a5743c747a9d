#pragma once

#include <cstring>
#include <memory>

#include "io/source.hpp"

namespace rankfold::io {

/// Another source's elements, each changed from a `From` to a `To` where it was read, so that no buffer is needed.
template <class From, class To, class Convert>
class ConvertedSource final : public Source {
  static_assert(sizeof(To) >= sizeof(From));

 public:
  ConvertedSource(std::unique_ptr<Source> stored, Convert convert)
      : Source(stored->name(), dtype_of<To>, stored->shape()),
        stored_(std::move(stored)),
        convert_(std::move(convert)) {}

  void read(Range elements, std::byte* destination) const override {
    stored_->read(elements, destination);
    convert_all(destination, elements.size());
  }
  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    stored_->read_rectangle(part, destination);
    convert_all(destination, part.size());
  }
  void read_box(const Box& box, std::byte* destination) const override {
    stored_->read_box(box, destination);
    convert_all(destination, box.size());
  }
  bool is_plain() const override { return stored_->is_plain(); }
  std::vector<std::string> notices() const override { return stored_->notices(); }
  bool needs_calling_thread() const override { return stored_->needs_calling_thread(); }

 private:
  /// From the end, where wider values overwrite only those already done.
  void convert_all(std::byte* values, Index count) const {
    while (count-- > 0) {
      From from{};
      std::memcpy(&from, values + count * sizeof(From), sizeof(From));
      const To to = convert_(from);
      std::memcpy(values + count * sizeof(To), &to, sizeof(To));
    }
  }

  std::unique_ptr<Source> stored_;
  Convert convert_;
};

/// `stored`, whose elements are as wide as `From`, with `convert` applied to each.
template <class From, class Convert>
std::unique_ptr<Source> converted(std::unique_ptr<Source> stored, Convert convert) {
  using To = std::invoke_result_t<Convert, From>;
  return std::make_unique<ConvertedSource<From, To, Convert>>(std::move(stored), std::move(convert));
}

}  // namespace rankfold::io
