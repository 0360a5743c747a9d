#pragma once

#include "pipeline/job.hpp"

namespace rankfold {

/// Reads some rows of a source that is not distributed into the device's memory, where passes will then find them. The
/// result stands for the whole source: it reads any other rows as before. It is not collective, and must not outlive
/// the job.
std::shared_ptr<const io::Source> hold(Job& job, std::shared_ptr<const io::Source> source, Range rows);

/// Whether this rank's part of the array is in the device's memory.
bool lies_on(const Device& device, const io::Array& array);

}  // namespace rankfold
