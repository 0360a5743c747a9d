#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/atomics.hpp"
#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/histogram/histogram.hpp"
#include "kernels/histogram/joint.hpp"

namespace rankfold::histogram {
namespace {

constexpr Index chunk_values = 512 * kibibyte;
/// Slots are found for this many values at a time, with vectors, and then counted one by one.
constexpr Index batch_values = 1024;
/// Neighbouring values go to different copies of a small table, so that equal ones do not wait for each other.
constexpr int copies = 8;
constexpr int most_copied_slots = 2048;
constexpr int most_private_slots = 1 << 17;

void add_to(std::int64_t& count, std::int64_t amount) {
  if (amount != 0) fetch_add(&count, amount);
}

/// One thread's 32-bit counts for one chunk.
template <int table_copies>
class PrivateTable {
 public:
  explicit PrivateTable(int slots) : counts_(static_cast<std::size_t>(slots) * table_copies) {}

  template <class Slot>
  void add(const Slot* slots, Index size) {
    Index i = 0;
    for (; i + table_copies <= size; i += table_copies) {
      for (int copy = 0; copy < table_copies; ++copy) ++counts_[slots[i + copy] * table_copies + copy];
    }
    for (; i < size; ++i) ++counts_[slots[i] * table_copies];
  }

  std::int64_t total(int slot) const {
    std::int64_t sum = 0;
    for (int copy = 0; copy < table_copies; ++copy) sum += counts_[slot * table_copies + copy];
    return sum;
  }

 private:
  std::vector<std::uint32_t> counts_;
};

void count_bytes(const std::uint8_t* values, bool is_signed, Range chunk, const Binning& binning,
                 std::int64_t* counts) {
  PrivateTable<copies> table(256);
  table.add(values + chunk.begin, chunk.size());
  for (int byte = 0; byte < 256; ++byte) {
    add_to(counts[binning.slot(is_signed ? static_cast<std::int8_t>(byte) : byte)], table.total(byte));
  }
}

void find_slots(const void* values, DType dtype, Range batch, const Binning& binning, int* slots) {
  visit(dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) > 1) {
      vectorised([values, batch, binning, slots](auto) {
        const Binning own = binning;  // a copy that the stores cannot alias
        const T* first = static_cast<const T*>(values) + batch.begin;
        const Index size = batch.size();
        for (Index i = 0; i < size; ++i) slots[i] = own.slot(static_cast<double>(first[i]));
      });
    }
  });
}

template <class Consume>
void for_each_batch(const void* values, DType dtype, Range chunk, const Binning& binning, Consume consume) {
  std::array<int, batch_values> slots;
  for (Index first = chunk.begin; first < chunk.end; first += batch_values) {
    const Range batch{first, std::min(first + batch_values, chunk.end)};
    find_slots(values, dtype, batch, binning, slots.data());
    consume(slots.data(), batch.size());
  }
}

template <int table_copies>
void count_privately(const void* values, DType dtype, Range chunk, const Binning& binning, std::int64_t* counts) {
  PrivateTable<table_copies> table(binning.slots());
  for_each_batch(values, dtype, chunk, binning, [&](const int* slots, Index size) { table.add(slots, size); });
  for (int slot = 0; slot < binning.slots(); ++slot) add_to(counts[slot], table.total(slot));
}

/// For more slots than a private table should hold. A small cache keeps threads from contending for popular ones.
void count_shared(const void* values, DType dtype, Range chunk, const Binning& binning, std::int64_t* counts) {
  struct Entry {
    int slot;
    int count;
  };
  std::array<Entry, 4096> cache{};
  for_each_batch(values, dtype, chunk, binning, [&](const int* slots, Index size) {
    for (Index i = 0; i < size; ++i) {
      Entry& entry = cache[slots[i] % cache.size()];
      if (entry.slot != slots[i]) {
        add_to(counts[entry.slot], entry.count);
        entry = {slots[i], 0};
        __builtin_prefetch(counts + entry.slot, 1);
      }
      ++entry.count;
    }
  });
  for (const Entry& entry : cache) add_to(counts[entry.slot], entry.count);
}

}  // namespace

bool Binning::usable() const {
  if (!std::isnormal(width) || width < 0) return false;
  for (Index i = 0; i < bins; ++i) {
    if (edge(i) >= edge(i + 1)) return false;
  }
  return true;
}

void count(const Cpu& cpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts) {
  parallel_for(cpu.threads(), size, chunk_values, [&](Range chunk, int) {
    if (size_of(dtype) == 1) {
      count_bytes(static_cast<const std::uint8_t*>(values), dtype == DType::int8, chunk, binning, counts);
    } else if (binning.slots() <= most_copied_slots) {
      count_privately<copies>(values, dtype, chunk, binning, counts);
    } else if (binning.slots() <= std::min<Index>(most_private_slots, chunk.size())) {
      count_privately<1>(values, dtype, chunk, binning, counts);
    } else {
      count_shared(values, dtype, chunk, binning, counts);
    }
  });
}

void for_each(const Cpu& cpu, Index count, const NumberPairs& step) {
  const auto slots_of = [](exact::Operand operand, Range batch, const Slots& slots, int* found) {
    if (!slots.edges && size_of(operand.dtype) > 1)
      return find_slots(operand.data, operand.dtype, batch, slots.outer, found);
    for (Index i = 0; i < batch.size(); ++i) found[i] = slots.of(exact::element_as<double>(operand, batch.begin + i));
  };
  parallel_for(cpu.threads(), count, 16 * batch_values, [&](Range part, int) {
    std::array<int, batch_values> rows, columns;
    for (Index first = part.begin; first < part.end; first += batch_values) {
      const Range batch{first, std::min(first + batch_values, part.end)};
      slots_of(step.x, batch, step.x_slots, rows.data());
      slots_of(step.y, batch, step.y_slots, columns.data());
      vectorised([&](auto) {
        const NumberPairs own = step;  // a copy that the stores cannot alias
        for (Index i = 0; i < batch.size(); ++i) own.numbers[batch.begin + i] = own.number_of(rows[i], columns[i]);
      });
    }
  });
}

}  // namespace rankfold::histogram
