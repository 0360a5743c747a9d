#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/column_names.hpp"
#include "io/text/table_layout.hpp"

namespace rankfold::io {
namespace {

std::vector<Index> positions_in(Range columns) {
  std::vector<Index> positions(columns.size());
  std::iota(positions.begin(), positions.end(), columns.begin);
  return positions;
}

class ColumnChooser {
 public:
  ColumnChooser(const TableSample& sample, const TableHead& head, TableLayout& layout)
      : sample_(sample), head_(head), layout_(layout) {}

  void take_part(const std::string& part) {
    const ColumnList list = names_for(part);
    layout_.chosen = list.choose(part, sample_.path());
    if (list.is_named_in(part)) named_by_part_ = list;
    // A header vouches for the length of the rows, unless blanks may have split a label.
    layout_.allows_uneven_rows = !head_.header_fits || sample_.separator == blanks;
    const auto has_other_number = [&](Index column) {
      return !list.names.empty() && parse_count(list.names[column]).value_or(column) != column;
    };
    if (head_.header_fits && !list.is_named_in(part) && std::ranges::any_of(layout_.chosen, has_other_number)) {
      notice("numbers after the colon are positions from 0, not names: the columns read are " +
             list.describe(layout_.chosen));
    }
  }

  void take_points() {
    for (Index line = head_.first_row - 1; line >= 0; --line) {
      if (take_named_axes(line)) return;
    }
    for (Index line = head_.first_row - 1; line >= 0; --line) {
      if (take_axes_by_other_names(line)) return;
    }
    Index first = first_after_row_labels();
    if (const Index numbers = first_column_of_numbers(first); numbers + 2 <= layout_.width) first = numbers;
    layout_.columns = {first, std::min(layout_.width, first + 3)};
    if (layout_.width - first > widest_unnamed_point) {
      throw InputError(
          "{}: has {} columns, of which none is named x or y, and only 3 can be measured; choose them, as in {}:{}-{}",
          sample_.path(), layout_.width - first, sample_.path(), first, first + 2);
    }
    if (layout_.width - first > 3 && counts_the_rows(first)) {
      throw InputError(
          "{0}: column {1} counts the rows, so it may be an id or x; choose the columns, as in {0}:{2}-{3} or "
          "{0}:{1}-{4}",
          sample_.path(), first, first + 1, first + 3, first + 2);
    }
    const ColumnList list = header_names();
    const bool leaves_some_out = layout_.columns.size() < layout_.width - layout_.margin - head_.has_row_labels;
    // The .pts format itself puts x, y and z first.
    const bool is_settled = extension_of(sample_.path()) == ".pts" && first == layout_.margin;
    if ((leaves_some_out && !is_settled) || (head_.header_fits && !head_.has_row_labels)) {
      note_axes(list, positions_in(layout_.columns));
    }
  }

  void take_all(bool of_vectors) {
    const Index first = first_after_row_labels();
    layout_.columns = {first, layout_.width};
    if (!head_.header_fits || layout_.columns.size() < 2) return;
    const std::string_view name = sample_.split_line(top_header_line(), true).cells[first];
    if (!may_name_an_identifier(name)) return;
    const std::string column = fmt::format("column {} ({})", first, excerpt(name));
    const auto from = [&](Index start) { return fmt::format("{}:{}-{}", sample_.path(), start, layout_.width - 1); };
    if (!of_vectors)
      return notice(column + " is read as values, like the others; to leave it out, write " + from(first + 1));
    if (!names_an_identifier(name)) {
      throw InputError("{}: {} may not be a dimension of the vectors; write {} to leave it out, or {} to keep it",
                       sample_.path(), column, from(first + 1), from(first));
    }
    ++layout_.columns.begin;
    notice(column + " is left out, since it names the vectors; to keep it, write " + from(first));
  }

  /// Names the chosen columns, and puts them in the order that `options` asks for.
  void arrange(const ReadOptions& options) {
    ColumnList list = named_by_part_.value_or(head_.header_fits || options.header ? header_names() : ColumnList{});
    layout_.meaning.columns_are_guessed = list.names.empty() && head_.header_line < 0 && head_.first_row > 0;
    if (layout_.meaning.columns_are_guessed) list = names_on(head_.first_row - 1);
    if (list.names.empty()) return;
    const std::vector<Index> given = layout_.chosen.empty() ? positions_in(layout_.columns) : layout_.chosen;
    if (std::vector<Index> wanted = list.arranged(given, options, layout_.meaning); wanted != given)
      layout_.chosen = std::move(wanted);
  }

 private:
  void notice(std::string_view text) { layout_.notices.push_back(fmt::format("{}: {}", sample_.path(), text)); }

  Index first_after_row_labels() {
    if (head_.has_row_labels) {
      layout_.notices.push_back(
          sample_.about(head_.header_line, "gives the first column no name, so it is left out as row labels"));
    }
    return layout_.margin + head_.has_row_labels;
  }

  Index first_column_of_numbers(Index from) const {
    const std::optional<SampleLine> typical = sample_.typical_row();
    const auto is_label = [](std::string_view cell) { return !cell.empty() && !is_numeric(cell); };
    while (typical && from < typical->width && is_label(typical->cells[from])) ++from;
    return from;
  }

  /// Whether a column rises by 1 from row to row, while the next does not stand still as it would along a grid's line.
  bool counts_the_rows(Index column) const {
    constexpr Index telling_rows = 8, most_rows = 64;
    Index rows = 0;
    std::optional<Index> last;
    std::string_view last_beside;
    for (Index line = head_.first_row; line < sample_.size() && rows < most_rows; ++line) {
      if (sample_.is_remark(line)) continue;
      const Cells cells = sample_.split_line(line).cells;
      if (std::ssize(cells) < column + 4 || !parse_real(cells[column + 3])) return false;
      const std::optional<Index> number = parse_count(cells[column]);
      if (!number || (rows++ > 0 && (*number - 1 != last || cells[column + 1] == last_beside))) return false;
      last = number;
      last_beside = cells[column + 1];
    }
    return rows >= telling_rows;
  }

  /// A header may name further columns that the rows leave off, but where blanks part it, its names may have been
  /// split.
  bool can_name_columns(Index line) const {
    const Index names = sample_.split_line(line, true).width;
    return names == layout_.width || (names > layout_.width && sample_.separator != blanks && !sample_.is_remark(line));
  }

  ColumnList names_on(Index line) const {
    ColumnList list{layout_.width};
    if (line < 0 || !can_name_columns(line)) return list;
    const Cells names = sample_.split_line(line, true).cells;
    for (Index column = 0; column < layout_.width; ++column) list.names.emplace_back(names[column]);
    return list;
  }

  /// The names stand above any line of units.
  Index top_header_line() const {
    const Index line = head_.header_line;
    return line > 0 && !sample_.is_remark(line - 1) && can_name_columns(line - 1) ? line - 1 : line;
  }

  ColumnList header_names() const { return names_on(top_header_line()); }

  /// From the nearest line, be it a comment, that has a name in `part`.
  ColumnList names_for(const std::string& part) const {
    for (Index line = head_.first_row - 1; line >= 0; --line) {
      if (ColumnList list = names_on(line); list.is_named_in(part)) return list;
    }
    return header_names();
  }

  bool take_named_axes(Index line) {
    SampleLine names = sample_.split_line(line, true);
    names.cells.keep({0, names.width});
    const bool fits = names.width == layout_.width;
    if (!fits && line != head_.header_line) return false;
    try {
      const NamedAxes axes = named_axes(names.cells);
      if (axes.columns.empty()) return false;
      if (!fits) throw unfit_header(names.width, layout_.width);
      layout_.chosen = axes.columns;
      if (!axes.are_plain) note_axes(names_on(line), axes.columns);
      return true;
    } catch (const CellError& error) {
      sample_.reject(line, error);
    }
  }

  bool take_axes_by_other_names(Index line) {
    SampleLine names = sample_.split_line(line, true);
    if (names.width != layout_.width || names.numbers > 0) return false;
    names.cells.keep({0, names.width});
    layout_.chosen = axes_by_other_names(names.cells);
    note_axes(names_on(line), layout_.chosen);
    return !layout_.chosen.empty();
  }

  void note_axes(const ColumnList& list, const std::vector<Index>& columns) {
    if (columns.size() < 2) return;
    const auto is_angle = [&](Index column) { return !list.names.empty() && names_an_angle(list.names[column]); };
    const char* example = layout_.width > 3 ? "1,2,3" : layout_.width == 3 ? "1,2" : "1,0";
    notice(fmt::format("{} are taken from columns {}; to choose others, give their names or positions, as in {}:{}",
                       columns.size() == 2 ? "x and y" : "x, y and z", list.describe(columns), sample_.path(),
                       example));
    layout_.meaning.system.in_degrees = std::ranges::any_of(columns, is_angle);
  }

  const TableSample& sample_;
  const TableHead& head_;
  TableLayout& layout_;
  std::optional<ColumnList> named_by_part_;
};

}  // namespace

void choose_columns(const TableSample& sample, const TableHead& head, const ReadOptions& options, TableLayout& layout) {
  ColumnChooser chooser(sample, head, layout);
  if (!options.part.empty()) {
    chooser.take_part(options.part);
  } else if (options.points) {
    chooser.take_points();
  } else {
    chooser.take_all(options.vectors);
  }
  if (!options.points || !options.part.empty()) chooser.arrange(options);
}

}  // namespace rankfold::io
