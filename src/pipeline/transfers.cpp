#include "pipeline/transfers.hpp"

#include "io/arrays/memory.hpp"

namespace rankfold {
namespace {

/// A caller's code unpacks whole chunks, so it gets far larger pieces than the threads do.
constexpr Index calling_thread_piece_bytes = 32 * mebibyte;

const io::Memory* held_copy_of(const io::Array& array, const Rectangle& part) {
  const io::Memory* copy = array.held_copy();
  if (!copy) return nullptr;
  return part.within({copy->held.first, copy->held.first + copy->held.size()}).size() == part.size() ? copy : nullptr;
}

/// Calls `move(piece, offset, host)` for each piece of `part`. `host` is room for it, if the device is a GPU.
template <class Move>
void on_calling_thread(const Device& device, const io::Array& array, const Rectangle& part, const Move& move) {
  const Index width = size_of(array.dtype());
  const Index most = calling_thread_piece_bytes / width;
  const auto host = Cpu(1).allocate_lasting(device.is_gpu() ? std::min(part.size(), most) * width : 0);
  Index offset = 0;
  for (const Rectangle& piece : cut(part, most)) {
    move(piece, offset, host.get());
    offset += piece.size() * width;
  }
}

}  // namespace

std::byte* in_place(const io::Array& array, const Rectangle& part, const Device& device) {
  const io::Memory* memory = array.is_on(device) ? array.memory() : held_copy_of(array, part);
  if (!memory) return nullptr;
  const Rectangle local = memory->locate(part);
  std::byte* first = memory->data + local.first * size_of(array.dtype());
  return local.contiguous() && reinterpret_cast<std::uintptr_t>(first) % tile_alignment == 0 ? first : nullptr;
}

void start_reading(Runtime& runtime, Transfer& transfer, const io::Source& source, const Rectangle& part,
                   std::byte* destination) {
  const Device& device = runtime.device();
  // The copy may have rows that only another rank could read.
  if (const io::Memory* copy = held_copy_of(source, part))
    return io::copy_out(io::MemorySource(source.name(), source.dtype(), source.shape(), *copy), part, destination);
  if (!source.memory()) runtime.volumes().read += part.size() * size_of(source.dtype());
  if (device.is_gpu() && source.is_on(device)) return io::copy_out(source, part, destination);
  if (!source.needs_calling_thread()) {
    device.synchronize();  // the threads' copies are on other streams
    return runtime.readers().read(transfer, source, part, destination);
  }
  on_calling_thread(device, source, part, [&](const Rectangle& piece, Index offset, std::byte* host) {
    if (!device.is_gpu()) return source.read_rectangle(piece, destination + offset);
    source.read_rectangle(piece, host);
    device.upload(destination + offset, host, piece.size() * size_of(source.dtype()));
  });
}

void start_writing(Runtime& runtime, Transfer& transfer, io::Sink& sink, const Rectangle& part,
                   const std::byte* source) {
  const Device& device = runtime.device();
  if (!sink.memory()) runtime.volumes().written += part.size() * size_of(sink.dtype());
  if (device.is_gpu() && sink.is_on(device)) return io::copy_in(sink, part, source);
  if (!sink.needs_calling_thread()) {
    device.synchronize();
    return runtime.writers().write(transfer, sink, part, source);
  }
  on_calling_thread(device, sink, part, [&](const Rectangle& piece, Index offset, std::byte* host) {
    if (!device.is_gpu()) return sink.write(piece, source + offset);
    device.download(host, source + offset, piece.size() * size_of(sink.dtype()));
    sink.write(piece, host);
  });
}

void read_now(Runtime& runtime, const io::Source& source, const Rectangle& part, std::byte* destination) {
  Transfer transfer;
  start_reading(runtime, transfer, source, part, destination);
  transfer.wait();
}

void write_now(Runtime& runtime, io::Sink& sink, const Rectangle& part, const std::byte* source) {
  Transfer transfer;
  start_writing(runtime, transfer, sink, part, source);
  transfer.wait();
}

}  // namespace rankfold
