#include "pipeline/checkpoint/migrations.hpp"

#include <algorithm>
#include <cmath>

#include "core/cpu/parallel.hpp"
#include "io/las/header.hpp"
#include "io/points/mesh.hpp"
#include "io/rows.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold {
namespace {

using Inputs = std::span<const io::Source* const>;

/// An option that version 1 did not need, with the value that it may be given; or with none, any.
struct Settling {
  const char* option;
  std::string_view value;
};

constexpr Settling settling_options[]{
    {"axis", ""},        {"boundary", "circular"}, {"classes", ""},    {"comments", ""}, {"decimated", ""},
    {"gaps", "invalid"}, {"ignore-metadata", ""},  {"shrink", "hard"}, {"sign", ""},     {"surface", ""},
    {"towards", ""},     {"vertices", ""},         {"z-scale", ""}};

std::string fact_of(const std::string& option) { return "option --" + option; }

/// A command, as an identity has it.
struct Line {
  const Identity& facts;

  std::string fact(const std::string& name) const { return facts.contains(name) ? facts.at(name) : ""; }
  std::string operator[](const std::string& option) const { return fact(fact_of(option)); }
  bool has(const std::string& option) const { return facts.contains(fact_of(option)); }
};

bool holds_a_gap(const io::Source& input) {
  std::atomic<bool> found = false;
  visit(input.dtype(), [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) {
      parallel_for(input.files()->options.threads, input.size(), mebibyte, [&](Range part, int) {
        if (found) return;
        std::vector<T> values(part.size());
        input.read(part, reinterpret_cast<std::byte*>(values.data()));
        if (!std::ranges::all_of(values, [](T value) { return std::isfinite(static_cast<double>(value)); }))
          found = true;
      });
    }
  });
  return found;
}

bool holds_noise(const io::Source& input) {
  const io::ReadOptions& options = input.files()->options;
  if (!input.meaning().has_classes || !options.met_noise || !options.classes.empty()) return false;
  parallel_for(options.threads, input.size(), mebibyte, [&](Range part, int) {
    if (*options.met_noise) return;
    std::vector<std::byte> values(part.size() * size_of(input.dtype()));
    input.read(part, values.data());
  });
  return *options.met_noise;
}

/// Version 1 passed over marks of another type than the values, and gave bytes a fill value.
bool is_masked_otherwise(const io::Member& member, io::ReadOptions options) {
  if (std::exchange(options.stored, true) || io::holds_text_table(member.path)) return false;
  const io::AttributeMap attributes = io::describe(member.path, options).attributes;
  if (attributes.empty()) return false;
  const DType stored = io::open_one(member.path, options)->dtype();
  const auto differs = [&](const char* name) {
    return attributes.contains(name) && (attributes.at(name).dtype != stored || attributes.at(name).numbers.empty());
  };
  return attributes.contains("_Unsigned") || (size_of(stored) == 1 && member.meaning->is_widened) ||
         std::ranges::any_of(std::array{"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"},
                             differs);
}

/// Version 1 read only the last record that describes extra bytes.
bool has_misplaced_fields(const io::Member& member, const io::ReadOptions& options) {
  if (!member.meaning->has_classes || options.part.empty()) return false;
  const io::LasHeader header = io::LasHeader::of(io::File::open_input(member.path));
  return std::ranges::count_if(header.records, &io::LasRecord::describes_extra_bytes) > 1;
}

bool is_read_otherwise(const io::Source* input) {
  const io::SourceFiles& files = *input->files();
  const auto differs = [&](const io::Member& member) {
    return member.meaning->is_rearranged || member.meaning->has_scaled_heights ||
           (!files.options.raw_dtype && member.row_count() > 0 &&
            (is_masked_otherwise(member, files.options) || has_misplaced_fields(member, files.options)));
  };
  return std::ranges::any_of(files.members, differs) || holds_noise(*input);
}

bool is_denoised_otherwise(const Line& then, const Line& now, const io::Source& signals) {
  const bool stationary = then.has("stationary");
  if (then.has("highpass") && !stationary && !now.has("decimated")) return true;
  if (!then.has("boundary")) {
    const bool was_circular = then.has("drop") && !then.has("threshold") && !then.has("highpass") && !stationary;
    if (was_circular != now.has("boundary")) return true;
  }
  if (!then.has("shrink")) {
    const bool is_soft = !stationary || then["threshold"] == "bayes" || then["threshold"] == "sure";
    if (is_soft && stationary != now.has("shrink")) return true;
  }
  if (!then.has("axis") && !then.has("columns") && now["axis"] != "-1") {
    const std::vector<io::Axis>& axes = signals.meaning().axes;
    const auto is_time = [](const io::Axis& axis) { return axis.timeliness != io::Axis::Timeliness::none; };
    if (now.has("axis") || (!axes.empty() && std::any_of(axes.begin(), axes.end() - 1, is_time))) return true;
  }
  return !now.has("gaps") && holds_a_gap(signals);
}

bool is_measured_otherwise(const Line& then, const Line& now, Inputs inputs) {
  if (now.has("pairs") && now.has("offsets")) return true;
  bool has_faces = false, reference_has_faces = now.has("faces"), has_polygons = false;
  for (const io::Source* input : inputs) {
    if (input->name() == now["faces"] || input->name() == now["query-faces"]) {
      has_faces = true;
      has_polygons |= input->shape().back() > 3;
      continue;
    }
    for (const io::Member& member : input->files()->members) {
      if (input->files()->options.raw_dtype || !io::has_faces(member.path)) continue;
      const io::Faces faces = io::read_faces(member.path);
      has_faces = true;
      reference_has_faces |= input->name() == now.fact("operand 2");
      has_polygons |= std::ssize(faces.triangles) > faces.count;
    }
  }
  if (!has_faces) return false;
  if (now.has("vertices")) return now.has("samples") && has_polygons;
  if (now.has("signed") && now["sign"] != "side") return true;
  if (now.has("symmetric") && !(then.has("surface") && then.has("samples"))) return true;
  return (reference_has_faces && !then.has("surface")) || (has_polygons && (reference_has_faces || now.has("samples")));
}

/// Any core may have been one that now takes its normal from AFTER.
bool is_compared_otherwise(const Line& then, const Line& now) {
  return now.fact("operand 1") != now.fact("operand 2") || (now.has("classes") && now.has("cores")) ||
         then["towards"] != now["towards"];
}

/// Version 1 changed the `distance` of an HDF5 file that it extended.
bool has_spoilt_its_copy(const Line& now) {
  const auto extends = [&](const char* option) {
    const std::string file = io::output_file_of(now[option]);
    return now.has(option) && io::FileState::of(file).size >= 0 && io::extension_of(file).starts_with(".h");
  };
  return extends("output") || extends("indices");
}

/// The earliest records of `nearest` have no sum of dz, for which every query must be searched again.
bool lacks_mean_dz(const std::vector<Index>& fold_sizes) {
  constexpr Index bytes_of_the_other_sums = 4320;
  return fold_sizes == std::vector{bytes_of_the_other_sums};
}

bool is_corrected(const Line& then, const Line& now, Inputs inputs) {
  if (!then.has("z-scale") && now.has("z-scale") && now["z-scale"] != "1") return true;
  if (!then.has("classes") && now.has("classes") && now["classes"] != "0-255") return true;
  const std::string command = now.fact("command");
  return (command == "search" && has_spoilt_its_copy(now)) ||
         (command == "change" && is_compared_otherwise(then, now)) ||
         (command == "nearest" && is_measured_otherwise(then, now, inputs)) ||
         (command == "denoise" && is_denoised_otherwise(then, now, *inputs.front())) ||
         std::ranges::any_of(inputs, is_read_otherwise);
}

}  // namespace

Migration migrate(const Identity& saved, const Identity& current, Inputs inputs,
                  const std::vector<std::vector<Index>>& fold_sizes) {
  const Line then{saved}, now{current};
  Migration migration{saved};
  const auto accept = [&](const Settling& added) {
    if (then.has(added.option) || !now.has(added.option)) return;
    if (added.value.empty() || added.value == now[added.option])
      migration.identity[fact_of(added.option)] = now[added.option];
  };
  std::ranges::for_each(settling_options, accept);
  // These were left out as defaults, which they no longer are.
  if (then.has("highpass") && !then.has("stationary")) {
    accept({"wavelet", "db3"});
    accept({"shrink", "soft"});
  }
  // If the files are otherwise the same, another shape means that they are read otherwise.
  for (auto& [name, value] : migration.identity) {
    if (name.starts_with("shape of the input") && current.contains(name))
      migration.is_outdated |= std::exchange(value, current.at(name)) != current.at(name);
  }
  if (now.fact("command") == "nearest") migration.is_outdated |= std::ranges::any_of(fold_sizes, lacks_mean_dz);
  if (migration.identity == current && !migration.is_outdated) migration.is_outdated = is_corrected(then, now, inputs);
  return migration;
}

// `change` did not count its normals. That count only decides what is said of cliffs and of the depth.
bool may_lack_last_fold(Index version) { return version == 1; }

// The earliest `denoise` took whole signals, and transposed a table's columns as it read and wrote them.
std::optional<Index> choice_without_a_plan(std::string_view name) {
  constexpr Index whole_slabs = 2;
  if (name == "denoise route") return whole_slabs;
  if (name == "denoise transposed") return 1;
  // Version 1 of `nearest --pairs` met the whole reference with each batch of queries.
  if (name == "split of pairs") return 0;
  return std::nullopt;
}

bool is_outdated_command(Index version, const std::string& command) {
  return version == 1 && (command == "denoise" || command == "nearest" || command == "change");
}

}  // namespace rankfold
