#include "io/hdf5/virtual.hpp"

#if RANKFOLD_WITH_HDF5

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "core/error.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io::hdf5 {
namespace {

namespace fs = std::filesystem;
using Extents = std::vector<hsize_t>;

constexpr int deepest_nesting = 16;

/// A mapping with no end may name a source for each of its blocks: "%b" is the block's number, and "%%" is "%".
std::string with_block_number(std::string_view pattern, Index block) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool is_code = pattern[i] == '%' && i + 1 < pattern.size();
    if (is_code) ++i;
    text += is_code && pattern[i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
  }
  return text;
}

/// Where the library looks for a source's file, in its order.
std::vector<fs::path> places_of(fs::path source, const fs::path& virtual_file) {
  if (source == ".") return {virtual_file};
  std::vector<fs::path> places;
  if (source.is_absolute()) places.push_back(std::exchange(source, source.filename()));
  const fs::path folder = virtual_file.parent_path();
  if (const char* setting = std::getenv("HDF5_VDS_PREFIX")) {
    std::istringstream prefixes(setting);
    for (std::string prefix; std::getline(prefixes, prefix, ':');) places.push_back(prefix / source);
    constexpr std::string_view origin = "${ORIGIN}";
    if (std::string_view(setting).starts_with(origin)) {
      places.push_back(((folder / "").string() + "./" + (setting + origin.size())) / source);
    }
  }
  std::error_code unknown;
  places.insert(places.end(), {folder / source, source, fs::canonical(virtual_file, unknown).parent_path() / source});
  return places;
}

Handle open_source_set(const std::string& file_name, const std::string& inner, const std::string& virtual_file,
                       const std::string& name) {
  std::string problem = "there is no such file";
  for (const fs::path& place : places_of(file_name, virtual_file)) {
    if (access(place.c_str(), F_OK) != 0) continue;
    const Handle file(H5Fopen(place.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    problem = file < 0 ? "the file is unreadable, damaged or locked by a writer" : "the file has no such data set";
    if (file < 0) continue;
    Handle source(H5Dopen2(file, inner.c_str(), H5P_DEFAULT));
    if (source >= 0) return source;
    break;
  }
  require_spare_descriptor(name);
  throw InputError("{}: is a virtual data set whose source {}:{} cannot be opened: {}", name, printable(file_name),
                   printable(inner), problem);
}

/// Cut off at `shape`, since a selection may have no end.
Box bounds_of(hid_t space, const Shape& shape) {
  Extents first(H5S_MAX_RANK);
  Extents last(H5S_MAX_RANK, H5S_UNLIMITED);
  H5Sget_select_bounds(space, first.data(), last.data());
  Box bounds;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto extent = static_cast<hsize_t>(shape[axis]);
    bounds.start.push_back(static_cast<Index>(std::min(first[axis], extent)));
    bounds.extent.push_back(static_cast<Index>(last[axis] < extent ? last[axis] + 1 : extent) - bounds.start.back());
  }
  return bounds;
}

/// The blocks of a selection with no end that start within `shape`.
std::vector<Handle> blocks_of(hid_t space, const Shape& shape, const std::string& name) {
  Extents start(H5S_MAX_RANK);
  Extents stride = start;
  Extents count = start;
  Extents block = start;
  checked(H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data()), name);
  const std::size_t axis = std::ranges::find(count, H5S_UNLIMITED) - count.begin();
  if (axis >= shape.size() || stride[axis] == 0) throw InputError("{}: its list of sources is damaged", name);
  count[axis] = 1;
  std::vector<Handle> blocks;
  for (; std::cmp_less(start[axis], shape[axis]); start[axis] += stride[axis]) {
    blocks.emplace_back(checked(H5Scopy(space), name));
    checked(H5Sselect_hyperslab(blocks.back(), H5S_SELECT_SET, start.data(), stride.data(), count.data(), block.data()),
            name);
  }
  return blocks;
}

std::vector<Mapping> mappings_at(int depth, hid_t data_set, const Shape& shape, const std::string& name,
                                 const std::function<void(hid_t)>& inspect) {
  const Handle creation(checked(H5Dget_create_plist(data_set), name));
  if (H5Pget_layout(creation) != H5D_VIRTUAL) return {};
  if (depth == deepest_nesting) throw InputError("{}: is a virtual data set whose sources lead in a circle", name);
  const std::string virtual_file = file_name_of(data_set, name);
  std::size_t count = 0;
  checked(H5Pget_virtual_count(creation, &count), name);

  std::vector<Mapping> mappings;
  for (std::size_t i = 0; i < count; ++i) {
    const auto text_from = [&](const auto& get) {
      std::string text(checked(get(creation, i, nullptr, 0), name), '\0');
      get(creation, i, text.data(), text.size() + 1);
      return text;
    };
    const std::string file_name = text_from(H5Pget_virtual_filename);
    const std::string inner = text_from(H5Pget_virtual_dsetname);
    std::vector<Handle> spaces;
    spaces.emplace_back(checked(H5Pget_virtual_vspace(creation, i), name));
    if (H5Sget_select_type(spaces[0]) == H5S_SEL_NONE) continue;
    if (with_block_number(file_name + inner, 0) != with_block_number(file_name + inner, 1)) {
      spaces = blocks_of(spaces[0], shape, name);
    }
    for (Index block = 0; block < std::ssize(spaces); ++block) {
      const Handle source =
          open_source_set(with_block_number(file_name, block), with_block_number(inner, block), virtual_file, name);
      inspect(source);
      mappings_at(depth + 1, source, shape_of(source, name), name, inspect);
      mappings.push_back({bounds_of(spaces[block], shape), std::move(spaces[block])});
    }
  }
  return mappings;
}

bool touches(const Mapping& mapping, const Box& box) {
  for (std::size_t axis = 0; axis < box.start.size(); ++axis) {
    const Index gap = mapping.bounds.start[axis] - box.start[axis];
    if (gap >= box.extent[axis] || -gap >= mapping.bounds.extent[axis]) return false;
  }
#if H5_VERSION_GE(1, 10, 7)
  // Sources that take turns along an axis all have the same bounds.
  const Extents first(box.start.begin(), box.start.end());
  Extents last = first;
  for (std::size_t axis = 0; axis < last.size(); ++axis) last[axis] += box.extent[axis] - 1;
  return H5Sselect_intersect_block(mapping.space, first.data(), last.data()) != 0;
#else
  return true;
#endif
}

/// These are all closed together, since a data set that is an input twice stays open until both let go.
std::map<const ReopenedDataSet*, Handle> open_data_sets;
std::set<const Mapping*> open_sources;

void close_data_sets() {
  open_data_sets.clear();
  open_sources.clear();
}

}  // namespace

std::vector<Mapping> checked_mappings(hid_t data_set, const Shape& shape, const std::string& name,
                                      const std::function<void(hid_t source)>& inspect) {
  return mappings_at(0, data_set, shape, name, inspect);
}

Index most_open_sources() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return static_cast<Index>(std::max<rlim_t>(descriptors.rlim_cur / 4, 1));
}

ReopenedDataSet::ReopenedDataSet(std::vector<Mapping> mappings, std::function<Handle()> open)
    : mappings_(std::move(mappings)), open_(std::move(open)) {}

ReopenedDataSet::~ReopenedDataSet() {
  const LibraryLock lock;
  close_data_sets();
}

void ReopenedDataSet::for_each_part(const Box& box, const Read& read) const {
  std::vector<const Mapping*> all(mappings_.size());
  std::ranges::transform(mappings_, all.begin(), [](const Mapping& mapping) { return &mapping; });
  halve(std::move(all), box, read);
}

void ReopenedDataSet::halve(std::vector<const Mapping*> near, const Box& box, const Read& read) const {
  std::erase_if(near, [&](const Mapping* mapping) { return !touches(*mapping, box); });
  if (std::ssize(near) <= most_open_sources() || box.size() == 1) return read(with_room_for(near), box);
  // An axis that every source spans does not part them.
  const auto parts_them = [&](std::size_t axis) {
    return std::ranges::any_of(near, [&](const Mapping* mapping) {
      return mapping->bounds.extent[axis] < box.extent[axis] || mapping->bounds.start[axis] > box.start[axis];
    });
  };
  std::size_t axis = 0;
  while (axis < box.extent.size() && (box.extent[axis] == 1 || !parts_them(axis))) ++axis;
  if (axis == box.extent.size()) axis = std::ranges::max_element(box.extent) - box.extent.begin();
  Box half = box;
  half.extent[axis] /= 2;
  halve(near, half, read);
  half.start[axis] += half.extent[axis];
  half.extent[axis] = box.extent[axis] - half.extent[axis];
  halve(near, half, read);
}

hid_t ReopenedDataSet::with_room_for(const std::vector<const Mapping*>& wanted) const {
  const auto unopened = std::ranges::count_if(wanted, [](const Mapping* one) { return !open_sources.contains(one); });
  if (std::ssize(open_sources) + unopened > most_open_sources()) close_data_sets();
  open_sources.insert(wanted.begin(), wanted.end());
  if (!open_data_sets.contains(this)) open_data_sets.emplace(this, open_());
  return open_data_sets.at(this);
}

void require_spare_descriptor(const std::string& name) {
  const int spare = open("/", O_PATH | O_CLOEXEC);
  if (spare >= 0) {
    close(spare);
  } else if (errno == EMFILE || errno == ENFILE) {
    throw InputError("{}: is a virtual data set that needs more files open at once than are allowed; raise ulimit -n",
                     name);
  }
}

}  // namespace rankfold::io::hdf5

#endif
