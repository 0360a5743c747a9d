#include "algorithms/vectors/copies.hpp"

#include <algorithm>
#include <map>

#include "algorithms/distributor.hpp"
#include "io/arrays/memory.hpp"
#include "kernels/search/copies.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index least_rows_for_copies = 2048;
constexpr Index sampled_rows = 128;
// One pair in 128 is then of equal rows, and those cost a tenth as much as all the rest.
constexpr Index least_equal_pairs = 64;

}  // namespace

Copies::Copies(Job& job, const io::Source& rows)
    : job_(job), rows_(rows), dims_(rows.shape()[1]), row_bytes_(dims_ * size_of(rows.dtype())) {
  if (rows.row_count() < least_rows_for_copies) return;
  if (const std::string patterns = frequent_rows(); !patterns.empty()) match(patterns);
}

/// Packed, and none unless they are worth it.
std::string Copies::frequent_rows() const {
  const Resident sample = job_.gather(rows_, {0, sampled_rows, dims_, rows_.row_count() / sampled_rows * dims_});
  std::string bytes(sampled_rows * row_bytes_, '\0');
  job_.device().download(bytes.data(), sample.data, std::ssize(bytes));

  std::map<std::string_view, Index> seen;
  std::string patterns;
  Index equal_pairs = 0;
  for (Index first = 0; first < std::ssize(bytes); first += row_bytes_) {
    const std::string_view row = std::string_view(bytes).substr(first, row_bytes_);
    const Index earlier = seen[row]++;
    equal_pairs += earlier;
    if (earlier == 1) patterns += row;
  }
  return equal_pairs >= least_equal_pairs ? patterns : "";
}

void Copies::match(const std::string& patterns) {
  const Device& device = job_.device();
  Buffer<std::byte> wanted(device, std::ssize(patterns));
  device.upload(wanted.data(), patterns.data(), wanted.bytes());
  const auto count = static_cast<int>(wanted.bytes() / row_bytes_);
  const auto compute = [&](const Tile& tile) {
    Buffer<std::int32_t> found(device, tile.rows.size());
    take_steps(
        job_, found.size(),
        search::MatchPatterns{tile.inputs[0], wanted.data(), count, rows_.dtype(), dims_, row_bytes_, found.data()});
    std::ranges::copy(found.download(), std::back_inserter(pattern_of_));
  };
  job_.run_everywhere(
      {.name = "finding copies", .rows = rows_.row_count(), .inputs = {{&rows_, by_rows(dims_)}}, .compute = compute});
  // The search will refuse such a row, and must give its number.
  if (std::ranges::count(pattern_of_, search::MatchPatterns::extreme) > 0) pattern_of_.clear();

  std::vector<Index> firsts(count, -1);
  seconds_ = firsts;
  for (Index row = 0; row < std::ssize(pattern_of_); ++row) {
    const int pattern = pattern_of_[row];
    if (pattern >= 0 && seconds_[pattern] >= 0) {
      ++multiplicities_[seconds_[pattern]].rows;
      continue;
    }
    multiplicities_.push_back({.first_copy = pattern >= 0 ? firsts[pattern] : -1});
    if (pattern >= 0) (firsts[pattern] < 0 ? firsts : seconds_)[pattern] = std::ssize(kept_);
    kept_.push_back(row);
  }
}

std::shared_ptr<const io::Source> Copies::leave_out() {
  const Device& device = job_.device();
  job_.require_memory(bytes(), "the distinct rows of " + rows_.name());
  values_ = {device, std::ssize(kept_) * row_bytes_};
  on_device_ = {device, multiplicities_};
  const auto compute = [&](const Tile& tile) {
    const auto first = std::ranges::lower_bound(kept_, tile.rows.begin);
    search::pack_rows(device, tile.inputs[0], tile.rows.begin, {first, std::ranges::lower_bound(kept_, tile.rows.end)},
                      row_bytes_, values_.data() + (first - kept_.begin()) * row_bytes_);
  };
  job_.run_everywhere({.name = "leaving copies out",
                       .rows = rows_.row_count(),
                       .inputs = {{&rows_, by_rows(dims_)}},
                       .compute = compute});
  const io::Memory memory{values_.data(), by_rows(dims_).part({0, std::ssize(kept_)}),
                          device.is_gpu() ? static_cast<const Gpu*>(&device) : nullptr};
  return std::make_shared<io::MemorySource>(rows_.name(), rows_.dtype(), Shape{std::ssize(kept_), dims_}, memory);
}

std::vector<Index> Copies::groups_of_all(const std::vector<Index>& roots) const {
  std::vector<Index> groups(pattern_of_.size());
  for (Index row = 0, next = 0; row < std::ssize(groups); ++row) {
    if (next < std::ssize(kept_) && kept_[next] == row) {
      groups[row] = kept_[roots[next++]];
      continue;
    }
    // Equal rows are in one group if they match anything, and otherwise each is alone.
    const Index second = seconds_[pattern_of_[row]];
    groups[row] = roots[second] == roots[multiplicities_[second].first_copy] ? kept_[roots[second]] : row;
  }
  return groups;
}

}  // namespace rankfold::algorithms
