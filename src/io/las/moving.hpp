#pragma once

#include <mutex>

#include "io/las/output_header.hpp"

namespace rankfold::io {

/// Moves the coordinates within records, and keeps their bounds.
class LasMover {
 public:
  /// For records as `model` has them.
  LasMover(const OutputSpec& spec, const LasHeader& model);

  /// Several threads call it at once.
  void move(std::span<char> records, Index record_size);
  /// Collective. Gives the header the offset, and the bounds of what all have moved.
  void describe(LasOutputHeader& header, const Team& team) const;

 private:
  using Point = std::array<double, 3>;

  Point moved(const Point& point) const;

  std::string path_;
  Motion motion_;
  /// What the job multiplied z by as it read it.
  double height_scale_;
  Point scale_, earlier_offset_, offset_;
  std::mutex mutex_;
  /// Of the stored integers: each axis's greatest, and then its least negated.
  std::vector<Index> extremes_ = std::vector<Index>(6, INT64_MIN);
};

}  // namespace rankfold::io
