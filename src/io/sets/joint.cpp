#include "io/sets/joint.hpp"

#include <algorithm>
#include <cstring>

namespace rankfold::io {

Joint::Joint(const Shape& whole, std::size_t axis)
    : step_(whole.empty() ? 1
                          : element_count({whole.begin() + static_cast<Index>(axis) + 1, whole.end()}, "an array")) {}

std::size_t Joint::array_at(Index place) const { return std::ranges::upper_bound(ends_, place) - ends_.begin(); }

/// The runs of `block` are the same places in their lines.
void Joint::visit_block(const Rectangle& block, Index packed_first, const Visit& visit) const {
  const Index length = ends_.back(), line = block.first / length;
  const Range places{block.first % length, block.first % length + block.columns};
  for (std::size_t array = array_at(places.begin); array < ends_.size(); ++array) {
    const Range all{array == 0 ? 0 : ends_[array - 1], ends_[array]}, own = all.within(places);
    if (all.begin >= places.end) break;
    if (own.empty()) continue;
    const Index pitch = block.rows == 1 ? own.size() : block.pitch / length * all.size();
    visit({array,
           {line * all.size() + own.begin - all.begin, block.rows, own.size(), pitch},
           {packed_first + own.begin - places.begin, block.rows, own.size(), block.columns}});
  }
}

void Joint::for_each_piece(const Rectangle& part, const Visit& visit) const {
  if (part.size() == 0) return;
  const Index length = ends_.back();
  const Rectangle runs = part.contiguous() ? Rectangle::of({part.first, part.first + part.size()}) : part;
  if (runs.pitch % length == 0 && runs.first % length + runs.columns <= length) return visit_block(runs, 0, visit);
  for (Index row = 0, rows = 0; row < runs.rows; row += rows) {
    const Range run = runs.run(row);
    const Index place = run.begin % length;
    const std::size_t array = array_at(place);
    const Range all{array == 0 ? 0 : ends_[array - 1], ends_[array]};
    if (const Index room = all.end - place - run.size(); room >= 0) {  // as many runs as stay in this array and line
      rows = std::min(runs.rows - row, room / runs.pitch + 1);
      visit({array,
             {run.begin / length * all.size() + place - all.begin, rows, runs.columns, runs.pitch},
             {row * runs.columns, rows, runs.columns, runs.columns}});
      continue;
    }
    rows = 1;
    for (Index next = run.begin; next < run.end;) {  // part of a line, whole lines, and part of a line
      const Index columns = std::min(length - next % length, run.end - next);
      const Rectangle block{next, columns == length ? (run.end - next) / length : 1, columns, length};
      visit_block(block, row * runs.columns + next - run.begin, visit);
      next += block.size();
    }
  }
}

void Joint::read(const Rectangle& part, Index width, std::byte* values,
                 const std::function<void(std::size_t, const Rectangle&, std::byte*)>& move) const {
  std::vector<std::byte> apart;
  for_each_piece(part, [&](const Piece& piece) {
    if (piece.packed.contiguous()) return move(piece.array, piece.part, values + piece.packed.first * width);
    const Index run_bytes = piece.part.columns * width;
    apart.resize(piece.part.size() * width);
    move(piece.array, piece.part, apart.data());
    for (Index row = 0; row < piece.part.rows; ++row)
      std::memcpy(values + piece.packed.run(row).begin * width, &apart[row * run_bytes], run_bytes);
  });
}

void Joint::write(const Rectangle& part, Index width, const std::byte* values,
                  const std::function<void(std::size_t, const Rectangle&, const std::byte*)>& move) const {
  std::vector<std::byte> together;
  for_each_piece(part, [&](const Piece& piece) {
    if (piece.packed.contiguous()) return move(piece.array, piece.part, values + piece.packed.first * width);
    together.clear();
    for (Index row = 0; row < piece.part.rows; ++row) {
      const Range run = piece.packed.run(row);
      together.insert(together.end(), values + run.begin * width, values + run.end * width);
    }
    move(piece.array, piece.part, together.data());
  });
}

}  // namespace rankfold::io
