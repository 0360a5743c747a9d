#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/index.hpp"

namespace rankfold::io {

/// Numbers and texts on their way to another rank or process.
class MessageBuffer {
 public:
  explicit MessageBuffer(std::string bytes = {}) : bytes_(std::move(bytes)) {}
  const std::string& bytes() const { return bytes_; }
  bool is_spent() const { return position_ == bytes_.size(); }

  void put(Index number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void put(const std::string& text) {
    put(std::ssize(text));
    bytes_ += text;
  }
  template <class Item>
  void put(const std::vector<Item>& items) {
    put(std::ssize(items));
    for (const Item& item : items) put(item);
  }

  Index number() {
    Index value = 0;
    position_ += bytes_.copy(reinterpret_cast<char*>(&value), sizeof value, position_);
    return value;
  }
  std::string text() {
    const Index size = number();
    return bytes_.substr(std::exchange(position_, position_ + size), size);
  }
  template <class Item>
  std::vector<Item> list(Item (MessageBuffer::*take)()) {
    std::vector<Item> items(number());
    for (Item& item : items) item = (this->*take)();
    return items;
  }

 private:
  std::string bytes_;
  std::size_t position_ = 0;
};

}  // namespace rankfold::io
