#pragma once

#include <list>

#include "io/file/original_file.hpp"
#include "io/file/staged_file.hpp"
#include "io/output/output_format.hpp"

namespace rankfold::io {

/// A file that all ranks write under a hidden name, and that rank 0 then publishes. It holds one array, or in HDF5 any
/// number.
///
/// Until it is published the file ends in the run's token, which shows that another host, or a resumed run, has opened
/// the very file that this run began.
class OutputFile {
 public:
  struct Sharing {
    /// Whether this is the rank that creates and publishes it.
    bool leads = true;
    bool spans_hosts = false;
    bool resumable = false;
    /// Of many files only the first does, and its claim stands for them all. The others are opened for each write.
    bool stays_open = true;
  };

  struct Array {
    std::unique_ptr<OutputFormat> format;
    /// Where its values start, once that is known.
    std::atomic<Index> start = -1;
  };

  OutputFile(std::string destination, Sharing sharing) : destination_(std::move(destination)), sharing_(sharing) {}

  /// As the user wrote it.
  const std::string& name() const { return first().spec().path; }
  const std::string& destination() const { return destination_; }
  std::string staged_path() const;
  bool leads() const { return sharing_.leads; }
  /// Whether it may hold several arrays, and so starts as a copy of any file that it will replace.
  bool extends_a_copy() const { return first().shares_files(); }

  /// It is an InputError if the file cannot hold it beside those that it has.
  Array& add(std::unique_ptr<OutputFormat> format);

  /// On the leader, for a new run. It is an InputError if a live run is writing the same output.
  void create(Index token);
  /// On the leader: makes room for any arrays that have been added since.
  void extend();
  /// Returns false if the file that `create(token)` made is not there.
  bool open(Index token);
  /// Takes the arrays that have been added since to have their room already.
  void adopt_arrays() { staged_arrays_ = arrays_.size(); }
  /// Whether to leave the staged file behind if the run ends unpublished.
  void set_kept(bool kept);

  /// `part` is of the array as the job writes it. Several threads write at once.
  void write(Array& array, const Rectangle& part, const std::byte* values);
  void flush(bool durable);

  /// On the leader, once all ranks have flushed. Returns whether the file needs `convert`.
  bool begin_conversion();
  /// On each rank of the team.
  void convert(const Team& team);

  /// On the leader: all of publishing but the last step.
  void seal();
  void publish();
  /// Undoes those two, or a failed attempt at them.
  void take_back() noexcept;

 private:
  const OutputFormat& first() const { return *arrays_.front().format; }
  std::string converted_path() const;
  std::string trailer() const;
  bool ends_in_token(const File& file) const;
  Index packed_offset(const Array* array) const;
  Index lay_out(const File& file, const std::string& path, std::size_t from) const;
  void finish_layout(const File& file, Index size);
  void hold_original();
  void require_original_unchanged() const;
  File reopen() const;
  Put writer_to(const File& file) const;
  void settle(const File& file) const;
  std::unique_ptr<Source> packed_values(const Array& array) const;

  std::string destination_;
  Sharing sharing_;
  std::list<Array> arrays_;
  std::size_t staged_arrays_ = 0;
  /// The staged file holds the bare arrays, one after another, and not the format's layout.
  bool is_packed_ = false;
  Index token_ = 0;
  /// On the leader: the size of the staged file without its trailer, and the state of the file that it is a copy of.
  Index size_ = 0;
  FileState original_;
  /// That file. Of many, only the first is held throughout, and the others while they are copied and replaced.
  std::optional<OriginalFile> held_;
  std::atomic<bool> is_written_ = false;
  std::unique_ptr<StagedFile> staged_;
  std::unique_ptr<StagedFile> converted_;
};

}  // namespace rankfold::io
