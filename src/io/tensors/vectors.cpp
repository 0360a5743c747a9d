#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/rows.hpp"
#include "io/tensors/tensors.hpp"

namespace rankfold::io {
namespace {

constexpr Index count_bytes = 4;

/// The count at `offset`.
Index read_count(const File& file, Index offset) {
  const std::string bytes = file.read_up_to(offset, count_bytes);
  if (std::ssize(bytes) < count_bytes)
    throw InputError("{}: the file is cut short: it ends within a count", file.name());
  return load<std::uint32_t>(bytes.data());
}

class PrefixedVectors final : public RecordSource {
 public:
  PrefixedVectors(File file, const Records& records, DType dtype, Index length)
      : RecordSource(std::move(file), records, dtype, length) {}

 private:
  void decode(const char* bytes, Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row, bytes += record_size(), destination += row_bytes()) {
      if (const Index length = load<std::uint32_t>(bytes); length != columns()) {
        throw InputError("{}: vector {} has {} values, and vector 0 has {}; all must have the same number", name(), row,
                         length, columns());
      }
      std::memcpy(destination, bytes + count_bytes, row_bytes());
    }
  }
};

/// Floats may be rounded, but not to infinity, and integers not at all.
template <class To, class From>
bool fits(From value) {
  if constexpr (!std::is_integral_v<From>) {
    return !std::isinf(static_cast<float>(value)) || std::isinf(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To>) {
    return std::in_range<To>(value);
  } else {
    return static_cast<long double>(static_cast<To>(value)) == static_cast<long double>(value);
  }
}

class VectorOutput final : public OutputFormat {
 public:
  VectorOutput(OutputSpec spec, std::string header, DType stored)
      : OutputFormat(std::move(spec), std::move(header)), stored_(stored) {}

  Index staged_size() const override {
    return std::ssize(header()) + offset_of(element_count(spec().shape, spec().path));
  }

  void write(Index start, Range elements, const std::byte* values, const Put& put) const override {
    std::vector<std::byte> bytes(offset_of(elements.end) - offset_of(elements.begin));
    visit(spec().dtype, [&]<class From>(From) {
      if constexpr (std::is_integral_v<From>) {
        if (stored_ == DType::int32) return narrow<std::int32_t, From>(elements, values, bytes.data());
      }
      narrow<float, From>(elements, values, bytes.data());
    });
    put(start + offset_of(elements.begin), bytes.data(), std::ssize(bytes));
  }

 private:
  bool counts_each() const { return header().empty(); }

  /// A vector's count goes with its first element.
  Index offset_of(Index element) const {
    const Index counts = counts_each() && element > 0 ? ceil_div(element, spec().column_count()) : 0;
    return counts * count_bytes + element * size_of(stored_);
  }

  template <class To, class From>
  void narrow(Range elements, const std::byte* values, std::byte* next) const {
    const Index length = spec().column_count();
    const bool counted = counts_each();
    for (Index i = 0, column = elements.begin % length; i < elements.size(); ++i) {
      if (column == 0 && counted) next = store(next, static_cast<std::int32_t>(length));
      const auto value = load<From>(reinterpret_cast<const char*>(values) + i * sizeof(From));
      if (!fits<To>(value)) {
        throw InputError("{}: row {} has the value {:.17g}, which {} cannot hold; use .npy or .h5", spec().path,
                         (elements.begin + i) / length, static_cast<double>(value), name_of(stored_));
      }
      next = store(next, static_cast<To>(value));
      if (++column == length) column = 0;
    }
  }

  DType stored_;
};

}  // namespace

std::unique_ptr<Source> open_vecs(const std::string& path, DType dtype) {
  File file = File::open_input(path);
  const Index size = file.size();
  const Index length = size == 0 ? 0 : read_count(file, 0);
  const Index record = count_bytes + length * size_of(dtype);
  if (size % record != 0 || (length == 0 && size > 0)) {
    throw InputError("{}: its {} bytes are not whole vectors of {} {} values; it is cut short, or of another format",
                     path, size, length, name_of(dtype));
  }
  return std::make_unique<PrefixedVectors>(std::move(file), Records{0, size / record, record}, dtype, length);
}

std::unique_ptr<Source> open_bin(const std::string& path, DType dtype) {
  File file = File::open_input(path);
  const Shape shape{read_count(file, 0), read_count(file, count_bytes)};
  const Index needed = element_count(shape, path) * size_of(dtype);
  const Index held = file.size() - 2 * count_bytes;
  // Files of true neighbours follow the indices with as many distances.
  if (held > needed && !(dtype == DType::int32 && held == 2 * needed)) {
    throw InputError("{}: {} of shape {} needs {} bytes of data, and it holds {}; check the extension", path,
                     name_of(dtype), to_string(shape), needed, held);
  }
  return packed_source(std::move(file), 2 * count_bytes, dtype, shape);
}

std::unique_ptr<OutputFormat> vector_output(OutputSpec spec, VectorLayout layout, DType stored) {
  const Index rows = spec.shape.empty() ? 1 : spec.shape[0], length = spec.column_count();
  const bool is_bin = layout == VectorLayout::bin;
  if (spec.shape.size() > 2 || !std::in_range<std::int32_t>(length) ||
      (is_bin ? !std::in_range<std::uint32_t>(rows) : length == 0 && rows > 0)) {
    throw InputError("{}: a file of vectors cannot have the shape {}; use .npy or .h5", spec.path,
                     to_string(spec.shape));
  }
  if (is_float(spec.dtype) && !is_float(stored)) {
    throw InputError("{}: holds integers, and this output is {}; use {}", spec.path, name_of(spec.dtype),
                     is_bin ? ".fbin" : ".fvecs");
  }
  const std::array counts{static_cast<std::uint32_t>(rows), static_cast<std::uint32_t>(length)};
  return std::make_unique<VectorOutput>(std::move(spec), is_bin ? bytes_of_value(counts) : "", stored);
}

}  // namespace rankfold::io
