#include "core/error.hpp"

#include <cstdio>
#include <new>

namespace rankfold {

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Status::failed, "out of host memory; lower --memory"};
  } catch (const std::exception& error) {
    return {Status::failed, error.what()};
  }
}

void report(const Error& error) {
  std::fprintf(stderr, "rankfold: %s%s\n", error.status() == Status::stopped ? "" : "error: ", error.what());
}

}  // namespace rankfold
