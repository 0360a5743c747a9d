#include "io/lines/cells.hpp"

#include <boost/locale/encoding_utf.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "core/math/floats.hpp"

namespace rankfold::io {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::string_view no_break_space = "\u00a0";
constexpr std::string_view typeset_minus = "\u2212";
/// Cells beyond these are split twice: once to count them, and again as they are read.
constexpr std::size_t cells_in_window = 32768;
/// Far more than the 1,077 characters that write any float64 in full.
constexpr std::size_t longest_number_respelled = 4096;

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Takes a sign off `text`, and says whether it was a minus.
bool take_sign(std::string_view& text) {
  return !take_prefix(text, "+") && (take_prefix(text, "-") || take_prefix(text, typeset_minus));
}

std::size_t take_digits(std::string_view& text) {
  const std::size_t count = std::ranges::find_if_not(text, is_digit) - text.begin();
  text.remove_prefix(count);
  return count;
}

template <class T>
std::errc parse_all(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

/// How Microsoft's older C libraries print what is not finite, such as 1.#QNAN and 1.#INF00, in today's spelling.
std::string_view without_windows_form(std::string_view cell) {
  if (!cell.starts_with("1.#")) return cell;
  const std::string_view word = cell.substr(3, cell.find_last_not_of('0') - 2);
  return word == "INF" ? "inf" : word == "QNAN" || word == "SNAN" || word == "IND" ? "nan" : cell;
}

/// Respells what std::from_chars does not take: a plus, a typeset minus, a decimal comma, and Fortran's 1D3.
std::errc parse_respelled(std::string_view cell, double& value) {
  if (cell.size() > longest_number_respelled) return std::errc::invalid_argument;
  const bool negative = take_sign(cell);
  if (cell.starts_with('-') || cell.starts_with(',') || cell.ends_with(',')) return std::errc::invalid_argument;
  std::string plain(without_windows_form(cell));
  for (char& c : plain) c = c == ',' ? '.' : c == 'D' || c == 'd' ? 'e' : c;
  const std::errc error = parse_all(plain, value);
  if (negative) value = -value;
  return error;
}

/// The position of the quote that closes the one at `open`. Two quotes together stand for one in the text.
std::size_t closing_quote(std::string_view line, std::size_t open) {
  std::size_t quote = line.find('"', open + 1);
  while (quote != npos && line.substr(quote).starts_with("\"\"")) quote = line.find('"', quote + 2);
  return quote;
}

std::string significant_digits(std::string_view number) {
  std::string digits(number.substr(0, number.find_first_of("eEdD")));
  std::erase_if(digits, [](char c) { return !is_digit(c); });
  digits.erase(0, digits.find_first_not_of('0'));
  return digits.erase(digits.find_last_not_of('0') + 1);
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  // A window at a time, so that a file with only one of the two characters is not searched to its end for the other.
  constexpr std::size_t window = 256;
  std::size_t end = text.size();
  for (std::size_t from = 0; from < end; from += window) {
    const std::string_view part = text.substr(from, window);
    const std::size_t feed = part.find('\n');
    const std::size_t found = std::min(feed, part.substr(0, feed).find('\r'));
    if (found != npos) end = from + found;
  }
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  take_prefix(text, "\r");
  take_prefix(text, "\n");
  return line;
}

std::string_view trimmed(std::string_view text) {
  for (;;) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else if (!take_prefix(text, no_break_space)) {
      return text;
    }
  }
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string printable(std::string_view text) {
  using boost::locale::conv::utf_to_utf;
  std::u32string characters = utf_to_utf<char32_t>(text.data(), text.data() + text.size());
  const auto is_unprintable = [](char32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0xfffe || c == 0xffff;
  };
  std::ranges::replace_if(characters, is_unprintable, U' ');
  return utf_to_utf<char>(characters);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  return fmt::format("'{}{}'", printable(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

inline std::optional<std::string_view> Cells::take_cell(std::size_t& offset, std::size_t column) const {
  const bool by_blanks = separator_ == blanks;
  const char other_separator = by_blanks ? '\t' : separator_;
  while (offset <= line_.size()) {
    std::size_t begin = offset;
    while (begin < line_.size() && is_blank(line_[begin]) && (by_blanks || line_[begin] != separator_)) ++begin;
    if (by_blanks && begin == line_.size()) break;
    const bool quoted = begin < line_.size() && line_[begin] == '"';
    std::size_t end = quoted ? closing_quote(line_, begin) : begin;
    if (end == npos) throw CellError{static_cast<Index>(column), "a quote is not closed; keep each cell on one line"};
    while (end < line_.size() && line_[end] != separator_ && line_[end] != other_separator) ++end;
    offset = end + 1;
    std::string_view cell = trimmed(line_.substr(begin, end - begin));
    if (quoted && cell.ends_with('"')) cell = trimmed(cell.substr(1, cell.size() - 2));
    if (!drop_units_ || !(cell.starts_with('(') || cell.starts_with('['))) return cell;
  }
  return std::nullopt;
}

void Cells::move_window(std::size_t column) const {
  if (column < window_first_) {
    window_.clear();
    window_first_ = offset_after_window_ = 0;
  }
  while (column >= window_first_ + window_.size()) {
    window_first_ += window_.size();
    window_.resize(std::min(cells_in_window, first_ + size_ - window_first_));
    if (window_.empty()) throw std::out_of_range("a cell past the end of its line was asked for");
    for (std::string_view& cell : window_) cell = take_cell(offset_after_window_, column).value_or("");
  }
}

void Cells::keep_each(std::span<const Index> columns) {
  spare_window_.clear();
  for (const Index column : columns) spare_window_.push_back((*this)[column]);
  window_.swap(spare_window_);
  first_ = window_first_ = 0;
  size_ = window_.size();
}

void split(std::string_view line, char separator, Cells& cells, bool drop_units) {
  cells.line_ = line;
  cells.separator_ = separator;
  cells.drop_units_ = drop_units;
  cells.window_.clear();
  cells.first_ = cells.size_ = cells.window_first_ = cells.offset_after_window_ = 0;
  cells.filled_length_ = 0;
  for (std::size_t offset = 0; const auto cell = cells.take_cell(offset, cells.size_);) {
    if (++cells.size_ <= cells_in_window) {
      cells.window_.push_back(*cell);
      cells.offset_after_window_ = offset;
    }
    if (!cell->empty()) cells.filled_length_ = std::ssize(cells);
  }
}

std::optional<double> parse_real(std::string_view cell) {
  double value = 0;
  if (parse_all(cell, value) != std::errc{} && parse_respelled(cell, value) != std::errc{}) return std::nullopt;
  return with_quiet_nan(value);
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 9> spellings{"", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None"};
  return std::ranges::count(spellings, cell) > 0;
}

bool fits_float64(std::string_view cell) {
  const std::optional<double> value = parse_real(cell);
  if (!value) return is_missing(cell);
  if (const std::optional<Whole> whole = parse_whole(cell); whole && static_cast<Whole>(*value) != *whole) return false;
  take_sign(cell);
  if (cell.size() > 1 && cell[0] == '0' && is_digit(cell[1])) return false;
  constexpr std::size_t always_held = std::numeric_limits<double>::digits10;
  if (cell.size() <= always_held || !std::isfinite(*value)) return true;
  // More digits are the float's own if that prints as them.
  const std::string digits = significant_digits(cell);
  return digits.size() <= always_held || digits == significant_digits(fmt::format("{}", *value)) ||
         digits == significant_digits(fmt::format("{:.{}e}", *value, digits.size() - 1));
}

bool add_list_items(std::string_view cell, std::vector<std::string_view>& items) {
  if (!cell.starts_with('[') || !cell.ends_with(']')) return false;
  cell = trimmed(cell.substr(1, cell.size() - 2));
  const char separator = cell.find(',') == npos ? ' ' : ',';
  const std::size_t first = items.size();
  for (std::size_t end = 0; end != npos; cell = trimmed(cell.substr(end + 1))) {
    end = cell.find(separator);
    items.push_back(trimmed(cell.substr(0, end)));
  }
  if (items.size() > first + 1 && parse_real(items[first]) && parse_real(items[first + 1])) return true;
  items.resize(first);
  return false;
}

std::optional<Whole> parse_whole(std::string_view cell) {
  const bool negative = take_sign(cell);
  std::uint64_t magnitude = 0;
  if (parse_all(cell, magnitude) != std::errc{}) return std::nullopt;
  return negative ? -Whole{magnitude} : Whole{magnitude};
}

std::optional<Index> parse_count(std::string_view cell) {
  Index count = 0;
  if (parse_all(cell, count) != std::errc{} || count < 0) return std::nullopt;
  return count;
}

bool could_be_grouped(std::string_view cell) {
  take_sign(cell);
  if (cell.starts_with('0')) return false;
  if (const std::size_t leading = take_digits(cell); leading < 1 || leading > 3) return false;
  for (const std::string_view mark : {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"}) {
    if (!cell.starts_with(mark)) continue;
    while (take_prefix(cell, mark)) {
      if (take_digits(cell) != 3) return false;
    }
    if (take_prefix(cell, ".") || take_prefix(cell, ",")) take_digits(cell);
    return cell.empty();
  }
  return false;
}

std::string why_not_a_number(std::string_view cell) {
  if (could_be_grouped(cell)) return excerpt(cell) + " has thousands separators; save the numbers without them";
  if (double value = 0; parse_respelled(cell, value) == std::errc::result_out_of_range) {
    return excerpt(cell) + " is beyond the range of float64";
  }
  return excerpt(cell) +
         " is not a number; write nan for a missing value, start remarks with #, and pass over columns of text by "
         "choosing the others, as in FILE:1,2,3";
}

}  // namespace rankfold::io
