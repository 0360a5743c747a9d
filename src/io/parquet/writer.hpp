#pragma once

// For the Parquet helper. Any failure is a std::exception.

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "core/dtype.hpp"
#include "io/message_buffer.hpp"

namespace rankfold::io::parquet_protocol {

/// Answers Question::write.
class TableWriter {
 public:
  std::string write(MessageBuffer& request) {
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    while (!request.is_spent()) {
      const std::string name = request.text();
      fields.push_back(arrow::field(name, columns.emplace_back(take_column(request))->type()));
    }
    const auto table = arrow::Table::Make(arrow::schema(fields), columns);
    if (!writer_) {
      parquet::WriterProperties::Builder properties;
      properties.memory_pool(pool())->compression(parquet::Compression::SNAPPY);
      PARQUET_ASSIGN_OR_THROW(writer_,
                              parquet::arrow::FileWriter::Open(*table->schema(), pool(), bytes_, properties.build()));
    }
    if (table->num_rows() > 0) PARQUET_THROW_NOT_OK(writer_->WriteTable(*table, table->num_rows()));
    if (columns.empty()) PARQUET_THROW_NOT_OK(std::exchange(writer_, {})->Close());
    return std::exchange(bytes_->waiting, {});
  }

 private:
  struct Bytes final : arrow::io::OutputStream {
    arrow::Status Close() override { return {}; }
    bool closed() const override { return false; }
    arrow::Result<std::int64_t> Tell() const override { return written; }
    arrow::Status Write(const void* data, std::int64_t count) override {
      waiting.append(static_cast<const char*>(data), count);
      written += count;
      return {};
    }
    using arrow::io::OutputStream::Write;

    std::string waiting;
    std::int64_t written = 0;
  };

  static arrow::MemoryPool* pool() { return arrow::system_memory_pool(); }

  static std::shared_ptr<arrow::Array> take_column(MessageBuffer& request) {
    const Index dtype = request.number(), length = request.number();
    const std::shared_ptr<arrow::Buffer> numbers = arrow::Buffer::FromString(request.text());
    const std::vector<std::string> texts = request.list(&MessageBuffer::text);
    std::shared_ptr<arrow::Array> column;
    if (dtype < 0) {
      arrow::StringBuilder builder(pool());
      PARQUET_THROW_NOT_OK(builder.AppendValues(texts));
      PARQUET_THROW_NOT_OK(builder.Finish(&column));
      if (!column->ValidateFull().ok()) throw std::runtime_error("a text is not UTF-8");
      return column;
    }
    const auto type = visit(static_cast<DType>(dtype), []<class T>(T) {
      if constexpr (std::is_same_v<T, Half>) {
        return arrow::float16();
      } else {
        return arrow::CTypeTraits<T>::type_singleton();
      }
    });
    column =
        arrow::MakeArray(arrow::ArrayData::Make(type, numbers->size() / type->byte_width(), {nullptr, numbers}, 0));
    if (length < 0) return column;
    PARQUET_ASSIGN_OR_THROW(column, arrow::FixedSizeListArray::FromArrays(column, static_cast<std::int32_t>(length)));
    return column;
  }

  std::shared_ptr<Bytes> bytes_ = std::make_shared<Bytes>();
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace rankfold::io::parquet_protocol
