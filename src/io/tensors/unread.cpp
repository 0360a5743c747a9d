#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "io/formats.hpp"
#include "io/tensors/tensors.hpp"

namespace rankfold::io {
namespace {

namespace fs = std::filesystem;

constexpr Index longest_signature = 16;

struct Unread {
  std::string_view kind;
  std::string_view extension;
  std::string_view signature;
  /// Python that gives an array.
  std::string_view loader;
};

constexpr std::string_view edf_loader = "mne.io.read_raw(path).get_data()";
constexpr Unread wfdb{"a WFDB record", ".hea", "", "wfdb.rdrecord(path_without_extension).p_signal"};
constexpr Unread zarr{"a Zarr store", ".zarr", "", "zarr.open_array(path, mode='r')[...]"};
constexpr std::array unread_formats{
    wfdb,
    zarr,
    Unread{"an EDF recording", ".edf", "0       ", edf_loader},
    Unread{"a BDF recording", ".bdf", "\377BIOSEMI", edf_loader},
    Unread{"a TDMS file", ".tdms", "TDSm", "nptdms.TdmsFile.read(path)[group][channel][:]"},
    Unread{"an E57 scan", ".e57", "ASTM-E57", "pye57.E57(path).read_scan(0)['cartesianX']"},
    Unread{"a NumPy .npz archive", ".npz", "", "numpy.load(path)[name]"},
    Unread{"a MATLAB file older than version 7.3", "", "MATLAB 5.0", "scipy.io.loadmat(path)[name]"},
};

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

const Unread* format_of_folder(const std::string& path) {
  const auto holds = [&](const char* name) { return is_there(fs::path(path) / name); };
  const bool is_store = std::ranges::any_of(std::array{".zarray", ".zgroup", "zarr.json"}, holds);
  return is_store || extension_of(path) == zarr.extension ? &zarr : nullptr;
}

const Unread* format_of_file(const std::string& path) {
  const std::string start = File::open_input(path).read_up_to(0, longest_signature);
  const std::string extension = extension_of(path);
  for (const Unread& format : unread_formats) {
    if (!extension.empty() && extension == format.extension) return &format;
  }
  for (const Unread& format : unread_formats) {
    if (!format.signature.empty() && start.starts_with(format.signature)) return &format;
  }
  // A record's samples have no mark of their own, only the header beside them.
  return is_there(fs::path(path).replace_extension(wfdb.extension)) ? &wfdb : nullptr;
}

}  // namespace

void reject_unread_format(const std::string& path) {
  std::error_code unknown;
  const Unread* format = fs::is_directory(path, unknown) ? format_of_folder(path) : format_of_file(path);
  if (!format) return;
  throw InputError(
      "{}: is {}, which rankfold does not read. Load it in Python, as with {}, then give the array to the rankfold "
      "module or save it with numpy.save",
      path, format->kind, format->loader);
}

}  // namespace rankfold::io
