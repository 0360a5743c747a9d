#include "pipeline/run_job.hpp"

#include <algorithm>

#include "pipeline/job_files.hpp"
#include "pipeline/signals.hpp"
#include "pipeline/tiles.hpp"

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

class RunningJob final : public Job {
 public:
  RunningJob(Runtime& runtime, const Request& request, const Stopwatch& clock)
      : runtime_(runtime),
        world_(runtime.world()),
        settings_(request.settings),
        clock_(clock),
        console_(world_.leads() && !settings_.quiet),
        files_(runtime, request, console_),
        summary_(common_summary(request.command, world_, &runtime)) {
    seconds_.start = clock.seconds();
    for (const std::string& message : runtime.take_notices()) console_.notice(message);
  }

  const Device& device() const override { return runtime_.device(); }
  int ranks() const override { return world_.size(); }
  bool leads() const override { return world_.leads(); }
  Range share(Index count) const override { return balanced_part(count, world_.size(), world_.rank()); }
  Index free_memory() const override { return std::max<Index>(runtime_.memory_left(), 0); }
  void require_memory(Index bytes, const std::string& purpose) const override {
    runtime_.require_memory(bytes, purpose);
  }

  std::shared_ptr<const io::Source> input(const std::string& name, io::ReadOptions options) override {
    return files_.input(name, std::move(options));
  }
  Output* output(const io::OutputSpec& spec) override { return files_.output(spec); }
  Document* document(const std::string& path, const std::string& extension) override {
    return files_.document(path, extension);
  }

  Index plan(Index proposal) override {
    files_.open();
    const Index step = next_step_++;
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

  void run(const Pass& pass) override {
    files_.open();
    const Index step = next_step_++;
    Checkpoint* checkpoint = files_.checkpoint();
    comm::RowSet restored;
    if (checkpoint && leads()) timed(seconds_.checkpoint, [&] { restored = checkpoint->restore(step, pass); });
    const comm::RowSet finished = checkpoint ? broadcast(world_, restored) : restored;
    resumed_rows_ += finished.size();

    stream_share(pass, step, finished.complement(pass.rows).balanced_part(ranks(), world_.rank()), restored);
    timed(seconds_.merge, [&] {
      world_.meet();
      for (const Fold& fold : pass.folds) runtime_.transport().merge(fold.state, fold.bytes, fold.merge);
    });
    if (checkpoint && leads()) timed(seconds_.checkpoint, [&] { checkpoint->finish(step, ranks(), pass); });
  }

  void run_here(const Pass& pass) override {
    TileStream tiles(runtime_, pass, comm::RowSet({0, pass.rows}), seconds_);
    const Stopwatch streaming;
    while (!tiles.finished()) {
      if (must_leave()) {
        tiles.finish_writing();
        leave();
      }
      const Index done = tiles.advance().end;
      console_.progress(pass.name, done, pass.rows, streaming.seconds());
    }
    tiles.finish_writing();
  }

  void read(const io::Source& source, const Rectangle& part, void* destination) override {
    transfer(seconds_.read, [&](Transfer& reading) {
      runtime_.readers().read(reading, source, part, static_cast<std::byte*>(destination));
    });
  }

  void write(Output* output, const Rectangle& part, const void* source) override {
    transfer(seconds_.write, [&](Transfer& writing) {
      start_writing(runtime_, writing, *output, part, static_cast<const std::byte*>(source));
    });
  }

  std::unique_ptr<io::Source> written(Output* output) override {
    files_.open();
    output->flush(false);
    world_.meet();
    return output->read_back();
  }

  Summary& summary() override { return summary_; }
  void notice(const std::string& message) override { console_.notice(message); }

  Summary carry_out(const std::function<void(Job&)>& task) {
    try {
      task(*this);
      timed(seconds_.write, [&] { files_.publish(); });
    } catch (const Error& error) {
      // The remedy is to change the input or an option, which the checkpoint would then refuse. It holds little.
      const bool early = clock_.seconds() < settings_.checkpoint_seconds;
      if (error.status() == Status::bad_input && early) files_.abandon_new_checkpoint();
      throw;
    }
    summary_.set("resumed_rows", resumed_rows_);
    summary_.set("seconds/total", clock_.seconds());
    summary_.set("seconds/start", seconds_.start);
    summary_.set("seconds/read", seconds_.read);
    summary_.set("seconds/compute", seconds_.compute);
    summary_.set("seconds/write", seconds_.write);
    summary_.set("seconds/merge", seconds_.merge);
    summary_.set("seconds/checkpoint", seconds_.checkpoint);
    return summary_;
  }

 private:
  static void timed(double& total, const std::function<void()>& work) {
    const Stopwatch phase;
    work();
    total += phase.seconds();
  }

  void transfer(double& total, const std::function<void(Transfer&)>& start) {
    timed(seconds_.compute, [&] { device().synchronize(); });
    timed(total, [&] {
      Transfer pieces;
      start(pieces);
      pieces.wait();
    });
  }

  /// Streams this rank's rows. `covered` holds those that its folds already include.
  void stream_share(const Pass& pass, Index step, const comm::RowSet& rows, comm::RowSet covered) {
    TileStream tiles(runtime_, pass, rows, seconds_);
    Checkpoint* checkpoint = files_.checkpoint();
    const auto sync_outputs = [&] {
      for (const PassOutput& output : pass.outputs) output.output->flush(true);
    };
    const auto save = [&] {
      tiles.finish_writing();
      timed(seconds_.checkpoint, [&] {
        sync_outputs();
        checkpoint->save(step, world_.rank(), pass, covered);
      });
      since_saved_.lap();
    };

    const Stopwatch streaming;
    for (Index done = 0; !tiles.finished();) {
      const bool leaving = must_leave();
      if (checkpoint && done > 0 && (leaving || since_saved_.seconds() >= settings_.checkpoint_seconds)) save();
      if (leaving) {
        tiles.finish_writing();
        leave();
      }
      const Range tile = tiles.advance();
      covered.add(tile);
      done += tile.size();
      console_.progress(pass.name, done, rows.size(), streaming.seconds());
    }
    // With other ranks still at work, a stop may come while this one waits for them.
    if (checkpoint && ranks() > 1 && rows.size() > 0) return save();
    tiles.finish_writing();
    if (checkpoint) timed(seconds_.checkpoint, sync_outputs);
  }

  /// Whether a signal, or another rank, asks this one to stop.
  bool must_leave() {
    if (take_stop_request()) {
      stopping_ = settings_.checkpoint.has_value();
      if (!stopping_) console_.notice("carrying on after SIGUSR1, since without --checkpoint nothing can be saved");
    }
    return stopping_ || world_.alarmed();
  }

  [[noreturn]] void leave() {
    if (!stopping_) world_.meet();  // throws what the other rank brings
    throw Error(Status::stopped, fmt::format("stopped, with progress saved in {}; run the same command to resume",
                                             settings_.checkpoint.value_or("")));
  }

  Runtime& runtime_;
  comm::World& world_;
  const Settings& settings_;
  const Stopwatch& clock_;
  Console console_;
  JobFiles files_;
  Summary summary_;
  PhaseSeconds seconds_;
  Stopwatch since_saved_;
  Index next_step_ = 0;
  Index resumed_rows_ = 0;
  bool stopping_ = false;
};

}  // namespace

Summary common_summary(const std::string& command, const comm::World& world, const Runtime* runtime) {
  Summary summary;
  summary.set("command", command);
  summary.set("ranks", Index{world.size()});
  summary.set("backend", runtime ? runtime->backend_name() : "none");
  summary.set("comm", runtime ? runtime->comm_name() : "none");
  if (runtime) summary.set("threads", Index{runtime->device().threads()});
  return summary;
}

Summary run_job(Runtime& runtime, const Request& request, const Stopwatch& clock) {
  return RunningJob(runtime, request, clock).carry_out(request.task);
}

}  // namespace rankfold
