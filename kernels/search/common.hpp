#pragma once

// What the searchers of both back ends do on the host.

#include "kernels/search/search.hpp"

namespace rankfold::search {

/// The frame of the gallery's kept codes or else a new one, whose centre is put at `centre` on the device. Whoever
/// `reads_once` learns a row's length too late to move it, so a cosine then has its centre at 0, if that will do.
Frame frame_for(const Device& device, const Plan& plan, const Vectors& gallery, double* centre,
                bool reads_once = false);

/// Whether a tile can be searched in a frame that an earlier one gave. Any frame gives true bounds.
inline bool serves(const Frame& frame, const Vectors& gallery) {
  return gallery.kept ? frame.centre == gallery.kept->frame.centre : frame.centre != nullptr;
}

/// Room for a kept codes, with its frame found and the rest still to be written.
KeptCodes begin_kept_codes(const Device& device, topk::Precision precision, Measure measure, Index dims,
                           const Vectors& gallery);

topk::Selection selection_for(const Plan& plan, const Vectors& probes, const Vectors& gallery);

/// `probe` and `row` count within their vectors.
[[noreturn]] void reject_values(const Vectors& vectors, Index row);
[[noreturn]] void reject_overflow(const Vectors& probes, Index probe, const Vectors& gallery, Index row);

}  // namespace rankfold::search
