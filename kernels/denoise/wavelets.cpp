#include "kernels/denoise/wavelets.hpp"

#include <span>
#include <utility>

#include "core/checks.hpp"
#include "core/error.hpp"
#include "kernels/denoise/wavelet_table.hpp"

namespace rankfold::denoise {
namespace {

using Catalogue = std::vector<std::pair<std::string, Wavelet>>;

void add_orthogonal(Catalogue& all, const std::string& family, std::span<const double> filters, int first_order,
                    int taps_per_order) {
  for (int order = first_order; !filters.empty(); ++order) {
    const std::vector<double> filter(filters.begin(), filters.begin() + order * taps_per_order);
    all.emplace_back(family + std::to_string(order), Wavelet{filter, filter});
    filters = filters.subspan(filter.size());
  }
}

std::vector<double> unfold(const table::Biorthogonal& entry, std::span<const double> half) {
  std::vector<double> filter(entry.taps);
  for (int k = 0; k < entry.taps / 2; ++k) filter[entry.middle + k] = filter[entry.taps / 2 - 1 - k] = half[k];
  return filter;
}

Catalogue make_catalogue() {
  Catalogue all;
  add_orthogonal(all, "db", table::daubechies, 1, 2);
  all.emplace_back("haar", Wavelet(all.front().second));
  add_orthogonal(all, "sym", table::symlets, 2, 2);
  add_orthogonal(all, "coif", table::coiflets, 1, 6);
  for (const auto& entry : table::biorthogonal) {
    const auto analysis = unfold(entry, entry.analysis);
    const auto synthesis = unfold(entry, entry.synthesis);
    all.emplace_back(std::string("bior") + entry.orders, Wavelet{analysis, synthesis});
    all.emplace_back(std::string("rbio") + entry.orders, Wavelet{synthesis, analysis});
  }
  return all;
}

const Catalogue& catalogue() {
  static const Catalogue all = make_catalogue();
  return all;
}

}  // namespace

std::vector<std::string> wavelet_names() {
  std::vector<std::string> names;
  for (const auto& [name, wavelet] : catalogue()) names.push_back(name);
  return names;
}

Wavelet find_wavelet(std::string_view name) {
  for (const auto& [known, wavelet] : catalogue()) {
    if (known == name) return wavelet;
  }
  throw InputError("{}: '{}' is not haar, db1 to db38, sym2 to sym20, coif1 to coif17, or a known biorN.M or rbioN.M{}",
                   mention("wavelet"), name, suggestion(name, wavelet_names()));
}

}  // namespace rankfold::denoise
