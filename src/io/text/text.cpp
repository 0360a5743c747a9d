#include "io/text/text.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/table_layout.hpp"
#include "io/text/table_sample.hpp"
#include "io/text/text_rows.hpp"

namespace rankfold::io {
namespace {

constexpr std::size_t longest_label = 64;

/// Whether a row's label, which would otherwise not be looked at, shows that it sums up the others.
bool is_summary_label(std::string_view cell) {
  constexpr std::array<std::string_view, 5> labels{"total", "grand total", "sum", "mean", "average"};
  const std::string label = lower_case(cell.substr(0, longest_label));
  return std::ranges::any_of(labels, [&](std::string_view start) {
    return label.starts_with(start) && label.find_first_not_of("s:", start.size()) == std::string::npos;
  });
}

/// From the first to the last of the cells that are read.
Range span_of(const TableLayout& layout) {
  if (layout.chosen.empty()) return layout.columns;
  return {std::ranges::min(layout.chosen), std::ranges::max(layout.chosen) + 1};
}

/// How a line is to be told from a row.
struct LineRules {
  Range span;
  /// Count lines may stand among the rows, as a .pts file has one for each scan.
  bool has_counts;
  /// The first column need not hold numbers.
  bool has_labels;
  std::optional<Comments> comments;
};

bool is_marked_row(std::string_view line, Cells& cells, const TableLayout& layout, std::optional<Comments> comments) {
  if (comments == Comments::skip || !is_marked(line) || !layout.could_be_row(line, cells)) return false;
  if (comments) return true;
  throw CellError{0, fmt::format("{} could start a comment or a row; give {} or {}", excerpt(cells[0]),
                                 mention("comments", "skip"), mention("comments", "data"))};
}

LineKind pick_columns(std::string_view line, Cells& cells, const TableLayout& layout, const LineRules& rules) {
  const auto& [span, has_counts, has_labels, comments] = rules;
  if (is_remark(line) && !is_marked_row(line, cells, layout, comments)) {
    // In a single column, a blank line may be a missing value.
    return layout.width == 1 && trimmed(line).empty() ? LineKind::empty_cells : LineKind::nothing;
  }
  split(line, layout.separator, cells);
  const Index length = cells.filled_length();
  if (length == 0 && cells.size() > 1) return LineKind::empty_cells;
  if (has_counts && cells.size() == 1 && layout.width > 1 && parse_count(cells[0])) return LineKind::count;
  const bool is_uneven = length > layout.width || std::ssize(cells) < layout.width;
  if (is_uneven && (!layout.allows_uneven_rows || std::ssize(cells) < span.end))
    throw wrong_length(length, layout.width);
  for (Index column = 0; column < layout.margin && column < std::ssize(cells); ++column) {
    if (!cells[column].empty()) throw CellError{column, "the other rows leave this column empty"};
  }
  if (has_labels && is_summary_label(cells[layout.margin])) {
    throw CellError{layout.margin,
                    excerpt(cells[layout.margin]) + " marks a summary of the other rows; remove the line"};
  }
  layout.keep_values(cells);
  if (std::ssize(cells) != layout.column_count()) {
    throw CellError{span.begin, fmt::format("the row's lists make {} values, and another row's {}", cells.size(),
                                            layout.column_count())};
  }
  return is_uneven ? LineKind::uneven_row : LineKind::row;
}

/// Thousands separators look like decimal marks, so a file must use one mark, and show that it is the decimal one
/// unless that is the custom: a comma with semicolons, else a point.
void check_decimal_mark(const File& file, const Survey& survey, char separator) {
  if (const Index later = std::max(survey.first_point, survey.first_comma); later != Survey::nowhere) {
    throw InputError(
        "{}: line {} has a point in a number, and line {} a comma; use one decimal mark, and no thousands separators",
        file.name(), line_number(file, survey.first_point), line_number(file, survey.first_comma));
  }
  const Index unusual = separator == ';' ? survey.first_point : survey.first_comma;
  if (unusual != Survey::nowhere && !survey.decimal_mark_shown) {
    throw InputError(
        "{}: line {}: numbers such as 1{}234 could have decimals or thousands separators; save them with commas "
        "between "
        "the cells, decimal points, and no thousands separators",
        file.name(), line_number(file, unusual), separator == ';' ? '.' : ',');
  }
}

void check_count(const File& file, const Survey& survey, std::optional<Index> counted_above) {
  if (!counted_above && !survey.counted_rows) return;
  const Whole counted = counted_above.value_or(0) + survey.counted_rows.value_or(0);
  if (counted == survey.rows()) return;
  throw InputError("{}: its count line says {} rows, and it has {}; the file is cut short, or that line is a short row",
                   file.name(), counted, survey.rows());
}

/// A table whose lines have been checked and indexed.
struct Table {
  Table(const std::string& path, const ReadOptions& options)
      : file(File::open_input(path)), layout(find_layout(file, options)) {
    const Range span = span_of(layout);
    const auto is_first = [&](Index kept) {
      if (layout.chosen.empty()) return span.begin + kept == layout.margin;
      return kept >= 0 && kept < std::ssize(layout.chosen) && layout.chosen[kept] == layout.margin;
    };
    const bool has_labels = span.begin > layout.margin || std::ranges::any_of(options.kept_columns, is_first);
    const LineRules rules{span, extension_of(path) == ".pts", has_labels, options.comments};
    rows = {.bytes = {layout.data_offset, file.size()},
            .separator = layout.separator,
            .pick = [layout = layout, rules](std::string_view line,
                                             Cells& cells) { return pick_columns(line, cells, layout, rules); },
            .allows_gaps = true,
            .kept_columns = options.kept_columns};
    survey = survey_rows(file, rows, options);
    check_decimal_mark(file, survey, layout.separator);
    check_count(file, survey, layout.counted_rows);
  }

  File file;
  TableLayout layout;
  TextRows rows;
  Survey survey;
};

}  // namespace

std::unique_ptr<Source> open_text(const std::string& path, const ReadOptions& options) {
  Table table(path, options);
  const File& file = table.file;
  const TableLayout& layout = table.layout;
  Survey& survey = table.survey;
  const DType dtype = options.points ? DType::float64 : survey.narrowest_exact_type();
  std::vector<std::string> notices = layout.notices;
  const auto notice = [&](Index offset, std::string_view text) {
    if (offset != Survey::nowhere)
      notices.push_back(fmt::format("{}: line {} {}", path, line_number(file, offset), text));
  };
  notice(survey.first_gap, "has an empty or NA cell; such cells read as NaN");
  if (survey.first_empty_cells < survey.last_row)
    notice(survey.first_empty_cells, "has no values; such lines are skipped");
  if (is_float(dtype)) notice(survey.first_rounded_whole, "has a whole number too long for float64, which rounds it");
  notice(survey.first_uneven_row, "is not as long as most rows; the columns are counted from the left in each");
  const Shape shape = table_shape(survey.rows(), layout.column_count());
  Meaning meaning = layout.meaning;
  meaning.is_widened = is_float(dtype);
  meaning.keeps_text = survey.keeps_text;
  auto source =
      text_source(std::move(table.file), std::move(table.rows), std::move(survey), dtype, shape, std::move(notices));
  source->meaning() = std::move(meaning);
  return source;
}

Meaning peek_at_text(const std::string& path, const ReadOptions& options) {
  return find_layout(File::open_input(path), options).meaning;
}

KeptCells kept_cells_of_text(const std::string& path, const ReadOptions& options) {
  return [table = std::make_shared<const Table>(path, options)](Index column, Range rows) {
    std::vector<std::string> kept;
    const std::vector<BlockStart>& blocks = table->survey.blocks;
    auto block = std::prev(std::ranges::upper_bound(blocks, rows.begin, {}, &BlockStart::row));
    Cells cells;
    for (Index row = block->row; row < rows.end; ++block) {
      if (block + 1 == blocks.end()) reject_changed_file(table->file.name());
      const HeldText lines(table->file, {block->offset, block[1].offset});
      for (std::string_view rest = lines.text(); !rest.empty() && row < rows.end;) {
        try {
          if (!is_row(table->rows.pick(take_line(rest), cells)) || row++ < rows.begin) continue;
          std::string& cell = kept.emplace_back(cells[column]);
          if (parse_real(cell)) std::ranges::replace(cell, ',', '.');
        } catch (const CellError&) {
          reject_changed_file(table->file.name());
        }
      }
    }
    return kept;
  };
}

}  // namespace rankfold::io
