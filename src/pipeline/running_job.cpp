#include "pipeline/running_job.hpp"

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "core/profiler_range.hpp"
#include "pipeline/checkpoint/migrations.hpp"
#include "pipeline/distributed/distributed_pass.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold {
namespace {

comm::RowSet broadcast(comm::World& world, const comm::RowSet& rows) {
  std::vector<Index> limits;
  for (const Range range : rows.ranges()) limits.insert(limits.end(), {range.begin, range.end});
  limits = world.broadcast(limits);
  comm::RowSet received;
  for (std::size_t i = 0; i < limits.size(); i += 2) received.add({limits[i], limits[i + 1]});
  return received;
}

Index work_of(const Pass& pass, Range rows) {
  if (pass.work_per_row) return rows.size() * *pass.work_per_row;
  if (!pass.inputs.empty()) return pass.inputs.front().slicing.part(rows).size();
  return pass.outputs.empty() ? rows.size() : pass.outputs.front().slicing.part(rows).size();
}

template <class Work>
void timed(double& total, const Work& work) {
  const Stopwatch phase;
  work();
  total += phase.seconds();
}

}  // namespace

RunningJob::RunningJob(Runtime& runtime, const Settings& settings, const Hooks& hooks, const Stopwatch& clock,
                       RunFacts& facts)
    : runtime_(runtime),
      world_(runtime.world()),
      settings_(settings),
      hooks_(hooks),
      clock_(clock),
      facts_(facts),
      seconds_(facts.seconds),
      gatherer_(runtime),
      files_(runtime, settings.checkpoint, hooks),
      arrays_(runtime, files_, [this](const std::string& message) { notice(message); }) {
  facts.backend = runtime.backend_name();
  facts.threads = runtime.device().threads();
  seconds_.start = clock.seconds();
  runtime.reset_volumes();
}

void RunningJob::carry_out(const std::function<void(Job&)>& task) {
  pass_on_remarks();
  // A tile that is left half done spoils its folds, so a job that saves them stops only between tiles.
  const Interruption interruption([&] {
    if (!settings_.checkpoint && asked_to_stop()) leave();
  });
  task(*this);
  timed(seconds_.compute, [&] { device().settle(); });
  if (stopping_ && !settings_.checkpoint) leave();
  timed(seconds_.write, [&] {
    arrays_.finish();
    facts_.volumes = runtime_.gather_volumes();
    files_.publish();
  });
  pass_on_remarks();
  if (settings_.checkpoint) facts_.files = files_.used();
}

void RunningJob::fail(const Error& error) {
  // The remedy is to change the input or an option, which the checkpoint would then refuse. It holds little.
  const bool early = settings_.checkpoint && clock_.seconds() < settings_.checkpoint->every_seconds;
  if (error.status() == Status::bad_input && early && files_.abandon_new_checkpoint()) scratch_.remove_kept_files();
}

void RunningJob::pass_on_remarks() {
  facts_.comm = runtime_.comm_name();
  for (const std::string& message : runtime_.take_remarks()) {
    if (hooks_.remark) hooks_.remark(message);
  }
}

void RunningJob::notice(const std::string& message) {
  if (std::ranges::count(facts_.notices, message) > 0) return;
  facts_.notices.push_back(message);
  if (hooks_.notice) hooks_.notice(message);
}

void RunningJob::report_progress(const Pass& pass, Index done, Index total) const {
  if (hooks_.progress) hooks_.progress(pass.name, done, total);
}

std::shared_ptr<const io::Source> RunningJob::input(const Input& input, const std::string& role,
                                                    io::ReadOptions options) {
  const auto* raw = std::get_if<RawFile>(&input.origin);
  if (raw && io::describes_itself(raw->path)) {
    notice(fmt::format("{}: {} is given, so it is read raw, header and all", raw->path, mention("dtype")));
  }
  auto source = arrays_.input(input, role, std::move(options));
  if (!source) return nullptr;
  for (const std::string& message : source->notices()) notice(message);
  return source;
}

Index RunningJob::plan(Index proposal) {
  files_.open();
  const Index step = files_.take_step();
  Index value = world_.least(proposal);
  Checkpoint* checkpoint = files_.checkpoint();
  if (!checkpoint) return value;
  if (leads()) {
    const std::optional<Index> saved = checkpoint->saved_plan(step);
    if (!saved) checkpoint->save_plan(step, value);
    value = saved.value_or(value);
  }
  return world_.broadcast({value}).front();
}

std::optional<Index> RunningJob::implied_choice(std::string_view name) {
  const Checkpoint* checkpoint = files_.checkpoint();
  if (!checkpoint || world_.broadcast({leads() && checkpoint->has_pass(files_.next_step())}).front() == 0)
    return std::nullopt;
  return choice_without_a_plan(name);
}

void RunningJob::run(const Pass& pass) {
  const ProfilerRange range(pass.name.c_str());
  files_.open();
  const Index step = within_step_ ? 0 : files_.take_step();
  timed(seconds_.merge, [&] {  // a fault in the transport should show before the work
    for (const Fold& fold : pass.folds) runtime_.transport(comm::traffic_of(fold.merge));
  });
  pass_on_remarks();

  Checkpoint* checkpoint = checkpoint_for_passes();
  if (DistributedPass::is_needed(pass)) {
    std::optional<DistributedPass> distributed;
    timed(seconds_.merge, [&] { distributed.emplace(runtime_, pass); });
    stream_share(distributed->local(), step, comm::RowSet(distributed->rows()), {});
    timed(seconds_.merge, [&] { distributed->deliver(); });
  } else {
    comm::RowSet restored;
    if (checkpoint && leads()) timed(seconds_.checkpoint, [&] { restored = checkpoint->restore(step, pass); });
    const comm::RowSet finished = checkpoint ? broadcast(world_, restored) : restored;
    facts_.resumed_rows += finished.size();
    const bool has_shares = !pass.shares.empty() && finished.size() == 0;
    stream_share(
        pass, step,
        has_shares ? comm::RowSet(pass.shares[rank()]) : finished.complement(pass.rows).balanced_part(ranks(), rank()),
        restored);
  }
  timed(seconds_.merge, [&] {
    for (const Fold& fold : pass.folds) {
      if (!fold.carried_on || settings_.checkpoint) merge_now(fold);
      const auto* scatter = std::get_if<comm::ReduceScatter>(&fold.merge);
      // Rank 0 saves all of it, and a resumed job may share out the next pass's rows in any way.
      if (scatter && settings_.checkpoint) exchange(comm::all_gather(fold.state, *scatter, rank()));
    }
  });
  if (checkpoint && leads()) timed(seconds_.checkpoint, [&] { checkpoint->finish(step, ranks(), pass); });
}

void RunningJob::merge_now(const Fold& fold) {
  runtime_.transport(comm::traffic_of(fold.merge)).merge(fold.state, fold.bytes, fold.merge);
}

void RunningJob::merge(const Fold& carried_on) {
  if (!settings_.checkpoint) timed(seconds_.merge, [&] { merge_now(carried_on); });
}

bool RunningJob::save_is_due() const {
  return settings_.checkpoint && !within_step_ && since_saved_.seconds() >= settings_.checkpoint->every_seconds;
}

/// Collective. Streams this rank's rows, and waits for the others. `covered` holds those that its folds already
/// include.
void RunningJob::stream_share(const Pass& pass, Index step, const comm::RowSet& rows, comm::RowSet covered) {
  Checkpoint* checkpoint = checkpoint_for_passes();
  bool unsaved = false;
  const auto sync_outputs = [&] {
    for (const PassOutput& output : pass.outputs) output.sink->flush(true);
  };
  const auto save = [&] {
    if (!checkpoint || !std::exchange(unsaved, false)) return;
    timed(seconds_.checkpoint, [&] {
      sync_outputs();
      checkpoint->save(step, world_.rank(), pass, covered);
    });
    since_saved_.lap();
  };

  Stopwatch waiting;
  const auto stream = [&] {
    TileStream tiles(runtime_, pass, rows, seconds_);
    // Another rank's stop may show within a tile. The tiles before it are then saved as done.
    const auto meeting_others = [&](const auto& take) {
      try {
        return take();
      } catch (const comm::SharedError&) {
        if (checkpoint) tiles.finish_writing();
        throw;
      }
    };
    report_progress(pass, 0, rows.size());
    for (Index done = 0; !tiles.finished();) {
      if (const bool leaving = must_leave(); leaving || save_is_due()) {
        tiles.finish_writing();
        save();
        if (leaving) leave();
      }
      const Range tile = meeting_others([&] { return tiles.advance(); });
      count_work(work_of(pass, tile));
      covered.add(tile);
      unsaved = true;
      report_progress(pass, done += tile.size(), rows.size());
    }
    tiles.finish_writing();
    if (checkpoint) timed(seconds_.checkpoint, sync_outputs);
    waiting.lap();
    while (pass.idle_turn && anywhere(false)) {
      pass.idle_turn();
      if (save_is_due()) save();
    }
  };

  // A rank that has finished saves its folds only if it needs to, since the merged ones will soon replace them.
  try {
    world_.together(stream, [&] {
      if (must_leave() || save_is_due()) save();
    });
  } catch (const comm::SharedError& error) {
    if (checkpoint && error.status() == Status::stopped) world_.together(save);
    throw;
  }
  seconds_.merge += waiting.seconds();
}

void RunningJob::run_as_one_step(const std::vector<io::Sink*>& outputs, const std::function<void()>& work) {
  files_.open();
  const Index step = files_.take_step();
  Checkpoint* checkpoint = files_.checkpoint();
  if (checkpoint && world_.broadcast({leads() && checkpoint->saved_plan(step)}).front()) return;
  within_step_ = true;
  work();
  within_step_ = false;
  if (!checkpoint) return;
  timed(seconds_.checkpoint, [&] {
    for (io::Sink* output : outputs) {
      if (output) output->flush(true);
    }
    world_.barrier();
    if (leads()) checkpoint->save_plan(step, 0);
  });
}

void RunningJob::run_everywhere(const Pass& pass) {
  files_.open();
  const Index tile_rows = world_.least(rows_in_a_gathered_tile(runtime_, pass));
  Buffer<std::byte> scratch(device(), pass.scratch_bytes ? pass.scratch_bytes(tile_rows) : 0);
  report_progress(pass, 0, pass.rows);
  for (Index first = 0; first < pass.rows; first += tile_rows) {
    if (must_leave()) leave();
    Tile tile{.rows = {first, std::min(first + tile_rows, pass.rows)}, .scratch = Scratch(scratch)};
    std::vector<Resident> inputs;
    for (const PassInput& input : pass.inputs) {
      tile.inputs.push_back(inputs.emplace_back(gather(*input.source, input.slicing.part(tile.rows))).data);
    }
    timed(seconds_.compute, [&] { pass.compute(tile); });
    report_progress(pass, tile.rows.end, pass.rows);
  }
}

Resident RunningJob::gather(const io::Source& source, const Rectangle& part) {
  files_.open();
  Resident resident;
  timed(seconds_.read, [&] { resident = gatherer_.take(source, part); });
  return resident;
}

void RunningJob::prefetch(const io::Source& source, const Rectangle& part) {
  timed(seconds_.read, [&] { gatherer_.prefetch(source, part); });
}

std::shared_ptr<const io::Source> RunningJob::whole(std::shared_ptr<const io::Source> source) {
  if (!source || !source->is_distributed()) return source;
  timed(seconds_.merge, [&] {
    source = fetch(runtime_, *source, std::vector(ranks(), Rectangle::of({0, source->size()})));
  });
  return source;
}

comm::Exchange RunningJob::start_exchange(comm::Messages messages) {
  return runtime_.transport(comm::Traffic::exchange).start(std::move(messages));
}

void RunningJob::exchange(comm::Messages messages) { start_exchange(std::move(messages)).wait(); }

Resident RunningJob::load(const io::Source& source, const Rectangle& part) {
  if (part.size() == 0) return {};
  if (const std::byte* data = in_place(source, part, device())) return {data};
  Buffer<std::byte> copy(device(), part.size() * size_of(source.dtype()));
  read(source, part, copy.data());
  return {copy.data(), std::move(copy)};
}

void RunningJob::read(const io::Source& source, const Rectangle& part, void* destination) {
  if (source.is_distributed() && part.within(source.reach_of(rank())).size() != part.size())
    throw std::logic_error("one rank read what another holds");
  timed(seconds_.compute, [&] { device().synchronize(); });
  timed(seconds_.read, [&] { read_now(runtime_, source, part, static_cast<std::byte*>(destination)); });
}

void RunningJob::read(const io::Source& source, const io::Box& box, void* destination) {
  auto* values = static_cast<std::byte*>(destination);
  const Index width = size_of(source.dtype());
  if (!source.is_chunked()) {
    return io::for_each_rectangle(
        source.shape(), box, [&](const Rectangle& part, Index place) { read(source, part, values + place * width); });
  }
  runtime_.volumes().read += box.size() * width;
  timed(seconds_.read, [&] {
    if (!device().is_gpu()) return source.read_box(box, values);
    const auto host = Cpu(1).allocate_lasting(box.size() * width);
    source.read_box(box, host.get());
    device().upload(values, host.get(), box.size() * width);
  });
}

std::byte* RunningJob::memory_of(const io::Sink& sink) const {
  return ranks() == 1 ? in_place(sink, Rectangle::of({0, sink.size()}), device()) : nullptr;
}

Range RunningJob::own_part(const io::Sink& sink, Range elements) const {
  if (sink.is_distributed()) return elements.within(sink.reach_of(world_.rank()));
  const Range part = share(elements.size());
  return {elements.begin + part.begin, elements.begin + part.end};
}

void RunningJob::write_rectangle(io::Sink& sink, const Rectangle& part, const void* source) {
  files_.open();
  timed(seconds_.write, [&] { write_now(runtime_, sink, part, static_cast<const std::byte*>(source)); });
}

bool RunningJob::asked_to_stop() {
  if (!stopping_ && hooks_.stop_requested) stopping_ = hooks_.stop_requested();
  return stopping_;
}

void RunningJob::leave() {
  if (!stopping_) world_.barrier();  // throws what the other rank brings
  if (!settings_.checkpoint) throw Fault(Status::stopped, "stopped");
  throw Fault(Status::stopped, fmt::format("stopped, with progress saved in {}; run the same command to resume",
                                           settings_.checkpoint->folder));
}

}  // namespace rankfold
