#include "io/output/file_sink.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

constexpr std::string_view stem_mark = "{stem}";

std::string with_stem(std::string text, const std::string& stem) {
  for (std::size_t at = 0; (at = text.find(stem_mark, at)) != std::string::npos; at += stem.size()) {
    text.replace(at, stem_mark.size(), stem);
  }
  return text;
}

/// Whether its name says that it is a cloud-optimised LAZ file, which no output is.
bool names_copc(const std::filesystem::path& path) { return holds_las(path) && extension_of(path.stem()) == ".copc"; }

/// Each member's name without its extension. If that repeats below a pattern, its folders there are part of it.
std::vector<std::string> stems_of(const OutputSpec& whole) {
  namespace fs = std::filesystem;
  std::vector<std::string> stems;
  for (const Member& member : whole.members) {
    const fs::path stem = fs::path(member.path).stem();
    stems.push_back(names_copc(member.path) && holds_las(whole.path) ? stem.stem() : stem);
  }
  const std::optional<std::string>& folder = whole.input->folder;
  if (!folder || std::set(stems.begin(), stems.end()).size() == stems.size()) return stems;
  for (std::size_t i = 0; i < stems.size(); ++i)
    stems[i] = fs::path(whole.members[i].path).lexically_relative(*folder).replace_filename(stems[i]);
  return stems;
}

bool leaves_its_folder(const std::filesystem::path& stem) {
  return std::ranges::any_of(stem, [](const std::filesystem::path& part) { return part == ".." || part == "."; });
}

}  // namespace

bool names_each_file(const std::string& name) { return name.find(stem_mark) != std::string::npos; }

std::vector<OutputSpec> outputs_named(const std::string& name, OutputSpec whole) {
  whole.path = output_file_of(name);
  whole.part = name.substr(std::min(whole.path.size() + 1, name.size()));
  if (names_copc(whole.path))
    throw InputError("{}: an output is not COPC, and readers would take it for that; leave .copc out", name);
  if (!names_each_file(name)) return {whole};
  if (whole.members.empty()) {
    throw InputError("{}: {} is for an output with a row for each row of an input's files, which this is not", name,
                     stem_mark);
  }
  const bool is_split = whole.members.size() > 1;
  const std::size_t axis = whole.input->axis;
  const Index rows = row_count_of(whole.members, axis);
  const bool has_the_axis = axis == 0 ? !whole.shape.empty() : whole.likeness != Likeness::none;
  if (is_split && (!has_the_axis || whole.shape[axis] != rows)) {
    throw InputError("{}: {} needs a row for each of the input's {} rows, and this output has shape {}", name,
                     stem_mark, rows, to_string(whole.shape));
  }
  const std::vector<std::string> stems = stems_of(whole);
  std::vector<OutputSpec> specs;
  specs.reserve(whole.members.size());
  std::map<std::string, const Member*> owners;
  for (const Member& member : whole.members) {
    const std::string& stem = stems[specs.size()];
    if (leaves_its_folder(stem)) {
      throw InputError("{}: the stem of {} is '{}', which as a folder's name leads elsewhere; rename the file", name,
                       member.path, stem);
    }
    if (const auto [owner, is_new] = owners.emplace(stem, &member); !is_new) {
      throw InputError("{}: {} and {} have the same stem, and would have the same output; rename one", name,
                       owner->second->path, member.path);
    }
    OutputSpec& spec = specs.emplace_back(whole);
    spec.path = with_stem(whole.path, stem);
    spec.part = with_stem(whole.part, stem);
    spec.members = {&member, 1};
    if (is_split) spec.shape[axis] = row_count_of(spec.members, axis);
  }
  return specs;
}

FileSink::FileSink(const std::string& name, const OutputSpec& whole)
    : Sink(name, whole.dtype, whole.transposed ? Shape(whole.shape.rbegin(), whole.shape.rend()) : whole.shape),
      axis_(whole.input && names_each_file(name) && whole.members.size() > 1 ? whole.input->axis : 0),
      joint_(shape(), whole.transposed && !shape().empty() ? shape().size() - 1 - axis_ : axis_) {}

void FileSink::add(OutputFile& file, OutputFile::Array& array) {
  const Shape& own = array.format->spec().shape;
  joint_.add(own.empty() ? 1 : own[axis_]);
  shares_.push_back({&file, &array});
}

void FileSink::write(const Rectangle& part, const std::byte* source) {
  const auto write_to = [&](std::size_t share, const Rectangle& own, const std::byte* values) {
    shares_[share].file->write(*shares_[share].array, own, values);
  };
  if (shares_.size() > 1) return joint_.write(part, size_of(dtype()), source, write_to);
  if (part.size() > 0) write_to(0, part, source);
}

void FileSink::flush(bool durable) {
  const OutputFile* last = nullptr;
  for (const Share& share : shares_) {
    if (std::exchange(last, share.file) != share.file) share.file->flush(durable);
  }
}

}  // namespace rankfold::io
