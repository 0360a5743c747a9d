// Reading LAZ must leave the process that hosts the library as it was, whatever that process does.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <map>

#include "core/cpu/parallel.hpp"
#include "files.hpp"
#include "io/helpers/helper_pool.hpp"
#include "io/las/laz/chunk_table.hpp"

namespace rankfold::io {
namespace {

constexpr Index ramp_points = 120000;

sighandler_t handler_of(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

const std::map<int, sighandler_t> handlers_at_start{{SIGSEGV, handler_of(SIGSEGV)}, {SIGFPE, handler_of(SIGFPE)}};

std::vector<pid_t> children() {
  std::vector<pid_t> found;
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(process.path() / "status");
    const pid_t id = std::atoi(process.path().filename().c_str());
    for (std::string line; std::getline(status, line);) {
      if (line == fmt::format("PPid:\t{}", getpid())) found.push_back(id);
    }
  }
  return found;
}

/// ccache may have made __FILE__ relative to the build folder, which is above the test's executable.
std::string ramp_path() {
  const std::filesystem::path build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return (build / __FILE__).replace_filename("ramp.laz");
}

bool reads_ramp(const Source& source, Range rows) {
  std::vector<std::array<double, 3>> points(rows.size());
  source.read({3 * rows.begin, 3 * rows.end}, reinterpret_cast<std::byte*>(points.data()));
  for (Index i = 0; i < rows.size(); ++i) {
    const auto row = static_cast<double>(rows.begin + i);
    if (points[i] != std::array{1000 + row / 4, 2000 + row / 2, -row / 4}) return false;
  }
  return true;
}

class Laz : public Files {
 protected:
  void SetUp() override {
    Files::SetUp();
    try {
      open_source(ramp_, {});
    } catch (const InputError& error) {
      if (std::string_view(error.what()).find("this build lacks") == std::string_view::npos) throw;
      GTEST_SKIP() << error.what();
    }
  }

  /// With a decoder that waits for the next read.
  std::unique_ptr<Source> half_read_ramp() const {
    auto source = open_source(ramp_, {});
    EXPECT_TRUE(reads_ramp(*source, {0, ramp_points / 2}));
    return source;
  }

  /// The first makes LASzip divide by zero, and the second stray out of bounds.
  void expect_crashes_to_be_refusals() const {
    for (const auto& [offset, byte] : {std::pair{2431, '\x64'}, {2707, '\xfc'}}) {
      std::string bytes = File::open_input(ramp_).read_up_to(0, mebibyte);
      bytes[offset] = byte;
      expect_refusal("a.laz", bytes, "damaged");
    }
  }

  const std::string ramp_ = ramp_path();
};

TEST_F(Laz, DamageLeavesNoHandlerOutputOrProcess) {
  testing::internal::CaptureStderr();
  expect_crashes_to_be_refusals();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(children().empty());

  for (const int fault : {SIGSEGV, SIGFPE}) EXPECT_EQ(handler_of(fault), handlers_at_start.at(fault));
}

TEST_F(Laz, TheHostMayIgnoreOrReapItsChildren) {
  const sighandler_t reap = [](int /*signal*/) {
    const int saved = errno;
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    errno = saved;
  };
  for (const sighandler_t handler : {SIG_IGN, reap}) {
    const auto earlier = std::signal(SIGCHLD, handler);
    half_read_ramp();
    expect_crashes_to_be_refusals();
    std::signal(SIGCHLD, earlier);
  }
}

TEST_F(Laz, ManyThreadsReadAtOnce) {
  auto source = open_source(ramp_, {});
  parallel_for(12, ramp_points, 4099, [&](Range rows, int /*thread*/) { EXPECT_TRUE(reads_ramp(*source, rows)); });
  source.reset();
  EXPECT_TRUE(children().empty());
}

TEST_F(Laz, TheFilesOfASetShareAFewDecoders) {
  const ReadOptions options{.helpers = std::make_shared<HelperPool>(2)};
  std::vector<std::unique_ptr<Source>> tiles;
  for (int tile = 0; tile < 6; ++tile) {
    const std::string path = folder_.path(fmt::format("{}.laz", tile));
    std::filesystem::copy(ramp_, path);
    EXPECT_TRUE(reads_ramp(*tiles.emplace_back(open_source(path, options)), {tile, 9}));
  }
  EXPECT_EQ(children().size(), 3U);
}

TEST(LazChunkTable, IsTheOneThatAnotherEncoderWrites) {
  // Runs of equal sizes and differences of every width, and enough of both for the models to halve their counts.
  std::vector<Index> sizes;
  for (std::uint64_t i = 0, size = 0; i < 100'000; ++i) {
    if (i % 3 == 0) size = i * 2654435761 % (std::uint64_t{1} << i % 31);
    sizes.push_back(static_cast<Index>(size + (i % 7 == 0)));
  }
  const std::string table = laz::chunk_table(sizes);
  std::uint32_t sum = 0;
  for (const char byte : table) sum = sum * 31 + static_cast<std::uint8_t>(byte);
  // From lazrs 0.8.
  EXPECT_EQ(table.size(), 95049U);
  EXPECT_EQ(sum, 2182123904U);
}

TEST_F(Laz, ADecoderKeepsNoLockOfTheHost) {
  const std::string path = save("lock", "");
  const int inheritable = open(path.c_str(), O_RDONLY);
  ASSERT_EQ(flock(inheritable, LOCK_EX), 0);
  const auto source = half_read_ramp();
  close(inheritable);
  EXPECT_EQ(flock(File::open_input(path).descriptor(), LOCK_EX | LOCK_NB), 0);
}

TEST_F(Laz, SignalsToTheWholeJobDoNotStopADecoder) {
  const auto source = half_read_ramp();
  const std::vector<pid_t> decoders = children();
  ASSERT_EQ(decoders.size(), 1U);
  for (const int number : {SIGUSR1, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) kill(decoders[0], number);
  EXPECT_TRUE(reads_ramp(*source, {ramp_points / 2, ramp_points}));
}

TEST_F(Laz, AKilledDecoderIsAFailureAndNotDamage) {
  const auto source = half_read_ramp();
  const std::vector<pid_t> decoders = children();
  ASSERT_EQ(decoders.size(), 1U);
  kill(decoders[0], SIGKILL);
  siginfo_t ended{};
  ASSERT_EQ(waitid(P_PID, decoders[0], &ended, WEXITED | WNOWAIT), 0);  // so that the next request has no reader
  EXPECT_THROW(reads_ramp(*source, {0, 1}), RunError);
  EXPECT_TRUE(children().empty());
  EXPECT_TRUE(reads_ramp(*source, {0, 1}));
}

TEST_F(Laz, AForkOfTheHostHasItsOwnDecodersWhichEndWhenItIsKilled) {
  const auto source = half_read_ramp();
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const pid_t host = fork();
  if (host == 0) {
    for (int standard = 0; standard <= STDERR_FILENO; ++standard) close(standard);  // as a daemon may
    if (reads_ramp(*source, {7, 9})) raise(SIGKILL);
    _exit(1);
  }
  int status = 0;
  ASSERT_EQ(waitpid(host, &status, 0), host);
  ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  ASSERT_EQ(children().size(), 2U);
  EXPECT_GT(wait(nullptr), 0);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  EXPECT_TRUE(reads_ramp(*source, {ramp_points / 2, ramp_points}));
}

}  // namespace
}  // namespace rankfold::io
