#include "io/sets/file_set.hpp"

#include <algorithm>
#include <cstring>
#include <future>
#include <list>
#include <mutex>

#include "core/error.hpp"
#include "io/sets/joint.hpp"

namespace rankfold::io {
namespace {

using Members = std::vector<Member>;

/// Besides those that are being read. Each may hold a few descriptors, and a LAZ file its decoders.
constexpr std::size_t most_kept_open = 16;
constexpr std::size_t most_notices = 8;

bool is_empty(const Member& member) { return member.row_count() == 0; }

struct Layout {
  DType dtype;
  Shape shape;
};

Layout common_layout(const SourceFiles& files) {
  const Member& model = model_of(files.members);
  const auto other_axes = [&](const Member& member) {
    Shape shape = member.shape;
    if (files.axis < shape.size()) shape.erase(shape.begin() + static_cast<Index>(files.axis));
    return shape;
  };
  const bool widens = std::ranges::any_of(
      files.members, [](const Member& member) { return !is_empty(member) && member.meaning->is_widened; });
  const auto dtype_of = [&](const Member& member) {
    return widens && !is_float(member.dtype) ? DType::float64 : member.dtype;
  };

  Layout layout{dtype_of(model), other_axes(model)};
  for (const Member& member : files.members) {
    if (is_empty(member) || (dtype_of(member) == layout.dtype && other_axes(member) == layout.shape)) continue;
    throw InputError("{}: is {} {}, but {} is {} {}; only {} may differ", member.path, name_of(member.dtype),
                     to_string(member.shape), model.path, name_of(model.dtype), to_string(model.shape),
                     files.axis == 0 ? "the first extent" : "the extent in time");
  }
  layout.shape.insert(layout.shape.begin() + static_cast<Index>(files.axis), row_count_of(files.members, files.axis));
  return layout;
}

/// What the files declare, each thing as the first that declares it does.
Meaning common_meaning(const SourceFiles& files) {
  using Compare = std::optional<Difference> (*)(const Meaning&, const Meaning&);
  const Member& model = model_of(files.members);
  Meaning common = *model.meaning;
  const auto agree_on = [&](auto Meaning::*aspect, Compare compare) {
    const Member* first = nullptr;
    for (const Member& member : files.members) {
      const Meaning& meaning = *member.meaning;
      if (is_empty(member) || meaning.*aspect == Meaning{}.*aspect) continue;
      if (!first) common.*aspect = (first = &member)->meaning.get()->*aspect;
      if (const auto difference = compare(*first->meaning, meaning)) difference->reject(first->path, member.path);
    }
  };
  agree_on(&Meaning::variable, compare_variables);
  agree_on(&Meaning::axes, compare_axes);
  agree_on(&Meaning::units, compare_units);
  // Each file has found its own x, y and z, and only distances need one coordinate system.
  if (files.options.points) agree_on(&Meaning::system, compare_systems);
  if (!files.options.points) agree_on(&Meaning::columns, compare_columns);
  if (files.members.size() > 1 && files.axis < common.axes.size()) {
    Axis& joined = common.axes[files.axis];
    joined = {joined.name, joined.timeliness};  // its coordinates were only one file's
  }
  for (const Member& member : files.members) {
    for (const auto flag : {&Meaning::is_rearranged, &Meaning::has_classes, &Meaning::has_scaled_heights})
      common.*flag = common.*flag || member.meaning.get()->*flag;
  }
  return common;
}

/// In place, and from the end, where wider values overwrite only those already done.
void widen_to_float(DType stored, std::byte* values, Index count) {
  visit(stored, [&]<class Stored>(Stored whole) {
    while (count-- > 0) {
      std::memcpy(&whole, values + count * sizeof whole, sizeof whole);
      const auto number = static_cast<double>(whole);
      std::memcpy(values + count * sizeof(double), &number, sizeof number);
    }
  });
}

class FileSet final : public Source {
 public:
  FileSet(const std::string& name, const Layout& layout, const std::shared_ptr<const SourceFiles>& files)
      : Source(name, layout.dtype, layout.shape),
        members_(files->members),
        options_(files->options),
        joint_(layout.shape, files->axis) {
    set_files(files);
    options_.coordinates = false;
    for (const Member& member : members_) joint_.add(is_empty(member) ? 0 : member.extent(files->axis));
  }

  void read(Range elements, std::byte* destination) const override {
    read_rectangle(Rectangle::of(elements), destination);
  }

  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    joint_.read(part, size_of(dtype()), destination, [&](std::size_t file, const Rectangle& own, std::byte* values) {
      const std::shared_ptr<const Source> source = opened(file);
      source->read_rectangle(own, values);
      if (source->dtype() != dtype()) widen_to_float(source->dtype(), values, own.size());
    });
  }

  void read_box(const Box& box, std::byte* destination) const override {
    if (!is_chunked()) return Source::read_box(box, destination);
    const std::size_t axis = files()->axis;
    const Index width = size_of(dtype());
    const Range wanted{box.start[axis], box.start[axis] + box.extent[axis]};
    std::vector<std::byte> values;
    Index first = 0;
    for (std::size_t file = 0; file < members_.size() && first < wanted.end;
         first += row_count_of({&members_[file++], 1}, axis)) {
      const Range shared = wanted.within({first, first + row_count_of({&members_[file], 1}, axis)});
      if (shared.empty()) continue;
      Box own = box, among{Shape(box.start.size()), box.extent};
      own.start[axis] = shared.begin - first;
      among.start[axis] = shared.begin - wanted.begin;
      own.extent[axis] = among.extent[axis] = shared.size();
      values.resize(own.size() * width);
      const std::shared_ptr<const Source> source = opened(file);
      source->read_box(own, values.data());
      if (source->dtype() != dtype()) widen_to_float(source->dtype(), values.data(), own.size());
      for_each_rectangle(box.extent, among, [&](const Rectangle& part, Index place) {
        for (Index row = 0; row < part.rows; ++row)
          std::copy_n(&values[(place + row * part.columns) * width], part.columns * width,
                      destination + part.run(row).begin * width);
      });
    }
  }

  /// What is said of many files alike is said once, of the first.
  std::vector<std::string> notices() const override {
    std::vector<std::string> said, patterns;
    if (files()->folder) note_order(said);
    const auto named =
        std::ranges::find_if(members_, [](const Member& one) { return !one.meaning->system.name().empty(); });
    const auto odd = std::find_if(named, members_.end(), [&](const Member& member) {
      return named->meaning->system.is_named_otherwise(member.meaning->system);
    });
    if (odd != members_.end()) {
      said.push_back(fmt::format("{}: is in {}, and an earlier file of {} in {}; nothing is converted", odd->path,
                                 odd->meaning->system.name(), name(), named->meaning->system.name()));
    }
    for (const Member& member : members_) {
      for (const std::string& notice : member.notices) {
        std::string pattern = notice;
        for (std::size_t at = 0; (at = pattern.find(member.path, at)) != std::string::npos;)
          pattern.erase(at, member.path.size());
        if (patterns.size() == most_notices || std::ranges::count(patterns, pattern) > 0) continue;
        patterns.push_back(pattern);
        said.push_back(notice);
      }
    }
    return said;
  }

 private:
  using Opening = std::shared_future<std::shared_ptr<const Source>>;

  void note_order(std::vector<std::string>& said) const {
    const auto later = std::ranges::is_sorted_until(members_, {}, &Member::path);
    if (later == members_.end()) return;
    said.push_back(fmt::format(
        "{}: numbers in the names are ordered by value, so {} comes after {}; pandas and the shell go by the alphabet, "
        "and number the rows otherwise. {} lists each file's rows, and @list.txt sets the order",
        name(), later->path, std::prev(later)->path, mention("sources")));
  }

  /// Opening may scan the whole file, so it is done outside the lock, by the first thread that wants it.
  std::shared_ptr<const Source> opened(std::size_t file) const {
    std::unique_lock lock(mutex_);
    const auto kept = std::ranges::find(open_, file, &std::pair<std::size_t, Opening>::first);
    if (kept != open_.end()) {
      open_.splice(open_.begin(), open_, kept);
    } else {
      open_.emplace_front(file, std::async(std::launch::deferred, [this, file] { return reopen(members_[file]); }));
    }
    const Opening opening = open_.front().second;
    std::list<std::pair<std::size_t, Opening>> closing;
    if (open_.size() > most_kept_open) closing.splice(closing.begin(), open_, std::prev(open_.end()));
    lock.unlock();
    return opening.get();
  }

  std::shared_ptr<const Source> reopen(const Member& member) const {
    member.require_unchanged();
    std::shared_ptr<const Source> source = open_one(member.path, options_);
    if (source->dtype() != member.dtype || source->shape() != member.shape) reject_changed_file(member.path);
    return source;
  }

  const Members& members_;
  ReadOptions options_;
  Joint joint_;
  mutable std::mutex mutex_;
  /// The latest to be used first.
  mutable std::list<std::pair<std::size_t, Opening>> open_;
};

}  // namespace

Member Member::survey(const std::string& path, const ReadOptions& options) {
  const FileState state = FileState::of(path);
  if (state.size == 0 && !options.raw_dtype && holds_text_table(path))
    return {path, state, DType::float64, {0}, std::make_shared<Meaning>()};
  return of(path, state, *open_one(path, options));
}

Member Member::of(const std::string& path, const FileState& state, const Source& source) {
  static const auto nothing = std::make_shared<const Meaning>();
  const auto meaning = source.meaning() == *nothing ? nothing : std::make_shared<const Meaning>(source.meaning());
  return {path, state, source.dtype(), source.shape(), meaning, source.notices()};
}

const Member& model_of(std::span<const Member> members) {
  const auto filled = std::ranges::find_if_not(members, is_empty);
  return filled == members.end() ? members.front() : *filled;
}

Index row_count_of(std::span<const Member> members, std::size_t axis) {
  Index rows = 0;
  for (const Member& member : members) rows += is_empty(member) ? 0 : member.extent(axis);
  return rows;
}

void Member::require_unchanged() const {
  if (FileState::of(path) != state) reject_changed_file(path);
}

std::unique_ptr<Source> joined(const std::string& name, const std::shared_ptr<const SourceFiles>& files) {
  Meaning meaning = common_meaning(*files);
  auto set = std::make_unique<FileSet>(name, common_layout(*files), files);
  set->meaning() = std::move(meaning);
  return set;
}

}  // namespace rankfold::io
