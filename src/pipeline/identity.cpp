#include "pipeline/identity.hpp"

#include <sys/stat.h>

#include "core/error.hpp"
#include "io/formats.hpp"
#include "pipeline/record.hpp"

namespace rankfold {
namespace {

constexpr Index sample_count = 64;
constexpr Index sample_bytes = 16 * kibibyte;

std::uint64_t sampled_checksum(const io::File& file) {
  std::uint64_t combined = 0;
  for (Index sample = 0; sample < sample_count; ++sample) {
    const Range part = balanced_part(file.size(), sample_count, sample);
    combined = combined * 31 + checksum(file, {part.begin, std::min(part.end, part.begin + sample_bytes)});
  }
  return combined;
}

}  // namespace

Identity identity_of(const Request& request) {
  // The names sort so that a difference is reported where it starts: the command before its options.
  Identity identity{{"command", request.command}};
  for (std::size_t i = 0; i < request.operands.size(); ++i)
    identity[fmt::format("operand {}", i + 1)] = request.operands[i];
  for (const auto& [name, value] : request.defining_options) identity["option --" + name] = value;
  return identity;
}

void add_input(Identity& identity, const io::Source& input) {
  const io::File file = io::File::open_input(io::file_of(input.name()));
  struct stat status {};
  fstat(file.descriptor(), &status);
  const std::string owner = " of the input " + input.name();
  identity["shape" + owner] = fmt::format("{} {}", name_of(input.dtype()), to_string(input.shape()));
  identity["size" + owner] = std::to_string(file.size());
  identity["sum" + owner] = fmt::format("{:016x}", sampled_checksum(file));
  identity["time of change" + owner] = fmt::format("{}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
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
