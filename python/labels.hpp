#pragma once

#include "io/description.hpp"
#include "python/call.hpp"

namespace rankfold::python {

/// From a Labels of _labels.py, which must outlive the call. Null for None.
std::shared_ptr<const io::Labels> labels_of(nb::handle labels, Call& call);

}  // namespace rankfold::python
