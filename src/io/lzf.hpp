#pragma once

// LZF, which compresses PCD files and some HDF5 data sets, through the optional liblzf.

#include <span>

#include "core/error.hpp"

#if RANKFOLD_WITH_LZF
extern "C" {
#include <lzf.h>
}
#endif

namespace rankfold::io {

/// Without the library, throws the InputError for the input `name`.
inline void require_lzf(std::string_view name) {
  if (RANKFOLD_WITH_LZF) return;
  throw InputError("{}: its compression needs liblzf, which this build lacks; install liblzf-dev and build again",
                   name);
}

/// Returns how much of `room` was filled, or 0 if `packed` is damaged or needs more. Both are below 4 GiB.
inline std::size_t unpack_lzf([[maybe_unused]] std::span<const char> packed, [[maybe_unused]] std::span<char> room) {
#if RANKFOLD_WITH_LZF
  if (!packed.empty()) return lzf_decompress(packed.data(), packed.size(), room.data(), room.size());
#endif
  return 0;
}

}  // namespace rankfold::io
