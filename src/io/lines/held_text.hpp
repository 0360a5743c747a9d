#pragma once

#include <string>
#include <string_view>

#include "io/file/file.hpp"

namespace rankfold::io {

/// Some bytes of a file, in memory. Threads that want long stretches take turns, so that the process holds at most
/// `shared_bytes` of them, or a single one that is longer. A thread must therefore not hold two at once.
class HeldText {
 public:
  static constexpr Index shared_bytes = 24 * mebibyte;

  HeldText(const File& file, Range bytes);
  HeldText(const HeldText&) = delete;
  ~HeldText() { release(); }

  std::string_view text() const { return {mapping_ ? mapping_ : short_text_.data(), size_}; }
  /// Where the text, or a part of it, lies in the file.
  Index offset() const { return offset_; }
  Index offset_of(std::string_view part) const { return offset_ + (part.data() - text().data()); }
  Index end() const { return offset_ + std::ssize(text()); }

 private:
  void release();

  Index offset_;
  std::size_t size_;
  std::string short_text_;
  char* mapping_ = nullptr;
};

}  // namespace rankfold::io
