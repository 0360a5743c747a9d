#pragma once

// Opening and checking the inputs of jobs on points.

#include "algorithms/clouds.hpp"

namespace rankfold::algorithms {

/// Null unless the input is a tree.
const KeptCloud* kept_cloud(const Input& input);

/// Whether it is, or may be, LAS.
bool has_classes(const Input& input);
void check_shaping(const TreeOptions& options, bool any_has_classes);

/// Collective. A table with a row for each point.
std::shared_ptr<const io::Source> open_points(Job& job, const Input& input, const char* role,
                                              const TreeOptions& shaping);
void note_different_systems(Job& job, const io::Source& from, const io::Source& to);

}  // namespace rankfold::algorithms
