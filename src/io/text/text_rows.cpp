#include "io/text/text_rows.hpp"

#include <cmath>

#include "core/cpu/parallel.hpp"
#include "core/error.hpp"
#include "io/lines/held_text.hpp"

namespace rankfold::io {
namespace {

/// Below this, float64 holds every whole number.
constexpr double exact_whole_limit = 0x1p53;
constexpr Index values_per_piece = 16 * kibibyte;

/// Takes the line, or lines, of one row off `text`.
std::string_view take_row(std::string_view& text, Index lines_per_row) {
  const std::string_view first = take_line(text);
  if (lines_per_row == 1 || trimmed(first).empty()) return first;
  std::string_view last = first;
  for (Index taken = 1; taken < lines_per_row && !text.empty(); taken += !trimmed(last).empty()) last = take_line(text);
  return {first.begin(), last.end()};
}

/// Gathers a Survey of the blocks that one thread is given, which come in rising order.
class alignas(64) Surveyor {
 public:
  Findings found;

  /// Returns the number of rows.
  Index take(const File& file, const TextRows& rows, const HeldText& lines) {
    Index count = 0;
    for (std::string_view rest = lines.text(); !rest.empty();) {
      const std::string_view line = take_row(rest, rows.lines_per_row);
      Index offset = lines.offset_of(line);
      try {
        count += take(rows, line, offset);
      } catch (const CellError& error) {
        reject_line(file, offset, error);
      }
    }
    return count;
  }

 private:
  /// At a cell that is no number, moves `offset` to the line that holds it.
  bool take(const TextRows& rows, std::string_view line, Index& offset) {
    const LineKind kind = rows.pick(line, cells_);
    if (kind == LineKind::count) found.counted_rows = found.counted_rows.value_or(0) + *parse_count(cells_[0]);
    if (kind == LineKind::empty_cells) found.first_empty_cells = std::min(found.first_empty_cells, offset);
    if (kind == LineKind::uneven_row) found.first_uneven_row = std::min(found.first_uneven_row, offset);
    if (!is_row(kind)) return false;
    found.last_row = offset;
    for (Index position = 0; position < std::ssize(cells_); ++position) {
      const std::string_view cell = cells_[position];
      const bool is_kept = std::ranges::count(rows.kept_columns, position) > 0;
      if (is_kept && !found.keeps_text) found.keeps_text = !fits_float64(cell);
      if (const std::optional<double> value = parse_real(cell)) {
        note(cell, *value, offset, is_kept);
        continue;
      }
      if (is_kept || (rows.allows_gaps && is_missing(cell))) {
        if (!is_kept) found.first_gap = std::min(found.first_gap, offset);
        found.all_whole = false;
        continue;
      }
      std::string_view rest = line, own_line = take_line(rest);
      while (own_line.end() < cell.begin() && !rest.empty()) own_line = take_line(rest);
      offset += own_line.begin() - line.begin();
      Cells all;
      split(own_line, rows.separator, all);
      Index column = 0;
      while (column + 1 < std::ssize(all) && all[column + 1].data() <= cell.data()) ++column;
      throw CellError{column, why_not_a_number(cell)};
    }
    return true;
  }

  void note(std::string_view cell, double value, Index offset, bool is_kept) {
    if (std::isfinite(value)) {
      found.float32_error = std::max(found.float32_error, std::abs(value - static_cast<float>(value)));
    }
    const auto* mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
    if (mark != cell.end()) {
      Index& first = *mark == '.' ? found.first_point : found.first_comma;
      first = std::min(first, offset);
      found.decimal_mark_shown = found.decimal_mark_shown || !could_be_grouped(cell);
      found.all_whole = false;
    } else if (const std::optional<Whole> whole = parse_whole(cell)) {
      found.least = std::min(found.least, *whole);
      found.greatest = std::max(found.greatest, *whole);
      if (!is_kept && std::abs(value) >= exact_whole_limit && static_cast<Whole>(value) != *whole) {
        found.first_rounded_whole = std::min(found.first_rounded_whole, offset);
      }
    } else {
      found.all_whole = false;
    }
  }

  Cells cells_;
};

void merge(Findings& into, const Findings& part) {
  if (part.counted_rows) into.counted_rows = into.counted_rows.value_or(0) + *part.counted_rows;
  into.all_whole = into.all_whole && part.all_whole;
  into.decimal_mark_shown = into.decimal_mark_shown || part.decimal_mark_shown;
  into.keeps_text = into.keeps_text || part.keeps_text;
  into.last_row = std::max(into.last_row, part.last_row);
  into.least = std::min(into.least, part.least);
  into.greatest = std::max(into.greatest, part.greatest);
  into.float32_error = std::max(into.float32_error, part.float32_error);
  for (Index Findings::*first : {&Survey::first_point, &Survey::first_comma, &Survey::first_rounded_whole,
                                 &Survey::first_gap, &Survey::first_empty_cells, &Survey::first_uneven_row}) {
    into.*first = std::min(into.*first, part.*first);
  }
}

class TextSource final : public BlockSource {
 public:
  TextSource(File file, TextRows rows, Survey survey, DType dtype, Shape shape, std::vector<std::string> notices)
      : BlockSource(std::move(file), std::move(survey.blocks), dtype, std::move(shape)),
        rows_(std::move(rows)),
        notices_(std::move(notices)) {}

  std::vector<std::string> notices() const override { return notices_; }

 private:
  void decode(std::string_view text, Range rows, std::byte* destination) const override {
    for_each_cell(text, rows, [&](std::string_view cell) { destination = convert(cell, destination); });
  }

  void decode_in_pieces(std::string_view text, Index rows, const PieceSink& take) const override {
    std::vector<std::byte> piece(values_per_piece * size_of(dtype()));
    std::byte* next = piece.data();
    const auto flush = [&] { take({piece.data(), std::exchange(next, piece.data())}); };
    for_each_cell(text, {0, rows}, [&](std::string_view cell) {
      if (next == piece.data() + piece.size()) flush();
      next = convert(cell, next);
    });
    flush();
  }

  template <class Visit>
  void for_each_cell(std::string_view text, Range rows, const Visit& visit) const {
    Cells cells;
    try {
      for (Index row = 0; row < rows.end;) {
        if (text.empty()) reject_changed_file();
        if (!is_row(rows_.pick(take_row(text, rows_.lines_per_row), cells))) continue;
        if (row++ < rows.begin) continue;
        for (const std::string_view cell : cells) visit(cell);
      }
    } catch (const CellError&) {
      reject_changed_file();
    }
  }

  std::byte* convert(std::string_view cell, std::byte* destination) const {
    if (!is_float(dtype())) {
      if (const auto whole = parse_whole(cell)) return store(destination, static_cast<std::uint64_t>(*whole));
    } else if (const auto value = parse_real(cell)) {
      return dtype() == DType::float32 ? store(destination, static_cast<float>(*value)) : store(destination, *value);
    } else if (rows_.allows_gaps && (is_missing(cell) || !rows_.kept_columns.empty())) {
      return store(destination, quiet_nan<double>());
    }
    reject_changed_file();
  }

  TextRows rows_;
  std::vector<std::string> notices_;
};

}  // namespace

DType Survey::narrowest_exact_type() const {
  using Limits = std::numeric_limits<std::int64_t>;
  if (!all_whole || rows() == 0) return DType::float64;
  if (least >= Limits::min() && greatest <= Limits::max()) return DType::int64;
  return least >= 0 ? DType::uint64 : DType::float64;
}

Survey survey_rows(const File& file, const TextRows& rows, const ReadOptions& options) {
  const Index origin = rows.bytes.begin;
  const std::vector<Index>& offsets = rows.block_offsets;
  const auto bytes_of = [&](Index piece) {
    if (!offsets.empty()) return Range{offsets[piece], offsets[piece + 1]};
    const Index begin = origin + piece * bytes_per_block;
    return find_lines(file, {begin, std::min(begin + bytes_per_block, rows.bytes.end)}, origin);
  };
  const Index count = offsets.empty() ? ceil_div(rows.bytes.size(), bytes_per_block) : std::ssize(offsets) - 1;
  const Team team = options.team_or_alone();
  const Range own = team.share(count);
  // Each with its own row count, and with an offset if a line starts in it.
  std::vector<BlockStart> pieces(own.size(), {0, Survey::nowhere});
  std::vector<Surveyor> surveyors(team.threads);
  team.scan(file.name(), count, [&](Index piece, int thread) {
    const HeldText lines(file, bytes_of(piece));
    if (lines.text().empty()) return;
    const Index found = surveyors[thread].take(file, rows, lines);
    if (piece >= own.begin && piece < own.end) pieces[piece - own.begin] = {found, lines.offset()};
  });

  Findings own_findings;
  for (const Surveyor& surveyor : surveyors) merge(own_findings, surveyor.found);
  Survey survey;
  for (const Findings& findings : team.join_values(std::vector{own_findings})) merge(survey, findings);
  pieces = team.join_values(pieces);
  Index row = 0;
  for (const BlockStart& piece : pieces) {
    // A piece without rows is a block too, or a run of comments would be read with the rows above it.
    if (piece.offset != Survey::nowhere) survey.blocks.push_back({row, piece.offset});
    row += piece.row;
  }
  survey.blocks.push_back({row, rows.bytes.end});
  return survey;
}

std::unique_ptr<Source> text_source(File file, TextRows rows, Survey survey, DType dtype, Shape shape,
                                    std::vector<std::string> notices) {
  return std::make_unique<TextSource>(std::move(file), std::move(rows), std::move(survey), dtype, std::move(shape),
                                      std::move(notices));
}

CellError wrong_length(Index found, Index expected) {
  return {std::min(found, expected),
          fmt::format("the row is too {}: it has {} {} where there should be {}", found < expected ? "short" : "long",
                      found, found == 1 ? "cell" : "cells", expected)};
}

}  // namespace rankfold::io
