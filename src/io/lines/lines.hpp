#pragma once

// Finding lines in a file without holding it.

#include "io/file/file.hpp"
#include "io/file/team.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io {

inline constexpr Index longest_line = 32 * mebibyte;
inline constexpr Index longest_text_header = mebibyte;

/// The bytes of the lines that start in `bytes`, of a text that starts at `origin`. Ranges that tile a file share out
/// its lines.
Range find_lines(const File& file, Range bytes, Index origin);

/// Collective. The offset after `count` lines, not counting blank ones, from `offset` on. If the file has fewer, an
/// InputError that calls them `what`.
Index skip_lines(const File& file, Index offset, Index count, std::string_view what, const Team& team = {});

/// The number, from 1, of the line that holds the byte at `offset`. It reads the file up to there.
Index line_number(const File& file, Index offset);

/// Throws the InputError for a fault in the line that holds the byte at `offset`.
[[noreturn]] void reject_line(const File& file, Index offset, const CellError& error);

/// The lines of words that start a file whose data may be binary.
class HeaderLines {
 public:
  /// `format` and `last_word` are for the message if the header does not end.
  HeaderLines(const File& file, std::string_view format, std::string_view last_word);

  /// The words of the next line that has any.
  const Cells& next();
  /// Where the line after that one starts.
  Index offset() const { return offset_; }
  /// Throws an InputError about that line.
  [[noreturn]] void reject(std::string_view cause) const;
  /// A count on that line.
  Index count(std::string_view word) const;

 private:
  const File& file_;
  std::string_view format_;
  std::string_view last_word_;
  std::string text_;
  char line_end_ = '\n';
  Index offset_ = 0;
  Index number_ = 0;
  Cells words_;
};

}  // namespace rankfold::io
