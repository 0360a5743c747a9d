#include "io/hdf5/records.hpp"

#if RANKFOLD_WITH_HDF5

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/point_fields.hpp"

namespace rankfold::io::hdf5 {
namespace {

/// None for a member that is one value.
std::vector<hsize_t> extents_of(hid_t member) {
  if (H5Tget_class(member) != H5T_ARRAY) return {};
  std::vector<hsize_t> extents(std::max(H5Tget_array_ndims(member), 0));
  H5Tget_array_dims2(member, extents.data());
  return extents;
}

Fields fields_of(hid_t record) {
  Fields fields(std::max(H5Tget_nmembers(record), 0));
  for (unsigned position = 0; position < fields.size(); ++position) {
    const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(record, position), H5free_memory);
    const Handle member(H5Tget_member_type(record, position));
    const std::vector<hsize_t> extents = extents_of(member);
    const auto dtype = extents.empty() ? number_type_of(member) : number_type_of(Handle(H5Tget_super(member)));
    fields[position] = {
        .name = name ? name.get() : "", .dtype = dtype.value_or(DType::uint8), .is_number = dtype.has_value()};
    for (const hsize_t extent : extents) fields[position].count *= static_cast<Index>(extent);
  }
  return fields;
}

/// The library picks out and converts the members that a record in memory has.
Handle row_type(hid_t record, const Fields& fields, const ChosenFields& chosen, const std::string& name) {
  Handle row(checked(H5Tcreate(H5T_COMPOUND, chosen.columns * size_of(chosen.dtype)), name));
  Index offset = 0;
  for (const Index position : chosen.positions) {
    const std::vector<hsize_t> extents = extents_of(Handle(H5Tget_member_type(record, position)));
    const Handle member = extents.empty()
                              ? type_of(chosen.dtype)
                              : Handle(H5Tarray_create2(type_of(chosen.dtype), extents.size(), extents.data()));
    if (H5Tinsert(row, fields[position].name.c_str(), offset, member) < 0)
      throw InputError("{}: a field is chosen twice; name each once", name);
    offset += fields[position].count * size_of(chosen.dtype);
  }
  return row;
}

class RecordTable final : public RowSource {
 public:
  RecordTable(const std::string& name, Index rows, const ChosenFields& chosen, Handle data_set, Handle row)
      : RowSource(name, chosen.dtype, table_shape(rows, chosen.columns)),
        data_set_(std::move(data_set)),
        row_(std::move(row)) {
    meaning() = chosen.meaning;
  }

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    const LibraryLock lock;
    const hsize_t start = rows.begin, count = rows.size();
    const Handle in_file(checked(H5Dget_space(data_set_), name()));
    checked(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, nullptr, &count, nullptr), name());
    checked(H5Dread(data_set_, row_, space_of({rows.size()}), in_file, H5P_DEFAULT, destination), name());
  }

  Handle data_set_;
  Handle row_;
};

}  // namespace

std::optional<DType> number_type_of(hid_t stored) {
  const H5T_class_t kind = H5Tget_class(stored);
  for (const DType dtype : all_dtypes) {
    if (kind != (is_float(dtype) ? H5T_FLOAT : H5T_INTEGER) || std::cmp_not_equal(H5Tget_size(stored), size_of(dtype)))
      continue;
    if (!is_float(dtype) && is_unsigned(dtype) != (H5Tget_sign(stored) == H5T_SGN_NONE)) continue;
    // Two-byte floats come in other layouts too, such as bfloat16, all of which float32 holds.
    const bool other_layout = dtype == DType::float16 && H5Tequal(stored, type_of(dtype, H5Tget_order(stored))) <= 0;
    return other_layout ? DType::float32 : dtype;
  }
  return std::nullopt;
}

std::unique_ptr<Source> open_records(Handle data_set, const ReadOptions& options, const std::string& name) {
  const Shape shape = shape_of(data_set, name);
  if (shape.size() != 1)
    throw InputError("{}: holds records of shape {}; only a list of them is read", name, to_string(shape));
  const Handle record(checked(H5Dget_type(data_set), name));
  const Fields fields = fields_of(record);
  const ChosenFields chosen(fields, options, name);
  return std::make_unique<RecordTable>(name, shape[0], chosen, std::move(data_set),
                                       row_type(record, fields, chosen, name));
}

}  // namespace rankfold::io::hdf5

#endif
