#pragma once

// What parquet.cpp asks of the helper process that alone sees Arrow: helper_main.cpp, or helper.py.
//
// A request is a size and a MessageBuffer: the question, the file's path, and what the question takes. An answer is a
// Reply and its bytes.

#include "io/message_buffer.hpp"

namespace rankfold::io::parquet_protocol {

enum class Question : Index {
  /// Gives a MessageBuffer: a list of each row group's first row and the number of rows, and then the columns.
  layout,
  /// Takes a column. Gives a MessageBuffer with the length of its first list that is not null.
  length_of_lists,
  /// Takes the first row and the end of some in one group, the type wanted, a list of columns and one of their lengths.
  /// Gives the rows, in as many answers as it likes. A column that holds no numbers is NaN.
  rows,
  /// Takes a column that is no list, and the first row and the end of some in one group. Gives a MessageBuffer of their
  /// texts.
  texts,
  /// Takes columns, each as its name, its DType or -1, the length of its lists or -1, its numbers and a list of its
  /// texts. Gives the next bytes of a file, with these as a row group. With no columns it gives the file's last bytes.
  write,
};

struct Reply {
  /// If so, the bytes are the reason, and the helper ends.
  Index failed = 0;
  Index size = 0;
};

struct Column {
  std::string name;
  /// A DType, or -1 unless it holds numbers or lists of numbers.
  Index dtype = -1;
  bool is_list = false;
  /// As far as the file's statistics tell.
  bool has_nulls = false;
  /// Its numbers are decimal, and so are rounded.
  bool is_decimal = false;

  void put_in(MessageBuffer& message_buffer) const {
    message_buffer.put(name);
    for (const Index number : {dtype, Index{is_list}, Index{has_nulls}, Index{is_decimal}}) message_buffer.put(number);
  }
  static Column from(MessageBuffer& message_buffer) {
    return {message_buffer.text(), message_buffer.number(), message_buffer.number() != 0, message_buffer.number() != 0,
            message_buffer.number() != 0};
  }
};

}  // namespace rankfold::io::parquet_protocol
