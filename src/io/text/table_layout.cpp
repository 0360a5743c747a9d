#include "io/text/table_layout.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/column_names.hpp"

namespace rankfold::io {
namespace {

Index leading_empty_cells(const SampleLine& line) {
  Index count = 0;
  while (count < std::ssize(line.cells) && line.cells[count].empty()) ++count;
  return count;
}

std::optional<Index> as_count_line(const SampleLine& line, Index table_width) {
  return line.width == 1 && table_width > 1 ? parse_count(line.cells[0]) : std::nullopt;
}

/// Whether both start with a date, a time or the like, which no header does.
bool has_same_stamp(const SampleLine& line, const SampleLine& typical) {
  const auto is_stamp = [](std::string_view cell) { return is_numeric(cell) && !parse_real(cell); };
  return typical.width > 1 && line.cells.size() == typical.cells.size() &&
         line.cells[0].size() == typical.cells[0].size() && is_stamp(line.cells[0]) && is_stamp(typical.cells[0]);
}

bool lacks_only_values(const SampleLine& line, const SampleLine& typical) {
  if (line.cells.size() != typical.cells.size()) return false;
  for (std::size_t column = 0; column < line.cells.size(); ++column) {
    const std::string_view value = typical.cells[column];
    if ((parse_real(value) || value.starts_with('[')) && !is_missing(line.cells[column])) return false;
  }
  return typical.numbers > 0;
}

/// pandas heads unnamed columns with their numbers.
bool numbers_the_columns(const Cells& cells, Index first) {
  for (Index column = first; column < std::ssize(cells); ++column) {
    if (parse_count(cells[column]) != column - first) return false;
  }
  return first < std::ssize(cells);
}

class LayoutFinder {
 public:
  LayoutFinder(const File& file, const ReadOptions& options)
      : file_(file), sample_(file, options.comments, !options.values_for_rows), options_(options) {}

  TableLayout find() {
    std::optional<SampleLine> typical = sample_.typical_row();
    // A .pts file with no points still has its count line.
    const bool count_alone = options_.points && typical && typical->cells.size() == 1 && typical->cells[0] == "0" &&
                             above(above(sample_.size())) < 0;
    if (!typical && options_.values_for_rows && above(sample_.size()) >= 0) return of_words();
    if (!typical || count_alone) return without_rows();
    find_first_row(*typical);
    if (is_one_column_of_decimal_commas(*typical)) {
      sample_.separator = ';';
      typical = sample_.typical_row();
      find_first_row(*typical);
    }
    take_in_rows_without_numbers(*typical);
    pass_header_of_numbers(*typical);
    layout_.separator = sample_.separator;
    layout_.width = typical->width;
    layout_.margin = leading_empty_cells(*typical);
    read_count_line();
    read_header();
    take_in_marked_rows(*typical);
    layout_.data_offset = sample_.offset(first_row_);
    choose_columns(sample_, {first_row_, header_line_, header_fits_, has_row_labels_}, options_, layout_);
    find_lists(*typical);
    note_doubts(*typical);
    return layout_;
  }

 private:
  /// The nearest line before `line` that has cells, or -1.
  Index above(Index line) const {
    while (--line >= 0 && (sample_.is_remark(line) || sample_.split_line(line).filled == 0)) continue;
    return line;
  }

  void notice(Index line, std::string_view text) { layout_.notices.push_back(sample_.about(line, text)); }

  /// With no numbers to go by, the first line is a header if a column is named, or if there is one line too many.
  TableLayout of_words() {
    Index first = 0;
    while (sample_.is_remark(first)) ++first;
    const std::size_t mark = sample_.text(first).find_first_of(extension_of(file_.name()) == ".csv" ? ",;\t" : "\t");
    if (!sample_.separator_is_stated)
      sample_.separator = mark == std::string_view::npos ? '\t' : sample_.text(first)[mark];
    layout_.separator = sample_.separator;
    layout_.width = sample_.split_line(first).width;
    const bool has_header = options_.header || (!options_.part.empty() && !parse_count(options_.part)) ||
                            line_number(file_, file_.size() - 1) - first > *options_.values_for_rows;
    layout_.data_offset = sample_.offset(first + has_header);
    choose_columns(sample_, {first + has_header, has_header ? first : -1, has_header}, options_, layout_);
    return layout_;
  }

  /// An empty file, or a header alone.
  TableLayout without_rows() {
    const Index header = above(sample_.size());
    if (header >= 0 && above(header) >= 0) throw InputError("{}: has words but no numbers", file_.name());
    const Index width = header >= 0 ? sample_.split_line(header, true).width : 1;
    layout_.data_offset = sample_.offset(sample_.size());
    layout_.columns = {0, options_.points && width != 2 ? 3 : width};
    if (options_.part.empty() && (header < 0 || options_.points || !(options_.header || options_.vectors)))
      return layout_;
    if (header < 0) {
      if (!options_.is_one_of_many)
        throw InputError("{}: is empty, so it has no column {}", file_.name(), excerpt(options_.part));
      layout_.columns = {0, count_columns_in(options_.part)};
    } else {
      layout_.width = width;
      choose_columns(sample_, {sample_.size(), header, true}, options_, layout_);
    }
    return layout_;
  }

  /// The table starts at the first sound row, or sooner if the lines before that could be faulty rows.
  void find_first_row(const SampleLine& typical) {
    bool counted = false;
    for (first_row_ = 0;; ++first_row_) {
      if (sample_.is_remark(first_row_)) continue;
      const SampleLine line = sample_.split_line(first_row_);
      if (as_count_line(line, typical.width) && !std::exchange(counted, true)) continue;
      if (line.width == typical.width && line.numeric >= typical.numeric) break;
      if (line.numbers > 0 && line.numbers == line.filled) break;
    }
    for (Index previous = above(first_row_); previous >= 0; previous = above(previous)) {
      const SampleLine line = sample_.split_line(previous);
      // Any title splits at blanks, so there a single number in it proves little.
      const Index telling = sample_.separator == blanks ? ceil_div(typical.numeric, 2) : 1;
      const bool could_be_row = (line.width == typical.width && line.numbers >= telling) ||
                                2 * line.numbers > line.filled || has_same_stamp(line, typical);
      if (!could_be_row || as_count_line(line, typical.width)) break;
      first_row_ = previous;
    }
    // In a single column, "" is a missing value.
    for (Index line = first_row_ - 1; typical.width == 1 && line >= 0; --line) {
      if (sample_.is_remark(line)) continue;
      const SampleLine previous = sample_.split_line(line);
      if (previous.filled > 0 || previous.cells.size() > 1) break;
      first_row_ = line;
    }
  }

  /// Under a header, the first rows may have a label and no value. In a line of units, the values' cells have words.
  void take_in_rows_without_numbers(const SampleLine& typical) {
    Index first = first_row_;
    while (above(first) >= 0 && lacks_only_values(sample_.split_line(above(first)), typical)) first = above(first);
    if (above(first) >= 0 && sample_.split_line(above(first)).width >= typical.width) first_row_ = first;
  }

  /// Those between the header and the first row that has no mark.
  void take_in_marked_rows(const SampleLine& typical) {
    if (layout_.margin > 0 || layout_.width < 2 || is_numeric(typical.cells[0])) return;
    layout_.numbers_beside_text = typical.numbers;
    Cells cells;
    for (Index line = first_row_ - 1; line > header_line_ && options_.comments != Comments::skip; --line) {
      if (is_marked(sample_.text(line)) && layout_.could_be_row(sample_.text(line), cells)) first_row_ = line;
    }
  }

  void find_lists(const SampleLine& typical) {
    if (std::none_of(typical.cells.begin(), typical.cells.end(),
                     [](std::string_view cell) { return cell.starts_with('['); }))
      return;
    if (layout_.chosen.empty() ? layout_.columns.end > typical.width
                               : std::ranges::max(layout_.chosen) >= typical.width)
      return;
    const Index cell_count = layout_.column_count();
    Cells cells = typical.cells;
    layout_.values_with_lists = 0;
    layout_.keep_values(cells);
    layout_.values_with_lists = std::ssize(cells);
    if (std::ssize(cells) == cell_count) return layout_.values_with_lists.reset();
    layout_.meaning.columns.clear();
  }

  /// What looks like the first row is the header if the user says so, unless one of words stands above it. So is the
  /// line that pandas puts above row labels and unnamed columns, which could not be a row.
  void pass_header_of_numbers(const SampleLine& typical) {
    const Cells first = sample_.split_line(first_row_).cells;
    const bool from_pandas = first[0].empty() && !typical.cells[0].empty() && numbers_the_columns(first, 1);
    constexpr Index too_long_for_chance = 5;
    const bool counts_up =
        std::ssize(first) >= too_long_for_chance && numbers_the_columns(first, 0) && is_above_fractions();
    Index words = above(first_row_);
    if (words >= 0 && as_count_line(sample_.split_line(words), typical.width)) words = above(words);
    const bool has_header = words >= 0 && sample_.split_line(words, true).width >= typical.width;
    if (has_header || !(options_.header || from_pandas || counts_up)) return;
    if (counts_up && !options_.header) notice(first_row_, "numbers the columns, and is taken for the header");
    if (first_row_ > 0 && above(first_row_) < 0)
      notice(first_row_, "is taken for the header, since comments do not count");
    passed_header_ = first_row_++;
    while (first_row_ < sample_.size() && sample_.is_remark(first_row_)) ++first_row_;
  }

  /// Lines such as 12,5 are one number or two. A header of one name, and a form such as 12,05, each speak for one.
  bool is_one_column_of_decimal_commas(const SampleLine& typical) {
    if (sample_.separator != ',' || sample_.separator_is_stated || typical.width != 2 || options_.points) return false;
    bool has_decimal_form = false;
    for (Index line = first_row_; line < sample_.size(); ++line) {
      const std::string_view text = trimmed(sample_.text(line));
      if (sample_.is_remark(line)) continue;
      if (!parse_real(text)) return false;
      const std::size_t comma = text.find(',');
      has_decimal_form |= comma == std::string_view::npos || text.starts_with("-0,") ||
                          (text[comma + 1] == '0' && comma + 2 < text.size());
    }
    const Index names = above(first_row_) >= 0 ? sample_.split_line(above(first_row_)).width : 0;
    if (names > 1 || (names == 0 && !has_decimal_form)) {
      if (names != 2 || has_decimal_form)
        notice(first_row_, "is read as two cells; for decimal commas, start the file with the line sep=;");
      return false;
    }
    if (names == 1 && has_decimal_form) return true;
    sample_.reject(first_row_, {0, excerpt(sample_.text(first_row_)) +
                                       " could be two cells or a decimal comma; start the file with the line sep=, for "
                                       "cells or sep=; for decimals"});
  }

  void read_count_line() {
    header_line_ = passed_header_;
    if (header_line_ >= 0) return;
    const Index line = above(first_row_);
    if (line >= 0) layout_.counted_rows = as_count_line(sample_.split_line(line), layout_.width);
    header_line_ = layout_.counted_rows ? above(line) : line;
    if (!layout_.counted_rows && line >= 0 && above(line) >= 0 && extension_of(file_.name()) == ".pts") {
      layout_.counted_rows = as_count_line(sample_.split_line(above(line)), layout_.width);
    }
  }

  /// The line above the table is its header if it has as many cells. If not it is a title, unless it stands so close
  /// and is split so plainly that the rows must be at fault.
  void read_header() {
    if (header_line_ < 0) return;
    const SampleLine line = sample_.split_line(header_line_, true);
    const SampleLine first = first_row_ < sample_.size() ? sample_.split_line(first_row_) : line;
    header_fits_ = line.width >= layout_.width && line.width <= std::ssize(first.cells);
    if (header_fits_) {
      layout_.width = line.width;
      layout_.margin = std::min(layout_.margin, leading_empty_cells(line));
      has_row_labels_ = line.cells[layout_.margin].empty() && !names_first_column(above(header_line_));
    } else if (sample_.separator != blanks && line.filled > 1 && header_line_ + 1 == first_row_ &&
               line.cells.size() != first.cells.size()) {
      if (options_.part.empty()) sample_.reject(header_line_, unfit_header(line.width, layout_.width));
      notice(header_line_, fmt::format("has {} names, and the rows have {} cells; columns are counted from the left",
                                       line.width, layout_.width));
    }
  }

  /// A line of units may leave a cell empty that the header above it fills.
  bool names_first_column(Index line) const {
    if (line < 0) return false;
    const SampleLine names = sample_.split_line(line, true);
    return names.width == layout_.width && !names.cells[layout_.margin].empty();
  }

  bool is_above_fractions() const {
    return first_row_ + 1 < sample_.size() && sample_.text(first_row_ + 1).find('.') != std::string_view::npos;
  }

  void note_doubts(const SampleLine& typical) {
    if (first_row_ == sample_.size()) return;
    const bool could_be_row =
        header_line_ > passed_header_ &&
        (sample_.split_line(header_line_).numeric > 0 || lacks_only_values(sample_.split_line(header_line_), typical));
    if (header_line_ >= 0 && (above(header_line_) >= 0 || could_be_row)) {
      notice(first_row_, "is the first row; what stands above it is taken for titles and a header");
    }
    if (header_line_ >= 0 || first_row_ + 1 >= sample_.size()) return;
    const SampleLine first = sample_.split_line(first_row_);
    // A label such as "id" may stand before the numbers.
    const bool after_label = first.width > 2 && !is_numeric(first.cells[0]) && numbers_the_columns(first.cells, 1);
    if (is_above_fractions() && (numbers_the_columns(first.cells, 0) || after_label)) {
      notice(first_row_, "is read as data; if it numbers the columns, give " + mention_flag("header"));
    } else if (first.width == typical.width && first.numeric < typical.numeric) {
      notice(first_row_, "is read as data, though it has words; if it is a header, give " + mention_flag("header"));
    }
  }

  const File& file_;
  TableSample sample_;
  const ReadOptions& options_;
  Index first_row_ = 0;
  Index header_line_ = -1;
  Index passed_header_ = -1;
  bool header_fits_ = false;
  bool has_row_labels_ = false;
  TableLayout layout_;
};

}  // namespace

bool TableLayout::could_be_row(std::string_view marked, Cells& cells) const {
  if (!numbers_beside_text) return false;
  try {
    split(marked, separator, cells);
  } catch (const CellError&) {
    return false;
  }
  if (std::ssize(cells) < width || cells.filled_length() > width) return false;
  const auto is_value = [](std::string_view cell) { return is_missing(cell) || is_numeric(cell); };
  return std::count_if(cells.begin() + 1, cells.begin() + width, is_value) >= *numbers_beside_text;
}

void TableLayout::keep_values(Cells& cells) const {
  chosen.empty() ? cells.keep(columns) : cells.keep_each(chosen);
  if (!values_with_lists) return;
  thread_local std::vector<std::string_view> values;
  values.clear();
  for (const std::string_view cell : cells) {
    if (!add_list_items(cell, values)) values.push_back(cell);
  }
  cells.assign(values.begin(), values.end());
}

TableLayout find_layout(const File& file, const ReadOptions& options) { return LayoutFinder(file, options).find(); }

}  // namespace rankfold::io
