// The program that runs LASzip, as a HelperProcess. LASzip trusts its data: damage makes it divide by zero or stray out
// of bounds.

#include <dlfcn.h>
#include <laszip/laszip_api.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "io/helpers/helper_side.hpp"
#include "io/las/formats.hpp"
#include "io/las/laz/protocol.hpp"

namespace rankfold::io::laz {
namespace {

using helper::receive, helper::send_all;

[[noreturn]] void end_with(Outcome outcome, const char* message = nullptr) {
  Reply reply{.outcome = outcome};
  if (message) std::memcpy(reply.message.data(), message, std::min(std::strlen(message), reply.message.size() - 1));
  send_all(&reply, sizeof(reply));
  _exit(0);
}

const char* library_path = nullptr;

/// Opened and not linked, so that the host can be told why it is missing.
void* laszip_function(const char* name) {
  static void* library = nullptr;
  if (!library) library = dlopen(library_path, RTLD_NOW);
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) end_with(Outcome::no_library, dlerror());
  return function;
}

#define RANKFOLD_LASZIP(name) reinterpret_cast<decltype(&laszip_##name)>(laszip_function("laszip_" #name))

/// Writes `point` as a LAS file would store it, with as many extra bytes as `bytes` allows.
void pack(const laszip_point& point, const LasFormat& format, int bytes, char* record) {
  const auto put = [&](int at, const auto& value) { std::memcpy(record + at, &value, sizeof(value)); };
  const auto put_byte = [&](int at, int value) { record[at] = static_cast<char>(value); };
  put(0, std::array{point.X, point.Y, point.Z});
  put(12, point.intensity);
  const int scan_flags = point.scan_direction_flag << 6 | point.edge_of_flight_line << 7;
  if (format.is_extended) {
    put_byte(14, point.extended_return_number | point.extended_number_of_returns << 4);
    put_byte(15, point.extended_classification_flags | point.extended_scanner_channel << 4 | scan_flags);
    put(16, point.extended_classification);
    put(18, point.extended_scan_angle);
    put(20, point.point_source_ID);
  } else {
    put_byte(14, point.return_number | point.number_of_returns << 3 | scan_flags);
    put_byte(15,
             point.classification | point.synthetic_flag << 5 | point.keypoint_flag << 6 | point.withheld_flag << 7);
    put(16, point.scan_angle_rank);
    put(18, point.point_source_ID);
  }
  put(17, point.user_data);
  if (format.at_time) put(format.at_time, point.gps_time);
  if (format.at_colour) put(format.at_colour, std::array{point.rgb[0], point.rgb[1], point.rgb[2]});
  if (format.at_infrared) put(format.at_infrared, point.rgb[3]);
  if (format.at_waveform) put(format.at_waveform, point.wave_packet);
  if (const int extra = std::min(bytes - format.size, point.num_extra_bytes); extra > 0) {
    std::memcpy(record + format.size, point.extra_bytes, extra);
  }
}

/// The inverse of `pack`, for a whole record.
void unpack(const char* record, const LasFormat& format, laszip_point& point) {
  const auto get = [&](int at, auto& value) { std::memcpy(&value, record + at, sizeof(value)); };
  const auto byte = [&](int at) { return static_cast<std::uint8_t>(record[at]); };
  get(0, point.X);
  get(4, point.Y);
  get(8, point.Z);
  get(12, point.intensity);
  const int scan_flags = byte(format.is_extended ? 15 : 14);
  point.scan_direction_flag = scan_flags >> 6;
  point.edge_of_flight_line = scan_flags >> 7;
  // LASzip wants the older flags to agree with the extended ones.
  const int class_flags = format.is_extended ? byte(15) : byte(15) >> 5;
  point.synthetic_flag = class_flags;
  point.keypoint_flag = class_flags >> 1;
  point.withheld_flag = class_flags >> 2;
  if (format.is_extended) {
    point.extended_point_type = 1;
    point.extended_return_number = byte(14);
    point.extended_number_of_returns = byte(14) >> 4;
    point.extended_classification_flags = class_flags;
    point.extended_scanner_channel = byte(15) >> 4;
    get(16, point.extended_classification);
    get(18, point.extended_scan_angle);
    get(20, point.point_source_ID);
  } else {
    point.return_number = byte(14);
    point.number_of_returns = byte(14) >> 3;
    point.classification = byte(15);
    get(16, point.scan_angle_rank);
    get(18, point.point_source_ID);
  }
  get(17, point.user_data);
  if (format.at_time) get(format.at_time, point.gps_time);
  if (format.at_colour) std::memcpy(point.rgb, record + format.at_colour, 3 * sizeof(point.rgb[0]));
  if (format.at_infrared) get(format.at_infrared, point.rgb[3]);
  if (format.at_waveform) get(format.at_waveform, point.wave_packet);
  if (point.num_extra_bytes > 0) std::memcpy(point.extra_bytes, record + format.size, point.num_extra_bytes);
}

/// LASzip, and the name under which it can open the helper's file.
class Session {
 protected:
  Session() {
    if (RANKFOLD_LASZIP(create)(&handle_) != 0) _exit(1);
    std::snprintf(path_.data(), path_.size(), "/proc/self/fd/%d", HelperProcess::file_descriptor);
  }

  void check(laszip_I32 status) const {
    if (status == 0) return;
    laszip_CHAR* message = nullptr;
    RANKFOLD_LASZIP(get_error)(handle_, &message);
    end_with(Outcome::refused, message);
  }

  laszip_POINTER handle_ = nullptr;
  laszip_point* point_ = nullptr;
  std::array<char, 32> path_{};
  /// Each record overwrites what was not wanted of the one before it, and the last needs room for that.
  std::array<char, most_bytes_a_reply + las_formats.back().size> records_{};
};

class Encoder : Session {
 public:
  void serve(const Request& request) {
    open(request);
    const auto write_point = RANKFOLD_LASZIP(write_point);
    for (std::int64_t left = request.count; left > 0; left -= request.most_points_a_reply()) {
      const std::size_t bytes = std::min(left, request.most_points_a_reply()) * request.bytes_a_point;
      if (!receive(records_.data(), bytes)) _exit(0);
      for (std::size_t at = 0; at < bytes; at += request.bytes_a_point) {
        unpack(&records_[at], las_formats[request.point_format], *point_);
        check(write_point(handle_));
      }
    }
    check(RANKFOLD_LASZIP(close_writer)(handle_));
    end_with(Outcome::points);
  }

 private:
  void open(const Request& request) {
    laszip_header* header = nullptr;
    check(RANKFOLD_LASZIP(get_header_pointer)(handle_, &header));
    header->version_minor = 4;
    header->offset_to_point_data = header->header_size = 375;
    header->point_data_format = request.point_format;
    header->point_data_record_length = request.bytes_a_point;
    header->extended_number_of_point_records = request.count;
    check(RANKFOLD_LASZIP(request_native_extension)(handle_, 1));
    check(RANKFOLD_LASZIP(set_chunk_size)(handle_, chunk_points));
    check(RANKFOLD_LASZIP(open_writer)(handle_, path_.data(), 1));
    check(RANKFOLD_LASZIP(get_point_pointer)(handle_, &point_));
  }
};

class Decoder : Session {
 public:
  explicit Decoder(bool all_fields) {
    constexpr laszip_U32 usual_fields =
        laszip_DECOMPRESS_SELECTIVE_Z | laszip_DECOMPRESS_SELECTIVE_CLASSIFICATION | laszip_DECOMPRESS_SELECTIVE_FLAGS;
    check(RANKFOLD_LASZIP(decompress_selective)(handle_, all_fields ? laszip_DECOMPRESS_SELECTIVE_ALL : usual_fields));
    laszip_BOOL compressed = 0;
    check(RANKFOLD_LASZIP(open_reader)(handle_, path_.data(), &compressed));
    if (!compressed) end_with(Outcome::not_compressed);
    check(RANKFOLD_LASZIP(get_point_pointer)(handle_, &point_));
  }

  void serve(const Request& request) {
    if (request.first != position_) check(RANKFOLD_LASZIP(seek_point)(handle_, request.first));
    position_ = request.first + request.count;
    for (std::int64_t left = request.count; left > 0; left -= request.most_points_a_reply()) {
      const Reply reply{.points = static_cast<std::uint32_t>(std::min(left, request.most_points_a_reply()))};
      char* next = records_.data();
      for (std::uint32_t point = 0; point < reply.points; ++point, next += request.bytes_a_point) {
        check(read_point_(handle_));
        pack(*point_, las_formats[request.point_format], request.bytes_a_point, next);
      }
      send_all(&reply, sizeof(reply));
      send_all(records_.data(), next - records_.data());
    }
  }

 private:
  decltype(&laszip_read_point) read_point_ = RANKFOLD_LASZIP(read_point);
  std::int64_t position_ = 0;
};

}  // namespace
}  // namespace rankfold::io::laz

int main(int /*count*/, char** arguments) {
  using namespace rankfold::io::laz;
  rankfold::io::helper::start(arguments[0], [](int /*signal*/) { end_with(Outcome::crashed); });
  library_path = arguments[1];
  Request request;
  if (!receive(&request, sizeof(request))) _exit(0);
  if (request.brings_points) Encoder().serve(request);
  Decoder decoder(request.all_fields != 0);
  do {
    decoder.serve(request);
  } while (receive(&request, sizeof(request)));
  _exit(0);
}
