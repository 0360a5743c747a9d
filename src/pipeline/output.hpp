#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "comm/shared_file.hpp"
#include "io/formats.hpp"
#include "io/staged_file.hpp"

namespace rankfold {

/// Where the output that a user calls `name` goes: through any symbolic link. It must be able to be a regular file.
std::filesystem::path destination_of(const std::string& name);

/// An array that all ranks write into one staged file, and that rank 0 then publishes.
///
/// Until it is published the file ends in the run's token, which shows that another host, or a resumed run, has opened
/// the very file that this run began.
class Output {
 public:
  Output(io::OutputSpec spec, comm::World& world, bool resumable);

  const io::OutputSpec& spec() const { return spec_; }

  /// On rank 0, for a new run.
  void create(Index token);
  /// Returns false if the file that `create(token)` made is not there.
  bool open(Index token);
  std::filesystem::path staged_path() const;
  /// Whether to leave the staged file behind if the run ends unpublished.
  void set_kept(bool kept) { staged_->set_kept(kept); }

  /// From host memory, on any thread.
  void write(const Rectangle& part, const std::byte* source);
  /// Makes this rank's writes visible to the others and, if `durable`, safe from a power cut.
  void flush(bool durable);
  std::unique_ptr<io::Source> read_back() const;

  /// On rank 0, once every rank has flushed: the part of publishing that takes time or space.
  void convert(int threads);
  void publish();

 private:
  Index end_of_data() const;
  void write_bytes(Index offset, const std::byte* source, Index bytes);

  io::OutputSpec spec_;
  io::OutputFormat format_;
  comm::World& world_;
  bool resumable_;
  std::filesystem::path destination_;
  std::optional<io::StagedFile> staged_;
  std::optional<io::StagedFile> converted_;
  std::unique_ptr<comm::SharedFile> shared_;
};

}  // namespace rankfold
