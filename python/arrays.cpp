#include "python/arrays.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "comm/binding.hpp"
#include "core/dtype.hpp"
#include "core/shape.hpp"
#include "python/labels.hpp"

namespace rankfold::python {
namespace {

[[noreturn]] void reject_type(const char* role, std::string_view type) {
  throw InputError("{} holds {}, and rankfold takes int8 to int64, uint8 to uint64, and float16 to float64{}", role,
                   type, type == "object" ? "; choose the columns that hold numbers, or stack a column of lists" : "");
}

nb::dlpack::dtype in_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = is_float(dtype) ? Code::Float : is_unsigned(dtype) ? Code::UInt : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(nb::dlpack::dtype type, const char* role) {
  for (const DType dtype : all_dtypes) {
    if (in_dlpack(dtype) == type) return dtype;
  }
  reject_type(role, "another type");
}

bool is_packed(const nb::ndarray<nb::ro>& array) {
  Index stride = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0; stride *= array.shape_ptr()[axis]) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return array.size() == 0;
  }
  return true;
}

Index box_bytes(const Streamed& array, const Shape& extent) {
  return element_count(extent, "a box") * size_of(array.dtype);
}

Reader reader_of(const Streamed& array, Call& call) {
  return {array.dtype, array.shape, [&](const Shape& start, const Shape& extent, void* values) {
            call.in_python([&] {
              const auto box = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(array.move(start, extent));
              if (static_cast<Index>(box.nbytes()) != box_bytes(array, extent))
                throw RunError("a slice has the wrong size");
              std::memcpy(values, box.data(), box.nbytes());
            });
          }};
}

// The values are copied, since a store may keep what it is given.
Writer writer_of(const Streamed& array, Call& call) {
  const auto write = [&](const Shape& start, const Shape& extent, const void* values) {
    call.in_python([&] { array.move(start, extent, nb::bytearray(values, box_bytes(array, extent))); });
  };
  return {array.dtype, array.shape, write, array.chunk_rows};
}

}  // namespace

Array::Array(nb::handle exported, const char* role, bool is_whole, bool written) : whole(is_whole) {
  if (nb::ndarray<> writable; written && nb::try_cast(exported, writable, false)) {
    owner = nb::ndarray<nb::ro>(writable);
  } else if (written || !nb::try_cast(exported, owner, false)) {
    throw InputError("{} is not an array of numbers that can be {}", role, written ? "written to" : "read");
  }
  if (!is_packed(owner)) throw InputError("{} is not contiguous, and its library gives no way to copy it", role);
  const int device = owner.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) gpu = owner.device_id();
  if (!gpu && device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    throw InputError("{} is neither in host memory nor on an NVIDIA GPU", role);
  }
  view = {const_cast<void*>(owner.data()), from_dlpack(owner.dtype(), role),
          Shape(owner.shape_ptr(), owner.shape_ptr() + owner.ndim()), gpu ? Place::gpu : Place::host};
}

Input input_of(nb::handle value, Call& call) {
  if (nb::isinstance<Array>(value)) {
    const auto& array = nb::cast<const Array&>(value);
    return array.whole ? whole(array.view) : array.view;
  }
  if (nb::isinstance<Tree>(value)) return nb::cast<const Tree&>(value);
  if (nb::isinstance<Gallery>(value)) return nb::cast<const Gallery&>(value);
  const auto& streamed = nb::cast<const Streamed&>(value);
  Input input = reader_of(streamed, call);
  input.labels = labels_of(streamed.labels, call);
  return input;
}

Output output_of(nb::handle value, Call& call) {
  if (nb::isinstance<Array>(value)) return nb::cast<const Array&>(value).view;
  if (nb::isinstance<Streamed>(value)) {
    const auto& streamed = nb::cast<const Streamed&>(value);
    Output output = writer_of(streamed, call);
    output.labels = labels_of(streamed.labels, call);
    return output;
  }
  const auto& wanted = nb::cast<const Wanted&>(value);
  Output output = Allocator([&wanted, &call](DType dtype, const Shape& shape) {
    View view;
    call.in_python([&] {
      const std::string_view name = name_of(dtype);
      view = nb::cast<const Array&>(wanted.allocate(nb::str(name.data(), name.size()), shape)).view;
    });
    return view;
  });
  output.unasked = wanted.unasked;
  return output;
}

DType dtype_named(const std::string& name, const char* role) {
  for (const DType dtype : all_dtypes) {
    if (name_of(dtype) == name) return dtype;
  }
  reject_type(role, name);
}

nb::ndarray<nb::array_api> allocate_on_gpu(int ordinal, const std::string& dtype_name, const Shape& shape) {
  using Block = std::shared_ptr<std::byte>;
  const DType dtype = parse_dtype(dtype_name);
  const GpuInfo& info = comm::choose_gpu(ordinal, 0);
  const CurrentGpu current(ordinal);
  auto block = std::make_unique<Block>(
      open_gpu(info, 1)->allocate_lasting(std::max<Index>(element_count(shape, "a result") * size_of(dtype), 1)));
  void* data = block->get();
  const nb::capsule owner(block.release(), [](void* held) noexcept { delete static_cast<Block*>(held); });
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  return {data, extents.size(), extents.data(), owner, nullptr, in_dlpack(dtype), nb::device::cuda::value, ordinal};
}

}  // namespace rankfold::python
