#pragma once

#include "io/file/staged_file.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold {

std::unique_ptr<SpillArray> scratch_in_memory(Runtime& runtime, DType dtype, const Shape& shape,
                                              const std::vector<Range>& shares);

/// One rank's hold on a scratch file.
struct ScratchFile {
  /// Null if a resumed job's file is gone, which matters only if a pass that is left needs it.
  std::unique_ptr<io::StagedFile> staged;
  std::string name;
  bool is_resumable = false;
};

std::unique_ptr<SpillArray> scratch_in_file(Runtime& runtime, PhaseSeconds& seconds, DType dtype, const Shape& shape,
                                            ScratchFile file);

}  // namespace rankfold
