#pragma once

#include "io/las/header.hpp"
#include "io/output/output_format.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold::io {

/// Each axis's greatest, and then its least.
using LasBounds = std::array<double, 6>;

/// All of a LAS output but its points: the input's header and records, as version 1.4 or 1.5, with the results
/// described.
class LasOutputHeader {
 public:
  /// From the first of the output's members that has points. One that is not LAS is an InputError.
  /// If it `widens`, its records are of the format that holds any class.
  LasOutputHeader(const OutputSpec& spec, bool compressed, bool widens);

  /// Takes in the counts and bounds of the other members. One whose records do not agree is an InputError.
  void include_others();

  /// For points that have been moved.
  void place(const std::array<double, 3>& offset, const LasBounds& bounds);

  const LasHeader& model() const { return model_; }
  int point_format() const { return point_format_; }
  Index record_size() const { return record_size_; }
  const std::vector<std::string>& notices() const { return notices_; }

  /// What stands before the points, which end at `points_end`. Its size does not depend on that.
  std::string head(Index points_end) const;
  /// The size of the records that follow the points.
  Index tail_size() const;
  /// Hands those to `take`, in pieces.
  void copy_tail(const std::function<void(std::string_view)>& take) const;

 private:
  void describe_results();
  void add_record(std::string_view user, std::uint16_t id, std::string_view contents);

  const OutputSpec& spec_;
  File file_;
  LasHeader model_;
  bool compressed_;
  int point_format_;
  Index record_size_ = 0;
  std::array<std::uint64_t, 15> returns_{};
  std::string records_;
  std::uint32_t record_count_ = 0;
  std::vector<LasRecord> tail_;
  std::vector<std::string> notices_;
};

// LAS 1.0 has classes up to 255. In later versions only the point formats from 6 on have those above 31.

/// Whether a file is of version 1.0 and has such a class. It reads all the points of one that might.
bool has_wide_classes(const Member& member);

/// The format from 6 on that has all that one of 0 to 3 has.
inline int widened(int point_format) { return point_format < 2 ? 6 : 7; }

/// Rewrites a record of `point_format`, with its `extra_bytes`, in the widened format. There must be room.
void widen_record(char* record, int point_format, Index extra_bytes, bool is_las_1_0);

}  // namespace rankfold::io
