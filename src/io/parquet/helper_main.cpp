// The program that runs Arrow, as a HelperProcess. Two versions of Arrow in one process share some of their globals, so
// it must stay out of a host that may have its own.

#include <arrow/scalar.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>
#include <parquet/statistics.h>

#include <map>
#include <numeric>

#include "io/helpers/helper_side.hpp"
#include "io/parquet/cursor.hpp"
#include "io/parquet/protocol.hpp"
#include "io/parquet/writer.hpp"

namespace rankfold::io::parquet_protocol {
namespace {

using Physical = parquet::Type;

constexpr Index bytes_a_reply = 128 * kibibyte;
constexpr Index stream_buffer_bytes = 256 * kibibyte;

std::optional<DType> dtype_of_column(const ColumnDescriptor& column) {
  if (column.max_repetition_level() > 1) return std::nullopt;
  const parquet::LogicalType& logical = *column.logical_type();
  const Physical::type physical = column.physical_type();
  if (logical.is_float16() && column.type_length() == sizeof(Half)) return DType::float16;
  if (logical.is_int() && (physical == Physical::INT32 || physical == Physical::INT64)) {
    const auto& integer = static_cast<const parquet::IntLogicalType&>(logical);
    for (const DType dtype : all_dtypes) {
      if (8 * size_of(dtype) == integer.bit_width() && is_unsigned(dtype) != integer.is_signed()) return dtype;
    }
  }
  if (logical.is_decimal()) return DType::float64;
  if (!logical.is_none()) return std::nullopt;
  if (physical == Physical::INT32) return DType::int32;
  if (physical == Physical::INT64) return DType::int64;
  if (physical == Physical::FLOAT) return DType::float32;
  if (physical == Physical::DOUBLE) return DType::float64;
  return std::nullopt;
}

/// The column's path without the levels that only spell out a list: "emb" for "emb.list.element".
std::string name_of_column(const ColumnDescriptor& column) {
  std::string name;
  for (const parquet::schema::Node* node = column.schema_node().get(); node->parent(); node = node->parent()) {
    const parquet::schema::Node& parent = *node->parent();
    const bool is_list_level = parent.logical_type()->is_list();
    const bool is_element = parent.parent() && parent.parent()->logical_type()->is_list() &&
                            static_cast<const parquet::schema::GroupNode&>(parent).field_count() == 1;
    if (!is_list_level && !is_element) name.insert(0, name.empty() ? node->name() : node->name() + ".");
  }
  return name;
}

void reply(std::string_view bytes, bool failed = false) {
  const Reply head{failed, std::ssize(bytes)};
  helper::send_all(&head, sizeof(head));
  helper::send_all(bytes.data(), bytes.size());
}

[[noreturn]] void fail(std::string_view reason) {
  reply(reason, true);
  _exit(0);
}

parquet::ReaderProperties reader_properties() {
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  // Otherwise a group's whole column would be held at once.
  properties.enable_buffered_stream();
  properties.set_buffer_size(stream_buffer_bytes);
  properties.set_page_checksum_verification(true);
  return properties;
}

class OpenTable {
 public:
  explicit OpenTable(const std::string& path) : path_(path) {
    file_ = parquet::ParquetFileReader::OpenFile(path, false, reader_properties());
    metadata_ = file_->metadata();
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      const Index rows = metadata_->RowGroup(group)->num_rows();
      if (rows < 0 || rows > std::numeric_limits<Index>::max() - starts_.back()) fail("its counts of rows are damaged");
      starts_.push_back(starts_.back() + rows);
    }
  }

  const std::string& path() const { return path_; }

  void tell_layout() const {
    MessageBuffer message_buffer;
    message_buffer.put(starts_);
    for (int position = 0; position < metadata_->num_columns(); ++position) {
      const ColumnDescriptor& described = *metadata_->schema()->Column(position);
      const std::optional<DType> dtype = dtype_of_column(described);
      Column column{name_of_column(described), dtype ? static_cast<Index>(*dtype) : -1,
                    described.max_repetition_level() > 0};
      column.is_decimal = described.logical_type()->is_decimal();
      for (int group = 0; dtype && group < metadata_->num_row_groups(); ++group) {
        const auto statistics = metadata_->RowGroup(group)->ColumnChunk(position)->statistics();
        if (statistics && statistics->HasNullCount() && statistics->null_count() > 0) column.has_nulls = true;
      }
      column.put_in(message_buffer);
    }
    reply(message_buffer.bytes());
  }

  void tell_length_of_lists(Index column) const {
    std::optional<Index> length;
    for (int group = 0; !length && group < metadata_->num_row_groups(); ++group) {
      if (starts_[group] == starts_[group + 1]) continue;
      const auto lists = cursor(group, column);
      for (Index row = starts_[group]; !length && row < starts_[group + 1]; ++row) length = lists->skip_row();
    }
    MessageBuffer message_buffer;
    message_buffer.put(length.value_or(0));
    reply(message_buffer.bytes());
  }

  /// It goes on from where the last read stopped, if it can. All reads of a file are of the same columns.
  void tell_rows(MessageBuffer& request) {
    const Range rows{request.number(), request.number()};
    const auto dtype = static_cast<DType>(request.number());
    const std::vector<Index> columns = request.list(&MessageBuffer::number),
                             lengths = request.list(&MessageBuffer::number);
    const int group = group_of(rows.begin);
    if (cursors_.empty() || next_row_ <= starts_[group] || next_row_ > rows.begin + 1 ||
        next_row_ > starts_[group + 1]) {
      cursors_.clear();
      for (const Index column : columns) cursors_.push_back(cursor(group, column));
      next_row_ = starts_[group];
    }
    const Index row_bytes = std::reduce(lengths.begin(), lengths.end()) * size_of(dtype);
    // The last row is wanted again if a read ended inside it.
    if (next_row_ > rows.begin) reply(std::string_view(values_).substr(values_.size() - row_bytes));
    for (std::size_t part = 0; next_row_ < rows.begin && part < cursors_.size(); ++part) {
      cursors_[part]->skip(rows.begin - next_row_, lengths[part]);
    }
    for (next_row_ = std::max(next_row_, rows.begin); next_row_ < rows.end;) {
      const Index count = std::min(rows.end - next_row_, ceil_div(bytes_a_reply, row_bytes));
      values_.resize(count * row_bytes);
      auto* corner = reinterpret_cast<std::byte*>(values_.data());
      for (std::size_t part = 0; part < cursors_.size(); corner += lengths[part++] * size_of(dtype)) {
        cursors_[part]->read(count, lengths[part], dtype, corner, row_bytes);
      }
      reply(values_);
      next_row_ += count;
    }
  }

  void tell_texts(MessageBuffer& request) {
    const auto column = static_cast<int>(request.number());
    const Range rows{request.number(), request.number()};
    const int group = group_of(rows.begin);
    if (std::exchange(texts_group_, group) != group) texts_.clear();
    std::shared_ptr<arrow::Table>& values = texts_[column];
    if (!values) {
      parquet::arrow::FileReaderBuilder builder;
      PARQUET_THROW_NOT_OK(builder.OpenFile(path_, false, reader_properties(), metadata_));
      PARQUET_ASSIGN_OR_THROW(const auto reader, builder.memory_pool(arrow::system_memory_pool())->Build());
      PARQUET_THROW_NOT_OK(reader->RowGroup(group)->ReadTable({column}, &values));
    }
    MessageBuffer message_buffer;
    for (Index row = rows.begin; row < rows.end; ++row) {
      PARQUET_ASSIGN_OR_THROW(auto value, values->column(0)->GetScalar(row - starts_[group]));
      if (value->is_valid && value->type->id() == arrow::Type::DICTIONARY) {
        PARQUET_ASSIGN_OR_THROW(value, static_cast<const arrow::DictionaryScalar&>(*value).GetEncodedValue());
      }
      message_buffer.put(value->is_valid ? value->ToString() : "");
    }
    reply(message_buffer.bytes());
  }

 private:
  int group_of(Index row) const {
    return static_cast<int>(std::ranges::upper_bound(starts_, row) - starts_.begin() - 1);
  }

  std::unique_ptr<Cursor> cursor(int group, Index column) const {
    const ColumnDescriptor& described = *metadata_->schema()->Column(static_cast<int>(column));
    const std::optional<DType> dtype = dtype_of_column(described);
    if (!dtype) return std::make_unique<BlankCursor>();
    const auto of_decimals = [&]<class Stored>(Stored) -> std::unique_ptr<Cursor> {
      return std::make_unique<TypedCursor<Stored, double>>(*file_->RowGroup(group), column, starts_[group]);
    };
    if (described.logical_type()->is_decimal()) {
      if (described.physical_type() == Physical::INT32) return of_decimals(parquet::Int32Type{});
      if (described.physical_type() == Physical::INT64) return of_decimals(parquet::Int64Type{});
      if (described.physical_type() == Physical::BYTE_ARRAY) return of_decimals(parquet::ByteArrayType{});
      return of_decimals(parquet::FLBAType{});
    }
    return visit(*dtype, [&]<class Value>(Value) -> std::unique_ptr<Cursor> {
      using Integer = std::conditional_t<sizeof(Value) == 8, parquet::Int64Type, parquet::Int32Type>;
      using Wide = std::conditional_t<sizeof(Value) == 8, parquet::DoubleType, parquet::FloatType>;
      using Real = std::conditional_t<sizeof(Value) == 2, parquet::FLBAType, Wide>;
      using Stored = std::conditional_t<std::is_integral_v<Value>, Integer, Real>;
      return std::make_unique<TypedCursor<Stored, Value>>(*file_->RowGroup(group), column, starts_[group]);
    });
  }

  std::string path_;
  std::unique_ptr<parquet::ParquetFileReader> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  /// Each group's first row, and then the number of rows.
  std::vector<Index> starts_{0};
  std::vector<std::unique_ptr<Cursor>> cursors_;
  Index next_row_ = 0;
  std::string values_;
  /// Whole columns of one group.
  std::map<int, std::shared_ptr<arrow::Table>> texts_;
  int texts_group_ = -1;
};

void serve() {
  std::optional<OpenTable> table;
  TableWriter writer;
  for (Index size = 0; helper::receive(&size, sizeof(size));) {
    std::string bytes(size, '\0');
    if (!helper::receive(bytes.data(), bytes.size())) return;
    MessageBuffer request(std::move(bytes));
    const auto question = static_cast<Question>(request.number());
    const std::string path = request.text();
    if (question == Question::write) {
      reply(writer.write(request));
      continue;
    }
    if (!table || table->path() != path) table.emplace(path);
    if (question == Question::layout) table->tell_layout();
    if (question == Question::length_of_lists) table->tell_length_of_lists(request.number());
    if (question == Question::rows) table->tell_rows(request);
    if (question == Question::texts) table->tell_texts(request);
  }
}

}  // namespace
}  // namespace rankfold::io::parquet_protocol

int main(int /*count*/, char** arguments) {
  using namespace rankfold::io;
  helper::start(arguments[0], [](int /*signal*/) { parquet_protocol::fail("it is damaged, and crashes Arrow"); });
  close(HelperProcess::file_descriptor);  // it is given each file by name
  try {
    parquet_protocol::serve();
  } catch (const std::exception& error) {
    parquet_protocol::fail(error.what());
  }
  _exit(0);
}
