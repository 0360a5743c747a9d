#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/arrays/views.hpp"
#include "io/columns.hpp"
#include "io/point_fields.hpp"
#include "io/tensors/tensors.hpp"

namespace rankfold::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr Index longest_npy_header = 64 * kibibyte;

/// NumPy's code without the byte order, such as "f4".
std::string type_code(DType dtype) {
  return fmt::format("{}{}", is_float(dtype) ? 'f' : is_unsigned(dtype) ? 'u' : 'i', size_of(dtype));
}

std::optional<DType> number_type(std::string_view code) {
  const auto* found = std::ranges::find(all_dtypes, code, type_code);
  return found == all_dtypes.end() ? std::nullopt : std::optional(*found);
}

std::string_view contents_of(std::string_view code) {
  switch (code.empty() ? ' ' : code.front()) {
    case 'O':
      return "Python objects";
    case 'V':
      return "records";
    case 'c':
      return "complex numbers";
    case 'b':
      return "booleans";
    case 'S':
    case 'U':
      return "strings";
    case 'M':
    case 'm':
      return "dates or times";
    default:
      return "values of an unsupported type";
  }
}

/// Reads the header's Python literal, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class Header {
 public:
  Header(std::string_view path, std::string_view text, bool takes_booleans)
      : path_(path), rest_(text), takes_booleans_(takes_booleans) {
    expect("{");
    while (!accept("}")) {
      read_entry();
      if (accept(",")) continue;
      expect("}");
      break;
    }
    if ((!dtype && !fields) || !fortran_order || !shape) fail("it lacks 'descr', 'fortran_order' or 'shape'");
  }

  std::optional<DType> dtype;
  /// For records, in place of `dtype`.
  std::optional<Fields> fields;
  std::endian order = std::endian::little;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("{}: the .npy header is damaged: {}", path_, cause);
  }

  [[noreturn]] void refuse_type(std::string_view code) const {
    throw InputError("{}: holds {}; save integers or floats of up to 64 bits, as array.astype('float64') gives", path_,
                     contents_of(code));
  }

  void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("expected '{}'", token));
  }

  std::string_view read_string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) fail("expected a quoted string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  void read_entry() {
    const std::string_view key = read_string();
    expect(":");
    if (key == "descr") {
      read_type();
    } else if (key == "shape") {
      shape = read_shape();
    } else if (key == "fortran_order") {
      fortran_order = accept("True");
      if (!*fortran_order) expect("False");
    } else {
      fail("it has a key other than 'descr', 'fortran_order' and 'shape'");
    }
  }

  /// Takes the byte order off `code`.
  static std::endian take_order(std::string_view& code) {
    const std::endian found = code.starts_with('>') ? std::endian::big : std::endian::little;
    if (code.find_first_of("<>=|") == 0) code.remove_prefix(1);
    return found;
  }

  void read_type() {
    if (accept("[")) return read_fields();
    std::string_view code = read_string();
    order = take_order(code);
    dtype = takes_booleans_ && code == "b1" ? DType::uint8 : number_type(code);
    if (!dtype) refuse_type(code);
  }

  void read_fields() {
    fields.emplace();
    for (Index bytes = 0; !accept("]");) {
      const Field field = read_field();
      bytes += field.count * size_of(field.dtype);
      if (bytes > longest_record) refuse_long_records();
      fields->push_back(field);
      if (!accept(",")) return expect("]");
    }
  }

  /// Such as ('x', '<f4'), or ('normal', '<f4', (3,)).
  Field read_field() {
    expect("(");
    const bool has_title = accept("(");
    if (has_title) {
      read_string();
      expect(",");
    }
    Field field{.name = std::string(read_string())};
    if (has_title) expect(")");
    expect(",");
    if (accept("[")) throw InputError("{}: holds records within records; save the fields side by side", path_);
    std::string_view code = read_string();
    field.order = take_order(code);
    field.is_number = number_type(code).has_value();
    field.dtype = number_type(code).value_or(DType::uint8);
    Shape extents = accept(",") ? read_shape() : Shape{};
    expect(")");
    if (!field.is_number) extents.push_back(bytes_taken_by(code));
    for (const Index extent : extents) {
      if (extent > longest_record || (field.count *= extent) > longest_record) refuse_long_records();
    }
    return field;
  }

  /// For a code such as S8, U4 or M8[ns]. Objects make the whole file a pickle.
  Index bytes_taken_by(std::string_view code) const {
    std::uint32_t size = 0;
    if (code.empty() || code.front() == 'O') refuse_type(code);
    if (std::from_chars(code.data() + 1, code.data() + code.size(), size).ec != std::errc{}) refuse_type("");
    return code.front() == 'U' ? size * Index{sizeof(char32_t)} : size;
  }

  [[noreturn]] void refuse_long_records() const {
    throw InputError("{}: its records are larger than the limit, {}", path_, format_bytes(longest_record));
  }

  Shape read_shape() {
    expect("(");
    Shape extents;
    while (!accept(")")) {
      Index extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{} || extent < 0) fail("an extent of the shape is not a count below 2^63");
      if (extents.size() == most_axes) fail(fmt::format("the shape has more than {} axes", most_axes));
      extents.push_back(extent);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marked its long integers
      if (accept(",")) continue;
      expect(")");
      break;
    }
    return extents;
  }

  std::string_view path_;
  std::string_view rest_;
  bool takes_booleans_;
};

/// The bytes of the file that hold the header's text.
Range locate_header(const File& file) {
  constexpr Index longest_lead = 12;
  const std::string lead = file.read_up_to(0, longest_lead);
  if (lead.starts_with("PK")) {
    throw InputError("{}: is a zip archive, as numpy.savez writes; unzip it and name one array", file.name());
  }
  if (!lead.starts_with(magic.substr(0, lead.size()))) {
    throw InputError("{}: is not a .npy file; for raw values, give {} and {}", file.name(), mention("dtype"),
                     mention("shape"));
  }
  if (std::ssize(lead) == longest_lead) {
    const int version = static_cast<unsigned char>(lead[magic.size()]);
    if (version < 1 || version > 3) throw InputError("{}: is .npy version {}; 1 to 3 are read", file.name(), version);
    const Index begin = version == 1 ? 10 : 12;
    Index length = 0;
    std::memcpy(&length, lead.data() + 8, begin - 8);
    if (length > longest_npy_header) {
      throw InputError("{}: the .npy header is longer than the limit, {}", file.name(),
                       format_bytes(longest_npy_header));
    }
    if (begin + length <= file.size()) return {begin, begin + length};
  }
  throw InputError("{}: the file is cut short: it ends within the .npy header", file.name());
}

std::unique_ptr<Source> open_records(File file, Index offset, const Fields& fields, const Shape& shape,
                                     bool fortran_order, const ReadOptions& options) {
  if (fortran_order && shape.size() > 1) {
    throw InputError("{}: holds records in Fortran order; save array.ravel()", file.name());
  }
  const Index count = element_count(shape, file.name());
  return binary_points(std::move(file), offset, count, fields, options);
}

/// The columns that `options` ask for. A grid of points, as a depth camera gives, becomes a list of them.
std::unique_ptr<Source> with_columns(std::unique_ptr<Source> array, const ReadOptions& options) {
  const Shape& shape = array->shape();
  const bool is_grid = options.points && shape.size() == 3;
  if (options.part.empty() && !(is_grid && shape.back() == 3)) return array;
  if (shape.size() != 2 && !is_grid) {
    throw InputError("{}: has shape {}, and only an array of two axes has columns; leave out :{}", array->name(),
                     to_string(shape), options.part);
  }
  std::vector<Index> columns =
      ColumnList{shape.back()}.choose(options.part.empty() ? "0-2" : options.part, array->name());
  std::unique_ptr<Source> table = columns_of(std::move(array), std::move(columns));
  table->meaning().is_grid = is_grid;
  return table;
}

}  // namespace

std::unique_ptr<Source> open_npy(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  const Range place = locate_header(file);
  const std::string text = file.read_up_to(place.begin, place.size());
  const Header header(path, text, options.booleans);
  if (header.fields)
    return open_records(std::move(file), place.end, *header.fields, *header.shape, *header.fortran_order, options);
  Shape stored = *header.shape;
  if (*header.fortran_order) std::ranges::reverse(stored);
  auto source = packed_source(std::move(file), place.end, *header.dtype, stored, header.order);
  if (*header.fortran_order) source = transposed(std::move(source));
  return with_columns(std::move(source), options);
}

std::unique_ptr<OutputFormat> npy_output(OutputSpec spec) {
  constexpr std::size_t lead_bytes = 10;
  constexpr std::size_t alignment = 64;
  constexpr std::size_t first_extent_digits = 21;  // NumPy leaves room for the first axis to grow

  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                 size_of(spec.dtype) == 1 ? '|' : '<', type_code(spec.dtype), to_string(spec.shape));
  if (!spec.shape.empty()) text.append(first_extent_digits - std::to_string(spec.shape[0]).size(), ' ');
  text.append(alignment - (lead_bytes + text.size() + 1) % alignment, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return std::make_unique<OutputFormat>(std::move(spec), std::string(magic) + version_and_length + text);
}

}  // namespace rankfold::io
