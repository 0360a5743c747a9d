#pragma once

// The pieces of a line of text: its cells, and the numbers in them.

#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace rankfold::io {

/// The separator that stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';

/// What is wrong with a line, for a caller that knows which line it is.
struct CellError {
  Index column = 0;  ///< from 0
  std::string cause;
};

/// The cells of a line. A line may have millions, so only a window of them is held, which moves as they are read:
/// read them in rising order, and from one thread.
class Cells {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = std::string_view;
    using difference_type = Index;
    using pointer = void;
    using reference = std::string_view;

    const Cells* cells = nullptr;
    std::size_t index = 0;

    std::string_view operator*() const { return (*cells)[index]; }
    Iterator& operator++() { return *this = *this + 1; }
    Iterator operator+(std::size_t steps) const { return {cells, index + steps}; }
    bool operator==(const Iterator&) const = default;
  };

  Cells() = default;
  Cells(Iterator first, Iterator last) { assign(first, last); }

  /// Holds all of these, which must not be its own.
  template <class Input>
  void assign(Input first, Input last) {
    window_.assign(first, last);
    first_ = window_first_ = 0;
    size_ = window_.size();
  }

  /// Keeps only `columns`, in that order.
  void keep_each(std::span<const Index> columns);

  /// Drops the cells outside `columns`.
  void keep(Range columns) {
    first_ += columns.begin;
    size_ = columns.size();
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// The number of cells, as they were split, up to the last that is not empty.
  Index filled_length() const { return filled_length_; }

  std::string_view operator[](std::size_t index) const {
    if (first_ + index - window_first_ >= window_.size()) move_window(first_ + index);
    return window_[first_ + index - window_first_];
  }
  std::string_view back() const { return (*this)[size_ - 1]; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

 private:
  friend void split(std::string_view line, char separator, Cells& cells, bool drop_units);

  /// Takes the cell at `offset` in the line, if one is left. An unclosed quote is a CellError about `column`.
  std::optional<std::string_view> take_cell(std::size_t& offset, std::size_t column) const;
  void move_window(std::size_t column) const;

  std::string_view line_;
  char separator_ = blanks;
  bool drop_units_ = false;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  Index filled_length_ = 0;
  mutable std::vector<std::string_view> window_;
  std::vector<std::string_view> spare_window_;
  mutable std::size_t window_first_ = 0;
  mutable std::size_t offset_after_window_ = 0;
};

/// Takes the first line off `text`. It ends in LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
/// `text` without invalid UTF-8, and with a space for each character that a terminal might obey or XML forbids.
std::string printable(std::string_view text);
/// The start of `text` in quotes, for a message.
std::string excerpt(std::string_view text);

/// Cuts `line` into cells, without the spaces and quotes around them. An unclosed quote is a CellError.
/// `drop_units` leaves out the cells that start with a bracket.
void split(std::string_view line, char separator, Cells& cells, bool drop_units = false);

/// The nearest float64. The decimal mark may be a point or a comma.
std::optional<double> parse_real(std::string_view cell);

/// Whether a cell is empty, or is NA as R, pandas, spreadsheets and databases write it.
bool is_missing(std::string_view cell);

/// Whether a float64 says all that `cell` does: it is missing, or a number with no more digits and no leading zeros.
bool fits_float64(std::string_view cell);

/// Adds the items of a cell such as "[0.5, 1]" or "[0.5 1]". False unless it is a list that starts with two numbers.
bool add_list_items(std::string_view cell, std::vector<std::string_view>& items);

/// Holds any int64 and any uint64.
using Whole = __int128;
/// A cell of digits alone, perhaps signed, below 2^64 in magnitude.
std::optional<Whole> parse_whole(std::string_view cell);
/// A whole number from 0 to 2^63 - 1.
std::optional<Index> parse_count(std::string_view cell);

/// Whether `cell` could be a number with its thousands marked off: 1,234,567.8 or 1 234, but also 1.234.
bool could_be_grouped(std::string_view cell);

/// Why parse_real refuses `cell`, with the remedy.
std::string why_not_a_number(std::string_view cell);

}  // namespace rankfold::io
