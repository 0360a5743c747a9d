// The LAZ specification codes each size as its difference from the last, with an adaptive arithmetic coder. A reader
// keeps the same models, so every constant and rounding here is fixed by the format.

#include "io/las/laz/chunk_table.hpp"

#include <bit>
#include <map>
#include <numeric>
#include <vector>

#include "io/rows.hpp"

namespace rankfold::io::laz {
namespace {

using Word = std::uint32_t;

/// How often each symbol has come, and the cumulative shares that were last worked out from that.
class Model {
 public:
  /// The format has a model of its own for single bits, with a coarser scale and another schedule.
  static Model of_bits() { return {2, 13, 4, 64}; }
  static Model of_symbols(Word count) { return {count, 15, (count + 6) / 2, (count + 6) * 8}; }

  int precision() const { return precision_; }
  bool is_last(Word symbol) const { return symbol + 1 == counts_.size(); }
  Word share_below(Word symbol) const { return shares_[symbol]; }

  void count(Word symbol) {
    ++counts_[symbol];
    if (--until_update_ > 0) return;
    update();
    until_update_ = period_ = std::min(period_ * 5 / 4, longest_period_);
  }

 private:
  Model(Word symbols, int precision, Word period, Word longest_period)
      : counts_(symbols, 1),
        shares_(symbols),
        precision_(precision),
        period_(period),
        until_update_(period),
        longest_period_(longest_period) {
    update();
  }

  Word total() const { return std::reduce(counts_.begin(), counts_.end()); }

  void update() {
    if (const Word before = total(); before > Word{1} << precision_) {
      for (Word& count : counts_) count = (count + 1) / 2;
      if (precision_ == of_bits().precision_) counts_[1] = std::max<Word>((before + 1) / 2 - counts_[0], 1);
    }
    const Word scale = (Word{1} << 31) / total();
    std::exclusive_scan(counts_.begin(), counts_.end(), shares_.begin(), Word{0});
    for (Word& share : shares_) share = share * scale >> (31 - precision_);
  }

  std::vector<Word> counts_;
  std::vector<Word> shares_;
  int precision_;
  Word period_;
  Word until_update_;
  Word longest_period_;
};

class Coder {
 public:
  void put(Model& model, Word symbol) {
    const Word unit = length_ >> model.precision();
    const Word low = model.share_below(symbol) * unit;
    narrow(low, (model.is_last(symbol) ? length_ : model.share_below(symbol + 1) * unit) - low);
    model.count(symbol);
  }

  void put_bits(int count, Word bits) {
    constexpr int most_at_once = 19;
    if (count > most_at_once) {
      put_bits(16, bits & 0xffff);
      return put_bits(count - 16, bits >> 16);
    }
    narrow(bits * (length_ >> count), length_ >> count);
  }

  /// A reader takes four bytes ahead.
  std::string finish() {
    const bool is_wide = length_ > 2 * least_length;
    is_wide ? narrow(least_length, least_length / 2) : narrow(least_length / 2, least_length >> 9);
    return bytes_ + std::string(is_wide ? 3 : 2, '\0');
  }

 private:
  static constexpr Word least_length = Word{1} << 24;

  void narrow(Word offset, Word length) {
    base_ += offset;
    bool carry = base_ < offset;
    for (auto byte = bytes_.rbegin(); carry; ++byte) {
      *byte = static_cast<char>(*byte + 1);
      carry = *byte == 0;
    }
    for (length_ = length; length_ < least_length; length_ <<= 8, base_ <<= 8) bytes_ += static_cast<char>(base_ >> 24);
  }

  std::string bytes_;
  Word base_ = 0;
  Word length_ = ~Word{0};
};

}  // namespace

std::string chunk_table(std::span<const Index> sizes) {
  constexpr int modelled_bits = 8;
  std::string version_and_count = bytes_of_value(std::array{Word{0}, static_cast<Word>(sizes.size())});
  if (sizes.empty()) return version_and_count;
  Coder coder;
  Model widths = Model::of_symbols(33);
  std::map<int, Model> by_width{{0, Model::of_bits()}};
  Index last = 0;
  for (const Index size : sizes) {
    // A difference of width k lies in [1 - 2^k, -2^(k-1)] or [2^(k-1) + 1, 2^k], which are numbered in one run.
    const Index difference = size - std::exchange(last, size);
    const int width =
        static_cast<int>(std::bit_width(static_cast<Word>(difference > 0 ? difference - 1 : -difference)));
    const auto number = static_cast<Word>(width == 0       ? difference
                                          : difference > 0 ? difference - 1
                                                           : difference + (Index{1} << width) - 1);
    const int low_bits = std::max(width - modelled_bits, 0);
    coder.put(widths, width);
    if (!by_width.contains(width)) by_width.emplace(width, Model::of_symbols(Word{1} << (width - low_bits)));
    coder.put(by_width.at(width), number >> low_bits);
    if (low_bits > 0) coder.put_bits(low_bits, number & ((Word{1} << low_bits) - 1));
  }
  return version_and_count + coder.finish();
}

}  // namespace rankfold::io::laz
