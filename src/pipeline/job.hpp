#pragma once

#include <memory>
#include <string>

#include "comm/transport.hpp"
#include "core/error.hpp"
#include "io/formats.hpp"
#include "io/output/table.hpp"
#include "pipeline/pass.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold {

class ScratchSpace;

/// A small text output, such as a plot. What rank 0 leaves in `text` is published with the other outputs.
struct Document {
  std::string text;
};

/// An output, as its job sees it.
struct OutputPlan {
  /// What errors call it if it is no file, such as "indices".
  std::string role;
  DType dtype = DType::float64;
  Shape shape;
  /// The input for each of whose rows it has a row. If that is distributed over the ranks, an output in memory is
  /// distributed alike; otherwise every rank gets all of it. {stem} stands for that input's files.
  const io::Source* rows_of = nullptr;
  /// For a format that names the columns. If `io::holds_points` says so, they must start with x, y and z.
  std::vector<std::string> column_names;
  /// The job writes it with its axes reversed.
  bool transposed = false;
  /// What it keeps of the description of `rows_of`.
  io::Likeness likeness = io::Likeness::none;
  /// For the root of an HDF5 file.
  io::AttributeMap file_attributes;
  /// The rows that each rank gets of an output in memory, in place of those that it holds of `rows_of`.
  std::vector<Range> shares;
  /// For a file that `io::holds_tables`.
  std::optional<io::Tabulation> table;
  /// If they are not those of `rows_of`.
  std::optional<std::vector<io::OutputAxis>> axes;
  /// Its own, in place of any that it keeps.
  io::AttributeMap attributes;
  /// For a raster, whose shape is (rows, columns, bands).
  std::optional<io::Placement> placement;
  /// For points that are those of `rows_of`, moved. The job may set its value at any time before it returns.
  std::shared_ptr<const io::Motion> motion;
};

/// One file of an input.
struct FileRows {
  /// Among the job's inputs that are files, from 1.
  int input = 0;
  std::string path;
  Range rows;
};

/// Part of an input, packed and aligned in device memory.
struct Resident {
  const std::byte* data = nullptr;
  /// Empty if the input is used where it lies.
  Buffer<std::byte> copy;
};

/// One job as a rank sees it. Every rank runs the same job, and makes the collective calls in the same order.
///
/// A job opens its inputs, then declares its outputs, then plans and runs its passes. A resumed job runs again from the
/// top: finished passes return at once with their folds restored. Files appear when the job returns.
class Job {
 public:
  virtual ~Job() = default;

  virtual const Device& device() const = 0;
  virtual int ranks() const = 0;
  virtual int rank() const = 0;
  /// Whether this is rank 0, whose documents count.
  virtual bool leads() const = 0;
  /// Whether the folds of a pass are merged or saved.
  virtual bool reads_folds() const = 0;
  /// This rank's balanced part of `count` items.
  virtual Range share(Index count) const = 0;
  /// What is left of the rank's memory after the live Buffers. It may differ between ranks: see `plan`.
  virtual Index free_memory() const = 0;
  /// Throws an InputError unless `bytes` more, needed for `purpose`, fit.
  virtual void require_memory(Index bytes, const std::string& purpose) const = 0;

  /// Collective. Opens an input, which errors call `role` if it is no file. Null if there is none.
  virtual std::shared_ptr<const io::Source> input(const Input& input, const std::string& role,
                                                  io::ReadOptions options = {}) = 0;
  /// The same, for one that the job cannot do without.
  std::shared_ptr<const io::Source> operand(const Input& given, const std::string& role, io::ReadOptions options = {}) {
    if (!given) throw InputError("{} is missing", role);
    return input(given, role, std::move(options));
  }
  /// Collective. Declares an output, which the job owns. Null if it is not wanted. One whose shape depends on a pass
  /// may be declared after it.
  virtual io::Sink* output(const Output& output, const OutputPlan& plan) = 0;
  /// Collective. Refuses now what would be wrong with the name of an output that is to be declared after a pass.
  virtual void expect_output(const Output& output, const OutputPlan& plan) = 0;
  /// The files behind the inputs so far.
  virtual std::vector<FileRows> input_files() const = 0;
  /// Declares a text output, whose name must end in `extension`.
  virtual Document* document(const std::string& path, const std::string& extension) = 0;

  /// Collective. The least of the ranks' proposals, or on a resume the value that the first run chose. Whatever shapes
  /// the passes, and depends on memory, ranks or the back end, must go through here.
  virtual Index plan(Index proposal) = 0;
  /// Collective. Whether it is so on any rank. No checkpoint holds the answer.
  virtual bool anywhere(bool here) const = 0;
  /// Collective. A choice that the checkpoint being resumed has made, though it has a pass where the plan for it
  /// would come next. It may be asked before the outputs are declared.
  virtual std::optional<Index> implied_choice(std::string_view name) = 0;
  /// Collective. Splits the pass's rows across the ranks, streams them, and merges the folds.
  virtual void run(const Pass& pass) = 0;
  /// Collective. For a fold that is carried on, after its last pass.
  virtual void merge(const Fold& carried_on) = 0;
  /// Collective. Runs `work`, whose passes save nothing, and which writes to these outputs, some of which may be null.
  /// A resumed job skips it if it had ended.
  virtual void run_as_one_step(const std::vector<io::Sink*>& outputs, const std::function<void()>& work) = 0;
  /// Collective. Gives every rank every tile, as `gather` does, with no output, merge or checkpoint: for loading a
  /// shared operand through a kernel.
  virtual void run_everywhere(const Pass& pass) = 0;

  /// Collective. Gives every rank the same part of an input. Each reads only its share of it.
  virtual Resident gather(const io::Source& source, const Rectangle& part) = 0;
  /// Collective. Starts to gather consecutive elements, which travel while kernels run. The next calls of `gather` on
  /// that source must ask for them, in order.
  virtual void prefetch(const io::Source& source, const Rectangle& part) = 0;
  /// Collective. The source itself or, if it is distributed over the ranks, a copy of all of it for each.
  virtual std::shared_ptr<const io::Source> whole(std::shared_ptr<const io::Source> source) = 0;
  /// Part of an input, which this rank must hold if it is distributed.
  virtual Resident load(const io::Source& source, const Rectangle& part) = 0;
  /// The same, into device memory that is at hand.
  virtual void read(const io::Source& source, const Rectangle& part, void* destination) = 0;
  virtual void read(const io::Source& source, const io::Box& box, void* destination) = 0;

  /// For a result that every rank has: which of these elements of the output this rank should `write`.
  virtual Range own_part(const io::Sink& sink, Range elements) const = 0;
  /// Where all of an output lies, if it is this rank's alone and kernels may write it there. Otherwise null.
  virtual std::byte* memory_of(const io::Sink& sink) const = 0;
  /// From device memory.
  virtual void write_rectangle(io::Sink& sink, const Rectangle& part, const void* source) = 0;
  void write(io::Sink& sink, Range elements, const void* source) {
    write_rectangle(sink, Rectangle::of(elements), source);
  }
  /// Both of those, if there is a sink. Every rank has all the elements at `source`.
  void write_merged(io::Sink* sink, Range elements, const void* source) {
    if (!sink) return;
    const Range own = own_part(*sink, elements);
    if (own.empty()) return;
    write(*sink, own, static_cast<const std::byte*>(source) + (own.begin - elements.begin) * size_of(sink->dtype()));
  }

  /// Collective. For a result of which rank r has the rows `owners[r]`, counted from `first_row`. This rank's are at
  /// `source`. There may be no sink.
  void write_scattered(io::Sink* sink, Index width, Index first_row, const std::vector<Range>& owners,
                       const void* source) {
    if (!sink) return;
    const Range own = owners[rank()];
    const Index row_bytes = width * size_of(sink->dtype());
    if (!sink->is_distributed()) {
      if (!own.empty()) write(*sink, {(first_row + own.begin) * width, (first_row + own.end) * width}, source);
      return;
    }
    const auto copy = [&](const Tile& tile) {
      device().copy(tile.output(0), static_cast<const std::byte*>(source) + (tile.rows.begin - own.begin) * row_bytes,
                    tile.rows.size() * row_bytes);
    };
    run({.name = "writing",
         .rows = owners.back().end,
         .outputs = {{sink, by_rows(width, first_row)}},
         .compute = copy,
         .shares = owners,
         .work_per_row = 0});
  }

  /// For small values in host memory.
  virtual comm::World& world() const = 0;
  /// All the ranks, to scan a file.
  virtual io::Team team() const = 0;
  /// Collective. The ranks' runs of rows, of these lengths, laid end to end.
  std::vector<Range> shares_of_lengths(Index own) const {
    std::vector<Range> shares;
    Index end = 0;
    for (const Index length : team().join({own})) shares.push_back({end, end += length});
    return shares;
  }
  /// Collective. Posts all the messages, which are in device memory, at once.
  virtual comm::Exchange start_exchange(comm::Messages messages) = 0;
  /// The same, with the wait.
  virtual void exchange(comm::Messages messages) = 0;
  /// Adds to what the summary says that this rank's kernels did, besides the rows of passes.
  virtual void count_work(Index units) = 0;

  /// For arrays that only the job itself reads.
  virtual ScratchSpace& scratch() = 0;

  /// Says, once, that something was guessed or passed over that could change the answer. Every rank must say it.
  virtual void notice(const std::string& message) = 0;
};

}  // namespace rankfold
