#include "pipeline/files/job_files.hpp"

#include <algorithm>
#include <random>

#include "io/file/signal_hold.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold {
namespace {

/// The ranks share the scanning of a text that is this long.
constexpr Index least_shared_bytes = mebibyte;

Index random_token() {
  std::random_device entropy;
  return static_cast<Index>(std::uint64_t{entropy()} << 32 | entropy());
}

}  // namespace

JobFiles::JobFiles(Runtime& runtime, const std::optional<Checkpointing>& checkpointing, const Hooks& hooks)
    : runtime_(runtime), checkpointing_(checkpointing), hooks_(hooks), outputs_(runtime, checkpointing.has_value()) {
  if (checkpointing) checkpoint_.emplace(checkpointing->folder, runtime.device());
}

std::shared_ptr<const io::Source> JobFiles::input(const std::string& name, io::ReadOptions options) {
  if (opened_) throw std::logic_error("an input was opened after the first pass");
  options.threads = runtime_.device().threads();
  // Rank 0 decides, since hosts may see different files, and the ranks must make the same calls.
  if (runtime_.world().broadcast({runtime_.world().leads() && io::names_many_files(name)}).front()) {
    return note_input(sets_.emplace_back(runtime_.world(), name, std::move(options)).source);
  }
  io::File file = io::File::open_input(options.raw_dtype ? name : io::file_of(name));
  const io::FileState state = file.state();
  options.part = name.substr(std::min(file.name().size() + 1, name.size()));
  // Only ranks that see the very same file are sure to make the same calls.
  const std::vector<Index> seen{state.size, state.changed_seconds, state.changed_nanoseconds};
  const std::vector<Index> leaders = runtime_.world().broadcast(seen);
  if (leaders.front() >= least_shared_bytes && runtime_.world().least(seen == leaders) != 0)
    options.team = runtime_.team();
  std::unique_ptr<io::Source> source = io::open_one(file.name(), options);
  options.team.reset();
  source->set_files(
      std::make_shared<io::SourceFiles>(io::SourceFiles{{io::Member::of(file.name(), state, *source)}, options}));
  inputs_.push_back({std::move(file), state, std::move(source)});
  return note_input(inputs_.back().source);
}

std::shared_ptr<const io::Source> JobFiles::note_input(std::shared_ptr<const io::Source> source) {
  sources_.push_back(source.get());
  guard_.protect("the input " + source->name(), [&input = *source] {
    io::StoredObjects objects;
    if (const std::optional<std::string> list = io::list_file_of(input.name())) io::add_stored(objects, *list);
    for (const io::Member& member : input.files()->members)
      io::add_objects_read(objects, member.path, input.files()->options);
    return objects;
  });
  return source;
}

std::vector<FileRows> JobFiles::input_files() const {
  std::vector<FileRows> files;
  for (int number = 1; number <= std::ssize(sources_); ++number) {
    Index rows = 0;
    const io::SourceFiles& all = *sources_[number - 1]->files();
    for (const io::Member& member : all.members)
      files.push_back({number, member.path, {rows, rows += io::row_count_of({&member, 1}, all.axis)}});
  }
  return files;
}

JobOutputs::Declared JobFiles::output(const std::string& name, const io::OutputSpec& spec) {
  JobOutputs::Declared declared = outputs_.declare(name, spec);
  if (opened_) open_late_output();
  return declared;
}

Document* JobFiles::document(const std::string& path, const std::string& extension) {
  if (opened_) throw std::logic_error("a document was declared after the first pass");
  if (io::names_each_file(path))
    throw InputError("{}: this output is one file, so its name cannot hold {{stem}}", path);
  if (!path.ends_with(extension)) throw InputError("{}: this output's name must end in {}", path, extension);
  documents_.emplace_back().name = path;
  return &documents_.back().document;
}

std::vector<std::string> JobFiles::output_names() const {
  std::vector<std::string> names;
  for (const io::OutputFile& output : outputs_.files()) names.push_back(output.name());
  for (const StagedDocument& document : documents_) names.push_back(document.name);
  return names;
}

void JobFiles::expect_output(const std::string& name, const io::OutputSpec& whole) {
  const auto format = io::output_format(io::outputs_named(name, whole).front());
  const io::OutputSpec& spec = format->spec();
  const std::filesystem::path destination = io::destination_of(spec.path);
  const bool is_taken = outputs_.writes_to(destination) || !expected_.insert(destination).second;
  if (is_taken && !format->shares_files()) throw InputError("{}: two outputs have this name; give each its own", name);
  for (const InputSet& set : sets_) set.refuse_to_include({spec.path});
  if (!runtime_.world().leads()) return;
  guard_.require_free(spec.name(), format->objects_replaced());
  io::StagedFile::create(destination, "trial", name);  // made, and removed at once
}

void JobFiles::refuse_clashes() {
  outputs_.make_folders();
  std::vector<std::string> paths;
  std::vector<const io::OutputFormat*> formats = outputs_.waiting_arrays();
  std::list<io::OutputFormat> texts;
  std::set<std::string> destinations;
  for (const StagedDocument& document : documents_) {
    const std::string destination = io::destination_of(document.name);
    if (outputs_.writes_to(destination) || !destinations.insert(destination).second) {
      throw InputError("{}: two outputs have this name; give each its own", document.name);
    }
    formats.push_back(&texts.emplace_back(io::OutputSpec{document.name}));
  }
  paths.reserve(formats.size());
  for (const io::OutputFormat* format : formats) paths.push_back(format->spec().path);
  for (const InputSet& set : sets_) set.refuse_to_include(paths);
  for (const io::OutputFormat* format : formats) guard_.require_free(format->spec().name(), format->objects_replaced());
}

// Hosts may each have their own copy of an input. Only then is it read to compare them.
void JobFiles::refuse_unequal_inputs() const {
  comm::World& world = runtime_.world();
  if (world.size() == 1) return;
  for (const auto& [file, state, source] : inputs_) {
    const std::vector<Index> marks{static_cast<Index>(file.identity().inode), state.size, state.changed_seconds,
                                   state.changed_nanoseconds};
    if (world.least(world.broadcast(marks) == marks)) continue;
    const std::vector<Index> contents{state.size, content_hash(file)};
    if (world.broadcast(contents) == contents) continue;
    throw InputError("{}: its contents here are not those that rank 0 sees; give every host the same file",
                     file.name());
  }
}

void JobFiles::refuse_changed_inputs() const {
  for (const InputFile& input : inputs_) {
    if (input.file.state() != input.state) io::reject_changed_file(input.file.name());
  }
  for (const InputSet& set : sets_) {
    const Range share = balanced_part(std::ssize(set.members()), runtime_.world().size(), runtime_.world().rank());
    for (Index file = share.begin; file < share.end; ++file) set.members()[file].require_unchanged();
  }
}

/// Returns false if the checkpoint is spent, since its run was killed while it was putting the outputs in place.
bool JobFiles::reopen_outputs(Index token, bool may_start_again) {
  const io::OutputFile* missing = outputs_.open(token);
  if (!missing || may_start_again || checkpoint_->was_publishing()) return !missing;
  checkpoint_->refuse(fmt::format("it is damaged: the unfinished output {} is missing or was replaced{}",
                                  missing->staged_path(),
                                  missing->extends_a_copy() ? ", or " + missing->name() + " has changed" : ""));
}

void JobFiles::discard_checkpoint(const Checkpoint::Found& found) {
  const auto given = checkpointing_->identity.find("option --scratch");
  const std::string& scratch = given == checkpointing_->identity.end() ? checkpointing_->folder : given->second;
  for (const Index token : checkpoint_->saved_plans()) remove_scratch_file(scratch, token);
  checkpoint_->remove();
  if (found.is_migrated && hooks_.remark)
    hooks_.remark("starting again, since an earlier rankfold saved results that this one corrects");
}

Identity JobFiles::whole_identity() const {
  Identity identity = checkpointing_->identity;
  for (const InputFile& input : inputs_) add_input(identity, input);
  for (const InputSet& set : sets_) set.add_to(identity);
  return identity;
}

Checkpoint::Stamp JobFiles::create_or_resume() {
  refuse_clashes();
  const Identity identity = checkpoint_ ? whole_identity() : Identity{};
  const std::optional<Checkpoint::Found> found = checkpoint_ ? checkpoint_->find(identity, sources_) : std::nullopt;
  for (StagedDocument& document : documents_) {
    document.staged = io::StagedFile::create(io::destination_of(document.name), "partial", document.name);
  }
  const bool resumed = found && !found->is_outdated && reopen_outputs(found->stamp.token, found->is_migrated);
  if (found && !resumed) discard_checkpoint(*found);
  const Checkpoint::Stamp stamp = resumed ? found->stamp : Checkpoint::Stamp{random_token(), 1};
  if (!resumed) outputs_.create(stamp.token);
  if (!checkpoint_) return stamp;
  checkpoint_->begin(stamp, identity);
  outputs_.set_kept(true);
  began_checkpoint_ = !resumed;
  if (resumed && hooks_.remark) hooks_.remark("resuming from " + checkpointing_->folder);
  return stamp;
}

void JobFiles::open() {
  if (std::exchange(opened_, true)) return;
  comm::World& world = runtime_.world();
  refuse_unequal_inputs();
  if (!checkpoint_ && outputs_.empty() && documents_.empty()) return;
  const Checkpoint::Stamp own = world.leads() ? create_or_resume() : Checkpoint::Stamp{};
  if (!checkpoint_ && outputs_.empty()) return;
  const std::vector<Index> shared = world.broadcast({own.token, own.run});
  token_ = shared[0];
  if (checkpoint_ && !world.leads()) checkpoint_->join({shared[0], shared[1]});
  join_outputs();
}

void JobFiles::join_outputs() {
  if (outputs_.are_shared()) outputs_.share_folders();
  if (!runtime_.world().leads()) outputs_.create(token_);
  if (outputs_.are_shared()) runtime_.world().barrier();
}

void JobFiles::open_late_output() {
  comm::World& world = runtime_.world();
  has_late_outputs_ = true;
  const Index step = take_step();
  world.barrier();  // no rank may be writing to a file that is extended
  if (world.leads()) {
    refuse_clashes();
    if (token_ == 0) token_ = random_token();
    if (checkpoint_ && checkpoint_->saved_plan(step)) {
      reopen_outputs(token_, false);
    } else {
      outputs_.create(token_);
      outputs_.set_kept(checkpoint_.has_value());
      if (checkpoint_) checkpoint_->save_plan(step, 0);
    }
  }
  token_ = world.broadcast({token_}).front();
  join_outputs();
  world.barrier();
}

void JobFiles::remove_checkpoint() {
  checkpoint_->remove();
  outputs_.set_kept(false);
}

bool JobFiles::abandon_new_checkpoint() {
  if (began_checkpoint_) remove_checkpoint();
  return began_checkpoint_;
}

void JobFiles::put_in_place() {
  const io::SignalHold hold;
  // A resumed run would learn too late that such an output has left its hidden name.
  if (checkpoint_) has_late_outputs_ ? remove_checkpoint() : checkpoint_->begin_publishing();
  try {
    outputs_.publish();
    const auto publish_documents = [&] {
      for (StagedDocument& document : documents_) document.staged->rename_to(io::destination_of(document.name));
    };
    outputs_.are_shared() ? runtime_.world().together(publish_documents) : publish_documents();
  } catch (const std::exception&) {
    outputs_.take_back();
    for (StagedDocument& document : documents_) document.staged->take_back();
    throw;
  }
  if (!checkpoint_) return;
  std::set<std::filesystem::path> folders;
  for (const std::string& name : output_names()) folders.insert(io::destination_of(name).parent_path());
  std::ranges::for_each(folders, io::sync_folder);
  remove_checkpoint();
}

void JobFiles::publish() {
  open();
  refuse_changed_inputs();
  outputs_.finish();
  if (!runtime_.world().leads()) documents_.clear();
  if (!runtime_.world().leads() && !outputs_.are_shared()) return;
  for (const StagedDocument& document : documents_) {
    const io::File& file = document.staged->file();
    file.write(0, document.document.text);
    checkpoint_ ? file.sync() : file.flush();
  }
  put_in_place();
}

std::vector<UsedFile> JobFiles::used() const {
  std::vector<UsedFile> files;
  files.reserve(inputs_.size() + sets_.size() + outputs_.files().size() + documents_.size());
  for (const InputFile& input : inputs_) files.push_back({input.file.name(), input.state});
  for (const InputSet& set : sets_) files.push_back({set.source->name(), set.state().as_one()});
  for (const std::string& name : output_names()) files.push_back({name, io::FileState::of(name), true});
  return files;
}

}  // namespace rankfold
