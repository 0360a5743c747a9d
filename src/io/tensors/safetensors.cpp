#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/arrays/views.hpp"
#include "io/lines/cells.hpp"
#include "io/rows.hpp"
#include "io/tensors/tensors.hpp"

namespace rankfold::io {
namespace {

using Json = nlohmann::json;

constexpr Index length_bytes = 8;
constexpr Index longest_header = 16 * mebibyte;
/// In the order of `all_dtypes`.
constexpr std::array<std::string_view, all_dtypes.size()> type_codes{"I8",  "U8",  "I16", "U16", "I32", "U32",
                                                                     "I64", "U64", "F16", "F32", "F64"};

[[noreturn]] void reject_header(const std::string& name, std::string_view problem) {
  throw InputError("{}: cannot be read as safetensors: {}", name, problem);
}

std::string read_header(const File& file) {
  const std::string start = file.read_up_to(0, length_bytes);
  if (std::ssize(start) < length_bytes) reject_header(file.name(), "the file is cut short");
  const auto length = load<std::uint64_t>(start.data());
  if (std::cmp_greater(length, file.size() - length_bytes)) {
    reject_header(file.name(), "the file is cut short, or of another format");
  }
  if (length > longest_header) reject_header(file.name(), "its header is longer than " + format_bytes(longest_header));
  return file.read_up_to(length_bytes, static_cast<Index>(length));
}

/// The tensors by name.
Json parse_header(const std::string& header, const std::string& path) {
  Json tensors = Json::parse(header, nullptr, false);
  if (!tensors.is_object()) reject_header(path, "its header is not a JSON object");
  tensors.erase("__metadata__");
  return tensors;
}

Shape counts_in(const Json& tensor, const char* key, const std::string& name) {
  const auto list = tensor.find(key);
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<Index>(value.get<std::uint64_t>());
  };
  if (list == tensor.end() || !list->is_array() || list->size() > most_axes ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    reject_header(name, fmt::format("a tensor has no valid {}", key));
  }
  return list->get<Shape>();
}

const Json& find_tensor(const Json& tensors, const std::string& path, const std::string& wanted) {
  if (wanted.empty() && tensors.size() == 1) return tensors.front();
  if (!wanted.empty() && tensors.contains(wanted)) return tensors[wanted];
  std::vector<std::string> names;
  for (const auto& entry : tensors.items()) names.push_back(entry.key());
  reject_part(path, wanted, "tensor", names,
              [&](std::size_t i) { return to_string(counts_in(tensors[names[i]], "shape", path)); });
}

}  // namespace

std::unique_ptr<Source> open_safetensors(const std::string& path, const ReadOptions& options) {
  const std::string name = with_part(path, options.part);
  File file = File::open_input(path);
  const std::string header = read_header(file);
  const Json tensors = parse_header(header, path);
  const Json& tensor = find_tensor(tensors, path, options.part);

  const auto type = tensor.find("dtype");
  if (type == tensor.end() || !type->is_string()) reject_header(name, "a tensor has no valid dtype");
  const auto& code = type->get_ref<const std::string&>();
  const bool is_bfloat16 = code == "BF16";
  const auto* known = std::ranges::find(type_codes, is_bfloat16 ? "U16" : code);
  if (known == type_codes.end()) {
    throw InputError("{}: holds values of type {}; name a tensor of integers, or of floats of 16 bits or more", name,
                     excerpt(code));
  }
  const DType dtype = all_dtypes[known - type_codes.begin()];
  const Shape shape = counts_in(tensor, "shape", name);
  const Shape offsets = counts_in(tensor, "data_offsets", name);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != element_count(shape, name) * size_of(dtype)) {
    reject_header(name, "a tensor's data_offsets do not suit its shape");
  }
  const Index data_start = length_bytes + std::ssize(header);
  if (offsets[1] > file.size() - data_start) reject_header(name, "the file is cut short");
  auto values = packed_source(std::move(file), data_start + offsets[0], dtype, shape);
  return is_bfloat16 ? widened_bfloat16(std::move(values)) : std::move(values);
}

}  // namespace rankfold::io
