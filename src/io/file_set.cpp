#include "io/file_set.hpp"

#include <algorithm>
#include <cstring>
#include <future>
#include <list>
#include <mutex>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

using Members = std::vector<Member>;

/// Besides those that are being read. Each may hold a few descriptors, and a LAZ file its decoders.
constexpr std::size_t most_kept_open = 16;
constexpr std::size_t most_notices = 8;

bool is_empty(const Member& member) { return member.row_count() == 0; }

bool is_text(const Member& member, const ReadOptions& options) {
  return !options.raw_dtype && holds_text_table(member.path);
}

struct Layout {
  DType dtype;
  Shape shape;
};

Layout common_layout(const Members& members, const ReadOptions& options) {
  const Member& model = model_of(members);
  const auto row_shape = [](const Member& member) {
    return Shape(member.shape.begin() + !member.shape.empty(), member.shape.end());
  };
  const bool any_float_text = std::ranges::any_of(members, [&](const Member& member) {
    return !is_empty(member) && member.dtype == DType::float64 && is_text(member, options);
  });
  const auto dtype_of = [&](const Member& member) {
    return any_float_text && is_text(member, options) ? DType::float64 : member.dtype;
  };

  Layout layout{dtype_of(model), row_shape(model)};
  Index rows = 0;
  for (const Member& member : members) {
    if (!is_empty(member) && (dtype_of(member) != layout.dtype || row_shape(member) != layout.shape)) {
      throw InputError("{}: is {} {}, but {} is {} {}; only the first extent may differ", member.path,
                       name_of(member.dtype), to_string(member.shape), model.path, name_of(model.dtype),
                       to_string(model.shape));
    }
    rows += member.row_count();
  }
  layout.shape.insert(layout.shape.begin(), rows);
  return layout;
}

/// Whole numbers of text, in place. Both types are as wide.
void widen_to_float(DType stored, std::byte* values, Index count) {
  visit(stored, [&]<class Stored>(Stored whole) {
    for (Index i = 0; i < count; ++i) {
      std::memcpy(&whole, values + i * sizeof(double), sizeof whole);
      const auto number = static_cast<double>(whole);
      std::memcpy(values + i * sizeof(double), &number, sizeof number);
    }
  });
}

class FileSet final : public Source {
 public:
  FileSet(const std::string& name, const Layout& layout, const std::shared_ptr<const SourceFiles>& files)
      : Source(name, layout.dtype, layout.shape), members_(files->members), options_(files->options) {
    set_files(files);
    Index rows = 0;
    for (const Member& member : members_) ends_.push_back(elements_of({0, rows += member.row_count()}).end);
  }

  void read(Range elements, std::byte* destination) const override {
    read_rectangle(Rectangle::of(elements), destination);
  }

  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    if (part.size() == 0) return;
    const Index row_size = elements_of({0, 1}).end;
    const bool runs_cross_rows =
        !part.contiguous() && (part.pitch % row_size != 0 || part.first % row_size + part.columns > row_size);
    if (runs_cross_rows) return Source::read_rectangle(part, destination);

    const Index end = part.run(part.rows - 1).end;
    for (std::size_t file = std::ranges::upper_bound(ends_, part.first) - ends_.begin(); file < ends_.size(); ++file) {
      const Index first = file == 0 ? 0 : ends_[file - 1];
      if (first >= end) break;
      Rectangle own = part.within({first, ends_[file]});
      if (own.size() == 0) continue;
      own.first -= first;
      const std::shared_ptr<const Source> source = opened(file);
      source->read_rectangle(own, destination);
      if (source->dtype() != dtype()) widen_to_float(source->dtype(), destination, own.size());
      destination += own.size() * size_of(dtype());
    }
  }

  std::string coordinate_system() const override {
    const auto declaring =
        std::ranges::find_if(members_, [](const Member& member) { return !member.coordinate_system.empty(); });
    return declaring == members_.end() ? "" : declaring->coordinate_system;
  }

  /// What is said of many files alike is said once, of the first.
  std::vector<std::string> notices() const override {
    std::vector<std::string> said, patterns;
    const std::string system = coordinate_system();
    const auto odd = std::ranges::find_if(
        members_, [&](const Member& member) { return systems_differ(system, member.coordinate_system); });
    if (odd != members_.end()) {
      said.push_back(fmt::format("{}: is in {}, and an earlier file of {} in {}; nothing is converted", odd->path,
                                 odd->coordinate_system, name(), system));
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
  const ReadOptions& options_;
  /// The element after each file's last.
  std::vector<Index> ends_;
  mutable std::mutex mutex_;
  /// The latest to be used first.
  mutable std::list<std::pair<std::size_t, Opening>> open_;
};

}  // namespace

Member Member::survey(const std::string& path, const ReadOptions& options) {
  const FileState state = FileState::of(path);
  if (state.size == 0 && !options.raw_dtype && holds_text_table(path)) return {path, state, DType::float64, {0}};
  return of(path, state, *open_one(path, options));
}

Member Member::of(const std::string& path, const FileState& state, const Source& source) {
  return {
      path, state, source.dtype(), source.shape(), source.coordinate_system(), source.notices(), source.has_words()};
}

SourceFiles::SourceFiles(std::vector<Member> found, ReadOptions how)
    : members(std::move(found)), options(std::move(how)), has_words(std::ranges::any_of(members, &Member::has_words)) {}

const Member& model_of(std::span<const Member> members) {
  const auto filled = std::ranges::find_if_not(members, is_empty);
  return filled == members.end() ? members.front() : *filled;
}

Index row_count_of(std::span<const Member> members) {
  Index rows = 0;
  for (const Member& member : members) rows += member.row_count();
  return rows;
}

void Member::require_unchanged() const {
  if (FileState::of(path) != state) reject_changed_file(path);
}

std::unique_ptr<Source> joined(const std::string& name, const std::shared_ptr<const SourceFiles>& files) {
  return std::make_unique<FileSet>(name, common_layout(files->members, files->options), files);
}

}  // namespace rankfold::io
