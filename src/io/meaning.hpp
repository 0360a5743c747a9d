#pragma once

// What an array means: what its axes, columns and values are. Files and Python's objects fill it in alike, and it is
// compared wherever arrays are joined or paired. What only one of two arrays declares is no difference.

#include <optional>
#include <string>
#include <vector>

#include "io/message_buffer.hpp"

namespace rankfold::io {

struct Axis {
  /// How surely it is time.
  enum class Timeliness : Index { none, of_samples, by_part_of_its_name, certain };

  /// Empty if it has none.
  std::string name;
  Timeliness timeliness = Timeliness::none;
  /// Hashes of its coordinates, as float64 and as float32. The first is 0 if they are stored as float32, and both are
  /// if they are unknown.
  Index exact_hash = 0, narrow_hash = 0;
  /// Its first and last coordinate. Times are in seconds from 1970.
  double first = 0, last = 0;

  bool has_coordinates() const { return narrow_hash != 0; }
  bool contradicts(const Axis& other) const;
  bool operator==(const Axis&) const = default;
};

/// What matters to distances in a declared coordinate system. What cannot be understood counts as not declared.
struct CoordinateSystem {
  /// EPSG's, or 0.
  Index plan_code = 0, height_code = 0;
  std::string title;
  bool in_degrees = false;
  /// In metres, or 0 if not declared.
  double plan_unit = 0, height_unit = 0;

  /// Such as "EPSG:2991", with heights "EPSG:2991+6360", or failing a code, its title.
  std::string name() const;
  bool declares_units() const { return plan_unit > 0 && height_unit > 0; }
  /// What brings heights to the unit of x and y.
  double height_scale() const;
  /// Whether the codes or the units show that coordinates cannot be compared.
  bool contradicts(const CoordinateSystem& other) const;
  /// Whether the names differ, which for titles may be only their spelling.
  bool is_named_otherwise(const CoordinateSystem& other) const;
  bool operator==(const CoordinateSystem&) const = default;
};

struct Meaning {
  /// The array's name in its file, if the user left that to the reader.
  std::string variable;
  std::string units, calendar;
  /// One for each, or none.
  std::vector<Axis> axes;
  /// The names of the columns that are read, or none.
  std::vector<std::string> columns;
  CoordinateSystem system;
  /// The extents of the chunks that it is stored in, or none.
  std::vector<Index> chunk;

  /// The names are the words of a comment, which may be something else.
  bool columns_are_guessed = false;
  /// The user has said that none of the above is to be heeded.
  bool is_ignored = false;
  /// It is float64 only to hold gaps or fractions, so other files of its kind may be integers.
  bool is_widened = false;
  /// Its columns, axes or times have been made to match another array's.
  bool is_rearranged = false;
  /// It is a text table, and some cell of `ReadOptions::kept_columns` is more than a float64 can hold.
  bool keeps_text = false;
  /// Its points have LAS classes. In version 1.0 those fill a byte, of which later versions took three bits for flags.
  bool has_classes = false, is_las_1_0 = false;
  /// Its heights have been multiplied by `system.height_scale()`.
  bool has_scaled_heights = false;
  /// Its points are a grid of three axes, row by row.
  bool is_grid = false;
  /// Some of its lists may be null, and read as rows of NaN.
  bool has_nulls = false;

  /// Empty unless some axis has one.
  std::vector<std::string> axis_names() const;
  bool operator==(const Meaning&) const = default;

  void put_in(MessageBuffer& message_buffer) const;
  static Meaning from(MessageBuffer& message_buffer);
};

/// For each of `wanted`, its position in `names`; nothing unless they are the same names, each once, in any case.
std::optional<std::vector<Index>> order_of(const std::vector<std::string>& wanted,
                                           const std::vector<std::string>& names);

/// One aspect in which two arrays differ, in words.
struct Difference {
  std::string aspect, first, second;

  /// Throws an InputError that says so, and how to go on regardless.
  [[noreturn]] void reject(const std::string& first_name, const std::string& second_name) const;
};

// Each compares one aspect, and finds no difference if either meaning is ignored.
std::optional<Difference> compare_variables(const Meaning& first, const Meaning& second);
std::optional<Difference> compare_columns(const Meaning& first, const Meaning& second);
std::optional<Difference> compare_axes(const Meaning& first, const Meaning& second);
std::optional<Difference> compare_units(const Meaning& first, const Meaning& second);
std::optional<Difference> compare_systems(const Meaning& first, const Meaning& second);
/// Of the axes that have the same name, but for `except`. One that is in two places differs too.
std::optional<Difference> compare_coordinates(const Meaning& first, const Meaning& second,
                                              std::optional<std::size_t> except = std::nullopt);

}  // namespace rankfold::io
