#include "io/text/table_sample.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace rankfold::io {
namespace {

/// In order of preference: a line of tabs splits as well at blanks, but would then hide its empty cells.
constexpr std::array separators{'\t', ';', '|', ',', blanks};
constexpr std::string_view byte_order_mark = "\ufeff";
constexpr std::string_view decimal_digits = "0123456789";

/// How many of the sample's last rows show what the table is like. The last, since titles and headers come first.
constexpr Index rows_consulted = 32;

/// #N/A, #DIV/0! and their like, which must not pass for comments.
bool starts_with_spreadsheet_error(std::string_view text) {
  if (!text.starts_with('#')) return false;
  const std::string_view word = text.substr(1, text.find_first_of("\t;|, ") - 1);
  const bool capitals = std::ranges::none_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
  return word == "N/A" || word == "NV" || word == "N/D" ||
         (capitals && word.size() > 3 && (word.ends_with('!') || word.ends_with('?')));
}

bool may_be_meant_as_number(std::string_view cell) {
  constexpr std::array<std::string_view, 5> missing{"na", "n/a", "<na>", "null", "none"};
  const std::size_t first = cell.find_first_not_of("+-.,($<>");
  return (first < cell.size() && decimal_digits.find(cell[first]) != std::string_view::npos) ||
         starts_with_spreadsheet_error(cell) || std::ranges::count(missing, lower_case(cell.substr(0, 5))) > 0;
}

bool holds_numbers(std::string_view cell) {
  std::vector<std::string_view> items;
  return parse_real(cell) || add_list_items(cell, items);
}

/// None, if a quote is not closed.
Cells cells_of(std::string_view line, char separator) {
  Cells cells;
  try {
    split(line, separator, cells);
  } catch (const CellError&) {
    return {};
  }
  return cells;
}

/// How much of `line` is numbers when it is split at `separator`. Nothing, if that does not split it.
std::size_t numeric_length(std::string_view line, char separator) {
  const Cells cells = cells_of(line, separator);
  std::size_t length = 0;
  for (const std::string_view cell : cells) length += holds_numbers(cell) || could_be_grouped(cell) ? cell.size() : 0;
  return cells.size() > 1 ? length : 0;
}

/// Whether `rival` finds more only by cutting up labels such as "tree 12", in a line that `separator` splits well.
bool only_cuts_labels(std::string_view line, char separator, char rival) {
  const auto is_number = [](std::string_view cell) { return parse_real(cell).has_value(); };
  Index balance = 0;
  for (const std::string_view cell : cells_of(line, separator)) {
    if (holds_numbers(cell)) {
      ++balance;
      continue;
    }
    const Cells pieces = cells_of(cell, rival);
    if (pieces.size() > 1 && is_number(pieces[0]) && is_number(pieces[1])) return false;
    for (const std::string_view piece : pieces) balance -= is_number(piece);
  }
  // Commas may be decimal marks, so a tie does not speak for them.
  return separator == ',' ? balance > 0 : balance >= 0;
}

/// The lines that start within the limit on headers, and one more, in case a header line alone passes it.
Range find_head(const File& file) {
  const std::string start = file.read_up_to(0, kibibyte);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") || start.find('\0') != std::string::npos) {
    throw InputError("{}: is UTF-16 or binary; save it as UTF-8 text, or for raw values give {}", file.name(),
                     mention("dtype"));
  }
  const Index origin = start.starts_with(byte_order_mark) ? std::ssize(byte_order_mark) : 0;
  const Index end = find_lines(file, {origin, origin + longest_text_header}, origin).end;
  return {origin, find_lines(file, {end, end + 1}, end).end};
}

}  // namespace

bool is_marked(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('%') || line.starts_with("//") ||
         (line.starts_with('#') && !starts_with_spreadsheet_error(line));
}

bool is_remark(std::string_view line) { return trimmed(line).empty() || is_marked(line); }

bool is_numeric(std::string_view cell) { return holds_numbers(cell) || may_be_meant_as_number(cell); }

TableSample::TableSample(const File& file, std::optional<Comments> comments, bool needs_numbers)
    : file_(file), head_(file, find_head(file)) {
  for (std::string_view rest = head_.text(); !rest.empty();) lines_.push_back(take_line(rest));
  separator_is_stated = !lines_.empty() && lines_[0].size() == 5 && lower_case(lines_[0]).starts_with("sep=");
  separator = separator_is_stated ? lines_[0].back() : vote_on_separator();
  if (separator_is_stated) lines_.erase(lines_.begin());
  if (!typical_row() && comments != Comments::skip && !separator_is_stated) {
    rows_are_marked_ = true;
    separator = vote_on_separator();
    // Any comment splits at blanks.
    rows_are_marked_ = separator != blanks && typical_row();
    separator = vote_on_separator();
  }
  if (needs_numbers && head_.end() < file.size() && !typical_row()) {
    throw InputError("{}: has no numbers within the limit on what may come before them, {}", file.name(),
                     format_bytes(longest_text_header));
  }
}

bool TableSample::is_passed_over(std::string_view line) const {
  const auto finds_numbers = [&](char candidate) { return candidate != blanks && numeric_length(line, candidate) > 0; };
  return io::is_remark(line) && !(rows_are_marked_ && std::ranges::any_of(separators, finds_numbers));
}

char TableSample::vote_on_separator() const {
  std::array<int, separators.size()> votes{};
  for (Index line = size() - 1, voters = 0; line >= 0 && voters < rows_consulted; --line) {
    if (is_remark(line)) continue;
    std::array<std::size_t, separators.size()> lengths{};
    for (std::size_t i = 0; i < separators.size(); ++i) lengths[i] = numeric_length(text(line), separators[i]);
    const auto* best = std::ranges::max_element(lengths);
    const std::size_t longest = best - lengths.begin();
    std::size_t vote = 0;
    while (vote < longest &&
           (lengths[vote] == 0 || !only_cuts_labels(text(line), separators[vote], separators[longest])))
      ++vote;
    if (*best > 0) ++votes[vote];
    // A line without numbers is the header, or the like, and what stands above it may be laid out differently.
    const bool has_numbers = *best > 0 || holds_numbers(trimmed(text(line)));
    if (!has_numbers && voters > 0) break;
    voters += has_numbers;
  }
  if (const auto* best = std::ranges::max_element(votes); *best > 0) return separators[best - votes.begin()];
  // One column, or no numbers. Any separator that the last line has is the best guess.
  const auto last = std::find_if_not(lines_.rbegin(), lines_.rend(), [&](auto line) { return is_passed_over(line); });
  for (const char candidate : separators) {
    if (last != lines_.rend() && last->find(candidate) != std::string_view::npos) return candidate;
  }
  return blanks;
}

std::string TableSample::about(Index line, std::string_view text) const {
  return fmt::format("{}: line {} {}", path(), line_number(file_, offset(line)), text);
}

SampleLine TableSample::split_line(Index line, bool names) const {
  std::string_view words = text(line);
  if (names && is_remark(line)) words.remove_prefix(std::min(words.find_first_not_of("#%/ \t"), words.size()));
  SampleLine result;
  try {
    split(words, separator, result.cells, names && separator == blanks);
  } catch (const CellError& error) {
    if (!is_remark(line)) reject(line, error);
  }
  result.width = result.cells.filled_length();
  for (const std::string_view cell : result.cells) {
    const bool is_number = holds_numbers(cell);
    result.filled += !cell.empty();
    result.numbers += is_number;
    result.numeric += is_number || may_be_meant_as_number(cell);
  }
  return result;
}

std::optional<SampleLine> TableSample::typical_row() const {
  std::map<Index, std::pair<Index, SampleLine>> by_width;  // how many numbers such lines hold, and the best of them
  for (Index line = size() - 1, rows = 0; line >= 0 && rows < rows_consulted; --line) {
    if (is_remark(line)) continue;
    SampleLine row = split_line(line);
    if (row.numeric == 0 && row.filled > 0 && rows > 0) break;
    if (row.numeric == 0) continue;
    ++rows;
    auto& [weight, best] = by_width[row.width];
    weight += row.numeric + row.numbers;
    if (row.numeric > best.numeric) best = std::move(row);
  }
  if (by_width.empty()) return std::nullopt;
  return std::ranges::max_element(by_width, {}, [](const auto& entry) { return entry.second.first; })->second.second;
}

}  // namespace rankfold::io
