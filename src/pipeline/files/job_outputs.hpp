#pragma once

#include <list>
#include <map>

#include "io/output/file_sink.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {

/// The files that a job writes its arrays to.
class JobOutputs {
 public:
  JobOutputs(Runtime& runtime, bool resumable) : runtime_(runtime), resumable_(resumable) {}
  JobOutputs(const JobOutputs&) = delete;
  ~JobOutputs();

  struct Declared {
    io::Sink* sink = nullptr;
    std::vector<std::string> notices;
  };
  /// `name` is FILE or FILE:PART, and may hold {stem}.
  Declared declare(const std::string& name, const io::OutputSpec& whole);

  bool empty() const { return files_.empty(); }
  /// The arrays that are declared and not yet opened.
  std::vector<const io::OutputFormat*> waiting_arrays() const;
  bool writes_to(const std::string& destination) const { return by_destination_.contains(destination); }
  const std::list<io::OutputFile>& files() const { return files_; }

  /// On rank 0: makes the folders that the waiting {stem} outputs need. They go again if they are left empty.
  void make_folders();
  /// Collective. If the job fails, the last rank to remove its files can then remove those folders.
  void share_folders();
  /// Whether the ranks share out the creating and publishing of files. Otherwise rank 0 does it all.
  bool are_shared() const { return are_shared_; }
  /// First on rank 0, and then on the others: stages this rank's waiting arrays, and opens the rest.
  void create(Index token);
  /// Opens what `create(token)` staged. Returns the first file that is not there, or else null.
  const io::OutputFile* open(Index token);
  void set_kept(bool kept);

  /// Collective. Completes the staged files.
  void finish();
  /// On rank 0 or, if they are shared, collective. None is renamed before all are ready.
  void publish();
  void take_back() noexcept;

 private:
  struct Waiting {
    io::OutputFile* file;
    const io::OutputFormat* format;
    /// Whether the file came with it.
    bool is_first;
    bool needs_folder;
  };

  void for_own_files(void (io::OutputFile::*step)());
  void convert(const std::vector<io::OutputFile*>& files);

  Runtime& runtime_;
  bool resumable_;
  bool are_shared_ = false;
  std::list<io::OutputFile> files_;
  std::map<std::string_view, io::OutputFile*> by_destination_;
  std::list<io::FileSink> sinks_;
  std::vector<Waiting> waiting_;
  std::vector<std::string> made_folders_;
};

}  // namespace rankfold
