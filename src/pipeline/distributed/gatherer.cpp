#include "pipeline/distributed/gatherer.hpp"

#include "pipeline/distributed/held_arrays.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold {
namespace {

Rectangle balanced_part(const Rectangle& whole, Index parts, Index part) {
  if (whole.contiguous()) {
    const Range elements = rankfold::balanced_part(whole.size(), parts, part);
    return Rectangle::of({whole.first + elements.begin, whole.first + elements.end});
  }
  const Range rows = rankfold::balanced_part(whole.rows, parts, part);
  return {whole.run(rows.begin).begin, rows.size(), whole.columns, whole.pitch};
}

}  // namespace

bool Gatherer::is_at_hand(const io::Source& source) const {
  return runtime_.world().size() == 1 || (source.memory() && !source.is_distributed()) || is_held_everywhere(source);
}

Gatherer::Gathering Gatherer::start(const io::Source& source, const Rectangle& part) const {
  const comm::World& world = runtime_.world();
  const Index width = size_of(source.dtype());
  Gathering gathering{&source, part, {runtime_.device(), part.size() * width}};
  comm::Transport& transport = runtime_.transport(comm::Traffic::exchange);
  std::vector<Range> bytes(world.size());
  for (int rank = 0; rank < world.size(); ++rank) {
    const Rectangle own =
        source.is_distributed() ? part.within(source.reach_of(rank)) : balanced_part(part, world.size(), rank);
    const Index offset = rank == 0 ? 0 : bytes[rank - 1].end;
    bytes[rank] = {offset, offset + own.size() * width};
    if (rank == world.rank()) read_now(runtime_, source, own, gathering.values.data() + offset);
  }
  gathering.exchange = transport.start(comm::all_gather(gathering.values.data(), bytes, world.rank()));
  return gathering;
}

void Gatherer::prefetch(const io::Source& source, const Rectangle& part) {
  if (part.size() > 0 && !is_at_hand(source)) ahead_.emplace(start(source, part));
}

Resident Gatherer::take(const io::Source& source, const Rectangle& part) {
  if (part.size() == 0) return {};
  const Index width = size_of(source.dtype());
  const auto owning = [](Buffer<std::byte> values) { return Resident{values.data(), std::move(values)}; };
  if (is_at_hand(source)) {
    if (const std::byte* data = in_place(source, part, runtime_.device())) return {data};
    Buffer<std::byte> copy(runtime_.device(), part.size() * width);
    read_now(runtime_, source, part, copy.data());
    return owning(std::move(copy));
  }
  if (!ahead_ || ahead_->source != &source) {
    Gathering now = start(source, part);
    now.exchange.wait();
    return owning(std::move(now.values));
  }

  ahead_->exchange.wait();
  const Index skipped = part.first - ahead_->part.first;
  Buffer<std::byte> values;
  if (part.size() == ahead_->part.size()) {
    values = std::move(ahead_->values);
  } else {
    values = {runtime_.device(), part.size() * width};
    runtime_.device().copy(values.data(), ahead_->values.data() + skipped * width, values.bytes());
  }
  if (skipped + part.size() == ahead_->part.size()) ahead_.reset();
  return owning(std::move(values));
}

}  // namespace rankfold
