#include "algorithms/vectors/kmeans/sample.hpp"

#include "kernels/generate/values.hpp"
#include "kernels/search/rows.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index bytes_per_read = 4 * mebibyte;

std::vector<Index> sampled_rows(Index rows, Range own, const std::vector<bool>& is_null, Index count,
                                std::uint64_t seed) {
  const Index usable = rows - std::ranges::count(is_null, true);
  count = std::min(count, usable);
  std::vector<Index> sampled;
  for (Index i = 0, row = 0, passed = 0; i < count; ++i) {
    const Range run = balanced_part(usable, count, i);
    const Index wanted =
        run.begin + static_cast<Index>(generate::draw(seed, generate::Stream::rows, i).low % run.size());
    if (is_null.empty()) row = wanted;
    for (; !is_null.empty() && (passed < wanted || is_null[row]); ++row) passed += !is_null[row];
    if (row >= own.begin && row < own.end) sampled.push_back(row);
  }
  return sampled;
}

}  // namespace

RowSample::RowSample(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index count,
                     std::uint64_t seed)
    : job_(job), row_bytes_(data.shape()[1] * size_of(data.dtype())), host_(job.device().threads()) {
  const Device& device = job.device();
  const Index dims = data.shape()[1];
  const Range share = data.is_distributed() ? data.shares()[job.rank()] : job.share(data.row_count());
  const std::vector<Index> rows = sampled_rows(data.row_count(), share, is_null, count, seed);
  shares_ = job.shares_of_lengths(std::ssize(rows));
  const Index bytes = own().size() * row_bytes_;
  home_ = bytes <= job.free_memory() / 4 ? &device : &host_;
  values_ = {*home_, bytes};
  const Gpu* gpu = home_->is_gpu() ? static_cast<const Gpu*>(home_) : nullptr;
  source_.emplace("a sample of " + data.name(), data.dtype(), Shape{shares_.back().end, dims},
                  io::Memory{values_.data(), by_rows(dims).part(own()), gpu});

  if (rows.empty()) return;
  if (const std::byte* all = in_place(data, by_rows(dims).part(share), device); all && home_ == &device) {
    move_rows(device, all, share.begin, rows, device, values_.data());
    return;
  }
  const Index span = ceil_div(std::clamp<Index>(job.free_memory() / 4, 1, bytes_per_read), row_bytes_);
  for (auto first = rows.begin(), end = first; first != rows.end(); first = end) {
    end = std::lower_bound(first, rows.end(), *first + span);
    const Resident loaded = job.load(data, by_rows(dims).part({*first, end[-1] + 1}));
    move_rows(device, loaded.data, *first, {first, end}, *home_, values_.data() + (first - rows.begin()) * row_bytes_);
  }
}

Buffer<std::byte> RowSample::gather(const std::vector<Index>& rows) const {
  const auto place_of = [&](Index row) { return std::ranges::lower_bound(rows, row) - rows.begin(); };
  std::vector<Range> parts;
  parts.reserve(shares_.size());
  for (const Range share : shares_)
    parts.push_back({place_of(share.begin) * row_bytes_, place_of(share.end) * row_bytes_});
  Buffer<std::byte> packed(job_.device(), parts.back().end);
  move_rows(*home_, values_.data(), own().begin,
            {rows.begin() + place_of(own().begin), rows.begin() + place_of(own().end)}, job_.device(),
            packed.data() + parts[job_.rank()].begin);
  job_.exchange(comm::all_gather(packed.data(), parts, job_.rank()));
  return packed;
}

std::vector<Index> RowSample::rows_of_zeros() const {
  const search::Stored rows{values_.data(), source_->dtype(), own().size(), source_->shape()[1]};
  Buffer<double> on_device(*home_, 2 * rows.count);
  if (rows.count > 0)
    dispatch(*home_, [&](const auto& on) { for_each(on, rows.count, search::WeighRows{rows, on_device.data()}); });
  const std::vector<double> weights = on_device.download();
  std::vector<Index> zeros;
  for (Index row = 0; row < rows.count; ++row) {
    if (weights[2 * row + 1] == 0) zeros.push_back(own().begin + row);
  }
  return job_.world().join(std::move(zeros));
}

void RowSample::move_rows(const Device& from, const std::byte* values, Index first, const std::vector<Index>& listed,
                          const Device& to, std::byte* packed) const {
  if (listed.empty()) return;
  if (from.is_gpu() == to.is_gpu()) return search::pack_rows(from, values, first, listed, row_bytes_, packed);
  Buffer<std::byte> staged(from, std::ssize(listed) * row_bytes_);
  search::pack_rows(from, values, first, listed, row_bytes_, staged.data());
  from.is_gpu() ? from.download(packed, staged.data(), staged.bytes())
                : to.upload(packed, staged.data(), staged.bytes());
}

}  // namespace rankfold::algorithms
