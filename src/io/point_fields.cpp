#include "io/point_fields.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/text_rows.hpp"

namespace rankfold::io {
namespace {

// Survey coordinates are often declared float and then printed in full. Rounding may not move them by more than this.
constexpr double most_text_rounding = 1e-3;
constexpr Index wrapped_records_per_block = 1024;

double load_number(const char* bytes, DType dtype, std::endian order) {
  return visit(dtype, [&]<class T>(T) { return static_cast<double>(load<T>(bytes, order)); });
}

bool has_lists(const Fields& fields) {
  return std::ranges::any_of(fields, [](const Field& field) { return field.length_dtype.has_value(); });
}

/// Finds where each field starts in the record at the front of `bytes`, and returns its size, or nothing if `bytes`
/// ends within it. It stops early at a size past the limit.
std::optional<Index> measure(std::string_view bytes, const Fields& fields, std::vector<Index>& starts) {
  starts.clear();
  Index size = 0;
  for (const Field& field : fields) {
    starts.push_back(size);
    Index count = field.count;
    if (field.length_dtype) {
      if (size + size_of(*field.length_dtype) > std::ssize(bytes)) return std::nullopt;
      const double length = load_number(bytes.data() + size, *field.length_dtype, field.order);
      count = length >= 0 && length <= longest_record ? static_cast<Index>(length) : longest_record + 1;
      size += size_of(*field.length_dtype);
    }
    size += count * size_of(field.dtype);
    if (size > longest_record) return size;
  }
  return size <= std::ssize(bytes) ? std::optional(size) : std::nullopt;
}

std::vector<BlockStart> walk_records(const File& file, Index offset, Index count, const Fields& fields,
                                     std::string_view what) {
  std::vector<BlockStart> blocks{{0, offset}};
  std::vector<Index> starts;
  for (Index look = bytes_per_block; blocks.back().row < count;) {
    BlockStart next = blocks.back();
    const std::string bytes = file.read_up_to(next.offset, look);
    for (std::string_view rest = bytes; next.row < count; ++next.row) {
      const std::optional<Index> size = measure(rest, fields, starts);
      if (!size) break;
      if (*size > longest_record) {
        throw InputError("{}: record {} of its {} has a list whose length is negative, or passes the limit of {}",
                         file.name(), next.row + 1, what, format_bytes(longest_record));
      }
      rest.remove_prefix(*size);
      next.offset += *size;
    }
    if (next.row > blocks.back().row) {
      blocks.push_back(next);
    } else if (std::ssize(bytes) == look) {
      look *= 2;
    } else {
      reject_missing_rows(file.name(), count, what, next.row);
    }
  }
  return blocks;
}

/// Collective. Empty unless every record is as long as the first, as the faces of a mesh of triangles are.
std::vector<BlockStart> index_equal_records(const File& file, Index offset, Index count, const Fields& fields,
                                            const Team& team) {
  std::vector<Index> first_starts;
  const Index size = measure(file.read_up_to(offset, kibibyte), fields, first_starts).value_or(0);
  if (size == 0 || size > kibibyte || count > (file.size() - offset) / size) return {};
  std::vector<BlockStart> blocks;
  for (Index row = 0; row < count; row += bytes_per_block / size) blocks.push_back({row, offset + row * size});
  blocks.push_back({count, offset + count * size});
  const std::vector<Index> differ = team.gather(file.name(), std::ssize(blocks) - 1, [&](Index block) -> Index {
    const std::string bytes = file.read_up_to(blocks[block].offset, blocks[block + 1].offset - blocks[block].offset);
    std::vector<Index> starts;
    for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(size)) {
      if (measure(rest, fields, starts) != size) return 1;
    }
    return 0;
  });
  return std::ranges::count(differ, 1) == 0 ? blocks : std::vector<BlockStart>();
}

class FixedPoints final : public RecordSource {
 public:
  FixedPoints(File file, const Records& records, const Fields& fields, const ChosenFields& chosen)
      : RecordSource(std::move(file), records, chosen.dtype, chosen.columns) {
    meaning() = chosen.meaning;
    for (const Index field : chosen.positions) {
      chosen_.emplace_back(record_bytes(std::span(fields).first(field)), fields[field]);
    }
  }

 private:
  void decode(const char* bytes, Range rows, std::byte* destination) const override {
    for (const auto& [start, field] : chosen_) {
      destination =
          convert_field(bytes + start, field, dtype(), destination, {rows.size(), record_size(), row_bytes()});
    }
  }

  std::vector<std::pair<Index, Field>> chosen_;
};

class PointsWithLists final : public BlockSource {
 public:
  PointsWithLists(File file, const std::vector<BlockStart>& blocks, Fields fields, const ChosenFields& chosen)
      : BlockSource(std::move(file), blocks, chosen.dtype, table_shape(blocks.back().row, chosen.columns)),
        fields_(std::move(fields)),
        chosen_(chosen.positions) {
    meaning() = chosen.meaning;
  }

 private:
  void decode(std::string_view bytes, Range rows, std::byte* destination) const override {
    std::vector<Index> starts;
    for (Index row = 0; row < rows.end; ++row) {
      const std::optional<Index> size = measure(bytes, fields_, starts);
      if (!size || *size > longest_record) reject_changed_file();
      for (std::size_t i = 0; row >= rows.begin && i < chosen_.size(); ++i) {
        destination = convert_field(&bytes[starts[chosen_[i]]], fields_[chosen_[i]], dtype(), destination);
      }
      bytes.remove_prefix(*size);
    }
  }

  Fields fields_;
  std::vector<Index> chosen_;
};

void split_lines(std::string_view lines, Cells& cells) {
  std::vector<std::string_view> all;
  while (!lines.empty()) {
    split(take_line(lines), blanks, cells);
    if (std::ssize(all) + std::ssize(cells) > longest_record) throw CellError{0, "the record is too long"};
    for (const std::string_view cell : cells) all.push_back(cell);
  }
  cells.assign(all.begin(), all.end());
}

/// Leaves in `cells`, which are those of one record, only the chosen ones.
void keep_chosen(Cells& cells, const Fields& fields, const ChosenFields& chosen) {
  // Kept between records, to save two allocations for each.
  thread_local std::vector<Index> starts, columns;
  starts.clear();
  Index next = 0;
  for (const Field& field : fields) {
    starts.push_back(next);
    if (field.length_dtype) {
      const std::string_view cell = next < std::ssize(cells) ? cells[next] : "0";
      const std::optional<Index> length = parse_count(cell);
      if (!length || *length > longest_line) throw CellError{next, excerpt(cell) + " is not the length of a list"};
      next += 1 + *length;
    } else {
      next += field.count;
    }
  }
  if (next != std::ssize(cells)) throw wrong_length(std::ssize(cells), next);
  columns.clear();
  for (const Index field : chosen.positions) {
    for (Index value = 0; value < fields[field].count; ++value) columns.push_back(starts[field] + value);
  }
  cells.keep_each(columns);
}

/// How many lines the first record fills exactly, or else 1. RealSense cameras put colours on a line of their own.
Index lines_per_record(const File& file, Index offset, const Fields& fields) {
  if (has_lists(fields)) return 1;
  Index missing = 0, lines = 0;
  for (const Field& field : fields) missing += field.count;
  const std::string start = file.read_up_to(offset, bytes_per_block);
  if (start.find('"') != std::string::npos) return 1;
  Cells cells;
  for (std::string_view rest = start; missing > 0 && !rest.empty();) {
    split(take_line(rest), blanks, cells);
    missing -= std::ssize(cells);
    lines += !cells.empty();
  }
  return missing == 0 ? lines : 1;
}

TextRows locate_records(const File& file, Index offset, Index count, const Fields& fields, const Team& team) {
  TextRows rows{.lines_per_row = count > 0 ? lines_per_record(file, offset, fields) : 1};
  if (rows.lines_per_row == 1) return {.bytes = {offset, skip_lines(file, offset, count, "points", team)}};
  std::vector<Index>& offsets = rows.block_offsets = {offset};
  for (Index left = count; left > 0; left -= wrapped_records_per_block) {
    const Index lines = std::min(left, wrapped_records_per_block) * rows.lines_per_row;
    offsets.push_back(skip_lines(file, offsets.back(), lines, "more lines of points"));
  }
  rows.bytes = {offset, offsets.back()};
  return rows;
}

/// The bytes that align the fields of a NumPy record have no name, and do not count as a field.
bool is_padding(const Field& field) { return field.name.empty(); }

ColumnList list_of(const Fields& fields) {
  ColumnList list;
  for (const Field& field : fields) {
    if (!is_padding(field)) list.names.push_back(field.name);
  }
  list.count = std::ssize(list.names);
  return list;
}

std::vector<Index> find_part(const Fields& fields, std::string_view part, const std::string& path) {
  std::vector<Index> named;
  for (Index field = 0; field < std::ssize(fields); ++field) {
    if (!is_padding(fields[field])) named.push_back(field);
  }
  std::vector<Index> positions = list_of(fields).choose(part, path);
  for (Index& position : positions) position = named[position];
  return positions;
}

std::vector<Index> find_axes(const Fields& fields, const std::string& path) {
  std::vector<Index> positions;
  for (const std::string_view axis : {"x", "y", "z"}) {
    const auto is_axis = [&](const Field& field) { return lower_case(field.name) == axis; };
    const auto found = std::ranges::find_if(fields, is_axis);
    if (found == fields.end() && axis == "z") break;
    if (found == fields.end()) {
      throw InputError("{0}: its records have no field named {1}; write {0}:FIELD,FIELD to choose among {2}", path,
                       axis, list_of(fields).describe_all());
    }
    if (found->count != 1 || found->length_dtype || std::ranges::count_if(fields, is_axis) > 1) {
      throw InputError("{}: its points have more than one value named {}", path, axis);
    }
    positions.push_back(found - fields.begin());
  }
  return positions;
}

template <class From, class To>
void convert_values(const char* bytes, const Field& field, std::byte* destination, Strides rows) {
  const Index count = field.count;
  const std::endian order = field.order;
  for (Index row = 0; row < rows.count; ++row, bytes += rows.from, destination += rows.to) {
    if (count == 1 && order == std::endian::native) {  // the usual case, and too short for a loop
      store(destination, static_cast<To>(load<From>(bytes, std::endian::native)));
      continue;
    }
    for (Index i = 0; i < count; ++i) {
      store(destination + i * sizeof(To), static_cast<To>(load<From>(bytes + i * sizeof(From), order)));
    }
  }
}

DType common_type(DType first, DType second) {
  if (first == second) return first;
  if (is_float(first) || is_float(second)) return DType::float64;
  if (is_unsigned(first) && is_unsigned(second)) return DType::uint64;
  return first == DType::uint64 || second == DType::uint64 ? DType::float64 : DType::int64;
}

}  // namespace

Index record_bytes(std::span<const Field> fields) {
  Index bytes = 0;
  for (const Field& field : fields) bytes += field.count * size_of(field.dtype);
  return bytes;
}

ChosenFields::ChosenFields(const Fields& fields, const ReadOptions& options, const std::string& path)
    : positions(options.part.empty() ? find_axes(fields, path) : find_part(fields, options.part, path)) {
  if (std::ranges::all_of(positions, [&](Index position) { return fields[position].count == 1; })) {
    ColumnList list{std::ssize(fields)};
    std::ranges::transform(fields, std::back_inserter(list.names), &Field::name);
    positions = list.arranged(std::move(positions), options, meaning);
  }
  dtype = fields[positions.front()].dtype;
  for (const Index position : positions) {
    const Field& field = fields[position];
    if (field.length_dtype || !field.is_number || field.count == 0) {
      throw InputError("{}: the field {} {}; choose others", path, excerpt(field.name),
                       field.length_dtype ? "is a list of varying length" : "holds no integers or floats");
    }
    columns += field.count;
    dtype = common_type(dtype, field.dtype);
  }
  if ((options.points || options.part.empty()) && dtype != DType::float32) dtype = DType::float64;
}

std::byte* convert_field(const char* bytes, const Field& field, DType dtype, std::byte* destination, Strides rows) {
  visit(field.dtype, [&]<class From>(From) {
    if (dtype == field.dtype) return convert_values<From, From>(bytes, field, destination, rows);
    if (dtype == DType::float64) return convert_values<From, double>(bytes, field, destination, rows);
    if constexpr (std::is_integral_v<From>) convert_values<From, std::int64_t>(bytes, field, destination, rows);
  });
  return destination + field.count * size_of(dtype);
}

std::vector<BlockStart> index_records(const File& file, Index offset, Index count, const Fields& fields,
                                      std::string_view what, const Team& team) {
  std::vector<BlockStart> blocks = index_equal_records(file, offset, count, fields, team);
  return blocks.empty() ? walk_records(file, offset, count, fields, what) : blocks;
}

Index skip_records(const File& file, Index offset, Index count, const Fields& fields, std::string_view what) {
  if (has_lists(fields)) return walk_records(file, offset, count, fields, what).back().offset;
  return Records{offset, count, record_bytes(fields)}.end_in(file, what);
}

std::unique_ptr<Source> binary_points(File file, Index offset, Index count, const Fields& fields,
                                      const ReadOptions& options) {
  const ChosenFields chosen(fields, options, file.name());
  if (has_lists(fields)) {
    const std::vector<BlockStart> blocks =
        index_records(file, offset, count, fields, "points", options.team_or_alone());
    return std::make_unique<PointsWithLists>(std::move(file), blocks, fields, chosen);
  }
  const Records records{offset, count, record_bytes(fields)};
  records.end_in(file, "points");
  return std::make_unique<FixedPoints>(std::move(file), records, fields, chosen);
}

std::unique_ptr<Source> text_points(File file, Index offset, Index count, const Fields& fields,
                                    const ReadOptions& options) {
  const ChosenFields chosen(fields, options, file.name());
  TextRows rows = locate_records(file, offset, count, fields, options.team_or_alone());
  rows.pick = [fields, chosen, wrapped = rows.lines_per_row > 1](std::string_view text, Cells& cells) {
    if (trimmed(text).empty()) return LineKind::nothing;
    wrapped ? split_lines(text, cells) : split(text, blanks, cells);
    keep_chosen(cells, fields, chosen);
    return LineKind::row;
  };
  Survey survey = survey_rows(file, rows, options);
  DType dtype = chosen.dtype;
  if (dtype != DType::float32) dtype = is_float(dtype) ? DType::float64 : survey.narrowest_exact_type();
  std::vector<std::string> notices;
  if (dtype == DType::float32 && survey.float32_error > most_text_rounding) {
    dtype = DType::float64;
    notices.push_back(file.name() + ": is read as float64, since float32, which it declares, would lose digits");
  }
  const Shape shape = table_shape(survey.rows(), chosen.columns);
  auto source = text_source(std::move(file), std::move(rows), std::move(survey), dtype, shape, std::move(notices));
  source->meaning() = chosen.meaning;
  return source;
}

}  // namespace rankfold::io
