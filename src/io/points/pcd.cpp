#include "io/points/pcd.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/lines/lines.hpp"
#include "io/lzf.hpp"
#include "io/point_fields.hpp"

namespace rankfold::io {
namespace {

struct PcdHeader {
  Fields fields;
  Index points = 0;
  std::string storage;
  Index size = 0;
};

DType parse_type(const HeaderLines& lines, std::string_view letter, Index bytes) {
  for (const DType dtype : all_dtypes) {
    if (lower_case(letter) == (is_float(dtype) ? "f" : is_unsigned(dtype) ? "u" : "i") && bytes == size_of(dtype))
      return dtype;
  }
  lines.reject(fmt::format("there is no TYPE {} of SIZE {}", excerpt(letter), bytes));
}

/// The entries that give one word for each field.
struct FieldEntries {
  Cells names;
  Cells sizes;
  Cells types;
  Cells counts;

  Fields fields(const HeaderLines& lines) const {
    if (sizes.size() != names.size() || types.size() != names.size() ||
        (!counts.empty() && counts.size() != names.size())) {
      lines.reject("FIELDS, SIZE, TYPE and COUNT above do not have the same number of entries");
    }
    Fields all;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Index count = counts.empty() ? 1 : std::min(lines.count(counts[i]), longest_record + 1);
      all.push_back({std::string(names[i]), parse_type(lines, types[i], lines.count(sizes[i])), count});
    }
    if (record_bytes(all) > longest_record) {
      lines.reject(fmt::format("a point is larger than the limit, {}", format_bytes(longest_record)));
    }
    return all;
  }
};

PcdHeader read_header(const File& file) {
  HeaderLines lines(file, "PCD", "DATA");
  FieldEntries entries;
  std::optional<Index> points;
  std::optional<Index> width;
  Index height = 1;
  Cells words = lines.next();
  for (; words[0] != "DATA"; words = lines.next()) {
    const std::string_view key = words[0];
    if (key.starts_with('#') || key == "VERSION" || key == "VIEWPOINT") continue;
    const Cells values(words.begin() + 1, words.end());
    if (key == "FIELDS" || key == "COLUMNS") {
      entries.names = values;
    } else if (key == "SIZE" || key == "TYPE" || key == "COUNT") {
      (key == "SIZE" ? entries.sizes : key == "TYPE" ? entries.types : entries.counts) = values;
    } else if (key == "WIDTH" || key == "POINTS") {
      (key == "WIDTH" ? width : points) = lines.count(words.back());
    } else if (key == "HEIGHT") {
      height = lines.count(words.back());
    } else {
      lines.reject(excerpt(key) + " is not understood");
    }
  }
  if (!points && !width) lines.reject("there was no POINTS or WIDTH line");
  const Index grid = width ? element_count({*width, height}, file.name()) : *points;
  if (points.value_or(grid) != grid) lines.reject("POINTS above is not WIDTH times HEIGHT");
  return {entries.fields(lines), grid, lower_case(words.back()), lines.offset()};
}

/// The points as one LZF stream, which can only be unpacked whole. It holds each field's values for all points in turn.
class CompressedPoints final : public RowSource {
 public:
  CompressedPoints(const File& file, const PcdHeader& header, const ChosenFields& chosen)
      : RowSource(file.name(), chosen.dtype, table_shape(header.points, chosen.columns)) {
    meaning() = chosen.meaning;
    if (header.points == 0) return;
    const std::string unpacked = unpack(file, header);
    values_.resize(size() * size_of(dtype()));
    std::byte* next = values_.data();
    std::vector<const char*> runs;
    runs.reserve(chosen.positions.size());
    for (const Index field : chosen.positions) {
      runs.push_back(unpacked.data() + header.points * record_bytes(std::span(header.fields).first(field)));
    }
    for (Index row = 0; row < header.points; ++row) {
      for (std::size_t i = 0; i < runs.size(); ++i) {
        const Field& field = header.fields[chosen.positions[i]];
        next = convert_field(runs[i] + row * field.count * size_of(field.dtype), field, dtype(), next);
      }
    }
  }

 private:
  static std::string unpack(const File& file, const PcdHeader& header) {
    constexpr Index sizes_bytes = 8;
    constexpr Index best_ratio = 88;  // three bytes of LZF repeat at most 264
    Records{header.size, sizes_bytes, 1}.end_in(file, "bytes of sizes");
    const std::string sizes = file.read_up_to(header.size, sizes_bytes);
    const Index packed_size = load<std::uint32_t>(sizes.data());
    const Index size = load<std::uint32_t>(sizes.data() + 4);
    Records{header.size + sizes_bytes, packed_size, 1}.end_in(file, "compressed bytes");
    if (Whole{header.points} * record_bytes(header.fields) != size || size > packed_size * best_ratio) {
      throw InputError("{}: the sizes of its compressed data do not fit {} points", file.name(), header.points);
    }
    require_lzf(file.name());
    std::string unpacked(size, '\0');
    if (unpack_lzf(file.read_up_to(header.size + sizes_bytes, packed_size), unpacked) != unpacked.size()) {
      throw InputError("{}: its compressed data is damaged", file.name());
    }
    return unpacked;
  }

  void read_rows(Range rows, std::byte* destination) const override {
    std::memcpy(destination, &values_[rows.begin * row_bytes()], rows.size() * row_bytes());
  }

  std::vector<std::byte> values_;
};

}  // namespace

std::unique_ptr<Source> open_pcd(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  PcdHeader header = read_header(file);
  if (header.storage == "binary") {
    return binary_points(std::move(file), header.size, header.points, header.fields, options);
  }
  if (header.storage == "ascii") {
    return text_points(std::move(file), header.size, header.points, header.fields, options);
  }
  if (header.storage != "binary_compressed") {
    throw InputError("{}: DATA is {}, not ascii, binary or binary_compressed", path, excerpt(header.storage));
  }
  // Fields named "_" pad the records of the other forms, and take no room here.
  for (Field& field : header.fields) {
    if (field.name == "_") field.count = 0;
  }
  return std::make_unique<CompressedPoints>(file, header, ChosenFields(header.fields, options, path));
}

}  // namespace rankfold::io
