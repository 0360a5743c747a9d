#include "io/text/table_columns.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/column_names.hpp"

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
    const ColumnList list = header_names();
    const bool leaves_some_out = layout_.columns.size() < layout_.width - layout_.margin - head_.has_row_labels;
    // The .pts format itself puts x, y and z first.
    const bool is_settled = extension_of(sample_.path()) == ".pts" && first == layout_.margin;
    if ((leaves_some_out && !is_settled) || (head_.header_fits && !head_.has_row_labels)) {
      note_axes(list, positions_in(layout_.columns));
    }
  }

  void take_all() {
    const Index first = first_after_row_labels();
    layout_.columns = {first, layout_.width};
    if (!head_.header_fits || layout_.columns.size() < 2) return;
    const SampleLine header = sample_.split_line(top_header_line(), true);
    if (!names_an_identifier(header.cells[first])) return;
    notice(fmt::format("column {} ({}) is read as values, like the others; to leave it out, write {}:{}-{}", first,
                       excerpt(header.cells[first]), sample_.path(), first + 1, layout_.width - 1));
  }

  void take_names() {
    const ColumnList list = header_names();
    if (list.names.empty()) return;
    for (const Index column : layout_.chosen.empty() ? positions_in(layout_.columns) : layout_.chosen) {
      layout_.names.push_back(list.names[column]);
    }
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

  /// A header may name further columns that the rows leave off, but where blanks part it, its names may have been
  /// split.
  bool can_name_columns(Index line) const {
    const Index names = sample_.split_line(line, true).width;
    return names == layout_.width ||
           (names > layout_.width && sample_.separator != blanks && !is_remark(sample_.text(line)));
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
    return line > 0 && !is_remark(sample_.text(line - 1)) && can_name_columns(line - 1) ? line - 1 : line;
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
    if (std::ranges::any_of(columns, is_angle)) {
      notice("latitude and longitude are degrees, which are measured as if they were lengths; project them first");
    }
  }

  const TableSample& sample_;
  const TableHead& head_;
  TableLayout& layout_;
};

}  // namespace

void choose_columns(const TableSample& sample, const TableHead& head, const ReadOptions& options, TableLayout& layout) {
  ColumnChooser chooser(sample, head, layout);
  if (!options.part.empty()) {
    chooser.take_part(options.part);
  } else if (options.points) {
    chooser.take_points();
  } else {
    chooser.take_all();
  }
  if (options.header) chooser.take_names();
}

}  // namespace rankfold::io
