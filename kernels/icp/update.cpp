#include "kernels/icp/update.hpp"

#include <array>
#include <utility>

namespace rankfold::icp {
namespace {

constexpr int size = Terms::unknowns;
using Row = std::array<double, size>;
using Matrix = std::array<Row, size>;

/// Noise in the normals makes even a plane seem to fix its slides, by about their variance.
constexpr double times_the_noise = 4, least_eigenvalue = 1e-9;

double inner(const Row& a, const Row& b) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

/// a b a^T, where b is symmetric.
Matrix transformed(const Matrix& a, const Matrix& b) {
  Matrix half{}, whole{};
  for (int i = 0; i < size * size; ++i) half[i / size][i % size] = inner(a[i / size], b[i % size]);
  for (int i = 0; i < size * size; ++i) whole[i / size][i % size] = inner(half[i / size], a[i % size]);
  return whole;
}

Matrix identity() {
  Matrix ones{};
  for (int i = 0; i < size; ++i) ones[i][i] = 1;
  return ones;
}

/// Jacobi's method. It leaves the eigenvalues on the diagonal, and returns the eigenvectors as rows.
Matrix diagonalise(Matrix& matrix) {
  constexpr int sweeps = 12;
  Matrix vectors = identity();
  for (int step = 0; step < sweeps * size * size; ++step) {
    const int p = step / size % size, q = step % size;
    if (p >= q || std::abs(matrix[p][q]) <= 0x1p-60 * (std::abs(matrix[p][p]) + std::abs(matrix[q][q]))) continue;
    const change::Rotation by(matrix[p][p], matrix[q][q], matrix[p][q]);
    const auto turn = [&](double& a, double& b) {
      b = by.sine * std::exchange(a, by.cosine * a - by.sine * b) + by.cosine * b;
    };
    for (int i = 0; i < size; ++i) turn(matrix[p][i], matrix[q][i]);
    for (int i = 0; i < size; ++i) turn(matrix[i][p], matrix[i][q]);
    for (int i = 0; i < size; ++i) turn(vectors[p][i], vectors[q][i]);
  }
  return vectors;
}

}  // namespace

Update::Update(const Terms& means, const FindTerms& found) {
  if (!(means.weight > 0)) return;
  Matrix equations{};
  Row gradient{};
  for (int i = 0, next = 0; i < size; ++i) {
    for (int j = 0; j <= i; ++j) equations[i][j] = equations[j][i] = means.matrix[next++] / means.weight;
    gradient[i] = means.gradient[i] / means.weight;
  }
  // Turns are taken about the centroid, and in units that move the points as far as a shift does.
  const Vector mean = means.arm * (1 / means.weight);
  const double spread = std::sqrt(tree::greater_of(means.squared_arm / means.weight - squared_length(mean), 0x1p-40));
  Matrix units = identity();
  units[0] = {1, 0, 0, 0, mean.z, -mean.y};
  units[1] = {0, 1, 0, -mean.z, 0, mean.x};
  units[2] = {0, 0, 1, mean.y, -mean.x, 0};
  for (int i = 0; i < 3 * size; ++i) units[i / size][i % size] /= spread;
  equations = transformed(units, equations);
  Row pull{}, step{};
  for (int i = 0; i < size; ++i) pull[i] = -inner(units[i], gradient) * found.longest_residual;

  const Matrix vectors = diagonalise(equations);
  for (int i = 0; i < size; ++i) {
    if (!(equations[i][i] > least_eigenvalue + times_the_noise * means.variance / means.weight)) continue;
    --free_directions;
    const double length = inner(vectors[i], pull) / equations[i][i];
    for (int j = 0; j < size; ++j) step[j] += length * vectors[i][j];
    along_normals += length * length * equations[i][i];
  }
  along_normals = std::sqrt(along_normals);
  centre = found.centre + mean * found.longest_arm;
  turn = Vector{step[0], step[1], step[2]} * (1 / (spread * found.longest_arm));
  shift = {step[3], step[4], step[5]};
  farthest = std::sqrt(squared_length(shift)) + 2 * found.longest_arm * std::sqrt(squared_length(turn));
}

/// Cayley's formula makes a true rotation of the turn, with no sine.
Pose Update::after(const Pose& pose) const {
  const Vector half = turn * 0.5;
  const auto moved_by_turn = [&](const Vector& at) {
    const Vector across = cross(half, at);
    return (across + cross(half, across)) * (2 / (1 + squared_length(half)));
  };
  const auto column = [&](const Vector& axis) { return pose.turned(axis) + moved_by_turn(pose.turned(axis)); };
  const Vector x = column({1, 0, 0}), y = column({0, 1, 0}), z = column({0, 0, 1});
  return {{{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}},
          pose.shift + (moved_by_turn(pose.shift - centre) + shift)};
}

}  // namespace rankfold::icp
