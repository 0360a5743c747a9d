#pragma once

// Seeded point sets, each of which is hard for a spatial tree in its own way.

#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "kernels/nearest/names.hpp"

namespace rankfold::nearest {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  double uniform() { return std::uniform_real_distribution<>()(engine_); }
  int between(int least, int most) { return std::uniform_int_distribution<>(least, most)(engine_); }
  Vector<double> in_cube() { return {uniform(), uniform(), uniform()}; }
  Vector<double> direction() { return normalised(in_cube() - Vector<double>{0.5, 0.5, 0.5}); }

 private:
  std::mt19937_64 engine_;
};

using Sampler = std::function<Vector<double>(Dice&)>;

template <class T>
std::map<std::string, Sampler> shapes() {
  using V = Vector<double>;
  constexpr int most = std::numeric_limits<T>::max_exponent;
  constexpr int least = std::numeric_limits<T>::min_exponent - std::numeric_limits<T>::digits;
  const auto sheet = [](Dice& dice) {
    const double x = dice.uniform(), y = dice.uniform();
    return V{x, y, 0.5 + 0.05 * std::sin(12 * x) * std::cos(9 * y)};
  };
  const auto any_value = [](Dice& dice) { return std::ldexp(2 * dice.uniform() - 1, dice.between(least, most)); };
  const auto tilted = [](Dice& dice) { return V{1, 0, 0.3} * dice.uniform() + V{0, 1, 0.7} * dice.uniform(); };
  const auto site = [](Dice& dice) { return 0.125 * dice.between(-4, 4); };
  return {
      {"cube", [](Dice& dice) { return dice.in_cube(); }},
      {"sphere", [](Dice& dice) { return dice.direction(); }},
      {"sheet", sheet},
      {"level plane",
       [](Dice& dice) {
         return V{dice.uniform(), dice.uniform(), 0};
       }},
      {"tilted plane", tilted},
      {"line",
       [](Dice& dice) {
         return V{1, 2, -3} * dice.uniform();
       }},
      {"circle",
       [](Dice& dice) {
         return normalised(V{dice.uniform() - 0.5, dice.uniform() - 0.5, 0});
       }},
      {"lattice",
       [=](Dice& dice) {
         return V{site(dice), site(dice), site(dice)};
       }},
      {"identical",
       [](Dice&) {
         return V{0.25, -0.5, 3};
       }},
      {"signed zeros", [](Dice& dice) { return dice.direction() * 0.0; }},
      {"outliers", [](Dice& dice) { return dice.in_cube() * (dice.between(0, 999) == 0 ? 1e9 : 1); }},
      {"clusters",
       [](Dice& dice) {
         return dice.in_cube() * 1e-5 + V{1, 0.5, -1} * dice.between(-20, 20);
       }},
      {"geometric", [](Dice& dice) { return dice.direction() * std::ldexp(1.0, -dice.between(0, 120)); }},
      {"any magnitude",
       [=](Dice& dice) {
         return V{any_value(dice), any_value(dice), any_value(dice)};
       }},
      {"squares underflow", [=](Dice& dice) { return sheet(dice) * std::ldexp(1.0, least / 2 + 8); }},
      {"squares overflow", [=](Dice& dice) { return tilted(dice) * std::ldexp(1.0, most / 2 + 2); }},
      {"subnormal", [](Dice& dice) { return dice.in_cube() * std::ldexp(1.0, least + 3); }},
      {"map coordinates",
       [=](Dice& dice) {
         return sheet(dice) * 100 + V{5e5, 5e6, 0};
       }},
      {"with holes",
       [=](Dice& dice) {
         return V{dice.uniform(), 1.0 / dice.between(0, 9), std::sqrt(site(dice))};
       }},
  };
}

template <class T>
using Cloud = std::vector<Vector<T>>;

template <class T>
Vector<T> rounded(const Vector<double>& v) {
  return {static_cast<T>(v.x), static_cast<T>(v.y), static_cast<T>(v.z)};
}

template <class T>
Cloud<T> draw(const Sampler& shape, Index count, std::uint64_t seed) {
  Dice dice(seed);
  Cloud<T> cloud(count);
  for (Vector<T>& point : cloud) point = rounded<T>(shape(dice));
  return cloud;
}

}  // namespace rankfold::nearest
