#pragma once

// Inputs that meet element by element.

#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Collective. Opens the second, if there is one, with its named axes and columns in the first's order. It is an
/// InputError if its coordinates are not those of the first, which must have been opened with them.
inline std::shared_ptr<const io::Source> open_paired(Job& job, const Input& input, const std::string& role,
                                                     const io::Source& first) {
  auto second = job.input(input, role, {.like = std::make_shared<io::Meaning>(first.meaning()), .coordinates = true});
  if (!second) return nullptr;
  if (const auto difference = io::compare_coordinates(first.meaning(), second->meaning())) {
    difference->reject(first.name(), second->name());
  }
  return second;
}

}  // namespace rankfold::algorithms
