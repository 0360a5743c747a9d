#include <string_view>

#include "program/session.hpp"

namespace {

/// OMP_PROC_BIND and its kin would bind every rank's threads to the same first cores, and the main thread to one alone.
/// OpenMP does that as it is loaded, so they are hidden before any library starts. The launcher does the binding.
void hide_openmp_binding(int /*argc*/, char** /*argv*/, char** environment) {
  for (char** entry = environment; *entry; ++entry) {
    for (const std::string_view name : {"OMP_PROC_BIND=", "OMP_PLACES=", "GOMP_CPU_AFFINITY=", "KMP_AFFINITY="}) {
      if (std::string_view(*entry).starts_with(name)) **entry = '_';
    }
  }
}

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto* before_any_library = hide_openmp_binding;

}  // namespace

int main(int argc, char** argv) { return rankfold::program::run_program({argv + 1, argv + argc}, RANKFOLD_VERSION); }
