#pragma once

#include <limits>

#include "commands/nearest_statistics.hpp"
#include "pipeline/job.hpp"

namespace rankfold::commands {

/// What the ranks share out, in the order of --split's choices.
enum class Split { reference, queries, automatic };

struct NearestRules {
  double max_distance = std::numeric_limits<double>::infinity();
  double within = 0;
  double z_scale = 1;
  Split split = Split::automatic;
};

/// Any may be null.
struct NearestOutputs {
  Output* distances = nullptr;
  Output* indices = nullptr;
  Output* offsets = nullptr;
  Output* table = nullptr;
  Document* plot = nullptr;
};

/// Two tables of points, to be measured from the first to the second.
struct Direction {
  const io::Source& queries;
  const io::Source& reference;
  NearestOutputs outputs;
};

struct Measurement {
  DistanceStatistics statistics;
  Split split;
};

/// Two or three: further columns are not read.
int coordinates_of(const io::Source& points);

/// The type of the arithmetic, and of the distances.
DType working_type(const io::Source& first, const io::Source& second);

/// Collective. Matches every query and writes the outputs, but for the plot.
Measurement measure(Job& job, const Direction& direction, const NearestRules& rules);

}  // namespace rankfold::commands
