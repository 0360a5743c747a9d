#pragma once

// Reading arrays that the HDF5 library keeps in chunks, whether directly or through netCDF-C.

#include <functional>

#include "io/arrays/boxes.hpp"
#include "io/source.hpp"

namespace rankfold::io {

inline constexpr std::size_t chunk_cache_slots = 10007;
/// The library's own default. With 1, a chunk that has been read only in part is never evicted.
inline constexpr float chunk_preemption = 0.75F;

/// Room for two layers of chunks along the first axis, so that reading row by row unpacks each chunk once.
Index chunk_cache_bytes(const Shape& chunk, DType dtype, const Shape& shape);

/// Halves `box` between chunks until each part touches few enough. An empty `chunk` leaves it whole.
void for_each_batch(const Box& box, const Shape& chunk, const std::function<void(const Box&)>& visit);

/// An array that is read a box at a time.
class BoxSource : public Source {
 public:
  void read(Range elements, std::byte* destination) const final;
  /// Some columns of a table need only the chunks that hold them. Other runs may be many and short, and are swept.
  void read_rectangle(const Rectangle& part, std::byte* destination) const final;
  void read_box(const Box& box, std::byte* destination) const override = 0;

 protected:
  using Source::Source;

 private:
  void read_boxes(const Rectangle& part, std::byte* destination) const;
};

}  // namespace rankfold::io
