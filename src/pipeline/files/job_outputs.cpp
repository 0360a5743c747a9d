#include "pipeline/files/job_outputs.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "io/message_buffer.hpp"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

}  // namespace

JobOutputs::~JobOutputs() {
  files_.clear();
  for (; !made_folders_.empty(); made_folders_.pop_back()) rmdir(made_folders_.back().c_str());
}

JobOutputs::Declared JobOutputs::declare(const std::string& name, const io::OutputSpec& whole) {
  const comm::World& world = runtime_.world();
  io::FileSink& sink = sinks_.emplace_back(name, whole);
  Declared declared{&sink};
  bool is_first = true;
  for (io::OutputSpec& spec : io::outputs_named(name, whole)) {
    std::unique_ptr<io::OutputFormat> format = io::output_format(std::move(spec));
    if (is_first) declared.notices = format->notices();
    const std::string destination = io::destination_of(format->spec().path);
    const bool is_new = !writes_to(destination);
    if (is_new) {
      // A checkpoint vouches for all its outputs, so one rank answers for them.
      const auto owner = is_first || resumable_ ? 0 : std::ssize(files_) % world.size();
      are_shared_ |= owner != 0;
      io::OutputFile& file = files_.emplace_back(
          destination, io::OutputFile::Sharing{owner == world.rank(), world.spans_hosts(), resumable_, is_first});
      by_destination_[file.destination()] = &file;
    }
    io::OutputFile& file = *by_destination_.at(destination);
    io::OutputFile::Array& array = file.add(std::move(format));
    sink.add(file, array);
    waiting_.push_back({&file, array.format.get(), is_new, io::names_each_file(name)});
    is_first = false;
  }
  return declared;
}

std::vector<const io::OutputFormat*> JobOutputs::waiting_arrays() const {
  std::vector<const io::OutputFormat*> formats(waiting_.size());
  std::ranges::transform(waiting_, formats.begin(), &Waiting::format);
  return formats;
}

void JobOutputs::make_folders() {
  for (const Waiting& waiting : waiting_) {
    std::error_code error;  // creating the file will say what is wrong
    const fs::path folder = fs::path(waiting.file->destination()).parent_path();
    if (!waiting.needs_folder || fs::exists(folder, error)) continue;
    fs::path start;
    for (const fs::path& part : folder) {
      if (fs::create_directory(start /= part, error)) made_folders_.push_back(start);
    }
  }
}

void JobOutputs::share_folders() {
  io::MessageBuffer made;
  for (const std::string& folder : made_folders_) made.put(folder);
  made_folders_.clear();
  for (io::MessageBuffer all(runtime_.world().broadcast_text(made.bytes())); !all.is_spent();)
    made_folders_.emplace_back(all.text());
}

void JobOutputs::create(Index token) {
  std::vector<io::OutputFile*> fresh;
  std::vector<Waiting> others;
  std::ranges::copy_if(waiting_, std::back_inserter(others),
                       [](const Waiting& waiting) { return !waiting.file->leads(); });
  std::erase_if(waiting_, [](const Waiting& waiting) { return !waiting.file->leads(); });
  for (const Waiting& waiting : waiting_) {
    if (waiting.is_first) fresh.push_back(waiting.file);
  }
  // The first file's claim keeps a second run away from the others.
  if (!fresh.empty()) fresh.front()->create(token);
  parallel_for(runtime_.device().threads(), std::ssize(fresh), 1, [&](Range one, int /*thread*/) {
    if (one.begin > 0) fresh[one.begin]->create(token);
  });
  for (const Waiting& waiting : std::exchange(waiting_, std::move(others))) waiting.file->extend();
  if (const io::OutputFile* missing = open(token)) {
    throw RunError("{}: this rank does not see the file that rank 0 began; write to a folder that all hosts share",
                   missing->name());
  }
}

const io::OutputFile* JobOutputs::open(Index token) {
  for (const Waiting& waiting : waiting_) {
    if (waiting.is_first && !waiting.file->open(token)) return waiting.file;
  }
  for (const Waiting& waiting : std::exchange(waiting_, {})) waiting.file->adopt_arrays();
  return nullptr;
}

void JobOutputs::set_kept(bool kept) {
  for (io::OutputFile& file : files_) file.set_kept(kept);
}

/// A rank takes whole files if there are enough of them, and so does a thread.
void JobOutputs::convert(const std::vector<io::OutputFile*>& files) {
  comm::World& world = runtime_.world();
  const int threads = runtime_.device().threads();
  if (std::ssize(files) < world.size()) {
    const io::Team team = runtime_.team();
    for (io::OutputFile* file : files) file->convert(team);
    return;
  }
  const Index own = ceil_div(std::ssize(files) - world.rank(), world.size());
  const bool one_a_thread = own >= Index{4} * threads;
  parallel_for(one_a_thread ? threads : 1, own, 1, [&](Range one, int /*thread*/) {
    files[one.begin * world.size() + world.rank()]->convert({.threads = one_a_thread ? 1 : threads});
  });
}

void JobOutputs::finish() {
  comm::World& world = runtime_.world();
  std::vector<io::OutputFile*> files;
  for (io::OutputFile& file : files_) {
    file.flush(false);
    files.push_back(&file);
  }
  world.barrier();
  if (files.empty()) return;
  std::vector<Index> unfinished;
  for (Index file = 0; file < std::ssize(files); ++file) {
    if (files[file]->leads() && files[file]->begin_conversion()) unfinished.push_back(file);
  }
  std::vector<io::OutputFile*> converted;
  for (const Index file : runtime_.team().join(unfinished)) converted.push_back(files[file]);
  if (converted.empty()) return;
  convert(converted);
  world.barrier();
}

void JobOutputs::for_own_files(void (io::OutputFile::*step)()) {
  const auto take = [&] {
    for (io::OutputFile& file : files_) {
      if (file.leads()) (file.*step)();
    }
  };
  are_shared_ ? runtime_.world().together(take) : take();
}

void JobOutputs::publish() {
  for_own_files(&io::OutputFile::seal);
  for_own_files(&io::OutputFile::publish);
}

void JobOutputs::take_back() noexcept {
  for (io::OutputFile& file : files_) {
    if (file.leads()) file.take_back();
  }
}

}  // namespace rankfold
