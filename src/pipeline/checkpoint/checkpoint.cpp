#include "pipeline/checkpoint/checkpoint.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <thread>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "pipeline/checkpoint/migrations.hpp"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "rankfold-manifest";
constexpr const char* publishing_name = "rankfold-publishing";
constexpr const char* carried_name = "rankfold-carried";
constexpr const char* lock_name = "rankfold-lock";
constexpr Index piece_values = mebibyte / sizeof(std::int64_t);

std::string done_name(Index step) { return fmt::format("rankfold-step{}-done", step); }
std::string rank_name(Index step, Index run, Index rank) {
  return fmt::format("rankfold-step{}-run{}-rank{}", step, run, rank);
}

struct StepName {
  Index step = 0;
  std::optional<Index> run;  ///< none for a finished step
};

std::optional<StepName> parse_step_name(const std::string& name) {
  Index step = 0;
  Index run = 0;
  Index rank = 0;
  std::sscanf(name.c_str(), "rankfold-step%18" SCNd64 "-run%18" SCNd64 "-rank%18" SCNd64, &step, &run, &rank);
  if (name == done_name(step)) return StepName{step};
  if (name == rank_name(step, run, rank)) return StepName{step, run};
  return std::nullopt;
}

std::int64_t reduce(comm::Reduction reduction, std::int64_t a, std::int64_t b) {
  if (reduction == comm::Reduction::sum) return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + b);
  return reduction == comm::Reduction::min ? std::min(a, b) : std::max(a, b);
}

/// Merges the next saved state in `record` into `fold`, a piece at a time.
void absorb(const Device& device, RecordReader& record, const Fold& fold) {
  if (record.number() != fold.bytes) record.reject("it holds a result of another size");
  const auto* combine = comm::combine_of(fold.merge);
  Buffer<std::byte> whole(device, combine ? fold.bytes : 0);
  std::vector<std::int64_t> saved(piece_values);
  std::vector<std::int64_t> current(piece_values);
  for (Index offset = 0, size = 0; offset < fold.bytes; offset += size) {
    size = std::min<Index>(piece_values * sizeof(std::int64_t), fold.bytes - offset);
    record.bytes(saved.data(), size);
    if (combine) {
      device.upload(whole.data() + offset, saved.data(), size);
      continue;
    }
    device.download(current.data(), fold.state + offset, size);
    const auto reduction = std::get<comm::Reduction>(fold.merge);
    for (std::size_t i = 0; i < size / sizeof(std::int64_t); ++i) current[i] = reduce(reduction, current[i], saved[i]);
    device.upload(fold.state + offset, current.data(), size);
  }
  if (combine && fold.bytes > 0) (*combine)(fold.state, whole.data(), fold.bytes);
  device.synchronize();
}

/// What a finished step's record holds.
Pass without_carried_fold(Pass pass) {
  std::erase_if(pass.folds, [](const Fold& fold) { return fold.carried_on; });
  return pass;
}

const Fold* carried_fold_of(const Pass& pass) {
  const auto found = std::ranges::find(pass.folds, true, &Fold::carried_on);
  return found == pass.folds.end() ? nullptr : &*found;
}

void remove_if_there(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

}  // namespace

void create_checkpoint_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw InputError("{}: cannot make the folder: {}", mention("checkpoint", folder.string()), error.message());
}

Checkpoint::Checkpoint(fs::path folder, const Device& device) : folder_(std::move(folder)), device_(device) {}

fs::path Checkpoint::done_path(Index step) const { return folder_ / done_name(step); }

fs::path Checkpoint::rank_path(Index step, int rank) const { return folder_ / rank_name(step, stamp_.run, rank); }

std::vector<fs::path> Checkpoint::own_files() const {
  std::vector<fs::path> files;
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    const std::string name = path.extension() == unfinished_record_suffix ? path.stem() : path.filename();
    if (name == manifest_name || name == publishing_name || name == carried_name || parse_step_name(name))
      files.push_back(path);
  }
  return files;
}

void Checkpoint::refuse(const std::string& cause) const {
  throw InputError("{}: cannot resume: {}; remove that folder to start again, or name another",
                   mention("checkpoint", folder_.string()), cause);
}

std::optional<Checkpoint::Found> Checkpoint::find(const Identity& identity, std::span<const io::Source* const> inputs) {
  create_checkpoint_folder(folder_);
  const fs::path lock_path = folder_ / lock_name;
  // mpirun may return before the ranks that it has killed are gone.
  constexpr double seconds_to_die = 2;
  const Stopwatch waiting;
  while (!(lock_ = io::StagedFile::try_to_create(lock_path, lock_path, DEFFILEMODE)) &&
         waiting.seconds() < seconds_to_die)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (!lock_)
    throw InputError("{}: another run is using this folder; wait for it, or name another",
                     mention("checkpoint", folder_.string()));
  if (!fs::exists(folder_ / manifest_name)) {
    remove();  // what is left if a run was killed while removing its checkpoint
    return std::nullopt;
  }
  RecordReader manifest(folder_ / manifest_name);
  const Stamp last{manifest.number(), manifest.number()};
  Identity saved;
  for (Index facts = manifest.number(); facts > 0; --facts) {
    const std::string name = manifest.text();
    saved[name] = manifest.text();
  }
  const bool is_migrated = manifest.version() < checkpoint_version;
  const Migration migration = is_migrated ? migrate(saved, identity, inputs, saved_fold_sizes()) : Migration{saved};
  if (const std::string change = difference(migration.identity, identity); !change.empty()) refuse(change);

  for (const fs::path& path : own_files()) {
    const std::optional<StepName> name = parse_step_name(path.filename());
    if (name && name->run) saved_[name->step].records_by_run[*name->run].push_back(path);
    if (name && !name->run) saved_[name->step].done = true;
  }
  stamp_ = {last.token, last.run + 1};
  return Found{stamp_, is_migrated, migration.is_outdated};
}

void Checkpoint::begin(Stamp stamp, const Identity& identity) {
  stamp_ = stamp;
  RecordWriter manifest(folder_ / manifest_name);
  manifest.put(stamp.token);
  manifest.put(stamp.run);
  manifest.put(std::ssize(identity));
  for (const auto& [name, value] : identity) {
    manifest.put(name);
    manifest.put(value);
  }
  manifest.commit();
  remove_if_there(folder_ / publishing_name);
}

void Checkpoint::join(Stamp stamp) {
  stamp_ = stamp;
  if (!io::exists_now(folder_ / manifest_name)) {
    throw InputError("{}: this host does not see rank 0's files there; name a folder that all hosts share",
                     mention("checkpoint", folder_.string()));
  }
}

RecordWriter Checkpoint::write_step(const fs::path& path) const {
  RecordWriter record(path);
  record.put(stamp_.token);
  return record;
}

RecordReader Checkpoint::read_step(const fs::path& path) const {
  RecordReader record(path);
  if (record.number() != stamp_.token) record.reject("it belongs to another checkpoint");
  return record;
}

std::vector<std::vector<Index>> Checkpoint::saved_fold_sizes() const {
  std::vector<std::vector<Index>> passes;
  for (const fs::path& path : own_files()) {
    if (!parse_step_name(path.filename())) continue;
    RecordReader record(path);
    record.skip(2 * sizeof(Index));
    if (record.at_end()) continue;
    record.skip(record.number() * Index{sizeof(Range)});
    for (passes.emplace_back(); !record.at_end();) record.skip(passes.back().emplace_back(record.number()));
  }
  return passes;
}

bool Checkpoint::has_pass(Index step) const {
  if (!fs::exists(folder_ / manifest_name)) return false;
  if (fs::exists(done_path(step))) {
    // A plan's record holds only the token and the value.
    RecordReader record(done_path(step));
    record.number();
    record.number();
    return !record.at_end();
  }
  return std::ranges::any_of(own_files(), [&](const fs::path& path) {
    const std::optional<StepName> name = parse_step_name(path.filename());
    return name && name->step == step;
  });
}

std::optional<Index> Checkpoint::saved_plan(Index step) const {
  // Steps are saved in order, so a plan that is missing before a later step has been lost.
  if (saved_.lower_bound(step) == saved_.end()) return std::nullopt;
  if (!saved_.contains(step)) refuse(fmt::format("it is damaged: {} is missing", done_name(step)));
  return read_step(done_path(step)).number();
}

std::vector<Index> Checkpoint::saved_plans() const {
  std::vector<Index> values;
  for (const auto& [step, saved] : saved_) {
    if (saved.done) values.push_back(read_step(done_path(step)).number());
  }
  return values;
}

void Checkpoint::save_plan(Index step, Index value) const {
  RecordWriter record = write_step(done_path(step));
  record.put(value);
  record.commit();
}

void Checkpoint::write_pass(const fs::path& path, const Pass& pass, const comm::RowSet& rows) const {
  RecordWriter record = write_step(path);
  record.put(pass.rows);
  record.put(std::ssize(rows.ranges()));
  for (const Range range : rows.ranges()) {
    record.put(range.begin);
    record.put(range.end);
  }
  for (const Fold& fold : pass.folds) record.put(device_, fold.state, fold.bytes);
  record.commit();
}

void Checkpoint::read_pass(const fs::path& path, const Pass& pass, comm::RowSet& rows) const {
  RecordReader record = read_step(path);
  if (record.number() != pass.rows) record.reject("it is of a pass with another number of rows");
  for (Index ranges = record.number(); ranges > 0; --ranges) {
    const Range range{record.number(), record.number()};
    if (range.begin < 0 || range.end > pass.rows || !rows.add(range)) record.reject("its rows do not fit the others");
  }
  for (const Fold& fold : pass.folds) {
    const bool may_be_absent =
        fold.is_optional || (&fold == &pass.folds.back() && may_lack_last_fold(record.version()));
    if (!may_be_absent || !record.at_end()) absorb(device_, record, fold);
  }
}

comm::RowSet Checkpoint::restore(Index step, const Pass& pass) {
  comm::RowSet rows;
  if (!saved_.contains(step)) return rows;
  const SavedStep& saved = saved_.at(step);
  if (saved.done) {
    read_pass(done_path(step), without_carried_fold(pass), rows);
    if (const Fold* carried = carried_fold_of(pass); carried && !std::exchange(has_restored_carried_, true)) {
      RecordReader record = read_step(folder_ / carried_name);
      absorb(device_, record, *carried);
    }
  } else {
    for (const fs::path& path : saved.records_by_run.rbegin()->second) read_pass(path, pass, rows);
    save(step, 0, pass, rows);
  }
  for (const auto& [run, paths] : saved.records_by_run) std::for_each(paths.begin(), paths.end(), remove_if_there);
  return rows;
}

void Checkpoint::save(Index step, int rank, const Pass& pass, const comm::RowSet& rows) const {
  write_pass(rank_path(step, rank), pass, rows);
}

void Checkpoint::finish(Index step, int ranks, const Pass& pass) const {
  if (saved_.contains(step) && saved_.at(step).done) return;
  if (const Fold* carried = carried_fold_of(pass)) {
    RecordWriter record = write_step(folder_ / carried_name);
    record.put(device_, carried->state, carried->bytes);
    record.commit();
  }
  write_pass(done_path(step), without_carried_fold(pass), comm::RowSet({0, pass.rows}));
  for (int rank = 0; rank < ranks; ++rank) remove_if_there(rank_path(step, rank));
}

void Checkpoint::begin_publishing() const { write_step(folder_ / publishing_name).commit(); }

bool Checkpoint::was_publishing() const { return fs::exists(folder_ / publishing_name); }

void Checkpoint::remove() {
  saved_.clear();
  remove_if_there(folder_ / manifest_name);  // first, since without it the rest is never read
  for (const fs::path& path : own_files()) remove_if_there(path);
}

}  // namespace rankfold
