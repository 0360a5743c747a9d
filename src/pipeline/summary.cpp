#include "pipeline/summary.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace rankfold {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json encode(const T& value) {
  return value;
}

Json encode(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json encode(const std::vector<double>& values) {
  Json list = Json::array();
  for (const double value : values) list.push_back(encode(value));
  return list;
}

}  // namespace

void Summary::set(std::string key, const Value& value) { fields_.emplace_back(std::move(key), value); }

std::string Summary::json() const {
  Json object = Json::object();
  for (const auto& [key, value] : fields_) {
    object[Json::json_pointer("/" + key)] = std::visit([](const auto& held) { return encode(held); }, value);
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rankfold
