#pragma once

#include "core/buffer.hpp"

namespace rankfold::topk {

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

/// The bytes that a struct of arrays takes, whose constructor cuts them from its last argument.
template <class Arrays, class... Arguments>
Index bytes_for(const Arguments&... arguments) {
  Scratch measure;
  const Arrays unused(arguments..., measure);
  return measure.used();
}

}  // namespace rankfold::topk
