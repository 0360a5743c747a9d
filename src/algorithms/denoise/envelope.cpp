#include "algorithms/denoise/envelope.hpp"

#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/quantile/extent.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index most_columns = 750;
/// A close-up is added once a column has more samples than this.
constexpr Index most_legible_per_column = 8;
constexpr int series_count = 3;
constexpr Index piece_length = 64 * kibibyte;

std::vector<double> download(const Device& device, const denoise::Stretch& row) {
  std::vector<double> stored(row.length);
  device.download(stored.data(), row.values, row.length * row.value_bytes);
  if (row.value_bytes == sizeof(double)) return stored;
  std::vector<double> wide(row.length);
  exact::elements_as({stored.data(), DType::float32}, {0, row.length}, wide.data());
  return wide;
}

}  // namespace

Envelope::Envelope(Index signal, Range samples)
    : signal_(signal), views_{{samples, ceil_div(samples.size(), most_columns)}} {
  const Index start = samples.begin + (samples.size() - most_columns) / 2;
  if (views_.front().per_column > most_legible_per_column) views_.push_back({{start, start + most_columns}, 1});
  keys_.assign(place_of(views_.size(), 0, 0), quantile::no_key);
}

std::size_t Envelope::place_of(std::size_t view, int series, Index column) const {
  return 2 * ((view * series_count + series) * most_columns + column);
}

void Envelope::add(const Device& device, Index origin, const denoise::Stretch& before, const denoise::Stretch& after) {
  for (std::size_t view = 0; view < views_.size(); ++view) {
    const auto [shown, per_column] = views_[view];
    for (const Rectangle& piece : cut(Rectangle::of(shown.within({origin, origin + before.length})), piece_length)) {
      const Range own{piece.first - origin, piece.first - origin + piece.size()};
      const std::vector<double> given = download(device, before.samples(own));
      const std::vector<double> made = download(device, after.samples(own));
      for (Index i = 0; i < own.size(); ++i) {
        const double values[series_count] = {given[i], made[i], given[i] - made[i]};
        for (int series = 0; series < series_count; ++series) {
          if (!std::isfinite(values[series])) continue;
          std::int64_t* keys = &keys_[place_of(view, series, (piece.first + i - shown.begin) / per_column)];
          keys[0] = std::min(keys[0], ordered_key(values[series]));
          keys[1] = std::min(keys[1], ordered_key(-values[series]));
        }
      }
    }
  }
}

std::vector<Envelope::Traces> Envelope::traces() const {
  std::vector<Traces> all;
  for (std::size_t view = 0; view < views_.size(); ++view) {
    const auto [shown, per_column] = views_[view];
    const auto trace = [&, columns = ceil_div(shown.size(), per_column), single = per_column == 1](int series) {
      std::vector<double> values;
      for (Index column = 0; column < columns; ++column) {
        const std::int64_t* keys = &keys_[place_of(view, series, column)];
        const auto [least, greatest] = quantile::limits_of({keys[0], keys[1]}).value_or(std::pair(NAN, NAN));
        // A column starts at the end that is nearer to where the one before it stopped.
        const bool falls = !values.empty() && values.back() > least / 2 + greatest / 2;
        values.push_back(falls ? greatest : least);
        if (!single) values.push_back(falls ? least : greatest);
      }
      return values;
    };
    all.push_back(
        {shown.begin, per_column == 1 ? 1 : static_cast<double>(per_column) / 2, trace(0), trace(1), trace(2)});
  }
  return all;
}

}  // namespace rankfold::algorithms
