#pragma once

// Picks a format by a file's extension.

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/file/file.hpp"
#include "io/file/team.hpp"
#include "io/source.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold::io {

class HelperPool;

/// Room for colours, normals and the like. A wider row is more likely a vector than a point.
inline constexpr Index widest_unnamed_point = 12;

struct ReadOptions {
  /// If set, the file is raw values of this type, whatever its name.
  std::optional<DType> raw_dtype;
  std::optional<Shape> raw_shape;
  /// The raw values are stored as bfloat16. Their type is then float32.
  bool raw_bfloat16 = false;
  /// The file holds points: a table whose header names x, y and z gives those columns, in that order.
  bool points = false;
  /// The LAS classes to keep, if not all. Other points read as NaN.
  std::vector<int> classes;
  /// What followed the file's name and a colon: a variable, a tensor or some columns. `open_source` fills it in.
  std::string part;
  /// Give the values as they are stored, without what the file says of missing values and packing.
  bool stored = false;
  /// A table's first line is a header, even if it holds numbers.
  bool header = false;
  /// Positions, among those that are read, of a table's columns that may hold words or dates. Those read as NaN.
  std::vector<Index> kept_columns;
  /// It may hold booleans, which then read as uint8.
  bool booleans = false;
  /// It is a column with a value for each of so many rows, so a text may hold words alone.
  std::optional<Index> values_for_rows;
  /// For formats that must be scanned when they are opened.
  int threads = 1;
  /// For the files of a set to share. A file alone has its own.
  std::shared_ptr<HelperPool> helpers;
  /// The file is one of a set, and so may be empty whatever its part.
  bool is_one_of_many = false;

  bool ignore_metadata = false;
  std::optional<Comments> comments;
  /// Its rows are vectors, of which a first column named `id` is no dimension.
  bool vectors = false;
  /// The meaning of an array that it will be joined to or paired with. Columns and axes of the same names are put in
  /// that one's order, and times are counted from its epoch.
  std::shared_ptr<const Meaning> like;
  /// Whether to read the coordinates of its axes.
  bool coordinates = false;
  /// Read only this one of the named columns that would be read, in its own type.
  std::optional<Index> only_column;
  /// The axis along which many files join, if it may be other than the first. It may refuse them.
  std::function<std::size_t(const SourceFiles&)> choose_joint;

  /// Bring the heights of LAS to the unit of x and y.
  bool scales_heights = false;
  /// If it is given, LAS points that are classed as noise read as NaN, and the first that is met sets it.
  std::shared_ptr<std::atomic<bool>> met_noise;
  /// If it is given, its ranks are all opening this file now.
  std::optional<Team> team;

  Team team_or_alone() const { return team.value_or(Team{.threads = threads}); }
};

/// Whether `name` has the extension of a format that describes its own contents, as raw files do not.
bool describes_itself(const std::string& name);

/// Such as ".ply": in lower case, and empty if there is none.
std::string extension_of(const std::string& path);

/// The file that holds the input `name`: "a.h5" for "a.h5:/data". A file that really has such a name wins.
std::string file_of(const std::string& name);

bool holds_text_table(const std::string& path);
bool holds_las(const std::string& path);

/// `name` is FILE or FILE:PART.
std::unique_ptr<Source> open_source(const std::string& name, const ReadOptions& options);
/// The same, with the part in the options.
std::unique_ptr<Source> open_one(const std::string& path, const ReadOptions& options);

/// The meaning that `open_one` would give, if that may have names or times. It reads as little as it can.
Meaning peek(const std::string& path, const ReadOptions& options);

/// The attributes of that array. Most formats have none.
Description describe(const std::string& path, const ReadOptions& options);

/// Adds all that reading that array reads.
void add_objects_read(StoredObjects& objects, const std::string& path, const ReadOptions& options);

/// The file of the output `name`: "a.h5" for "a.h5:/data".
std::string output_file_of(const std::string& name);

/// Whether the output `name` is text or Parquet.
bool holds_tables(const std::string& name);

/// Whether it is HDF5 or NetCDF, in which each array is called by its role.
bool holds_variables(const std::string& name);

/// Whether it is a GeoTIFF.
bool holds_rasters(const std::string& name);

/// Whether the output `name` is a file of points, which takes a table whose columns are named, from x, y and z on.
bool holds_points(const std::string& name);

}  // namespace rankfold::io
