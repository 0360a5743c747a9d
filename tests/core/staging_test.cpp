#include <algorithm>
#include <random>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "support/devices.hpp"

namespace rankfold {
namespace {

using Channels = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Channels);

constexpr Index capacity = 4 * mebibyte;

TEST_P(Channels, MoveAnyAmountEitherWay) {
  std::mt19937 random(1);
  const auto channel = device().open_channel(capacity);
  for (const bool divisible : {true, false}) {
    for (const Index size : {Index{1}, mebibyte, mebibyte + 1, 2 * mebibyte + 8, capacity, Index{100}}) {
      std::vector<std::byte> bytes(size);
      std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
      Buffer<std::byte> buffer(device(), size);
      channel->fill(buffer.data(), size, divisible, [&](Range part, std::byte* host) {
        EXPECT_TRUE(divisible ? part.begin % device_alignment == 0 : part.size() == size);
        std::copy_n(bytes.begin() + part.begin, part.size(), host);
      });
      device().finish_fills();
      EXPECT_TRUE(buffer.download() == bytes) << size;
      if (divisible) continue;  // so that the channel has yet to grow
      channel->drain(buffer.data(), size,
                     [&](const std::byte* host) { EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), host)) << size; });
    }
  }
}

TEST_P(Channels, KeepFillsApartThatFollowWithoutAWait) {
  const auto channel = device().open_channel(capacity);
  constexpr Index size = 3 * mebibyte;
  constexpr int fills = 7;
  Buffer<std::byte> buffer(device(), fills * size);
  for (int i = 0; i < fills; ++i) {
    channel->fill(buffer.data() + i * size, size, i % 3 != 2,
                  [&](Range part, std::byte* host) { std::fill_n(host, part.size(), static_cast<std::byte>(i)); });
  }
  device().finish_fills();
  const std::vector<std::byte> bytes = buffer.download();
  for (int i = 0; i < fills; ++i) {
    EXPECT_EQ(std::count(bytes.begin() + i * size, bytes.begin() + (i + 1) * size, static_cast<std::byte>(i)), size);
  }
}

TEST_P(Channels, PassOnAFailurePartWayAndStillWork) {
  const auto channel = device().open_channel(capacity);
  Buffer<std::byte> buffer(device(), capacity);
  const auto fail_at_the_end = [](Range part, std::byte*) {
    if (part.end == capacity) throw RunError("the file shrank");
  };
  EXPECT_THROW(channel->fill(buffer.data(), capacity, true, fail_at_the_end), RunError);
  channel->fill(buffer.data(), capacity, true,
                [](Range part, std::byte* host) { std::fill_n(host, part.size(), std::byte{7}); });
  device().finish_fills();
  EXPECT_EQ(std::ranges::count(buffer.download(), std::byte{7}), capacity);
}

using Downloads = test::OnGpu;

TEST_F(Downloads, OfAnySizeAndAlignmentFollowTheWorkBeforeThem) {
  const std::unique_ptr<Gpu> quick = open_gpu(gpu().info(), 1, Workload::many_jobs);
  Buffer<std::uint8_t> buffer(*quick, gibibyte);
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    // Filling it all takes long enough to end the spinning.
    const Index filled = trial % 50 == 0 ? buffer.size() : 1000;
    const Index step = trial % 3 == 0 ? 1 : 8;
    const Index size = step * (1 + random() % 40);
    for (int turn = 3; turn >= 0; --turn) quick->set_bytes(buffer.data(), trial + turn, filled);
    std::vector<std::uint8_t> bytes(size + 1, trial - 1), expected(size, trial);
    expected.push_back(trial - 1);
    quick->download(bytes.data(), buffer.data() + filled - size - step * (random() % 3), size);
    ASSERT_EQ(bytes, expected);
  }
}

}  // namespace
}  // namespace rankfold
