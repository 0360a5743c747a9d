#include "io/file_sink.hpp"

#include <algorithm>
#include <cstring>
#include <map>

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

}  // namespace

bool names_each_file(const std::string& name) { return name.find(stem_mark) != std::string::npos; }

std::vector<OutputSpec> outputs_named(const std::string& name, OutputSpec whole) {
  whole.path = output_file_of(name);
  whole.part = name.substr(std::min(whole.path.size() + 1, name.size()));
  if (!names_each_file(name)) return {whole};
  if (whole.members.empty()) {
    throw InputError("{}: {} is for an output with a row for each row of an input's files, which this is not", name,
                     stem_mark);
  }
  const bool is_split = whole.members.size() > 1;
  if (is_split && (whole.shape.empty() || whole.shape[0] != row_count_of(whole.members))) {
    throw InputError("{}: {} needs a row for each of the input's {} rows, and this output has shape {}", name,
                     stem_mark, row_count_of(whole.members), to_string(whole.shape));
  }
  std::vector<OutputSpec> specs;
  specs.reserve(whole.members.size());
  std::map<std::string, const Member*> owners;
  for (const Member& member : whole.members) {
    const std::string stem = std::filesystem::path(member.path).stem();
    if (const auto [owner, is_new] = owners.emplace(stem, &member); !is_new) {
      throw InputError("{}: {} and {} have the same stem, and would have the same output; rename one", name,
                       owner->second->path, member.path);
    }
    OutputSpec& spec = specs.emplace_back(whole);
    spec.path = with_stem(whole.path, stem);
    spec.part = with_stem(whole.part, stem);
    spec.members = {&member, 1};
    if (is_split) spec.shape[0] = member.row_count();
  }
  return specs;
}

FileSink::FileSink(const std::string& name, const OutputSpec& whole)
    : Sink(name, whole.dtype, whole.transposed ? Shape(whole.shape.rbegin(), whole.shape.rend()) : whole.shape),
      transposed_(whole.transposed) {}

void FileSink::add(OutputFile& file, OutputFile::Array& array) {
  const Shape& own = array.format->spec().shape;
  const Index first = shares_.empty() ? 0 : shares_.back().range.end;
  shares_.push_back(
      {&file, &array, {first, first + (transposed_ && !own.empty() ? own[0] : element_count(own, name()))}});
}

std::vector<FileSink::Share>::const_iterator FileSink::share_at(Index place) const {
  return std::ranges::upper_bound(shares_, place, {}, [](const Share& share) { return share.range.end; });
}

void FileSink::write(const Rectangle& part, const std::byte* source) {
  if (part.size() == 0) return;
  if (shares_.size() == 1) return shares_[0].file->write(*shares_[0].array, part, source);
  if (part.contiguous()) return write_run({part.first, part.first + part.size()}, source);
  const Index run_bytes = part.columns * size_of(dtype());
  for (Index row = 0, rows = 0; row < part.rows; row += rows) {
    const Range run = part.run(row);
    const Share* share = transposed_ ? nullptr : &*share_at(run.begin);
    if (!share || run.end > share->range.end) {
      rows = 1;
      write_run(run, source + row * run_bytes);
      continue;
    }
    rows = std::min(part.rows - row, (share->range.end - run.end) / part.pitch + 1);
    share->file->write(*share->array, {run.begin - share->range.begin, rows, part.columns, part.pitch},
                       source + row * run_bytes);
  }
}

void FileSink::write_run(Range elements, const std::byte* source) const {
  const Index width = size_of(dtype());
  for (Index next = elements.begin, count = 0; next < elements.end; next += count, source += count * width) {
    if (transposed_) {  // part of a line, whole lines, and part of a line
      const Index length = shape().back();
      const Range places{next % length, std::min(length, next % length + elements.end - next)};
      const Index lines = places.size() == length ? (elements.end - next) / length : 1;
      write_turned({next / length, next / length + lines}, places, source);
      count = lines * places.size();
    } else {
      const Share& share = *share_at(next);
      count = std::min(elements.end, share.range.end) - next;
      const Index first = next - share.range.begin;
      share.file->write(*share.array, Rectangle::of({first, first + count}), source);
    }
  }
}

/// Each line along the last axis crosses all the files.
void FileSink::write_turned(Range lines, Range places, const std::byte* source) const {
  const Index width = size_of(dtype());
  std::vector<std::byte> packed;
  for (auto share = share_at(places.begin); share != shares_.end() && share->range.begin < places.end; ++share) {
    const Range own = share->range.within(places);
    if (own.empty()) continue;
    packed.resize(lines.size() * own.size() * width);
    for (Index line = 0; line < lines.size(); ++line) {
      std::memcpy(&packed[line * own.size() * width],
                  source + (line * places.size() + own.begin - places.begin) * width, own.size() * width);
    }
    const Index length = share->range.size();
    share->file->write(*share->array,
                       {lines.begin * length + own.begin - share->range.begin, lines.size(), own.size(), length},
                       packed.data());
  }
}

void FileSink::flush(bool durable) {
  const OutputFile* last = nullptr;
  for (const Share& share : shares_) {
    if (std::exchange(last, share.file) != share.file) share.file->flush(durable);
  }
}

}  // namespace rankfold::io
