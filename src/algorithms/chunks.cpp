#include "algorithms/chunks.hpp"

#include <algorithm>

#include "io/arrays/views.hpp"
#include "io/formats.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold::algorithms {
namespace {

/// A file's reader keeps a layer of chunks that is no larger, and all threads then share the work.
constexpr Index most_layer_bytes = 32 * mebibyte;
constexpr Index most_staged_bytes = 256 * mebibyte;
/// A group of columns is at least about this wide.
constexpr Index narrow_chunk_columns = 256;

Index layer_bytes(const io::Source& data) {
  return data.elements_of({0, data.chunk().front()}).size() * size_of(data.dtype());
}

/// Collective.
bool goes_against(const Job& job, const io::Source& data, ReadingOrder order) {
  if (data.size() == 0 || data.is_distributed()) return false;
  if (!data.is_chunked()) {
    return order == ReadingOrder::by_columns && data.files() &&
           io::holds_text_table(model_of(data.files()->members).path);
  }
  if (order == ReadingOrder::by_columns) return data.shape().size() > 2 || data.chunk().back() > narrow_chunk_columns;
  // A caller's array keeps nothing from one tile to the next.
  const Index kept = data.needs_calling_thread() ? job.world().least(job.free_memory() / 8) : most_layer_bytes;
  return data.chunk().front() > 1 && layer_bytes(data) > std::min(kept, most_layer_bytes);
}

}  // namespace

void follow_chunks(Job& job, std::initializer_list<SourcePointer*> sources) {
  const SourcePointer model = **sources.begin();
  if (!model->is_chunked() || model->size() == 0) return;
  if (!model->needs_calling_thread() && layer_bytes(*model) <= most_layer_bytes) return;
  const auto is_distributed = [](const SourcePointer* source) { return *source && (*source)->is_distributed(); };
  // A checkpoint counts the elements in C order.
  if (std::ranges::any_of(sources, is_distributed) || !job.scratch().fits_in_memory({})) return;
  for (SourcePointer* source : sources) {
    if (*source) *source = io::chunk_by_chunk(*source, *model);
  }
}

std::unique_ptr<SpillArray> decoded_copy(Job& job, const io::Source& data, const std::string& folder,
                                         const Output& out) {
  const Index width = size_of(data.dtype());
  const auto place = job.scratch().find_place({.memory_share = -1, .folder = folder, .outputs = {out}});
  if (!place) return nullptr;
  // The output may need as much again. A resumed job must choose as it did before.
  std::error_code unknown;
  const bool has_room =
      std::filesystem::space(place->folder, unknown).available / 3 > static_cast<std::uintmax_t>(data.size() * width);
  if (job.plan(has_room) == 0) return nullptr;
  std::unique_ptr<SpillArray> copy = job.scratch().array(*place, data.dtype(), data.shape());
  const Index most = job.plan(
      std::min(std::min(job.free_memory() / 2, most_staged_bytes) / width, ceil_div(data.size(), job.ranks())));
  const io::BoxGrid boxes = io::BoxGrid::of(data.shape(), data.chunk(), most);
  const auto copy_box = [&](const Tile& tile) {
    const io::Box box = boxes[tile.rows.begin];
    Buffer<std::byte> values(job.device(), box.size() * width);
    job.read(data, box, values.data());
    io::for_each_rectangle(data.shape(), box, [&](const Rectangle& part, Index first) {
      job.write_rectangle(copy->sink(), part, values.data() + first * width);
    });
  };
  job.run({.name = "decoding",
           .rows = boxes.count(),
           .outputs = {{&copy->sink(), by_rows(0)}},
           .preferred_tile_rows = 1,
           .compute = copy_box,
           .work_per_row = 0});
  copy->seal();
  return copy;
}

Readable::Readable(Job& job, const io::Source& data, ReadingOrder order, const std::string& folder, const Output& out)
    : data_(data) {
  // A checkpoint would have to keep the copy.
  if (goes_against(job, data, order) && job.scratch().fits_in_memory({})) copy_ = decoded_copy(job, data, folder, out);
}

}  // namespace rankfold::algorithms
