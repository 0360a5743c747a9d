#include "kernels/generate/generate.hpp"

#include "core/buffer.hpp"
#include "support/devices.hpp"

namespace rankfold::generate {
namespace {

std::vector<std::byte> bytes_of(const Device& device, const Recipe& recipe, Range elements) {
  Buffer<std::byte> bytes(device, elements.size() * size_of(recipe.dtype));
  dispatch(device, [&](const auto& on) { fill(on, recipe, elements, bytes.data()); });
  return bytes.download();
}

using Generating = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Generating);

// Random123's known answer for a counter and a key of zeros.
TEST_P(Generating, UniformIntegersArePhiloxWords) {
  const Recipe recipe{.kind = Kind::uniform, .dtype = DType::uint32, .columns = 1, .item_size = 1};
  Buffer<std::uint32_t> words(device(), 4);
  dispatch(device(), [&](const auto& on) { fill(on, recipe, {0, 4}, reinterpret_cast<std::byte*>(words.data())); });
  EXPECT_EQ(words.download(), (std::vector<std::uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
}

TEST_P(Generating, AnyPartEqualsThatPartOfTheWholeOnTheCpu) {
  for (const Kind kind :
       {Kind::uniform, Kind::normal, Kind::ramp, Kind::clusters, Kind::signals, Kind::sphere, Kind::sheet}) {
    for (const DType dtype : {DType::int8, DType::uint64, DType::float16, DType::float64}) {
      const Recipe recipe{.kind = kind, .dtype = dtype, .columns = 3, .item_size = 3, .seed = 7, .noise = 0.25};
      const auto whole = bytes_of(test::cpu(), recipe, {0, 900});
      for (const Range part : {Range{0, 900}, Range{5, 6}, Range{17, 877}}) {
        const std::vector expected(whole.begin() + part.begin * size_of(dtype),
                                   whole.begin() + part.end * size_of(dtype));
        EXPECT_EQ(bytes_of(device(), recipe, part), expected) << static_cast<int>(kind) << " " << name_of(dtype);
      }
    }
  }
}

}  // namespace
}  // namespace rankfold::generate
