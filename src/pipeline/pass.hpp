#pragma once

#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "comm/reduction.hpp"
#include "core/buffer.hpp"
#include "core/shape.hpp"
#include "io/sink.hpp"
#include "io/source.hpp"

namespace rankfold {

/// Which elements of an array belong to a range of a pass's rows.
struct Slicing {
  /// The most that any row has, to size the tiles.
  Index elements_per_row = 0;
  std::function<Rectangle(Range rows)> part;
  /// Whether each row's elements all follow those of the row before, so that a rank that holds some can take their
  /// rows.
  bool along_rows = false;
};

/// Row r of the pass is row `first_row` + r of an array that is `width` elements wide.
inline Slicing by_rows(Index width, Index first_row = 0) {
  return {width,
          [=](Range rows) {
            return Rectangle::of({(first_row + rows.begin) * width, (first_row + rows.end) * width});
          },
          true};
}

/// Row r of the pass is column r within `table_rows` of a table that is `width` wide. The tile is a narrower table.
inline Slicing by_columns(Range table_rows, Index width) {
  return {table_rows.size(), [=](Range rows) {
            return Rectangle{table_rows.begin * width + rows.begin, table_rows.size(), rows.size(), width};
          }};
}

struct PassInput {
  const io::Source* source;
  Slicing slicing;
};

struct PassOutput {
  io::Sink* sink;
  Slicing slicing;
};

/// What a pass reduces its rows to, in device memory. On every rank it must start as the merge's identity, and when
/// the pass returns it is the merge of all ranks' states. Merging takes as much memory again.
///
/// Checkpoints store the bytes, so their layout must not depend on the back end, and is part of the checkpoint format.
struct Fold {
  std::byte* state;
  Index bytes;
  comm::Merge merge;
  /// For a state that goes on from pass to pass, and that merging with an earlier one of its own does not change. It
  /// need not start as the identity, and a checkpoint keeps only the latest. A job may have one, and must
  /// `merge` it after the last pass.
  bool carried_on = false;
  /// For a pass's last fold, which a run may do without. It then covers only the rows of the runs that had it.
  bool is_optional = false;

  /// Merges element by element.
  Fold(Buffer<std::int64_t>& buffer, comm::Reduction reduction)
      : state(reinterpret_cast<std::byte*>(buffer.data())), bytes(buffer.bytes()), merge(reduction) {}

  /// `combine(T* into, const T* from)` merges two whole states on the device, exactly and in any order.
  template <class T, class Combine>
  Fold(Buffer<T>& buffer, Combine combine)
      : state(reinterpret_cast<std::byte*>(buffer.data())),
        bytes(buffer.bytes()),
        merge(comm::Combine([combine](std::byte* into, const std::byte* from, Index) {
          combine(reinterpret_cast<T*>(into), reinterpret_cast<const T*>(from));
        })) {}

  /// Tables whose rows have these sizes, which `combine(T* into, const T* from, Index rows)` merges row by row. When
  /// the pass returns, rank r has the merge of the rows `owners[r]`, and of the others only if the job has a
  /// checkpoint.
  template <class T, class Combine>
  Fold(Buffer<T>& buffer, const std::vector<Index>& row_bytes, const std::vector<Range>& owners, Combine combine)
      : state(reinterpret_cast<std::byte*>(buffer.data())), bytes(buffer.bytes()) {
    const Index all = std::reduce(row_bytes.begin(), row_bytes.end());
    const auto of_bytes = [=](std::byte* into, const std::byte* from, Index some) {
      combine(reinterpret_cast<T*>(into), reinterpret_cast<const T*>(from), some / all);
    };
    merge = comm::ReduceScatter{of_bytes, row_bytes, owners};
  }
};

/// Some consecutive rows of a pass, never none, in device memory: one packed array for each input and output, aligned
/// to tile_alignment.
struct Tile {
  Range rows;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  Scratch scratch;

  template <class T = void>
  const T* input(std::size_t which) const {
    return reinterpret_cast<const T*>(inputs[which]);
  }
  template <class T = void>
  T* output(std::size_t which) const {
    return reinterpret_cast<T*>(outputs[which]);
  }
};

/// One sweep over `rows` units of work, which may be split among ranks and cut into tiles anywhere. A rank gets its
/// tiles in ascending order, but after a resume there may be gaps between them.
struct Pass {
  /// For the progress display, such as "counting".
  std::string name;
  Index rows = 0;
  std::vector<PassInput> inputs;
  std::vector<PassOutput> outputs;
  std::vector<Fold> folds;

  /// The size of Tile::scratch for tiles of up to this many rows. It must not shrink as they grow.
  std::function<Index(Index rows)> scratch_bytes;
  /// What the tiles must leave free, for Buffers that `compute` makes.
  Index reserved_bytes = 0;
  /// The rows in a tile if memory allows; by default, as many as make streaming efficient. A pass that does much work
  /// for each byte should ask for a second's worth at most, since a run can stop only between tiles.
  Index preferred_tile_rows = 0;
  /// Tiles hold a multiple of this many rows where they can. Only speed may depend on it.
  Index granule = 1;

  /// Runs the kernels on a tile. It need not wait for the device.
  std::function<void(const Tile&)> compute;

  /// For a pass in which the ranks serve each other. `compute` begins each of its turns with `job.anywhere(true)`, and
  /// changes its folds only after the last. A rank that has no tiles left takes this turn in their place.
  std::function<void()> idle_turn;
  /// Each rank's rows, if they are not to be shared evenly. A pass that is resumed ignores them.
  std::vector<Range> shares;
  /// What a row adds to the summary's work; by default, its elements of the first input, or else of the first output.
  std::optional<Index> work_per_row;
};

}  // namespace rankfold
