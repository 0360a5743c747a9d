#include "algorithms/vectors/ids.hpp"

#include <filesystem>

#include "io/sets/file_set.hpp"

namespace rankfold::algorithms {

class Ids {
 public:
  explicit Ids(RowValues values) : values_(std::move(values)) {}

  void load(Job& job, const io::Source& vectors, Index rows) {
    values_.check(vectors, rows, "id");
    const io::Source& source = *values_.source();
    // A float may already have lost an id's last digits.
    if (rows > 0 && is_float(source.dtype()) && !values_.is_text())
      throw InputError("{}: ids must be integers or text, not {}", source.name(), name_of(source.dtype()));
    // In a text file 007 is not 7.
    const bool is_written = source.files() && io::holds_text_table(source.files()->members.front().path);
    if (!values_.is_text() && !is_written) {
      RowValues::Codes none;
      numbers_ = values_.integers(job, none);
      dtype_ = source.dtype() == DType::uint64 ? DType::uint64 : DType::int64;
      return;
    }
    bool are_integers = !values_.is_text() && source.dtype() == DType::int64;
    numbers_ = {0};
    values_.for_each_text([&](std::string&& text) {
      are_integers = are_integers && std::to_string(std::strtoll(text.c_str(), nullptr, 10)) == text;
      numbers_.push_back(std::ssize(texts_ += text));
    });
    if (!are_integers) return;
    for (Index row = 0; row < rows; ++row) numbers_[row] = std::stoll(text_of(row));
    dtype_ = DType::int64;
  }

  /// Without ids, a row has its number.
  static io::TableColumn column(const Ids* ids, std::string name) {
    return {std::move(name), ids ? ids->dtype_ : DType::int64};
  }
  static void add(const Ids* ids, Index row, io::TableColumn& column) {
    column.dtype ? column.add(ids ? ids->numbers_[row] : row) : column.texts.push_back(ids->text_of(row));
  }

 private:
  std::string text_of(Index row) const { return texts_.substr(numbers_[row], numbers_[row + 1] - numbers_[row]); }

  RowValues values_;
  std::optional<DType> dtype_;
  /// The ids, or for text where each starts.
  std::vector<Index> numbers_;
  std::string texts_;
};

namespace {

bool is_table(const Output& output) {
  const auto* name = std::get_if<std::string>(&output.destination);
  return name && io::holds_tables(*name);
}

std::vector<Index> read(const io::Source& values, Range elements) {
  std::vector<Index> words(elements.size());
  if (!words.empty()) values.read(elements, reinterpret_cast<std::byte*>(words.data()));
  return words;
}

/// An array of 64-bit values that is a run of another's elements.
class PartSink final : public io::Sink {
 public:
  PartSink(io::Sink& whole, Index first, const OutputPlan& plan)
      : Sink(whole.name(), plan.dtype, plan.shape), whole_(whole), first_(first) {}

  void write(const Rectangle& part, const std::byte* source) override {
    whole_.write({first_ + part.first, part.rows, part.columns, part.pitch}, source);
  }
  void flush(bool durable) override { whole_.flush(durable); }

 private:
  io::Sink& whole_;
  Index first_;
};

/// The staged array has the rows, and then the scores' bits. `top` is 0 for pairs.
io::Tabulation table_of_matches(Index count, Index top, const MatchIds& ids) {
  const Index width = top > 0 ? 1 : 2;
  const auto columns_of = [=](const io::Source& values, Range items) {
    std::vector<io::TableColumn> columns{Ids::column(ids.of_probes.get(), "probe_id"),
                                         Ids::column(ids.of_gallery.get(), "gallery_id"),
                                         {"score", DType::float64},
                                         {"rank", DType::int64}};
    const std::vector<Index> rows = read(values, {width * items.begin, width * items.end});
    const std::vector<Index> scores = read(values, {width * count + items.begin, width * count + items.end});
    for (Index i = 0; i < items.size(); ++i) {
      const Index row = rows[width * i + width - 1];
      if (row < 0) continue;
      Ids::add(ids.of_probes.get(), top > 0 ? (items.begin + i) / top : rows[2 * i], columns[0]);
      Ids::add(ids.of_gallery.get(), row, columns[1]);
      columns[2].add(scores[i]);
      if (top > 0) columns[3].add((items.begin + i) % top);
    }
    if (top == 0) columns.pop_back();
    return columns;
  };
  return {count, columns_of};
}

}  // namespace

std::shared_ptr<Ids> open_ids(Job& job, const Input& given, const std::string& role, const Input& vectors, Index rows) {
  Input input = given;
  auto* name = std::get_if<std::string>(&input.origin);
  const auto* files = std::get_if<std::string>(&vectors.origin);
  // Rank 0 decides, since hosts may see different files.
  if (name && files && name->find_first_of(":/*@") == std::string::npos &&
      job.world().broadcast({!io::describes_itself(*name) || !std::filesystem::exists(*name)}).front()) {
    *name = files->substr(0, files->starts_with('@') ? files->find(':') : io::file_of(*files).size()) + ":" + *name;
  }
  RowValues values(job, input, role, rows);
  return values ? std::make_shared<Ids>(std::move(values)) : nullptr;
}

void load_ids(Job& job, const std::shared_ptr<Ids>& ids, const io::Source& vectors, Index rows) {
  if (ids) ids->load(job, vectors, rows);
}

void require_table(const Input& ids, const char* option, std::initializer_list<Output> outputs) {
  if (!ids || std::ranges::any_of(outputs, is_table)) return;
  throw InputError("{} names the rows in a table, and no output of rows is one; write .parquet, .csv, .tsv or .txt",
                   mention(option));
}

io::Sink* output_for_rows(Job& job, const Output& output, OutputPlan plan, RowResult result,
                          const std::shared_ptr<Ids>& ids) {
  const auto columns_of = [=](const io::Source& values, Range rows) {
    const Ids* of_results = result == RowResult::cluster ? nullptr : ids.get();
    constexpr std::array names{"kept_id", "group_id", "cluster"};
    std::vector columns{Ids::column(ids.get(), "id"), Ids::column(of_results, names[static_cast<int>(result)])};
    Index row = rows.begin;
    for (const Index value : read(values, rows)) {
      if (result != RowResult::kept_row || value != row) {
        Ids::add(ids.get(), row, columns[0]);
        Ids::add(of_results, value, columns[1]);
      }
      ++row;
    }
    return columns;
  };
  if (ids && is_table(output)) {
    plan.table = {plan.shape.front(), columns_of};
    plan.rows_of = nullptr;
  }
  return job.output(output, plan);
}

MatchSinks output_for_matches(Job& job, const Output& rows, const OutputPlan& of_rows, const Output& scores,
                              const OutputPlan& of_scores, const MatchIds& ids) {
  MatchSinks sinks;
  const auto declare_scores = [&] {
    if (io::Sink* sink = job.output(scores, of_scores)) sinks.scores.push_back(sink);
  };
  // Checkpoints hold the order.
  const bool are_pairs = of_rows.role == std::string("pairs");
  if (!are_pairs) declare_scores();
  if ((ids.of_probes || ids.of_gallery) && is_table(rows)) {
    const Index count = element_count(of_scores.shape, "scores"), row_words = element_count(of_rows.shape, "rows");
    io::Sink& whole = *job.output(rows, {.role = of_rows.role,
                                         .dtype = DType::int64,
                                         .shape = {row_words + count},
                                         .table = table_of_matches(count, are_pairs ? 0 : of_rows.shape[1], ids)});
    sinks.owned = {std::make_shared<PartSink>(whole, 0, of_rows),
                   std::make_shared<PartSink>(whole, row_words, of_scores)};
    sinks.rows = sinks.owned[0].get();
    sinks.scores.push_back(sinks.owned[1].get());
  } else {
    sinks.rows = job.output(rows, of_rows);
  }
  if (are_pairs) declare_scores();
  return sinks;
}

}  // namespace rankfold::algorithms
