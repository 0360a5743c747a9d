#pragma once

// Arrays that the ranks hold in their memory.

#include "io/file/staged_file.hpp"
#include "pipeline/files/scratch.hpp"
#include "pipeline/job.hpp"

namespace rankfold {

/// Reads some rows of a source that is not distributed into the device's memory, where passes will then find them. The
/// result stands for the whole source: it reads any other rows as before. It is not collective, and must not outlive
/// the job.
std::shared_ptr<const io::Source> hold(Job& job, std::shared_ptr<const io::Source> source, Range rows);

/// Collective. The same for all the rows of any source, on every rank. The source must outlive the result.
std::shared_ptr<const io::Source> hold_everywhere(Job& job, const io::Source& source);
bool is_held_everywhere(const io::Source& source);

/// Whether this rank's part of the array is in the device's memory.
bool lies_on(const Device& device, const io::Array& array);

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
