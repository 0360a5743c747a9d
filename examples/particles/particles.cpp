// Particles fall towards a sphere, and stick where they touch it. Each rank moves its own particles, and at every step
// all of them are measured against one kept tree of the surface. It prints the same on any number of ranks.

#include <rankfold/rankfold.hpp>

#include <cmath>
#include <cstdio>
#include <vector>

namespace {

using rankfold::Index;

constexpr Index particle_count = 20000;
constexpr Index surface_count = 50000;
constexpr int steps = 10;
constexpr float fall = 0.15F;
constexpr float contact = 0.1F;

/// This rank's part of a spiral that covers a sphere evenly. `radius(i)` lifts point i off it.
template <class Radius>
std::vector<float> own_points(Index count, Radius radius) {
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<float> points;
  for (Index i = count * rank / ranks; i < count * (rank + 1) / ranks; ++i) {
    const double z = 1 - (2.0 * i + 1) / count;
    const double turn = 2.399963229728653 * i;
    for (const double along : {std::sqrt(1 - z * z) * std::cos(turn), std::sqrt(1 - z * z) * std::sin(turn), z}) {
      points.push_back(static_cast<float>(radius(i) * along));
    }
  }
  return points;
}

rankfold::View as_table(std::vector<float>& points) {
  return rankfold::view(points.data(), {std::ssize(points) / 3, 3});
}

void simulate(bool prints) {
  rankfold::Context context({.communicator = MPI_COMM_WORLD});
  std::vector<float> surface = own_points(surface_count, [](Index) { return 1.0; });
  const rankfold::Tree tree = context.tree(as_table(surface));

  std::vector<float> particles = own_points(particle_count, [](Index i) { return 1.5 + (i % 100) / 100.0; });
  std::vector<float> distances;
  std::vector<float> offsets;
  for (int step = 0; step <= steps; ++step) {
    // The outputs are for this rank's particles, and the result is over everyone's.
    const rankfold::NearestResult result =
        context.nearest(as_table(particles), tree, {.out = distances, .offsets = offsets, .within = {contact}});
    if (prints)
      std::printf("step %2d: mean distance %.9f, %5.1f%% stuck\n", step, result.mean, 100 * *result.precision);
    for (std::size_t i = 0; i < particles.size(); ++i) {
      if (distances[i / 3] > contact) particles[i] -= fall * offsets[i] / distances[i / 3];
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int status = 0;
  try {
    simulate(rank == 0);
  } catch (const rankfold::Error& error) {  // every rank gets the same one
    if (rank == 0) std::fprintf(stderr, "%s\n", error.what());
    status = static_cast<int>(error.status());
  }
  MPI_Finalize();
  return status;
}
