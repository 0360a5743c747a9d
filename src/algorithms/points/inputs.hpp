#pragma once

// Opening and checking the inputs of jobs on points.

#include <atomic>

#include "algorithms/points/clouds.hpp"

namespace rankfold::algorithms {

/// Null unless the input is a tree.
const KeptCloud* kept_cloud(const Input& input);

void check_shaping(const TreeOptions& options);
/// For one that is required.
void check_length(const char* option, const std::optional<double>& length);
/// For a job that reads only a tree's points.
void check_tree(const Input& input, const char* role, const std::optional<double>& z_scale);

/// The clouds of one job, which must lie in one space. All of its functions are collective.
class PointInputs {
 public:
  PointInputs(Job& job, TreeOptions shaping) : job_(job), shaping_(std::move(shaping)) {}

  /// A table with a row for each point. Those of other classes, or by default noise, are NaN.
  std::shared_ptr<const io::Source> open(const Input& input, const char* role) { return open(input, role, true); }
  /// The same, for places to measure at, whose classes do not matter.
  std::shared_ptr<const io::Source> open_places(const Input& input, const char* role) {
    return open(input, role, false);
  }

  /// Once all are open. `position` is an option that gives coordinates of its own, if one does.
  void require_one_space(const char* position = nullptr) const;
  /// Refuses two inputs of three axes, which could be batches of clouds.
  void refuse_two_grids() const;
  /// Once they have been read.
  void note_noise() const;

 private:
  struct Opened {
    std::shared_ptr<const io::Source> points;
    io::Meaning meaning;
    bool selects_classes;
    std::shared_ptr<std::atomic<bool>> met_noise;
  };

  std::shared_ptr<const io::Source> open(const Input& input, const char* role, bool selects_classes);
  void require_declared_heights(const Opened& scaled, const char* position) const;

  Job& job_;
  TreeOptions shaping_;
  std::vector<Opened> opened_;
};

}  // namespace rankfold::algorithms
