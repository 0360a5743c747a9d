#pragma once

#include "comm/world.hpp"
#include "io/sets/file_set.hpp"
#include "io/sets/listing.hpp"
#include "pipeline/checkpoint/identity.hpp"

namespace rankfold {

/// An input that is many files.
struct InputSet {
  /// Collective. Rank 0 lists the files, and each rank opens its share of them.
  InputSet(comm::World& world, const std::string& name, io::ReadOptions options);

  io::SetState state() const;
  /// Throws an InputError if any of these outputs is one of its files, or would be the next time.
  void refuse_to_include(const std::vector<std::string>& outputs) const;
  /// Adds its type and shape, and a checksum of its files' names, sizes and times of change.
  void add_to(Identity& identity) const;

  const std::vector<io::Member>& members() const { return source->files()->members; }

  std::shared_ptr<const io::Source> source;
};

}  // namespace rankfold
