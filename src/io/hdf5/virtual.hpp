#pragma once

// The sources of a virtual data set. The library gives the fill value, and no error, for any that it cannot open,
// and it keeps open all that it has read.

#include <functional>
#include <vector>

#include "io/arrays/boxes.hpp"
#include "io/hdf5/library.hpp"

#if RANKFOLD_WITH_HDF5

namespace rankfold::io::hdf5 {

/// The part of a virtual data set that one source fills lies within `bounds`, and is selected in `space`.
struct Mapping {
  Box bounds;
  Handle space;
};

/// Opens each source in turn, and the sources of those, and shows each to `inspect`. One that cannot be opened is an
/// InputError.
std::vector<Mapping> checked_mappings(hid_t data_set, const Shape& shape, const std::string& name,
                                      const std::function<void(hid_t source)>& inspect);

/// How many sources may be open at once.
Index most_open_sources();

/// A virtual data set with more sources than that. Only closing it closes them, so it is closed whenever too many are
/// open, and opened again.
class ReopenedDataSet {
 public:
  ReopenedDataSet(std::vector<Mapping> mappings, std::function<Handle()> open);
  ReopenedDataSet(const ReopenedDataSet&) = delete;
  ~ReopenedDataSet();

  using Read = std::function<void(hid_t data_set, const Box& part)>;
  /// Cuts `box` into parts with few enough sources. The caller holds a LibraryLock.
  void for_each_part(const Box& box, const Read& read) const;

 private:
  void halve(std::vector<const Mapping*> near, const Box& box, const Read& read) const;
  hid_t with_room_for(const std::vector<const Mapping*>& wanted) const;

  std::vector<Mapping> mappings_;
  std::function<Handle()> open_;
};

/// For after the library has opened sources: an InputError if it may have run out of descriptors.
void require_spare_descriptor(const std::string& name);

}  // namespace rankfold::io::hdf5

#endif
