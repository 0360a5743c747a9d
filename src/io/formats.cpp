#include "io/formats.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/error.hpp"
#include "io/npy.hpp"
#include "io/raw.hpp"

namespace rankfold::io {
namespace {

struct Format {
  std::string_view extension;
  std::unique_ptr<Source> (*open)(const std::string& name, const ReadOptions& options) = nullptr;
  OutputFormat (*output)(const OutputSpec& spec) = nullptr;
};

OutputFormat raw_output(const OutputSpec& /*spec*/) { return {}; }

constexpr std::array formats{
    Format{".npy", open_npy, npy_output},
    Format{".bin", nullptr, raw_output},
    Format{".raw", nullptr, raw_output},
};

/// A format that can do nothing, if the extension is not known.
Format format_of(std::string path) {
  for (char& letter : path) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* found = std::ranges::find_if(formats, [&](const Format& each) { return path.ends_with(each.extension); });
  return found == formats.end() ? Format{} : *found;
}

template <class Ability>
std::string extensions_with(Ability Format::*ability) {
  std::string list;
  for (const Format& format : formats) {
    if (format.*ability) list += fmt::format("{}{}", list.empty() ? "" : " ", format.extension);
  }
  return list;
}

}  // namespace

bool describes_itself(const std::string& name) { return format_of(file_of(name)).open != nullptr; }

std::string file_of(const std::string& name) { return name; }

std::unique_ptr<Source> open_source(const std::string& name, const ReadOptions& options) {
  if (options.raw_dtype) return open_raw(name, *options.raw_dtype, options.raw_shape);
  const Format format = format_of(file_of(name));
  if (format.open) return format.open(name, options);
  File::open_input(name);  // a missing file is the better message
  throw InputError("{}: the extension does not say what it holds; for raw values give --dtype and --shape, or use {}",
                   name, extensions_with(&Format::open));
}

OutputFormat output_format(const OutputSpec& spec) {
  const Format format = format_of(spec.path);
  if (format.output) return format.output(spec);
  throw InputError("{}: cannot write a file with this extension; use one of {}", spec.path,
                   extensions_with(&Format::output));
}

}  // namespace rankfold::io
