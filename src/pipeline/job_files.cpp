#include "pipeline/job_files.hpp"

#include <algorithm>
#include <random>
#include <set>

namespace rankfold {
namespace {

Index random_token() {
  std::random_device entropy;
  return static_cast<Index>(std::uint64_t{entropy()} << 32 | entropy());
}

/// --dtype is for the inputs that do not describe themselves or, if every operand does, for the operands.
bool reads_raw(const Request& request, const std::string& name) {
  if (!request.settings.raw_dtype) return false;
  const auto& operands = request.operands;
  return !io::describes_itself(name) || (std::count(operands.begin(), operands.end(), name) > 0 &&
                                         std::all_of(operands.begin(), operands.end(), io::describes_itself));
}

}  // namespace

JobFiles::JobFiles(Runtime& runtime, const Request& request, Console& console)
    : runtime_(runtime), request_(request), console_(console) {
  if (request.settings.checkpoint) checkpoint_.emplace(*request.settings.checkpoint, runtime.device());
}

std::shared_ptr<const io::Source> JobFiles::input(const std::string& name, io::ReadOptions options) {
  if (opened_) throw std::logic_error("an input was opened after the first pass");
  options.threads = runtime_.device().threads();
  if (reads_raw(request_, name)) {
    options.raw_dtype = request_.settings.raw_dtype;
    options.raw_shape = request_.settings.raw_shape;
    if (io::describes_itself(name)) console_.notice(name + ": --dtype is given, so it is read raw, header and all");
  }
  const auto& source = inputs_.emplace_back(io::open_source(name, options));
  for (const std::string& notice : source->notices()) console_.notice(notice);
  return source;
}

Output* JobFiles::output(const io::OutputSpec& spec) {
  if (opened_) throw std::logic_error("an output was declared after the first pass");
  return &outputs_.emplace_back(spec, runtime_.world(), checkpoint_.has_value());
}

Document* JobFiles::document(const std::string& path, const std::string& extension) {
  if (opened_) throw std::logic_error("a document was declared after the first pass");
  if (!path.ends_with(extension)) throw InputError("{}: this output's name must end in {}", path, extension);
  documents_.emplace_back().name = path;
  return &documents_.back().document;
}

void JobFiles::refuse_clashes() const {
  std::vector<std::string> names;
  for (const Output& output : outputs_) names.push_back(output.spec().path);
  for (const StagedDocument& document : documents_) names.push_back(document.name);
  std::set<std::filesystem::path> destinations;
  for (const std::string& name : names) {
    if (!destinations.insert(destination_of(name)).second) {
      throw InputError("{}: two outputs have this name; give each its own", name);
    }
    for (const auto& input : inputs_) {
      if (std::error_code absent; std::filesystem::equivalent(name, io::file_of(input->name()), absent)) {
        throw InputError("{}: the output would replace the input {}; choose another name", name, input->name());
      }
    }
  }
}

// Hosts may each have their own copy of an input. Were the shapes to differ, so would the ranks' collectives.
void JobFiles::refuse_unequal_inputs() const {
  for (const auto& input : inputs_) {
    std::vector<Index> layout = input->shape();
    layout.push_back(static_cast<Index>(input->dtype()));
    if (runtime_.world().broadcast(layout) != layout) {
      throw InputError("{}: is {} {} here, and not for rank 0; give every host the same file", input->name(),
                       name_of(input->dtype()), to_string(input->shape()));
    }
  }
}

Checkpoint::Stamp JobFiles::create_or_resume() {
  refuse_clashes();
  for (StagedDocument& document : documents_) {
    const auto path = io::StagedFile::path_for(destination_of(document.name), "partial");
    document.staged.emplace(io::File::create(path, document.name), path);
  }
  Identity identity;
  std::optional<Checkpoint::Stamp> resumed;
  if (checkpoint_) {
    identity = identity_of(request_);
    for (const auto& input : inputs_) add_input(identity, *input);
    resumed = checkpoint_->find(identity);
  }
  const Checkpoint::Stamp stamp = resumed.value_or(Checkpoint::Stamp{random_token(), 1});
  for (Output& output : outputs_) {
    if (!resumed) output.create(stamp.token);
    if (!output.open(stamp.token)) {
      checkpoint_->refuse(fmt::format("it is damaged: the unfinished output {} is missing or was replaced",
                                      output.staged_path().string()));
    }
  }
  if (!checkpoint_) return stamp;
  checkpoint_->begin(stamp, identity);
  for (Output& output : outputs_) output.set_kept(true);
  began_checkpoint_ = !resumed;
  if (resumed) console_.notice("resuming from " + *request_.settings.checkpoint);
  return stamp;
}

void JobFiles::open() {
  if (std::exchange(opened_, true)) return;
  comm::World& world = runtime_.world();
  refuse_unequal_inputs();
  const Checkpoint::Stamp own = world.leads() ? create_or_resume() : Checkpoint::Stamp{};
  const std::vector<Index> shared = world.broadcast({own.token, own.run});
  if (world.leads()) return;
  const Checkpoint::Stamp stamp{shared[0], shared[1]};
  if (checkpoint_) checkpoint_->join(stamp);
  for (Output& output : outputs_) {
    if (!output.open(stamp.token)) {
      throw RunError("{}: this rank does not see the file that rank 0 began; write to a folder that all hosts share",
                     output.spec().path);
    }
  }
}

void JobFiles::remove_checkpoint() {
  checkpoint_->remove();
  for (Output& output : outputs_) output.set_kept(false);
}

void JobFiles::abandon_new_checkpoint() {
  if (began_checkpoint_) remove_checkpoint();
}

void JobFiles::publish() {
  open();
  comm::World& world = runtime_.world();
  for (Output& output : outputs_) output.flush(false);
  world.meet();
  if (world.leads()) {
    for (Output& output : outputs_) output.convert(runtime_.device().threads());
    for (const StagedDocument& document : documents_) {
      document.staged->file().write(0, document.document.text);
      document.staged->file().flush();
    }
    // The checkpoint goes first: a kill in between then costs the work, but leaves no record of a file that is gone.
    if (checkpoint_) remove_checkpoint();
    for (Output& output : outputs_) output.publish();
    for (StagedDocument& document : documents_) document.staged->rename_to(destination_of(document.name));
  }
  world.meet();  // or another rank, on leaving, would remove the staged files
}

}  // namespace rankfold
