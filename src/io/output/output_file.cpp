#include "io/output/output_file.hpp"

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/arrays/views.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

constexpr Index copy_bytes = 2 * mebibyte;
constexpr int most_copy_threads = 8;
constexpr Index token_bytes = sizeof(Index);

const char* staging_suffix(bool resumable) { return resumable ? "resumable" : "partial"; }

/// Writes this rank's share of `values` in their format's own layout.
void copy_values(const Source& values, const OutputFormat& format, Index start, const Put& put, const Team& team) {
  const Index width = size_of(values.dtype());
  const Range own = balanced_part(values.size(), team.size, team.rank);
  parallel_for(std::min(team.threads, most_copy_threads), own.size(), copy_bytes / width, [&](Range some, int) {
    const Range elements{own.begin + some.begin, own.begin + some.end};
    std::vector<std::byte> piece(elements.size() * width);
    values.read(elements, piece.data());
    format.write(start, elements, piece.data(), put);
  });
}

}  // namespace

std::string OutputFile::staged_path() const {
  return StagedFile::path_for(destination_, staging_suffix(sharing_.resumable));
}

std::string OutputFile::converted_path() const { return StagedFile::path_for(destination_, "converted"); }

OutputFile::Array& OutputFile::add(std::unique_ptr<OutputFormat> format) {
  const OutputSpec& spec = format->spec();
  for (const Array& other : arrays_) {
    if (format->shares_files() && extends_a_copy() && other.format->spec().part != spec.part) continue;
    throw InputError("{}: two outputs have this name; give each its own", spec.name());
  }
  if (spec.transposed && !is_packed_ && staged_arrays_ > 0)
    throw std::logic_error("a turned output joined a file too late");
  is_packed_ |= spec.transposed;
  arrays_.emplace_back().format = std::move(format);
  return arrays_.back();
}

/// A copy notes the state of its original, which must not change meanwhile.
std::string OutputFile::trailer() const {
  return (extends_a_copy() ? bytes_of_value(original_) : "") + bytes_of_value(token_);
}

bool OutputFile::ends_in_token(const File& file) const {
  const Index size = file.size();
  return size >= std::ssize(trailer()) && file.read_up_to(size - token_bytes, token_bytes) == bytes_of_value(token_);
}

/// With no array, the end of the last. Stored checkpoints have room for the header before turned values.
Index OutputFile::packed_offset(const Array* array) const {
  Index offset = first().spec().transposed ? std::ssize(first().header()) : 0;
  for (const Array& earlier : arrays_) {
    if (&earlier == array) break;
    offset += earlier.format->spec().byte_count();
  }
  return offset;
}

Index OutputFile::lay_out(const File& file, const std::string& path, std::size_t from) const {
  Draft draft{file, path, destination_};
  for (const Array& array : arrays_) draft.arrays.push_back(&array.format->spec());
  Index size = 0;
  for (auto array = std::next(arrays_.begin(), static_cast<Index>(from)); array != arrays_.end(); ++array) {
    size = array->format->lay_out(draft);
  }
  return size;
}

void OutputFile::finish_layout(const File& file, Index size) {
  size_ = size;
  adopt_arrays();
  file.reserve(size + std::ssize(trailer()));
  file.write(size, trailer());
  if (sharing_.resumable || sharing_.spans_hosts) file.sync();
}

void OutputFile::create(Index token) {
  token_ = token;
  set_kept(false);
  staged_.reset();
  staged_ = StagedFile::create(destination_, staging_suffix(sharing_.resumable), name());
  // Of a run with a checkpoint and one without, each has claimed its own file before it looks at the other's.
  if (File::is_claimed(StagedFile::path_for(destination_, staging_suffix(!sharing_.resumable)))) {
    reject_busy_output(name());
  }
  hold_original();
  if (held_ && !staged_->take_owner_of(destination_)) {
    throw InputError("{}: the file has an owner or a group that its extended copy could not keep; choose another file",
                     name());
  }
  original_ = FileState::of(destination_);
  const File& file = staged_->file();
  finish_layout(file, is_packed_ ? packed_offset(nullptr) : lay_out(file, staged_path(), 0));
  if (sharing_.stays_open) return;
  staged_->close();
  held_.reset();
}

void OutputFile::hold_original() {
  if (held_ || !extends_a_copy() || FileState::of(destination_).size < 0) return;
  StagedFile::remove_earlier(destination_);
  held_.emplace(destination_, name());
}

void OutputFile::require_original_unchanged() const {
  if (!extends_a_copy() || original_ == FileState::of(destination_)) return;
  throw RunError("{}: the file changed while its copy was being extended; run again once it is complete", name());
}

void OutputFile::extend() {
  if (staged_arrays_ == arrays_.size()) return;
  const File file = reopen();
  file.truncate(size_);
  finish_layout(file, is_packed_ ? packed_offset(nullptr) : lay_out(file, staged_path(), staged_arrays_));
}

bool OutputFile::open(Index token) {
  token_ = token;
  if (!sharing_.leads && !sharing_.stays_open) return true;
  if (!exists_now(staged_path())) return false;
  File file = File::open_existing(staged_path(), name());
  if (sharing_.leads &&
      (!file.claim() || File::is_claimed(StagedFile::path_for(destination_, staging_suffix(false))))) {
    reject_busy_output(name());
  }
  if (!ends_in_token(file)) return false;
  size_ = file.size() - std::ssize(trailer());
  if (!extends_a_copy()) {
    if (size_ != (is_packed_ ? packed_offset(nullptr) : first().staged_size())) return false;
  } else {
    file.read(size_, &original_, sizeof(original_));
    if (sharing_.leads && sharing_.stays_open) hold_original();
    if (sharing_.leads && original_ != FileState::of(destination_)) return false;
  }
  staged_ = std::make_unique<StagedFile>(std::move(file), staged_path());
  staged_->set_kept(sharing_.resumable);
  if (!sharing_.stays_open) staged_->close();
  return true;
}

void OutputFile::set_kept(bool kept) {
  if (staged_) staged_->set_kept(kept);
}

/// A new handle. NFS promises to show other hosts' writes only to a file that is opened afterwards.
File OutputFile::reopen() const {
  if (sharing_.stays_open) return staged_->reopen();
  if (exists_now(staged_path())) {
    File file = File::open_existing(staged_path(), name());
    if (ends_in_token(file)) return file;
  }
  throw RunError("{}: another run is writing the same output, or removed {}", name(), staged_path());
}

Put OutputFile::writer_to(const File& file) const {
  const bool locks_ranges = sharing_.spans_hosts && !file.is_coherent_across_hosts();
  return [&file, locks_ranges](Index offset, const void* bytes, Index count) {
    locks_ranges ? file.write_under_lock(offset, bytes, count) : file.write(offset, bytes, count);
  };
}

void OutputFile::write(Array& array, const Rectangle& part, const std::byte* values) {
  const std::optional<File> opened = sharing_.stays_open ? std::nullopt : std::optional(reopen());
  const Put put = writer_to(opened ? *opened : staged_->file());
  const OutputFormat& format = *array.format;
  if (array.start < 0) array.start = is_packed_ ? packed_offset(&array) : format.find_values(staged_path());
  const Index width = size_of(format.spec().dtype);
  for_each_run(part, width, values, [&](Index offset, const std::byte* run, Index bytes) {
    if (is_packed_) return put(array.start + offset, run, bytes);
    format.write(array.start, {offset / width, (offset + bytes) / width}, run, put);
  });
  if (opened) opened->flush();
  is_written_ = true;
}

/// The leader's sync at the end reaches only what was written on its own host.
void OutputFile::settle(const File& file) const { sharing_.spans_hosts ? file.sync() : file.flush(); }

void OutputFile::flush(bool durable) {
  if (sharing_.stays_open) return durable ? staged_->file().sync() : settle(staged_->file());
  if ((durable || sharing_.spans_hosts) && is_written_.exchange(false)) reopen().sync();
}

bool OutputFile::begin_conversion() {
  if (!is_packed_ && !(first().converts() && first().needs_conversion(reopen()))) return false;
  converted_ = StagedFile::create(destination_, "converted", name());
  const File& file = converted_->file();
  if (!first().converts()) file.reserve(lay_out(file, converted_path(), 0));
  settle(file);
  if (!sharing_.stays_open) converted_->close();
  return true;
}

std::unique_ptr<Source> OutputFile::packed_values(const Array& array) const {
  const OutputSpec& spec = array.format->spec();
  if (!spec.transposed) return packed_source(reopen(), packed_offset(&array), spec.dtype, spec.shape);
  return transposed(
      packed_source(reopen(), packed_offset(&array), spec.dtype, Shape(spec.shape.rbegin(), spec.shape.rend())));
}

void OutputFile::convert(const Team& team) {
  if (!converted_) exists_now(converted_path());
  const File file = converted_ ? converted_->reopen() : File::open_existing(converted_path(), name());
  const Put put = writer_to(file);
  if (first().converts()) {
    Appender appender(team, put);
    first().convert(*(is_packed_ ? packed_values(arrays_.front()) : first().staged_values(reopen())), appender);
  } else {
    for (const Array& array : arrays_) {
      copy_values(*packed_values(array), *array.format, array.format->find_values(converted_path()), put, team);
    }
  }
  settle(file);
}

void OutputFile::seal() {
  require_original_unchanged();
  const File file = converted_ ? converted_->reopen() : reopen();
  if (!converted_) file.truncate(size_);
  if (sharing_.resumable) file.sync();
}

void OutputFile::publish() {
  hold_original();
  if (held_) held_->watch();
  require_original_unchanged();
  (converted_ ? converted_ : staged_)->rename_to(destination_, !extends_a_copy() || held_);
  if (!held_) return;
  held_->require_unopened();
  if (held_->file().state() != original_) reject_changed_file(name());
  held_.reset();
}

void OutputFile::take_back() noexcept {
  if (converted_) return converted_->take_back();
  staged_->take_back();
  try {
    staged_->reopen().write(size_, trailer());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a resume then starts afresh
  }
}

}  // namespace rankfold::io
