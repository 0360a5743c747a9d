#pragma once

// Inputs that are decoded a chunk at a time, which no pass should do again and again.

#include "algorithms/axes.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

/// For a job to which the order of the elements is nothing. If the first is stored in chunks, all of these arrays of
/// its shape are made to follow them, so that a pass decodes each once. Some may be null.
void follow_chunks(Job& job, std::initializer_list<SourcePointer*> sources);

/// Collective. A plain copy in scratch space, made along the chunks. Null if there is no room.
std::unique_ptr<SpillArray> decoded_copy(Job& job, const io::Source& data, const std::string& folder,
                                         const Output& out);

enum class ReadingOrder { by_rows, by_columns };

/// An input of a job whose order is fixed, or a decoded copy if that order goes against its chunks or lines.
class Readable {
 public:
  /// Collective, once the outputs are declared.
  Readable(Job& job, const io::Source& data, ReadingOrder order, const std::string& folder, const Output& out);

  const io::Source* get() const { return copy_ ? &copy_->source() : &data_; }

 private:
  const io::Source& data_;
  std::unique_ptr<SpillArray> copy_;
};

}  // namespace rankfold::algorithms
