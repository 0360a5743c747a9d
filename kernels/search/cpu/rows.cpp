#include "kernels/search/rows.hpp"

#include <cstring>

namespace rankfold::search {

void pack(const Cpu& cpu, const ListedRows& listed, void* packed) {
  const Index bytes = listed.row_bytes;
  parallel_for(cpu.threads(), listed.count, ceil_div(mebibyte, bytes), [&](Range part, int) {
    for (Index i = part.begin; i < part.end; ++i) {
      std::memcpy(static_cast<std::byte*>(packed) + i * bytes,
                  static_cast<const std::byte*>(listed.rows) + (listed.numbers[i] - listed.first) * bytes, bytes);
    }
  });
}

}  // namespace rankfold::search
