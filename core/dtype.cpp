#include "core/dtype.hpp"

#include <string>
#include <vector>

#include "core/checks.hpp"
#include "core/wording.hpp"

namespace rankfold {
namespace {

constexpr std::array<std::string_view, all_dtypes.size()> dtype_names{
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"};

}  // namespace

std::string_view name_of(DType dtype) { return dtype_names[static_cast<std::size_t>(dtype)]; }

DType parse_dtype(std::string_view name) {
  return all_dtypes[choose(mention("dtype"), name, std::vector<std::string>(dtype_names.begin(), dtype_names.end()))];
}

}  // namespace rankfold
