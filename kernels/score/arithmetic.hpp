#pragma once

// The formulas that define a score and its rank, once for the host and the device.

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/index.hpp"

namespace rankfold::score {

inline constexpr double least_weight = 1e-100;
inline constexpr double greatest_weight = 1e100;

/// `peak` is the greatest magnitude in the value's member.
RANKFOLD_HD std::int8_t quantise(double value, double peak) {
  return static_cast<std::int8_t>(std::rint(127 * (value / (peak > 0 ? peak : 1))));
}

/// The weight that makes a prefix's dot product a cosine, from the sum of its squares.
RANKFOLD_HD double default_weight(int squares) {
  const double weight = 1 / std::sqrt(static_cast<double>(squares > 0 ? squares : 1));
  return squares > 0 ? weight : 0;
}

RANKFOLD_HD bool is_valid_weight(double weight) {
  return weight == 0 || (std::fabs(weight) >= least_weight && std::fabs(weight) <= greatest_weight);
}

/// The sum starts at +0. Valid weights keep every term far from overflow and underflow, so it is never -0.
RANKFOLD_HD double add_term(double sum, int dot, double gallery_weight, double probe_weight) {
  return std::fma(dot * gallery_weight, probe_weight, sum);
}

/// A gallery row and its score.
struct Match {
  double score;
  Index index;
};

/// Ranks after every real match.
RANKFOLD_HD Match empty_place() { return {-std::numeric_limits<double>::infinity(), -1}; }

RANKFOLD_HD bool ranks_before(Match a, Match b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

/// Which matches may enter a list.
struct Selection {
  double min_score = -std::numeric_limits<double>::infinity();
  bool exclude_self = false;
  /// The gallery row that is probe 0's own.
  Index first_probe = 0;

  /// `last` is the last place in the probe's list.
  RANKFOLD_HD bool admits(Index probe, Match match, Match last) const {
    return ranks_before(match, last) && match.score >= min_score &&
           !(exclude_self && match.index == first_probe + probe);
  }
};

/// A view of each probe's best matches, best first: two tables of `probes` x `top`.
struct Lists {
  double* scores;
  Index* indices;
  Index probes;
  Index top;

  /// Both tables in one block of this many bytes, the scores first. Checkpoints hold such blocks.
  static Index bytes(Index probes, Index top) { return probes * top * Index{sizeof(double) + sizeof(Index)}; }
  static Lists in(std::byte* block, Index probes, Index top) {
    return {reinterpret_cast<double*>(block), reinterpret_cast<Index*>(block) + probes * top, probes, top};
  }

  RANKFOLD_HD Lists of(Index probe) const { return {scores + probe * top, indices + probe * top, 1, top}; }
  RANKFOLD_HD Match operator[](Index place) const { return {scores[place], indices[place]}; }
  RANKFOLD_HD Match last() const { return (*this)[top - 1]; }
  RANKFOLD_HD void set(Index place, Match match) const {
    scores[place] = match.score;
    indices[place] = match.index;
  }
};

}  // namespace rankfold::score
