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
  /// On rank 0: stages the waiting arrays.
  void create(Index token);
  /// Opens what `create(token)` staged. Returns the first file that is not there, or else null.
  const io::OutputFile* open(Index token);
  void set_kept(bool kept);

  /// Collective. Completes the staged files.
  void finish();
  /// On rank 0. None is renamed before all are ready.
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

  void convert(const std::vector<io::OutputFile*>& files);

  Runtime& runtime_;
  bool resumable_;
  std::list<io::OutputFile> files_;
  std::map<std::string_view, io::OutputFile*> by_destination_;
  std::list<io::FileSink> sinks_;
  std::vector<Waiting> waiting_;
  std::vector<std::string> made_folders_;
};

}  // namespace rankfold
