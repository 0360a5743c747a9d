// The libFuzzer target of every parser. It saves each input as RANKFOLD_FUZZ_FILE, whose extension picks the parser.
// What stands before a first '\1', if the input starts with a colon, is the part that follows the file's name.

#include <cstdlib>

#include "core/cpu/parallel.hpp"
#include "core/error.hpp"
#include "io/output/file_sink.hpp"
#include "io/points/mesh.hpp"
#include "io/sets/listing.hpp"

namespace rankfold {

// In turn, so that a run can be repeated, and needs no OpenMP for clang.
void parallel_for(int /*threads*/, Index count, Index chunk, const std::function<void(Range, int)>& body) {
  for (Index first = 0; first < count; first += chunk) body({first, std::min(count, first + chunk)}, 0);
}

namespace {

std::vector<std::byte> values_of(const io::Source& source, Range elements) {
  std::vector<std::byte> values(elements.size() * size_of(source.dtype()));
  source.read(elements, values.data());
  return values;
}

/// Writes an output for the rows of `input`, all zeros, and returns its path.
std::string write_zeros(const io::Source& input, const std::string& path, const io::ReadOptions& options,
                        io::OutputSpec spec) {
  const auto files = std::make_shared<io::SourceFiles>(
      io::SourceFiles{{io::Member::of(path, io::FileState::of(path), input)}, options});
  spec.input = files;
  spec.members = files->members;
  const Index count = element_count(spec.shape, path);
  io::OutputFile file(spec.path, {});
  io::OutputFile::Array& array = file.add(io::output_format(spec));
  std::filesystem::remove(spec.path);  // or it would be synced
  file.create(1);
  const std::vector<std::byte> zeros(spec.byte_count());
  if (count > 0) file.write(array, Rectangle::of({0, count}), zeros.data());
  if (file.begin_conversion()) file.convert({});
  file.seal();
  file.publish();
  return spec.path;
}

/// Outputs that copy from their input parse it again.
void copy(const io::Source& source, const std::string& path, const io::ReadOptions& options) {
  if (!options.kept_columns.empty() && source.shape().size() == 2 &&
      options.kept_columns[0] < source.elements_of({0, 1}).end) {
    write_zeros(source, path, options,
                {.path = path + ".tsv", .shape = source.shape(), .likeness = io::Likeness::quantity});
  }
  if (!io::holds_las(path) || !options.points || !options.part.empty()) return;
  const std::string output = write_zeros(
      source, path, options, {path + ".las", DType::float64, {source.row_count(), 4}, {"x", "y", "z", "d"}});
  const auto copied = io::open_source(output + ":x,y,z", {.stored = true});
  const auto original = io::open_source(path, {.stored = true});
  if (values_of(*copied, {0, copied->size()}) != values_of(*original, {0, original->size()})) std::abort();

  const io::Motion quarter_turn{{{0, -1, 0, 1e7}, {1, 0, 0, 0}, {0, 0, 1, -2}}};
  const std::string moved = write_zeros(source, path, options,
                                        {.path = output,
                                         .shape = {source.row_count(), 3},
                                         .column_names = {"x", "y", "z"},
                                         .motion = std::make_shared<io::Motion>(quarter_turn)});
  if (io::open_source(moved, {.stored = true})->row_count() != source.row_count()) std::abort();
}

/// The only failure allowed is an InputError, and a part must agree with the whole.
void read_all(const std::string& path, const io::ReadOptions& options) {
  std::unique_ptr<io::Source> source;
  std::vector<std::byte> whole;
  try {
    source = io::open_one(path, options);
    if (source->size() > mebibyte) return;  // a part may name one column any number of times
    whole = values_of(*source, {0, source->size()});
    io::describe(path, options);
    copy(*source, path, options);
    if (options.points) io::read_faces(path);
  } catch (const InputError&) {
    return;
  }
  const Range middle = balanced_part(source->size(), 3, 1);
  const std::vector<std::byte> part = values_of(*source, middle);
  if (!std::equal(part.begin(), part.end(), whole.begin() + middle.begin * size_of(source->dtype()))) std::abort();
}

/// It only lists the names, and opens none of them.
void read_list(const std::string& path) {
  try {
    if (io::list_files("@" + path).paths.empty()) std::abort();
  } catch (const InputError&) {
    return;
  }
}

}  // namespace
}  // namespace rankfold

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankfold;
  static const std::string path = std::getenv("RANKFOLD_FUZZ_FILE");
  std::string_view contents(reinterpret_cast<const char*>(data), size);
  std::string part;
  if (const std::size_t end = contents.find('\1'); contents.starts_with(':') && end != std::string_view::npos) {
    part = contents.substr(1, end - 1);
    contents.remove_prefix(end + 1);
  }
  io::File::create(path, path).write(0, contents);
  if (path.ends_with(".list")) {
    read_list(path);
    return 0;
  }
  read_all(path, {.part = part});
  read_all(path, {.points = true, .part = part});
  if (io::holds_text_table(path)) read_all(path, {.part = part, .header = true, .kept_columns = {0}});
  return 0;
}
