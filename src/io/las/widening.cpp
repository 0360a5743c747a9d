#include <cmath>
#include <cstring>

#include "io/las/formats.hpp"
#include "io/las/las.hpp"
#include "io/las/output_header.hpp"

namespace rankfold::io {

bool has_wide_classes(const Member& member) {
  if (!member.meaning->is_las_1_0) return false;
  constexpr Index rows_per_look = 64 * kibibyte;
  constexpr double last_narrow_class = 31;
  const std::unique_ptr<Source> source = open_las(member.path, {.part = "classification"});
  std::vector<double> classes;
  for (Index row = 0; row < source->size(); row += rows_per_look) {
    classes.resize(std::min(rows_per_look, source->size() - row));
    source->read({row, row + std::ssize(classes)}, reinterpret_cast<std::byte*>(classes.data()));
    if (std::ranges::max(classes) > last_narrow_class) return true;
  }
  return false;
}

void widen_record(char* record, int point_format, Index extra_bytes, bool is_las_1_0) {
  constexpr int at_return_numbers = 14, colour_bytes = 6;
  const LasFormat &from = las_formats[point_format], &to = las_formats[widened(point_format)];
  const std::string old(record, from.size);
  std::memmove(record + to.size, record + from.size, extra_bytes);
  std::fill(record + at_return_numbers, record + to.size, '\0');

  const int returns = load<std::uint8_t>(&old[at_return_numbers]), class_byte = load<std::uint8_t>(&old[15]);
  const int flags = is_las_1_0 ? 0 : class_byte >> 5;
  auto* next = reinterpret_cast<std::byte*>(record + at_return_numbers);
  // The returns get four bits each, and the scan's two flags move to the next byte.
  for (const int byte :
       {(returns & 0x07) | (returns & 0x38) << 1, flags | (returns & 0xc0), class_byte - (flags << 5), int{old[17]}}) {
    next = store(next, static_cast<std::uint8_t>(byte));
  }
  next = store(next, static_cast<std::int16_t>(std::lround(load<std::int8_t>(&old[16]) / degrees_per_scan_step)));
  store(next, load<std::uint16_t>(&old[18]));
  if (from.at_time) old.copy(record + to.at_time, sizeof(double), from.at_time);
  if (from.at_colour) old.copy(record + to.at_colour, colour_bytes, from.at_colour);
}

}  // namespace rankfold::io
