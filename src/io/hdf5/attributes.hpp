#pragma once

// The attributes of HDF5 objects. The caller holds a LibraryLock, and errors name `owner`.

#include <optional>

#include "io/description.hpp"
#include "io/hdf5/library.hpp"

#if RANKFOLD_WITH_HDF5

namespace rankfold::io::hdf5 {

std::optional<Attribute> attribute_of(hid_t object, const char* key, const std::string& owner);
AttributeMap attributes_of(hid_t object, const std::string& owner);

/// The names of its axes, from its labels or an attribute that lists them. None if nothing names them so.
std::vector<std::string> labels_of(hid_t data_set, const std::string& owner);

/// Each axis's first dimension scale, which is invalid if it has none. None if no axis has.
std::vector<Handle> scales_of(hid_t data_set, const std::string& owner);

/// Replaces any of that name. One that holds nothing that could be read is left out. Returns false if it fails.
bool set_attribute(hid_t object, const std::string& key, const Attribute& attribute);

}  // namespace rankfold::io::hdf5

#endif
