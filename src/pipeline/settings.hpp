#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace rankfold {

class Job;

enum class Backend { automatic, cuda, cpu };
enum class Comm { automatic, nccl, mpi };

/// What a command runs on. None of it changes a result.
struct Resources {
  Backend backend = Backend::automatic;
  Comm comm = Comm::automatic;
  std::optional<Index> memory;
  std::optional<int> threads;

  bool operator==(const Resources&) const = default;
};

/// The options of every command.
struct Settings {
  Resources resources;
  std::optional<std::string> checkpoint;
  double checkpoint_seconds = 0;
  bool json = false;
  bool quiet = false;
  std::optional<DType> raw_dtype;
  std::optional<Shape> raw_shape;
};

/// A command line, checked and ready to run.
struct Request {
  std::string command;
  std::vector<std::string> operands;
  /// The options that shape the result and are not at their defaults. A checkpoint belongs to these.
  std::map<std::string, std::string> defining_options;
  Settings settings;
  std::function<void(Job&)> task;
};

}  // namespace rankfold
