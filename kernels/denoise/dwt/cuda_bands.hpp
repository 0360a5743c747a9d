#pragma once

// What the kernels for long rows keep in scratch memory, and how they choose cutoffs from it.

#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::denoise {

/// What the first stage learns of a row. It starts as zeros.
template <class Real>
struct RowState {
  Real first;
  Key<Real> plain_peak;
  Key<Real> damped_peak;

  RANKFOLD_HD Centring<Real> centring() const { return {first, !Centring<Real>::fits(plain_peak)}; }
  RANKFOLD_HD Real peak() const { return bits_as<Real>(centring().damped ? damped_peak : plain_peak); }
  RANKFOLD_HD bool valid() const { return Centring<Real>::fits(magnitude_key(peak())); }
};

/// The detail bands of some rows, and the room for their cutoffs.
template <class Real>
struct Bands {
  Index rows;
  int levels;
  /// Of each level's band, and where it starts among a row's `pitch` coefficients.
  Index length[max_levels + 1];
  Index offset[max_levels + 1];
  Index pitch;
  Real* coefficients;
  RowState<Real>* states;
  /// `levels` for each row.
  Real* cutoffs;
  double* sigmas;

  RANKFOLD_HD Real* band(Index row, int level) const { return coefficients + row * pitch + offset[level]; }
};

/// Room for a copy of each row's finest bands, laid out as they are.
template <class Real>
struct Spare {
  Real* values;
  Index pitch;

  RANKFOLD_HD Real* band(const Bands<Real>& bands, Index row, int level) const {
    return values + row * pitch + bands.offset[level];
  }
};

template <class Real>
struct LongCutoffs {
  static Index scratch_bytes(const CutoffRule& rule, const Bands<Real>& bands);
  /// Readies the scratch memory. It is apart from `choose` so as not to break the chain of kernels.
  static void clear(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, Scratch scratch);
  /// Fills in `bands.cutoffs`.
  static void choose(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, Scratch scratch);
};

/// The same for SURE, given the sigmas. It sorts the sizes of long bands into `spare`.
template <class Real>
void choose_by_sure(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, const Spare<Real>& spare);

}  // namespace rankfold::denoise
