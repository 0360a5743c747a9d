#pragma once

// For the Parquet helper. Any failure is a std::exception.

#include <arrow/memory_pool.h>
#include <arrow/util/decimal.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <stdexcept>

#include "core/dtype.hpp"

namespace rankfold::io::parquet_protocol {

using parquet::ColumnDescriptor;

inline constexpr Index entries_a_batch = 8192;

/// Goes through one column of one row group, and only forwards.
class Cursor {
 public:
  virtual ~Cursor() = default;
  /// Passes over the next row, and returns how many values it has. None if it is null.
  virtual std::optional<Index> skip_row() = 0;
  /// Passes over rows that should have `length` values.
  virtual void skip(Index rows, Index length) = 0;
  /// Writes the next `rows` rows of `length` values, `pitch` bytes apart, as the column's type or as float64.
  /// Nulls become NaN.
  virtual void read(Index rows, Index length, DType dtype, std::byte* destination, Index pitch) = 0;
};

/// For a column that holds no numbers, and so reads as float64 NaN.
class BlankCursor final : public Cursor {
 public:
  std::optional<Index> skip_row() override { return 1; }
  void skip(Index /*rows*/, Index /*length*/) override {}
  void read(Index rows, Index /*length*/, DType /*dtype*/, std::byte* destination, Index pitch) override {
    const auto blank = quiet_nan<double>();
    for (; rows > 0; --rows, destination += pitch) std::memcpy(destination, &blank, sizeof(blank));
  }
};

/// The float64 nearest to a decimal. Arrow's own conversion may be off by a rounding.
template <class Stored>
double nearest_to_decimal(const Stored& stored, const ColumnDescriptor& column) {
  arrow::Decimal256 digits;
  if constexpr (std::is_integral_v<Stored>) {
    digits = stored;
  } else if constexpr (std::is_same_v<Stored, parquet::ByteArray>) {
    PARQUET_ASSIGN_OR_THROW(digits, arrow::Decimal256::FromBigEndian(stored.ptr, stored.len));
  } else {
    PARQUET_ASSIGN_OR_THROW(digits, arrow::Decimal256::FromBigEndian(stored.ptr, column.type_length()));
  }
  return std::strtod(digits.ToString(column.type_scale()).c_str(), nullptr);
}

/// An entry of this definition level or more is an element, though perhaps a null one. One less is an empty list.
inline int element_level(const ColumnDescriptor& column) {
  if (column.max_repetition_level() == 0) return 0;
  int level = column.max_definition_level();
  for (const parquet::schema::Node* node = column.schema_node().get(); !node->is_repeated(); node = node->parent()) {
    if (node->is_optional()) --level;
  }
  return level;
}

/// Reads a column that is stored as `Stored` and holds values of type `Value`.
template <class Stored, class Value>
class TypedCursor final : public Cursor {
 public:
  /// `first_row` is the number of the group's first row, for messages.
  TypedCursor(parquet::RowGroupReader& group, int column, Index first_row)
      : group_rows_(group.metadata()->num_rows()),
        group_entries_(group.metadata()->ColumnChunk(column)->num_values()),
        row_(first_row) {
    std::unique_ptr<parquet::PageReader> pages = group.GetColumnPageReader(column);
    pages->set_data_page_filter([this](const parquet::DataPageStats& page) {
      const bool is_skipped = page.num_values <= entries_to_skip_;
      if (is_skipped) entries_to_skip_ -= page.num_values;
      return is_skipped;
    });
    const ColumnDescriptor* description = group.metadata()->schema()->Column(column);
    reader_ = std::static_pointer_cast<parquet::TypedColumnReader<Stored>>(
        parquet::ColumnReader::Make(description, std::move(pages), arrow::system_memory_pool()));
    value_level_ = description->max_definition_level();
    element_level_ = element_level(*description);
  }

  /// Where every row has as many entries, whole pages are passed over without being unpacked.
  void skip(Index rows, Index length) override {
    if (group_entries_ % length != 0 || group_entries_ / length != group_rows_) {
      for (; rows > 0; --rows) skip_row();
      return;
    }
    row_ += rows;
    for (entries_to_skip_ = rows * length; has_entry() && entries_to_skip_ > 0;) {
      const Index count = std::min(entries_to_skip_, entries_ - entry_);
      value_ += std::count(definitions_.begin() + entry_, definitions_.begin() + entry_ + count, value_level_);
      entry_ += count;
      entries_to_skip_ -= count;
    }
    if (has_entry() && repetitions_[entry_] != 0) {
      throw std::runtime_error("the lists before row " + std::to_string(row_) +
                               " differ in length; all must have as many values");
    }
  }

  std::optional<Index> skip_row() override {
    return next_row([](Index /*position*/, const Value* /*value*/) {});
  }

  void read(Index rows, Index length, DType dtype, std::byte* destination, Index pitch) override {
    auto read_one = &TypedCursor::read_row<Value>;
    if (dtype != dtype_of<Value>) read_one = &TypedCursor::read_row<double>;
    for (; rows > 0; --rows, destination += pitch) (this->*read_one)(length, destination);
  }

 private:
  /// Whether the next row has that many values, and ends within a batch that has no nulls.
  bool is_plain_row(Index length) const {
    if (has_nulls_ || entry_ + length >= entries_ || repetitions_[entry_ + length] == 1) return false;
    return std::count(&repetitions_[entry_ + 1], &repetitions_[entry_ + length], 1) == length - 1;
  }

  template <class Out>
  void read_row(Index length, std::byte* destination) {
    if (is_plain_row(length)) {
      const auto* values = &values_[value_];
      for (Index i = 0; i < length; ++i) {
        const auto out = static_cast<Out>(value_of(values[i]));
        std::memcpy(destination + i * sizeof(Out), &out, sizeof(Out));
      }
      entry_ += length;
      value_ += length;
      ++row_;
      return;
    }
    const Index row = row_;
    const auto put = [&](Index position, const Value* value) {
      if (position >= length) return;
      const Out out = value ? static_cast<Out>(*value) : null_as<Out>(row);
      std::memcpy(destination + position * sizeof(Out), &out, sizeof(Out));
    };
    const std::optional<Index> found = next_row(put);
    for (Index position = 0; !found && position < length; ++position) put(position, nullptr);
    if (found && *found != length) {
      throw std::runtime_error("row " + std::to_string(row) + " has " + std::to_string(*found) +
                               " values, and the first has " + std::to_string(length) + "; all must have as many");
    }
  }

  template <class Out>
  static Out null_as(Index row) {
    if constexpr (std::is_integral_v<Out>) {
      throw std::runtime_error("row " + std::to_string(row) + " has a null among integers; save the column as floats");
    } else if constexpr (std::is_same_v<Out, Half>) {
      return Half::from(quiet_nan<float>());
    } else {
      return quiet_nan<Out>();
    }
  }

  /// Calls `take` for each element, with no value if it is null.
  template <class Take>
  std::optional<Index> next_row(const Take& take) {
    if (!has_entry()) throw std::runtime_error("a column ends before row " + std::to_string(row_));
    ++row_;
    if (const int level = definitions_[entry_]; level < element_level_) {
      ++entry_;
      return level + 1 == element_level_ ? std::optional<Index>(0) : std::nullopt;
    }
    Index count = 0;
    do {
      if (definitions_[entry_++] == value_level_) {
        const Value value = value_of(values_[value_++]);
        take(count++, &value);
      } else {
        take(count++, nullptr);
      }
    } while (has_entry() && repetitions_[entry_] != 0);
    return count;
  }

  Value value_of(const typename Stored::c_type& stored) const {
    if constexpr (std::is_same_v<Value, double> && !std::is_same_v<Stored, parquet::DoubleType>) {
      return nearest_to_decimal(stored, *reader_->descr());
    } else if constexpr (std::is_same_v<Value, Half>) {
      Half value{};
      std::memcpy(&value, stored.ptr, sizeof(value));
      return value;
    } else {
      return static_cast<Value>(stored);
    }
  }

  bool has_entry() {
    if (entry_ < entries_) return true;
    entry_ = value_ = 0;
    std::int64_t values_read = 0;
    entries_ =
        reader_->ReadBatch(entries_a_batch, definitions_.data(), repetitions_.data(), values_.data(), &values_read);
    if (values_read != std::count(definitions_.begin(), definitions_.begin() + entries_, value_level_)) {
      throw std::runtime_error("a page is damaged near row " + std::to_string(row_));
    }
    has_nulls_ = values_read != entries_;
    return entries_ > 0;
  }

  std::shared_ptr<parquet::TypedColumnReader<Stored>> reader_;
  int value_level_ = 0;
  int element_level_ = 0;
  Index group_rows_;
  Index group_entries_;
  Index row_;
  Index entries_to_skip_ = 0;
  // Levels that a column does not store stay zero.
  std::array<std::int16_t, entries_a_batch> definitions_{};
  std::array<std::int16_t, entries_a_batch> repetitions_{};
  std::array<typename Stored::c_type, entries_a_batch> values_{};
  Index entries_ = 0;
  bool has_nulls_ = false;
  Index entry_ = 0;
  Index value_ = 0;
};

}  // namespace rankfold::io::parquet_protocol
