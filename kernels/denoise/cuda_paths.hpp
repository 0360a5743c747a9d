#pragma once

// The ways in which the GPU denoises rows of the working type, fastest first. `output` may be `input` itself.

#include "kernels/denoise/denoise.hpp"

namespace rankfold::denoise {

template <class Real>
struct Rows {
  const Real* input;
  Real* output;
  Index count;
  unsigned long long* invalid;
  Findings findings;
};

/// One kernel that keeps each row in the registers of a few lanes.
template <class Real>
struct RegisterRows {
  static bool suit(const Recipe& recipe, const Rows<Real>& rows);
  static void apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows);
};

/// One kernel that only drops bands, of rows that it keeps in shared memory with their mirror images.
template <class Real>
struct MirroredRows {
  static bool suit(const Recipe& recipe);
  static void apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows);
};

/// One kernel that keeps each row in shared memory.
template <class Real>
struct ShortRows {
  /// Whether a row and its coefficients fit in shared memory, and the rule needs no sorting.
  static bool suit(const Gpu& gpu, const Recipe& recipe);
  static void apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows);
};

/// Several kernels that work on pieces of rows, with the coefficients in scratch memory between them.
template <class Real>
struct LongRows {
  static Index scratch_bytes(const Recipe& recipe, Index rows);
  static void apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows, Scratch scratch);
};

}  // namespace rankfold::denoise
