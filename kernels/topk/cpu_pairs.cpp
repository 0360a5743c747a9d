#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::topk {
namespace {

constexpr Index turn_rows = Index{1} << 16;
/// Pairs are dealt into ranges of keys, a few to each, which the threads then sort.
constexpr Index bucket_pairs = 2, most_buckets = Index{1} << 17;

struct Entry {
  Index key;
  double value;
};

}  // namespace

Index sorting_bytes(const Cpu& /*cpu*/, Index count) { return count * Index{sizeof(Entry)}; }

SortedPairs sort(const Cpu& cpu, const PairCollector& found, Index /*probes*/, Index count, Scratch scratch) {
  const PairTable& table = found.table;
  auto* entries = scratch.take<Entry>(count);
  const auto [least, greatest] = std::minmax_element(table.keys, table.keys + count);
  const Index first_key = count > 0 ? *least : 0;
  const Index buckets = std::clamp<Index>(count / bucket_pairs, 1, most_buckets);
  const auto shift = std::bit_width<std::uint64_t>(count > 0 ? (*greatest - first_key) / buckets : 0);
  const auto bucket_of = [&](Index pair) { return (table.keys[pair] - first_key) >> shift; };

  std::vector<Index> starts(buckets + 1);
  for (Index pair = 0; pair < count; ++pair) ++starts[bucket_of(pair)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (Index pair = count - 1; pair >= 0; --pair)
    entries[--starts[bucket_of(pair)]] = {table.keys[pair], table.values[pair]};

  auto* pairs = reinterpret_cast<Index*>(entries);
  parallel_for(cpu.threads(), buckets, buckets * turn_rows / (count + turn_rows), [&](Range part, int) {
    for (Index bucket = part.begin; bucket < part.end; ++bucket) {
      std::sort(entries + starts[bucket], entries + starts[bucket + 1], [](Entry a, Entry b) { return a.key < b.key; });
    }
    for (Index pair = starts[part.begin]; pair < starts[part.end]; ++pair) {
      table.values[pair] = entries[pair].value;
      const Index key = entries[pair].key;
      const Index both[] = {found.first_probe + key / found.rows, key % found.rows};
      std::memcpy(entries + pair, both, sizeof(both));
    }
  });
  return {pairs, table.values};
}

void clear(const Cpu& /*cpu*/, Forest forest, Index rows) {
  std::iota(forest.parents, forest.parents + rows, Index{0});
}

void merge(const Cpu& cpu, Forest into, Forest from, Index rows) {
  parallel_for(cpu.threads(), rows, turn_rows, [&](Range part, int) {
    for (Index row = part.begin; row < part.end; ++row) into.join(row, from.parents[row]);
  });
}

}  // namespace rankfold::topk
