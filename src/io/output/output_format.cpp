#include "io/output/output_format.hpp"

#include <algorithm>
#include <array>

#include "core/cpu/parallel.hpp"
#include "io/arrays/raw.hpp"

namespace rankfold::io {
namespace {

constexpr Index pieces_per_thread = 4;
/// They list the axes or the columns in the order in which they were stored.
constexpr std::array axis_lists{"Dimensions", "DasDimensions", "_ARRAY_DIMENSIONS", "columns"};

void keep_shared(AttributeMap& kept, const AttributeMap& other) {
  std::erase_if(kept, [&](const auto& entry) {
    const auto found = other.find(entry.first);
    return found == other.end() || !(found->second == entry.second);
  });
}

Description shared_by(std::span<const Member> members, const SourceFiles* input) {
  const Member& model = model_of(members);
  const std::vector<std::string> columns = input->options.header && !model.meaning->columns_are_guessed
                                               ? model.meaning->columns
                                               : std::vector<std::string>();
  Description shared = describe(model.path, input->options);
  shared.columns = columns;
  if (model.meaning->is_rearranged) {
    for (const char* list : axis_lists) shared.attributes.erase(list);
    if (!model.meaning->units.empty()) shared.attributes["units"] = Attribute::of(model.meaning->units);
  }
  for (const Member& member : members) {
    if (shared.attributes.empty() && shared.file_attributes.empty()) break;
    if (&member == &model || member.row_count() == 0) continue;
    const Description other = describe(member.path, input->options);
    keep_shared(shared.attributes, other.attributes);
    keep_shared(shared.file_attributes, other.file_attributes);
  }
  return shared;
}

}  // namespace

Description OutputSpec::inherited() const {
  Description kept = likeness == Likeness::none || members.empty() ? Description{} : shared_by(members, input.get());
  if (likeness != Likeness::quantity) kept.attributes.clear();
  for (const auto& [key, own] : attributes) {
    // CF lists the methods in the order in which they were applied.
    const bool goes_on = key == "cell_methods" && kept.attributes.contains(key);
    kept.attributes[key] = goes_on ? Attribute::of(kept.attributes[key].text() + " " + own.text()) : own;
  }
  for (const OutputAxis& axis : axes) kept.axes.push_back(axis.name);
  if (!members.empty() && kept.axes != model_of(members).meaning->axis_names()) {
    kept.columns.clear();
    for (const char* list : axis_lists) kept.attributes.erase(list);
  }
  return kept;
}

void Appender::append(std::string_view bytes) {
  amend(size_, bytes);
  size_ += std::ssize(bytes);
}

void Appender::amend(Index offset, std::string_view bytes) const {
  if (team_.rank == 0 && !bytes.empty()) put_(offset, bytes.data(), std::ssize(bytes));
}

std::vector<Index> Appender::append_each(Index count, Index step, const std::function<std::string(Range)>& make) {
  // Ranks may have different numbers of threads, and must agree on the rounds.
  const Index round = std::ranges::min(team_.join({team_.threads})) * pieces_per_thread * team_.size;
  const Index total = ceil_div(count, step);
  std::vector<Index> sizes;
  for (Index first = 0; first < total; first += round) {
    const Range own = balanced_part(std::min(round, total - first), team_.size, team_.rank);
    std::vector<std::string> pieces(own.size());
    std::vector<Index> own_sizes(own.size());
    parallel_for(team_.threads, own.size(), 1, [&](Range one, int /*thread*/) {
      const Index begin = (first + own.begin + one.begin) * step;
      pieces[one.begin] = make({begin, std::min(begin + step, count)});
      own_sizes[one.begin] = std::ssize(pieces[one.begin]);
    });
    std::vector<Index> offsets;
    for (const Index size : team_.join(own_sizes)) {
      offsets.push_back(std::exchange(size_, size_ + size));
      sizes.push_back(size);
    }
    parallel_for(team_.threads, own.size(), 1, [&](Range one, int /*thread*/) {
      const std::string& piece = pieces[one.begin];
      if (!piece.empty()) put_(offsets[own.begin + one.begin], piece.data(), std::ssize(piece));
    });
  }
  return sizes;
}

StoredObjects OutputFormat::objects_replaced() const {
  StoredObjects objects;
  add_stored(objects, spec_.path);
  return objects;
}

Index OutputFormat::lay_out(const Draft& draft) const {
  draft.file.write(0, header_);
  return staged_size();
}

void OutputFormat::write(Index start, Range elements, const std::byte* values, const Put& put) const {
  const Index width = size_of(spec_.dtype);
  put(start + elements.begin * width, values, elements.size() * width);
}

std::unique_ptr<Source> OutputFormat::staged_values(File staged) const {
  return packed_source(std::move(staged), std::ssize(header_), spec_.dtype, spec_.shape);
}

}  // namespace rankfold::io
