#pragma once

#include <optional>

#include "pipeline/job.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {

/// Gives every rank the same part of an input, of which each reads only its share.
class Gatherer {
 public:
  explicit Gatherer(Runtime& runtime) : runtime_(runtime) {}

  /// As Job::prefetch and Job::gather.
  void prefetch(const io::Source& source, const Rectangle& part);
  Resident take(const io::Source& source, const Rectangle& part);

 private:
  struct Gathering {
    const io::Source* source;
    Rectangle part;
    Buffer<std::byte> values;
    comm::Exchange exchange;
  };

  bool is_at_hand(const io::Source& source) const;
  Gathering start(const io::Source& source, const Rectangle& part) const;

  Runtime& runtime_;
  std::optional<Gathering> ahead_;
};

}  // namespace rankfold
