#pragma once

// What rankfold and the process that runs LASzip for it send each other.

#include <array>
#include <cstdint>

namespace rankfold::io::laz {

inline constexpr std::int64_t most_bytes_a_reply = 1 << 16;
/// LASzip's usual number. A seek to the start of a chunk decodes nothing.
inline constexpr std::int64_t chunk_points = 50'000;

/// Asks for points, which come in as many replies as they need, each as the start of its record in a LAS file.
/// Or else it brings whole records, for the helper to write to its file, reply once, and end.
struct Request {
  std::int64_t first = 0;
  std::int64_t count = 0;
  // These are the same in all requests to one decoder.
  std::uint16_t bytes_a_point = 0;
  std::uint16_t point_format = 0;
  /// If this is 0, only coordinates, class and flags need be right, which saves time.
  std::uint16_t all_fields = 0;
  std::uint16_t brings_points = 0;

  std::int64_t most_points_a_reply() const { return most_bytes_a_reply / bytes_a_point; }
};

enum class Outcome : std::int32_t {
  points,
  no_library,      ///< with the loader's message
  not_compressed,  ///< the file does not say how it was
  refused,         ///< with LASzip's message
  crashed,
};

/// The points follow it. After any other outcome the helper ends.
struct Reply {
  Outcome outcome = Outcome::points;
  std::uint32_t points = 0;
  std::array<char, 512> message{};
};

}  // namespace rankfold::io::laz
