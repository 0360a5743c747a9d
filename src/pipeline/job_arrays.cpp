#include "pipeline/job_arrays.hpp"

#include <algorithm>

#include "io/arrays/memory.hpp"
#include "io/arrays/views.hpp"
#include "io/conventions/conventions.hpp"
#include "io/output/file_sink.hpp"
#include "io/output/kept_columns.hpp"

namespace rankfold {
namespace {

enum class Kind { absent, file, streamed, whole, rows };

/// What a rank was given.
struct Brought {
  Kind kind = Kind::absent;
  DType dtype = DType::int8;
  Shape shape;

  bool has_rows() const { return !shape.empty() && shape.front() > 0; }
  std::string layout() const { return fmt::format("{} {}", name_of(dtype), to_string(shape)); }
};

const char* in_words(Kind kind) {
  constexpr std::array words{"absent", "a file", "a streamed array", "a whole array", "an array"};
  return words[static_cast<std::size_t>(kind)];
}

/// Collective. Every rank's, which must be of one kind.
std::vector<Brought> compare(comm::World& world, const Brought& own, const std::string& role) {
  std::vector<Index> words = own.shape;
  words.insert(words.begin(), {static_cast<Index>(own.kind), static_cast<Index>(own.dtype)});
  std::vector<Brought> all;
  for (const std::vector<Index>& other : world.gather_values(words)) {
    Brought brought{static_cast<Kind>(other[0]), static_cast<DType>(other[1]), Shape(other.begin() + 2, other.end())};
    if (!all.empty() && brought.kind != all.front().kind) {
      throw InputError("{} is {} on rank 0, and {} on rank {}; give every rank the same kind", role,
                       in_words(all.front().kind), in_words(brought.kind), all.size());
    }
    all.push_back(std::move(brought));
  }
  return all;
}

/// The ranks' arrays as one. Those with no rows agree with any.
struct Joined {
  DType dtype;
  Shape shape;
  std::vector<Range> shares;
};

Joined join(const std::vector<Brought>& all, const std::string& role) {
  const Brought& model = *std::ranges::max_element(all, {}, [](const Brought& brought) {
    return std::pair(brought.has_rows(), brought.has_rows() ? 0 : brought.shape.size());
  });
  Joined joined{model.dtype, model.shape};
  Index rows = 0;
  for (const Brought& brought : all) {
    if (brought.shape.empty()) {
      throw InputError("{} is a single value on rank {}, so it has no rows; mark it as whole", role,
                       joined.shares.size());
    }
    if (brought.has_rows() &&
        (brought.dtype != model.dtype ||
         !std::equal(brought.shape.begin() + 1, brought.shape.end(), model.shape.begin() + 1, model.shape.end()))) {
      throw InputError("{} is {} on rank {}, and {} on rank {}; only the first extent may differ", role, model.layout(),
                       &model - all.data(), brought.layout(), joined.shares.size());
    }
    joined.shares.push_back({rows, rows + brought.shape.front()});
    rows += brought.shape.front();
  }
  joined.shape.front() = rows;
  return joined;
}

Kind kind_of(const Input& input) {
  if (!input) return Kind::absent;
  if (std::holds_alternative<Reader>(input.origin)) return Kind::streamed;
  if (const auto* tree = std::get_if<Tree>(&input.origin)) return tree->whole ? Kind::whole : Kind::rows;
  if (const auto* gallery = std::get_if<Gallery>(&input.origin)) return gallery->whole ? Kind::whole : Kind::rows;
  if (std::holds_alternative<ConstView>(input.origin)) return input.whole ? Kind::whole : Kind::rows;
  return Kind::file;
}

Kind kind_of(const Output& output) {
  if (!output) return Kind::absent;
  if (std::holds_alternative<std::string>(output.destination)) return Kind::file;
  return std::holds_alternative<Writer>(output.destination) ? Kind::streamed : Kind::rows;
}

void require_layout(const std::string& role, DType dtype, const Shape& shape, DType wanted, const Shape& wanted_shape) {
  if (dtype == wanted && shape == wanted_shape) return;
  throw InputError("{} is {} {}, but the result is {} {}", role, name_of(dtype), to_string(shape), name_of(wanted),
                   to_string(wanted_shape));
}

void refuse_to_lose_kept_cells(const Output& output, const OutputPlan& plan) {
  const auto* path = std::get_if<std::string>(&output.destination);
  if (plan.likeness == io::Likeness::none || !plan.rows_of->files() || (path && io::holds_text_table(*path))) return;
  for (const io::Member& member : plan.rows_of->files()->members) {
    if (io::keeps_more_than_floats(member, plan.rows_of->files()->options)) io::reject_loss_of_kept_cells(member.path);
  }
}

}  // namespace

void JobArrays::refuse_with_checkpoint(const std::string& role) const {
  if (!files_.checkpoint()) return;
  throw InputError("{} needs every input and output to be a file, and {} is not", mention("checkpoint"), role);
}

io::Memory JobArrays::borrow(const std::string& name, const ConstView& view, Range elements, bool written) {
  const auto address = reinterpret_cast<Index>(view.data);
  const Extent extent{name, view.place, {address, address + element_count(view.shape, name) * size_of(view.dtype)}};
  if (!extent.addresses.empty() && (address == 0 || address % size_of(view.dtype) != 0)) {
    throw InputError("{}: its address is null, or is not aligned for {}", name, name_of(view.dtype));
  }
  for (const Extent& other : borrowed_) {
    if (!written || other.place != view.place || other.addresses.within(extent.addresses).empty()) continue;
    throw InputError("{} overlaps {} in memory; give it an array of its own", name, other.name);
  }
  borrowed_.push_back(extent);
  if (!written && view.place == Place::host)
    files_.guard().protect("the array " + name,
                           [addresses = extent.addresses] { return io::mapped_at(addresses, false); });
  return {static_cast<std::byte*>(const_cast<void*>(view.data)), Rectangle::of(elements),
          view.place == Place::gpu ? &runtime_.gpu() : nullptr};
}

/// For an output that is written where it is stored.
void JobArrays::claim(const std::string& role, const io::StoredObjects& objects) {
  if (objects.empty()) return;
  files_.guard().require_free(role, objects);
  files_.guard().protect("the output " + role, [objects] { return objects; });
}

std::shared_ptr<const io::Source> JobArrays::open_streamed(const Input& input, const std::string& role,
                                                           const io::ReadOptions& options) {
  std::unique_ptr<io::Source> source = io::streamed_source(role, std::get<Reader>(input.origin));
  if (!input.labels) return source;
  source->meaning().chunk = input.labels->chunk;
  files_.guard().protect("the array " + role, [labels = input.labels] { return labels->objects; });
  source = io::interpreted(std::move(source), io::lookup_in(input.labels->attributes), options,
                           input.labels->has_default_fill);
  std::vector<io::Axis> axes = input.labels->axes(options.coordinates && !options.ignore_metadata);
  if (axes.size() == source->shape().size()) source->meaning().axes = std::move(axes);
  return io::arranged(std::move(source), options);
}

std::shared_ptr<const io::Source> JobArrays::open_whole(const Input& input, const std::string& role,
                                                        io::ReadOptions options) {
  options.stored = input.stored;
  options.header = input.header;
  options.ignore_metadata = input.ignore_metadata;
  options.comments = input.comments;
  if (const auto* path = std::get_if<std::string>(&input.origin)) return files_.input(*path, std::move(options));
  if (const auto* raw = std::get_if<RawFile>(&input.origin)) {
    options.raw_dtype = raw->dtype;
    options.raw_shape = raw->shape;
    options.raw_bfloat16 = raw->bfloat16;
    return files_.input(raw->path, std::move(options));
  }
  if (!input) return nullptr;
  refuse_with_checkpoint(role);
  if (std::holds_alternative<Reader>(input.origin)) return open_streamed(input, role, options);
  const auto* tree = std::get_if<Tree>(&input.origin);
  const auto* gallery = std::get_if<Gallery>(&input.origin);
  const ConstView& view = tree ? tree->points : gallery ? gallery->rows : std::get<ConstView>(input.origin);
  return std::make_shared<io::MemorySource>(role, view.dtype, view.shape,
                                            borrow(role, view, {0, element_count(view.shape, role)}, false));
}

std::shared_ptr<const io::Source> JobArrays::input(const Input& input, const std::string& role,
                                                   io::ReadOptions options) {
  comm::World& world = runtime_.world();
  if (world.size() > 1) compare(world, {kind_of(input)}, role);  // before opening files, which is collective too
  auto source = open_whole(input, role, std::move(options));
  if (world.size() == 1) return source;
  const Brought own = source ? Brought{kind_of(input), source->dtype(), source->shape()} : Brought{};
  const std::vector<Brought> all = compare(world, own, role);
  if (own.kind != Kind::rows) {
    if (own.dtype == all.front().dtype && own.shape == all.front().shape) return source;
    throw InputError("{}: is {} here, and not for rank 0; give every {}", source->name(), own.layout(),
                     own.kind == Kind::file ? "host the same file" : "rank the same array");
  }
  Joined joined = join(all, role);
  const Index row_size = element_count({joined.shape.begin() + 1, joined.shape.end()}, role);
  io::Memory memory = *source->memory();
  memory.held = by_rows(row_size).part(joined.shares[world.rank()]);
  return std::make_shared<io::MemorySource>(role, joined.dtype, joined.shape, memory, joined.shares);
}

std::unique_ptr<io::Sink> JobArrays::open_in_memory(const Output& output, const OutputPlan& plan) {
  const comm::World& world = runtime_.world();
  const Range all_rows{0, plan.shape.empty() ? 1 : plan.shape.front()};
  std::vector<Range> shares(world.size() > 1 ? world.size() : 0, all_rows);
  if (plan.rows_of && plan.rows_of->is_distributed()) shares = plan.rows_of->shares();
  if (!plan.shares.empty()) shares = plan.shares;
  const Range rows = shares.empty() ? all_rows : shares[world.rank()];

  Shape shape = plan.shape;
  if (!shape.empty()) shape.front() = rows.size();
  const Index count = element_count(shape, plan.role);
  const auto* allocate = std::get_if<Allocator>(&output.destination);
  const View view = allocate ? (*allocate)(plan.dtype, shape) : std::get<View>(output.destination);
  require_layout(plan.role, view.dtype, view.shape, plan.dtype, shape);
  if (const auto address = reinterpret_cast<Index>(view.data); !allocate && view.place == Place::host)
    claim(plan.role, io::mapped_at({address, address + count * size_of(view.dtype)}, true));
  const Index first = rows.empty() ? 0 : count / rows.size() * rows.begin;
  return std::make_unique<io::MemorySink>(
      plan.role, plan.dtype, plan.shape,
      borrow(plan.role, {view.data, view.dtype, view.shape, view.place}, {first, first + count}, true), shares);
}

io::Sink* JobArrays::output(const Output& output, const OutputPlan& plan) {
  comm::World& world = runtime_.world();
  if (world.size() > 1) compare(world, {kind_of(output)}, plan.role);
  if (!output) return nullptr;
  if (world.leads()) refuse_to_lose_kept_cells(output, plan);
  if (const auto* path = std::get_if<std::string>(&output.destination)) {
    io::OutputSpec spec{*path, plan.dtype, plan.shape, plan.column_names, plan.transposed, {}, plan.role};
    spec.file_attributes = plan.file_attributes;
    spec.input = plan.rows_of ? plan.rows_of->files() : nullptr;
    if (spec.input) spec.members = spec.input->members;
    spec.likeness = plan.likeness;
    spec.table = plan.table;
    spec.attributes = plan.attributes;
    spec.placement = plan.placement;
    spec.motion = plan.motion;
    if (plan.likeness != io::Likeness::none) {
      const io::Meaning& meaning = plan.rows_of->meaning();
      for (const std::string& name : meaning.axis_names()) spec.axes.push_back({name});
      if (!spec.input && plan.likeness == io::Likeness::quantity) spec.attributes.merge(io::units_of(meaning));
    }
    if (plan.axes) spec.axes = *plan.axes;
    const auto [sink, notices] = files_.output(*path, spec);
    std::ranges::for_each(notices, notice_);
    return sink;
  }
  refuse_with_checkpoint(plan.role);
  const auto* writer = std::get_if<Writer>(&output.destination);
  if (writer) require_layout(plan.role, writer->dtype, writer->shape, plan.dtype, plan.shape);
  if (output.labels) claim(plan.role, output.labels->objects);
  auto sink = writer ? io::streamed_sink(plan.role, *writer, world.size()) : open_in_memory(output, plan);
  if (plan.transposed) sink = io::transposed_sink(std::move(sink), world.rank(), world.size());
  return sinks_.emplace_back(std::move(sink)).get();
}

void JobArrays::expect_output(const Output& output, const OutputPlan& plan) {
  const auto* path = std::get_if<std::string>(&output.destination);
  if (path)
    files_.expect_output(*path, {.dtype = plan.dtype,
                                 .shape = plan.shape,
                                 .column_names = plan.column_names,
                                 .role = plan.role,
                                 .placement = plan.placement});
  if (output && !path) refuse_with_checkpoint(plan.role);
}

void JobArrays::finish() {
  for (const auto& sink : sinks_) sink->finish(runtime_.device().threads());
}

}  // namespace rankfold
