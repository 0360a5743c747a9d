#include <functional>

#include "core/for_each.hpp"
#include "kernels/denoise/dwt/cpu_filters.hpp"
#include "kernels/denoise/steps/cpu_transposer.hpp"
#include "kernels/denoise/steps/shared_steps.hpp"

namespace rankfold::denoise {
namespace {

constexpr Index samples_per_task = 1 << 16;
/// A table is transposed in blocks that are a cache line wide, and whose rows' lines stay in the nearest cache.
constexpr Index block_width = 16;
constexpr Index block_length = 64;
constexpr Index coefficients_per_task = 32 * kibibyte;

/// A block's place: its first signal's row, its first sample, and where that is in the table.
struct Block {
  Index row;
  Index sample;
  Index element;
  Index width;
  Index length;
};

/// Calls `move(block, across, down)` for each block, with room for it as it is in the table and as rows. Going through
/// those touches each line of the table and of the rows once, whatever their pitches.
template <class Real, class Move>
void for_each_block(const Cpu& cpu, const Columns& table, const Move& move) {
  const Index across = ceil_div(table.width, block_width);
  const Index task_length = samples_per_task / block_width;
  const Index down = ceil_div(table.length, task_length);
  parallel_for(cpu.threads(), table.slabs * down * across, ceil_div(task_length, table.length), [&](Range tasks, int) {
    alignas(64) Real room[2][block_width * block_length] = {};
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      const Index slab = task / across / down;
      const Index start = task / across % down * task_length;
      const Index column = task % across * block_width;
      for (Index t = start; t < std::min(start + task_length, table.length); t += block_length) {
        const Block block{slab * table.width + column, t, (slab * table.length + t) * table.pitch + column,
                          std::min(block_width, table.width - column), std::min(block_length, table.length - t)};
        move(block, room[0], room[1]);
      }
    }
  });
}

/// Whole runs of `usual` values get a loop of their own, which is a few vectors.
template <Index usual, class From, class To>
void convert_run(const From* __restrict from, Index count, To* __restrict to) {
  if (count == usual) {
    for (Index i = 0; i < usual; ++i) to[i] = converted<To>(from[i]);
  } else {
    for (Index i = 0; i < count; ++i) to[i] = converted<To>(from[i]);
  }
}

template <class Real>
class CpuSteps final : public SharedSteps<Cpu, Real> {
 public:
  using SharedSteps<Cpu, Real>::SharedSteps;

  void transpose_to_rows(const Columns& from, const Stretch& to) const override {
    visit(from.dtype, [&]<class Stored>(Stored) {
      if constexpr (std::is_same_v<WorkingType<Stored>, Real>) {
        for_each_block<Real>(this->on_, from, [from, to](const Block& block, Real* across, Real* down) {
          const Stored* stored = reinterpret_cast<const Stored*>(from.values) + block.element;
          if (from.pitch == 1)
            return convert_run<block_length>(stored, block.length, to.row<Real>(block.row) + block.sample);
          const Index width = round_up(block.width, Transposer<Real>::side);
          for (Index t = 0; t < block.length; ++t)
            convert_run<block_width>(stored + t * from.pitch, block.width, across + t * width);
          Transposer<Real>::copy(across, block_length, width, down);
          for (Index i = 0; i < block.width; ++i)
            std::copy_n(down + i * block_length, block.length, to.row<Real>(block.row + i) + block.sample);
        });
      }
    });
  }

  void transpose_to_columns(const Stretch& from, const Columns& to) const override {
    for_each_block<Real>(this->on_, to, [from, to](const Block& block, Real* across, Real* down) {
      Real* stored = reinterpret_cast<Real*>(to.values) + block.element;
      if (to.pitch == 1)
        return convert_run<block_length>(from.row<Real>(block.row) + block.sample, block.length, stored);
      const Index width = round_up(block.width, Transposer<Real>::side);
      for (Index i = 0; i < block.width; ++i)
        std::copy_n(from.row<Real>(block.row + i) + block.sample, block.length, down + i * block_length);
      Transposer<Real>::copy(down, width, block_length, across);
      for (Index t = 0; t < block.length; ++t)
        convert_run<block_width>(across + t * width, block.width, stored + t * to.pitch);
    });
  }

  void analyse(const Recipe& recipe, const Stretch& signals, const Stretch& approximation,
               const Stretch& detail) const override {
    for_each_part(recipe, signals.rows, detail.length, [&](Filter& filter, Index row, Range part) {
      filter.analyse(
          signals.row<Real>(row), signals.length, approximation.row<Real>(row), detail.row<Real>(row), detail.length,
          [](Real*, Index) {}, part);
    });
  }

  void synthesise(const Recipe& recipe, const Stretch& approximation, const Stretch& detail, const Findings& findings,
                  int level, const Stretch& signals) const override {
    const Index length = band_length(recipe, signals.length, 1);
    const bool shrinks = recipe.thresholding.rule != Rule::none && detail.values;
    for_each_part(recipe, signals.rows, signals.length / 2 + 1, [&](Filter& filter, Index row, Range part) {
      const auto own = [&](const Stretch& band) { return band.values ? band.row<Real>(row) : nullptr; };
      const typename Filter::Cutoffs cutoff{shrinks ? static_cast<Real>(findings.cutoff(row, level)) : 0};
      filter.synthesise(own(approximation), own(detail), shrinks ? &cutoff : nullptr, length, own(signals),
                        signals.length, std::identity{}, part);
    });
  }

 private:
  using Filter = LevelFilter<Real, 1>;

  template <class Body>
  void for_each_part(const Recipe& recipe, Index rows, Index length, const Body& body) const {
    const Index parts = ceil_div(length, coefficients_per_task);
    parallel_for(this->on_.threads(), rows * parts, ceil_div(coefficients_per_task, length), [&](Range tasks, int) {
      Filter filter(recipe);
      vectorised([&](auto) {
        for (Index task = tasks.begin; task < tasks.end; ++task) {
          body(filter, task / parts,
               Range{task % parts * coefficients_per_task, (task % parts + 1) * coefficients_per_task});
        }
      });
    });
  }
};

}  // namespace

std::unique_ptr<Steps> make_steps(const Cpu& cpu, DType working) {
  if (working == DType::float32) return std::make_unique<CpuSteps<float>>(cpu);
  return std::make_unique<CpuSteps<double>>(cpu);
}

std::unique_ptr<Steps> Steps::on(const Device& device, DType working) {
  return dispatch(device, [&](const auto& on) { return make_steps(on, working); });
}

Index Steps::outline_bytes(Index rows, Index length) {
  return round_up(rows * ceil_div(length, outline_length) * Index{sizeof(Outline)}, device_alignment);
}

}  // namespace rankfold::denoise
