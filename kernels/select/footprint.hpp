#pragma once

#include "core/index.hpp"

namespace rankfold::select {

/// What comparing a block of probes with tiles of a gallery takes of a device's memory.
struct Footprint {
  /// For as long as the block lasts.
  Index resident_bytes = 0;
  /// For a tile of up to the given number of rows.
  Index scratch_bytes = 0;
  /// The tile that it works best with, and what other tiles should be a multiple of.
  Index preferred_rows = 0;
  Index granule = 1;
  /// If it likes larger tiles of a gallery that is on the device already.
  Index preferred_rows_in_place = 0;
};

}  // namespace rankfold::select
