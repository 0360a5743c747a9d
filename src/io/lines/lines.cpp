#include "io/lines/lines.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "io/lines/held_text.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

constexpr Index bytes_per_search = 128 * kibibyte;
constexpr Index first_look_bytes = 512;

/// The first offset after `offset` at which a line starts, or the end of the file. It stops looking at about `limit`.
Index next_line_start(const File& file, Index offset, Index limit) {
  for (Index look = first_look_bytes; offset < limit; look = std::min(2 * look, bytes_per_search)) {
    const std::string bytes = file.read_up_to(offset, look);
    std::string_view rest = bytes;
    take_line(rest);
    if (!rest.empty() || std::ssize(bytes) < look) return offset + std::ssize(bytes) - std::ssize(rest);
    offset += look - 1;  // the last byte again, since it may be the first half of a CRLF
  }
  return offset + 1;
}

}  // namespace

Range find_lines(const File& file, Range bytes, Index origin) {
  const Index begin = bytes.begin == origin ? origin : next_line_start(file, bytes.begin - 1, bytes.end);
  if (begin >= bytes.end) return {begin, begin};
  const Index end = next_line_start(file, bytes.end - 1, bytes.end + longest_line);
  if (end > bytes.end + longest_line) {
    throw InputError("{}: line {} is longer than the limit, {}; write the values down the columns, or as .npy",
                     file.name(), line_number(file, bytes.end - 1), format_bytes(longest_line));
  }
  return {begin, std::max(begin, std::min(end, file.size()))};
}

Index skip_lines(const File& file, Index offset, Index count, std::string_view what, const Team& team) {
  Index found = 0;
  if (team.size > 1 && count > 0) {
    const auto count_lines = [&](Index piece) {
      const Index begin = offset + piece * bytes_per_search;
      const HeldText lines(file, find_lines(file, {begin, std::min(begin + bytes_per_search, file.size())}, offset));
      Index filled = 0;
      for (std::string_view rest = lines.text(); !rest.empty();) filled += !trimmed(take_line(rest)).empty();
      return BlockStart{filled, lines.end()};
    };
    for (const auto& [lines, end] :
         team.gather(file.name(), ceil_div(file.size() - offset, bytes_per_search), count_lines)) {
      if (found + lines >= count) break;
      found += lines;
      if (lines > 0) offset = end;
    }
  }
  while (found < count) {
    const HeldText lines(file, find_lines(file, {offset, offset + bytes_per_search}, offset));
    if (lines.text().empty()) reject_missing_rows(file.name(), count, what, found);
    std::string_view rest = lines.text();
    while (found < count && !rest.empty()) found += !trimmed(take_line(rest)).empty();
    offset = lines.offset_of(rest);
  }
  return offset;
}

Index line_number(const File& file, Index offset) {
  Index number = 1;
  char previous = 0;
  for (Index from = 0; from < offset; from += bytes_per_search) {
    for (const char c : file.read_up_to(from, std::min(bytes_per_search, offset - from))) {
      number += c == '\r' || (c == '\n' && previous != '\r');
      previous = c;
    }
  }
  return number;
}

void reject_line(const File& file, Index offset, const CellError& error) {
  throw InputError("{}: line {}, column {}: {}", file.name(), line_number(file, offset), error.column + 1, error.cause);
}

HeaderLines::HeaderLines(const File& file, std::string_view format, std::string_view last_word)
    : file_(file), format_(format), last_word_(last_word), text_(file.read_up_to(0, longest_text_header)) {
  // The first line shows how lines end. The last cannot, since the data may start with the byte of a line feed.
  std::string_view rest = text_;
  const std::size_t length = take_line(rest).size();
  if (length < text_.size()) line_end_ = text_[text_.size() - rest.size() - 1];
}

const Cells& HeaderLines::next() {
  for (words_ = {}; words_.empty();) {
    const std::size_t end = std::min(text_.find(line_end_, offset_), text_.size());
    if (end == text_.size() && std::ssize(text_) < file_.size()) {
      throw InputError("{}: the {} header is longer than the limit, {}", file_.name(), format_,
                       format_bytes(longest_text_header));
    }
    if (offset_ == std::ssize(text_)) {
      throw InputError("{}: the file is cut short: its {} header has no {} line", file_.name(), format_, last_word_);
    }
    // A quote in a comment means nothing here, and must not be taken for the start of a cell.
    std::replace_if(
        text_.data() + offset_, text_.data() + end, [](char c) { return c == '"' || c == '\r'; }, ' ');
    split(std::string_view(text_).substr(offset_, end - offset_), blanks, words_);
    offset_ = static_cast<Index>(std::min(end + 1, text_.size()));
    ++number_;
  }
  return words_;
}

void HeaderLines::reject(std::string_view cause) const {
  throw InputError("{}: line {} of the {} header: {}", file_.name(), number_, format_, cause);
}

Index HeaderLines::count(std::string_view word) const {
  const std::optional<Index> value = parse_count(word);
  if (!value) reject(excerpt(word) + " is not a count");
  return *value;
}

}  // namespace rankfold::io
