#include "pipeline/checkpoint/identity.hpp"

#include "core/error.hpp"
#include "pipeline/checkpoint/record.hpp"

namespace rankfold {
namespace {

struct Samples {
  Index count;
  Index bytes;
};
constexpr Samples stored_samples{64, 16 * kibibyte};
constexpr Samples compared_samples{1024, 256 * kibibyte};

template <class Hash>
std::uint64_t sampled(const io::File& file, Samples samples, const Hash& hash) {
  const Index size = file.size();
  std::uint64_t combined = 0;
  for (Index sample = 0; sample < samples.count; ++sample) {
    const Range part = balanced_part(size, samples.count, sample);
    combined = combined * 31 + hash(file, Range{part.begin, std::min(part.end, part.begin + samples.bytes)});
  }
  return combined;
}

}  // namespace

void add_input(Identity& identity, const InputFile& input) {
  const io::Source& source = *input.source;
  const std::string owner = " of the input " + source.name();
  identity["shape" + owner] = fmt::format("{} {}", name_of(source.dtype()), to_string(source.shape()));
  identity["size" + owner] = std::to_string(input.state.size);
  identity["sum" + owner] = fmt::format("{:016x}", sampled(input.file, stored_samples, checksum));
  identity["time of change" + owner] =
      fmt::format("{}.{:09}", input.state.changed_seconds, input.state.changed_nanoseconds);
}

Index content_hash(const io::File& file) {
  return static_cast<Index>(sampled(file, compared_samples, [](const io::File& same, Range bytes) {
    return std::hash<std::string>{}(same.read_up_to(bytes.begin, bytes.size()));
  }));
}

std::string difference(const Identity& saved, const Identity& current) {
  const auto value_in = [](const Identity& identity, const std::string& name) {
    return identity.contains(name) ? fmt::format("'{}'", identity.at(name)) : "absent";
  };
  Identity both = saved;
  both.insert(current.begin(), current.end());
  for (const auto& [name, value] : both) {
    if (value_in(saved, name) != value_in(current, name)) {
      return fmt::format("the {} has changed from {} to {}", name, value_in(saved, name), value_in(current, name));
    }
  }
  return {};
}

}  // namespace rankfold
