// Passes with no kernel of their own: they copy, count and watch.

#include <numeric>
#include <random>
#include <thread>

#include "io/output/output_format.hpp"
#include "pipeline/runner.hpp"
#include "support/devices.hpp"
#include "support/folder.hpp"

namespace rankfold {
namespace {

using Values = std::vector<std::int32_t>;

Values counting(Index count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

class Pipeline : public test::OnEachDevice {
 protected:
  Settings settings(std::optional<Index> memory = {}) const {
    return {{.backend = device().is_gpu() ? Backend::cuda : Backend::cpu, .memory = memory, .threads = 2}};
  }
  Place place() const { return device().is_gpu() ? Place::gpu : Place::host; }

  /// Copies a table row by row, and shows `watch` each tile.
  void copy(const Settings& how, const Input& from, const Output& to,
            const std::function<void(Job&, const Tile&)>& watch = {}, const Hooks& hooks = {}) {
    runner_.run(how, hooks, [&](Job& job) {
      const auto source = job.input(from, "from");
      const Index width = source->shape()[1];
      job.run({.name = "copying",
               .rows = source->row_count(),
               .inputs = {{source.get(), by_rows(width)}},
               .outputs = {{job.output(to, {"to", source->dtype(), source->shape()}), by_rows(width)}},
               .compute = [&](const Tile& tile) {
                 if (watch) watch(job, tile);
                 job.device().copy(tile.outputs[0], tile.inputs[0],
                                   tile.rows.size() * width * size_of(source->dtype()));
               }});
    });
  }

  comm::World world_;
  Runner runner_{world_};
  test::Folder folder_;
};
RANKFOLD_ON_EACH_DEVICE(Pipeline);

bool is_aligned(const void* address) { return reinterpret_cast<std::uintptr_t>(address) % tile_alignment == 0; }

TEST_P(Pipeline, TilesCoverTheRowsInOrderAlignedAndWithinTheMemory) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const Index rows = random() % 3000, width = 1 + random() % 9, memory = kibibyte << random() % 8;
    const Index skipped = random() % 2;
    const Values values = counting(rows * width + skipped);
    const Buffer<std::int32_t> stored(device(), values);
    const ConstView from = trial % 2 ? view(stored.data() + skipped, {rows, width}, place())
                                     : view(values.data() + skipped, {rows, width});
    Values copied;
    Index next = 0;
    copy(settings(memory), from, copied, [&](Job& job, const Tile& tile) {
      EXPECT_EQ(tile.rows.begin, std::exchange(next, tile.rows.end));
      EXPECT_TRUE(!tile.rows.empty() && is_aligned(tile.inputs[0]) && is_aligned(tile.outputs[0]));
      EXPECT_LE(job.device().allocated(), memory);
    });
    EXPECT_EQ(next, rows);
    EXPECT_EQ(copied, Values(values.begin() + skipped, values.end()));
  }
}

TEST_P(Pipeline, AnArrayOnTheDeviceIsUsedWhereItLies) {
  constexpr Index rows = 1'000'001, width = 3;
  const Buffer<std::int32_t> from(device(), counting(rows * width));
  Buffer<std::int32_t> to(device(), rows * width);
  device().synchronize();
  copy(settings(), view(from.data(), {rows, width}, place()), view(to.data(), {rows, width}, place()),
       [&](Job& job, const Tile& tile) {
         EXPECT_EQ(tile.input<std::int32_t>(0), from.data() + tile.rows.begin * width);
         EXPECT_EQ(tile.output<std::int32_t>(0), to.data() + tile.rows.begin * width);
         EXPECT_EQ(job.device().allocated(), 0);
       });
  EXPECT_TRUE(to.download() == from.download());
}

TEST_P(Pipeline, ReadersAndWritersRunOnTheCallingThread) {
  const Shape shape{500, 7};
  const Values values = counting(shape[0] * shape[1]);
  Values copied(values.size());
  const auto first_of = [&, caller = std::this_thread::get_id()](const Shape& start, const Shape& extent) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_TRUE(extent[0] < shape[0] && extent[1] == shape[1]);
    return start[0] * shape[1];
  };
  const Reader reader{DType::int32, shape, [&](const Shape& start, const Shape& extent, void* box) {
                        std::copy_n(&values[first_of(start, extent)], extent[0] * extent[1],
                                    static_cast<std::int32_t*>(box));
                      }};
  const Writer writer{DType::int32, shape, [&](const Shape& start, const Shape& extent, const void* box) {
                        std::copy_n(static_cast<const std::int32_t*>(box), extent[0] * extent[1],
                                    &copied[first_of(start, extent)]);
                      }};
  copy(settings(8 * kibibyte), reader, writer);
  EXPECT_EQ(copied, values);
}

TEST_P(Pipeline, AFailureLeavesTheEarlierFileAndAWorkingRunner) {
  const Values values = counting(3000);
  const std::string path = folder_.save("out.bin", "earlier");
  const auto fail_late = [](Job&, const Tile& tile) {
    if (tile.rows.end > 900) throw std::runtime_error("broken");
  };
  EXPECT_THROW(copy(settings(2 * kibibyte), view(values.data(), {1000, 3}), path, fail_late), comm::SharedError);
  EXPECT_EQ(folder_.names(), std::vector<std::string>{"out.bin"});
  EXPECT_EQ(folder_.read("out.bin"), "earlier");
  copy(settings(), view(values.data(), {1000, 3}), path);
  EXPECT_EQ(std::ssize(folder_.read("out.bin")), 12000);
}

TEST_P(Pipeline, AStoppedPassResumesWithJustTheRowsThatItLacks) {
  const Values values = counting(3000);
  const std::string bytes(reinterpret_cast<const char*>(values.data()), 12000);
  const RawFile from{folder_.save("in.bin", bytes), DType::int32, Shape{-1, 3}};
  Settings how = settings(2 * kibibyte);
  how.checkpoint = {folder_.path("saved"), 60};
  Index done = 0;
  const auto follow = [&](Job&, const Tile& tile) { EXPECT_EQ(tile.rows.begin, std::exchange(done, tile.rows.end)); };
  try {
    copy(how, from, folder_.path("out.bin"), follow, {.stop_requested = [&] { return done > 400; }});
    ADD_FAILURE() << "it did not stop";
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), Status::stopped);
  }
  const Index stopped_at = done;
  EXPECT_LT(stopped_at, 1000);
  how.resources.memory.reset();
  copy(how, from, folder_.path("out.bin"), follow);
  EXPECT_EQ(runner_.facts().resumed_rows, stopped_at);
  EXPECT_TRUE(folder_.read("out.bin") == bytes);
}

TEST_P(Pipeline, OutputsMayBeDeclaredAfterAPassAndResume) {
  const Values values = counting(3000);
  const std::string bytes(reinterpret_cast<const char*>(values.data()), 12000);
  const RawFile from{folder_.save("in.bin", bytes), DType::int32};
  std::vector<std::vector<std::string>> cases{{"a.ibin", "b.ibin"}};
  try {
    io::output_format({"a.h5"});
    cases.push_back({"a.h5:/early", "a.h5:/late"});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the build has no HDF5
  }
  Settings how = settings(2 * kibibyte);
  how.checkpoint = {folder_.path("saved"), 60};
  for (const std::vector<std::string>& names : cases) {
    Index done = 0;
    const auto task = [&](Job& job) {
      const auto source = job.input(from, "from");
      for (const std::string& name : names) {
        job.run({.rows = source->size(),
                 .inputs = {{source.get(), by_rows(1)}},
                 .outputs = {{job.output(folder_.path(name), {"to", DType::int32, source->shape()}), by_rows(1)}},
                 .compute = [&](const Tile& tile) {
                   job.device().copy(tile.outputs[0], tile.inputs[0], tile.rows.size() * 4);
                   done += tile.rows.size();
                 }});
      }
    };
    for (const Index stop : {1000, 4000}) {
      EXPECT_THROW(runner_.run(how, {.stop_requested = [&] { return done > stop; }}, task), Error);
    }
    runner_.run(how, {}, task);
    EXPECT_EQ(done, 6000);
    for (const std::string& name : names) {
      Values read(values.size());
      io::open_source(folder_.path(name), {})->read({0, 3000}, reinterpret_cast<std::byte*>(read.data()));
      EXPECT_EQ(read, values) << name;
    }
  }
}

TEST_P(Pipeline, ASecondJobOfTheSameProcessCannotTakeAnOutput) {
  const Values values = counting(3);
  const std::string path = folder_.path("out.bin");
  copy(settings(), view(values.data(), {1, 3}), path, [&](Job&, const Tile&) {
    const auto rival = [&](Job& job) { job.output(path, {"to", DType::int8, {1}}); };
    EXPECT_THROW(Runner(world_).run(settings(), {}, rival), comm::SharedError);
  });
  EXPECT_EQ(std::ssize(folder_.read("out.bin")), 12);
}

TEST(Rectangles, ClipToRowsAndKeepTheirPackedOrder) {
  std::mt19937 random(2);
  const auto elements_of = [](const Rectangle& part) {
    std::vector<Index> elements;
    for (Index row = 0; row < part.rows; ++row) {
      for (Index element = part.run(row).begin; element < part.run(row).end; ++element) elements.push_back(element);
    }
    return elements;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const Index width = 1 + random() % 6, columns = 1 + random() % width;
    const Rectangle part{Index(random() % 5 * width + random() % (width - columns + 1)), Index(random() % 6), columns,
                         width};
    const Index first_row = random() % 8;
    const Range rows{first_row * width, Index(first_row + random() % 8) * width};
    std::vector<Index> expected = elements_of(part);
    for (Index position = 0; position < part.size(); ++position)
      EXPECT_EQ(part.packed_position(expected[position]), position);
    std::erase_if(expected, [&](Index element) { return element < rows.begin || element >= rows.end; });
    EXPECT_EQ(elements_of(part.within(rows)), expected);
  }
}

}  // namespace
}  // namespace rankfold
