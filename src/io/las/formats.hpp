#pragma once

// Where each of the point formats of LAS keeps what not all of them have.

#include <array>
#include <cstddef>

namespace rankfold::io {

/// Offsets in a record. They are 0 for what the format lacks.
struct LasFormat {
  /// Formats from 6 on lay out their first bytes differently.
  bool is_extended = false;
  int at_time = 0;
  int at_colour = 0;
  int at_infrared = 0;
  int at_waveform = 0;
  /// Extra bytes may follow.
  int size = 0;
};

/// From format 6 on.
inline constexpr double degrees_per_scan_step = 0.006;

inline constexpr std::array<LasFormat, 11> las_formats{{
    {false, 0, 0, 0, 0, 20},
    {false, 20, 0, 0, 0, 28},
    {false, 0, 20, 0, 0, 26},
    {false, 20, 28, 0, 0, 34},
    {false, 20, 0, 0, 28, 57},
    {false, 20, 28, 0, 34, 63},
    {true, 22, 0, 0, 0, 30},
    {true, 22, 30, 0, 0, 36},
    {true, 22, 30, 36, 0, 38},
    {true, 22, 0, 0, 30, 59},
    {true, 22, 30, 36, 38, 67},
}};

}  // namespace rankfold::io
