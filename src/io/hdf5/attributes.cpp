#include "io/hdf5/attributes.hpp"

#if RANKFOLD_WITH_HDF5

#include <algorithm>

#include "io/lines/cells.hpp"

namespace rankfold::io::hdf5 {
namespace {

std::vector<std::string> read_texts(hid_t attribute, hid_t type, hssize_t count, const std::string& owner) {
  std::vector<char*> held(count);
  checked(H5Aread(attribute, type, static_cast<void*>(held.data())), owner);
  std::vector<std::string> texts;
  for (char* text : held) {
    texts.emplace_back(text ? text : "");
    H5free_memory(text);
  }
  return texts;
}

/// Whether a value of this type is all in its own bytes, and so means the same in another file.
bool is_self_contained(hid_t type) {
  if (H5Tdetect_class(type, H5T_VLEN) != 0 || H5Tdetect_class(type, H5T_REFERENCE) != 0) return false;
  return H5Tget_class(type) == H5T_STRING || H5Tdetect_class(type, H5T_STRING) == 0;
}

}  // namespace

std::optional<Attribute> attribute_of(hid_t object, const char* key, const std::string& owner) {
  if (checked(H5Aexists(object, key), owner) == 0) return std::nullopt;
  const Handle attribute(checked(H5Aopen(object, key, H5P_DEFAULT), owner));
  const Handle type(checked(H5Aget_type(attribute), owner));
  const Handle space(checked(H5Aget_space(attribute), owner));
  const hssize_t count = checked(H5Sget_simple_extent_npoints(space), owner);
  Attribute value{.shape = shape_in(space, owner)};
  if (count == 0) return value;
  if (H5Tget_class(type) == H5T_INTEGER) value.dtype = DType::int64;
  if (H5Tis_variable_str(type) > 0) {
    value.texts = read_texts(attribute, type, count, owner);
    return value;
  }
  if (!is_self_contained(type)) return value;

  const Handle own_type(H5Tcopy(type));  // no longer one that the file names
  std::size_t size = 0;
  checked(H5Tencode(own_type, nullptr, &size), owner);
  value.hdf5_type.resize(size);
  checked(H5Tencode(own_type, value.hdf5_type.data(), &size), owner);
  const std::size_t width = H5Tget_size(type);
  value.hdf5_bytes.resize(count * width);
  checked(H5Aread(attribute, type, value.hdf5_bytes.data()), owner);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_INTEGER || kind == H5T_FLOAT) {
    value.numbers.resize(count);
    checked(H5Aread(attribute, H5T_NATIVE_LDOUBLE, value.numbers.data()), owner);
  }
  for (hssize_t i = 0; kind == H5T_STRING && i < count; ++i) {
    const std::string_view padded = std::string_view(value.hdf5_bytes).substr(i * width, width);
    value.texts.emplace_back(trimmed(padded.substr(0, padded.find('\0'))));
  }
  return value;
}

AttributeMap attributes_of(hid_t object, const std::string& owner) {
  std::vector<std::string> keys;
  const auto collect = [](hid_t, const char* key, const H5A_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(key);
    return 0;
  };
  checked(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &keys), owner);
  AttributeMap attributes;
  for (const std::string& key : keys) attributes[key] = attribute_of(object, key.c_str(), owner).value_or(Attribute{});
  return attributes;
}

std::vector<std::string> labels_of(hid_t data_set, const std::string& owner) {
  const std::size_t count = shape_of(data_set, owner).size();
  // HDF5's own, then those of PRODML, of the Geothermal Data Repository and of xarray.
  for (const char* key : {"DIMENSION_LABELS", "Dimensions", "DasDimensions", "_ARRAY_DIMENSIONS"}) {
    const std::optional<Attribute> found = attribute_of(data_set, key, owner);
    if (found && found->texts.size() == count) return found->texts;
  }
  return {};
}

std::vector<Handle> scales_of(hid_t data_set, const std::string& owner) {
  if (H5Aexists(data_set, "DIMENSION_LIST") <= 0) return {};
  const Handle attribute(checked(H5Aopen(data_set, "DIMENSION_LIST", H5P_DEFAULT), owner));
  const Handle type(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> lists(shape_of(data_set, owner).size());
  if (std::cmp_not_equal(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))), lists.size()) ||
      H5Aread(attribute, type, lists.data()) < 0) {
    return {};
  }
  std::vector<Handle> scales;
  for (const hvl_t& list : lists) {
    scales.emplace_back(list.len > 0 ? H5Rdereference2(data_set, H5P_DEFAULT, H5R_OBJECT, list.p) : H5I_INVALID_HID);
    H5free_memory(list.p);
  }
  return scales;
}

bool set_attribute(hid_t object, const std::string& key, const Attribute& attribute) {
  const auto write = [&](const Handle& stored, hid_t given, const void* values) {
    if (H5Aexists(object, key.c_str()) > 0) H5Adelete(object, key.c_str());
    const Handle made(H5Acreate2(object, key.c_str(), stored, space_of(attribute.shape), H5P_DEFAULT, H5P_DEFAULT));
    return made >= 0 && H5Awrite(made, given, values) >= 0;
  };
  if (!attribute.hdf5_type.empty()) {
#if H5_VERSION_GE(2, 0, 0)
    const Handle type(H5Tdecode2(attribute.hdf5_type.data(), attribute.hdf5_type.size()));
#else
    const Handle type(H5Tdecode(attribute.hdf5_type.data()));
#endif
    return write(type, type, attribute.hdf5_bytes.data());
  }
  if (!attribute.numbers.empty()) return write(type_of(attribute.dtype), H5T_NATIVE_LDOUBLE, attribute.numbers.data());
  if (attribute.texts.empty()) return true;
  const Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  std::vector<const char*> texts(attribute.texts.size());
  std::ranges::transform(attribute.texts, texts.begin(), &std::string::c_str);
  return write(type, type, static_cast<const void*>(texts.data()));
}

}  // namespace rankfold::io::hdf5

#endif
