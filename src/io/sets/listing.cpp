#include "io/sets/listing.hpp"

#include <boost/crc.hpp>
#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <compare>
#include <filesystem>
#include <sstream>

#include "core/error.hpp"
#include "io/file/staged_file.hpp"
#include "io/formats.hpp"
#include "io/tensors/tensors.hpp"

namespace rankfold::io {
namespace {

namespace fs = std::filesystem;

enum class Form { file, pattern, folder, list };

struct Operand {
  Form form;
  std::string path;
  std::string part;
};

/// What is there under this very name wins, and then the shortest start of it that a colon ends.
Operand parse(const std::string& name) {
  const auto existing = [](const std::string& path) -> std::optional<Form> {
    std::error_code unknown;
    if (fs::is_directory(path, unknown)) return Form::folder;
    if (fs::exists(path, unknown)) return Form::file;
    return path.starts_with('@') && fs::exists(path.substr(1), unknown) ? std::optional(Form::list) : std::nullopt;
  };
  if (const auto form = existing(name)) return {*form, name};
  for (std::size_t colon = name.find(':'); colon != std::string::npos; colon = name.find(':', colon + 1)) {
    if (const auto form = existing(name.substr(0, colon)))
      return {*form, name.substr(0, colon), name.substr(colon + 1)};
  }
  const std::size_t wildcard = name.find_first_of("*?[");
  if (wildcard == std::string::npos) return {name.starts_with('@') ? Form::list : Form::file, name};
  const std::size_t colon = std::min(name.find(':', wildcard), name.size());
  return {Form::pattern, name.substr(0, colon), name.substr(std::min(colon + 1, name.size()))};
}

/// Runs of digits compare as numbers, so that 9 comes before 10, and 010 after both.
bool comes_before(const std::string& first, const std::string& second) {
  const auto take = [](std::string_view& text) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    std::string_view token = text.substr(0, std::max<std::size_t>(digits, 1));
    text.remove_prefix(token.size());
    if (digits == 0) return std::tuple(static_cast<unsigned char>(token[0]), std::size_t{0}, std::string_view());
    token.remove_prefix(std::min(token.find_first_not_of('0'), token.size()));
    return std::tuple(static_cast<unsigned char>('0'), token.size(), token);
  };
  std::string_view a = first, b = second;
  while (!a.empty() && !b.empty()) {
    if (const auto order = take(a) <=> take(b); std::is_neq(order)) return std::is_lt(order);
  }
  return a.empty() == b.empty() ? first < second : a.empty();
}

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  // A folder that cannot be read would leave its files out unnoticed.
  const auto is_fatal = [](const char*, int cause) { return cause != ENOENT && cause != ENOTDIR ? 1 : 0; };
  const int result = glob(pattern.c_str(), GLOB_NOSORT | GLOB_MARK, is_fatal, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (result != 0 && result != GLOB_NOMATCH) throw InputError("{}: a folder on its way cannot be read", pattern);
  std::erase_if(paths, [](const std::string& path) { return path.ends_with('/'); });
  return paths;
}

/// Hidden files, and those that Spark and Dask leave beside their shards.
bool holds_no_data(const std::string& name) {
  return name.starts_with('.') || name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata";
}

std::vector<std::string> files_in(const std::string& folder) {
  reject_unread_format(folder);
  std::vector<std::string> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (holds_no_data(entry.path().filename())) continue;
    if (entry.is_directory()) {
      throw InputError("{}: holds the folder {}; name the files with a pattern, such as '{}'", folder,
                       entry.path().filename().string(), (fs::path(folder) / "*/*").string());
    }
    paths.push_back(entry.path());
  }
  if (error) throw InputError("{}: cannot open: {}", folder, error.message());
  return paths;
}

std::vector<std::string> listed_in(const std::string& list) {
  const File file = File::open_input(list);
  std::istringstream lines(file.read_up_to(file.read_up_to(0, 3) == "\xef\xbb\xbf" ? 3 : 0, file.size()));
  std::vector<std::string> paths;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.find('\0') != std::string::npos)
      throw InputError("{}: is UTF-16 or binary; save the list as UTF-8 text", list);
    if (line.find_first_not_of(" \t") != std::string::npos) paths.push_back(fs::path(list).parent_path() / line);
  }
  return paths;
}

/// A Delta or Hudi table keeps the files that it has replaced. They lie in its folder, or in partitions below that.
void refuse_logged_table(const std::string& name, fs::path folder) {
  for (folder = fs::absolute(folder / ".").lexically_normal().parent_path();; folder = folder.parent_path()) {
    for (const char* log : {"_delta_log", ".hoodie"}) {
      std::error_code unknown;
      if (!fs::is_directory(folder / log, unknown)) continue;
      throw InputError(
          "{}: lies in a table whose log, {}, may have replaced or removed some of its files; name the current ones "
          "in @list.txt, as Delta's file_uris() gives them, or give {} to read them all",
          name, log, mention_flag("ignore-metadata"));
    }
    if (folder.filename().native().find('=') == std::string::npos) return;
  }
}

}  // namespace

bool names_many_files(const std::string& name) { return parse(name).form != Form::file; }

Listing list_files(const std::string& name, bool ignore_metadata) {
  const auto [form, path, part] = parse(name);
  if (form == Form::folder && !ignore_metadata) refuse_logged_table(name, path);
  Listing listing{form == Form::list     ? listed_in(path.substr(1))
                  : form == Form::folder ? files_in(path)
                                         : matches_of(path),
                  part};
  if (listing.paths.empty())
    throw InputError("{}: {}", path, form == Form::pattern ? "no file matches" : "has no file");
  if (form == Form::list) return listing;
  std::ranges::sort(listing.paths, comes_before);
  listing.folder =
      form == Form::folder ? fs::path(path) : fs::path(path.substr(0, path.find_first_of("*?["))).parent_path();
  std::optional<fs::path> checked;
  for (const fs::path file : listing.paths) {
    if (ignore_metadata || extension_of(file) != ".parquet" || checked == file.parent_path()) continue;
    refuse_logged_table(name, checked.emplace(file.parent_path()));
  }
  return listing;
}

std::optional<std::string> list_file_of(const std::string& name) {
  const Operand operand = parse(name);
  return operand.form == Form::list ? std::optional(operand.path.substr(1)) : std::nullopt;
}

bool is_later_as_a_decimal(const std::string& first, const std::string& second) {
  constexpr const char* digits = "0123456789";
  const std::size_t same = std::ranges::mismatch(first, second).in1 - first.begin();
  const std::size_t point = same == 0 ? std::string::npos : first.find_last_not_of(digits, same - 1);
  if (point == std::string::npos || point == 0 || first[point] != '.' || !std::isdigit(first[point - 1])) return false;
  const auto fraction = [&](const std::string& name) {
    return name.substr(point + 1, name.find_first_not_of(digits, point + 1) - point - 1);
  };
  return fraction(first) > fraction(second);
}

void SetState::add(const std::string& path, const FileState& state) {
  const std::string line =
      fmt::format("{} {} {} {}.{:09}", checksum_, path, state.size, state.changed_seconds, state.changed_nanoseconds);
  boost::crc_32_type crc;
  crc.process_bytes(line.data(), line.size());
  checksum_ = crc.checksum();
  ++count_;
}

FileState state_of(const std::string& name) {
  if (!names_many_files(name)) return FileState::of(name);
  try {
    SetState state;
    for (const std::string& path : list_files(name).paths) state.add(path, FileState::of(path));
    return state.as_one();
  } catch (const InputError&) {
    return {};
  }
}

bool would_list(const std::string& name, const std::string& path) {
  const Operand operand = parse(name);
  const fs::path destination = destination_of(path);
  std::error_code unknown;
  if (destination.filename().native().starts_with('.')) return false;
  if (operand.form == Form::folder) return fs::equivalent(operand.path, destination.parent_path(), unknown);
  if (operand.form != Form::pattern) return false;
  const fs::path pattern = operand.path;
  if (fnmatch(pattern.filename().c_str(), destination.filename().c_str(), 0) != 0) return false;
  glob_t folders{};
  glob(pattern.has_parent_path() ? pattern.parent_path().c_str() : ".", GLOB_NOSORT, nullptr, &folders);
  const bool inside = std::any_of(folders.gl_pathv, folders.gl_pathv + folders.gl_pathc, [&](const char* folder) {
    return fs::equivalent(folder, destination.parent_path(), unknown);
  });
  globfree(&folders);
  return inside;
}

}  // namespace rankfold::io
