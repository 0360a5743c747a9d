#include "kernels/search/members.hpp"

#include <algorithm>
#include <bit>

namespace rankfold::search {

Members::Members(const Device& device, const Vectors& vectors, const Filter& filter, Index* room)
    : device_(device), vectors_(vectors) {
  std::vector<MemberWord> words;
  Index count = 0;
  for (Index first = vectors.rows.begin; first < vectors.rows.end; first += filter_rows) {
    const Range rows{first, std::min(first + filter_rows, vectors.rows.end)};
    words.push_back({filter ? filter(rows) : ~std::uint64_t{0} >> (filter_rows - rows.size()), count});
    count += std::popcount(words.back().bits);
  }
  if (count == 0) return;
  numbers_ = std::span(room, count);
  runs_ = {{0, {0, count}}};
  const Buffer<MemberWord> on_device(device, words);
  dispatch(device, [&](const auto& on) {
    for_each(on, on_device.size(), ListMembers{on_device.data(), vectors.rows.begin, room});
  });
}

void Members::sort(Scratch scratch) {
  if (size() > 0)
    runs_ = dispatch(device_, [&](const auto& on) { return sort_by_label(on, vectors_.labels, numbers_, scratch); });
}

const LabelRun& Members::run_at(Index place) const {
  return *std::ranges::upper_bound(runs_, place, {}, [](const LabelRun& run) { return run.places.end; });
}

Range Members::with_labels(Index first, Index last) const {
  const auto place_of = [&](auto run) { return run == runs_.end() ? size() : run->places.begin; };
  return {place_of(std::ranges::lower_bound(runs_, first, {}, &LabelRun::label)),
          place_of(std::ranges::upper_bound(runs_, last, {}, &LabelRun::label))};
}

Vectors Members::packed(Range places, Index dims, Scratch& memory) const {
  const Index row_bytes = dims * size_of(vectors_.dtype);
  auto* values = memory.take<std::byte>(places.size() * row_bytes);
  const Index* numbers = numbers_.data() + places.begin;
  dispatch(device_, [&](const auto& on) {
    pack(on, {vectors_.values, vectors_.rows.begin, numbers, places.size(), row_bytes}, values);
  });
  return {{0, places.size()}, values, vectors_.dtype, vectors_.name, vectors_.labels, nullptr, numbers, &device_};
}

}  // namespace rankfold::search
